"""A file's host functions and globals, parsed after the compiler has expanded its macros."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property

from tree_sitter import Node

from gemmlib.compiler import build
from gemmlib.core.plan import Program
from gemmlib.errors import CompileError
from gemmlib.frontend.compile_limits import require_bounded_compilation
from gemmlib.frontend.parsing import preprocessor, source_text, syntax
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.preprocessor import Directive
from gemmlib.frontend.parsing.syntax import field
from gemmlib.frontend.parsing.translation_unit import Declaration, TranslationUnit, class_name

LAUNCH_CALL = re.compile(r"cudaLaunch(?:Cooperative)?Kernel")
LAUNCH_OPENING = re.compile(rf"(< *< *<|\b{LAUNCH_CALL.pattern} *\()")
_MEMBER_COPY = re.compile(r"[:,] ?(\w+) ?[({] ?(\w+) ?[)}]|\b(\w+) ?= ?(\w+) ?;")
_QUALIFIED_NAME = re.compile(r"(?<![\w.])(?<!->)(?:\w+::)*[A-Za-z_]\w*")


class HostProgram:
    """The host code.

    Each launch is given two leading arguments, the numbers of its file and line, as in `mm<<<0, 12,
    grid, block>>>`, because macro expansion loses line numbers.
    """

    def __init__(self, unit: TranslationUnit) -> None:
        self.unit = unit
        self.functions: dict[str, list[Node]] = {}
        self.globals: list[Node] = []
        for root in map(syntax.parse, self._expanded_declarations()):
            for node in syntax.outermost(root, "function_definition"):
                name = syntax.declared_name(syntax.function_declarator(node))
                self.functions.setdefault(name, []).append(node)
            self.globals += root.named_children

    @cached_property
    def numbers(self) -> dict[str, str]:
        """The macros that stand for one number. They are not expanded, since one may be a size."""
        counts = Counter(
            each.name for each in self.unit.active_directives if each.keyword == "define"
        )
        found: dict[str, str] = {}
        for name, macro in self.unit.macros.items():
            node = syntax.parse_expression(macro.body) if len(macro.body) < 200 else None
            inner = next(iter(syntax.children(node)), None)
            whole = inner and inner.type in (
                "number_literal",
                "identifier",
                "parenthesized_expression",
            )
            names = {syntax.text(each) for each in syntax.outermost(inner, "identifier")}
            if whole and names <= found.keys() and counts[name] == 1 and not macro.takes_arguments:
                found[name] = macro.body
        return found

    @cached_property
    def class_constants(self) -> dict[Node, str]:
        """Members such as `static const int TILE = 16;`, if no other member has that name."""
        members = {
            member: syntax.declared_name(field(member, "declarator"))
            for node in self.globals
            for member in syntax.outermost(node, "field_declaration")
        }
        counts = Counter([*members.values(), *self.unit.constants])
        is_constant = re.compile(r"(static const(expr)?|const(expr)? static)\b.*=").match
        return {
            x: name
            for x, name in members.items()
            if counts[name] == 1 and is_constant(syntax.text(x))
        }

    @cached_property
    def launching(self) -> set[str]:
        """The names of the functions that launch a kernel, directly or through others."""
        texts = {name: " ".join(map(syntax.text, nodes)) for name, nodes in self.functions.items()}
        words = {name: source_text.identifiers(text) for name, text in texts.items()}
        found = {name for name, text in texts.items() if LAUNCH_OPENING.search(text)}
        while more := {name for name in words.keys() - found if words[name] & found}:
            found |= more
        return found

    @property
    def entries(self) -> list[Node]:
        """The entry points: `main`, then launchers that nothing calls, then other launchers."""
        bodies = {
            name: set().union(
                *(source_text.identifiers(syntax.text(field(node, "body"))) for node in nodes)
            )
            for name, nodes in self.functions.items()
            if name in self.launching
        }

        def rank(name: str) -> tuple[bool, bool]:
            return name != "main", any(name in body for body in bodies.values())

        return [node for name in sorted(bodies, key=rank) for node in self.functions[name]]

    @cached_property
    def getters(self) -> dict[str, str]:
        """The member that each method such as `int rows() const { return rows_; }` returns."""
        found = {}
        for name, nodes in self.functions.items():
            body = re.fullmatch(
                r"\{ ?return (?:this ?-> ?)?(\w+) ?; ?\}", syntax.text(field(nodes[0], "body"))
            )
            if body and len(nodes) == 1 and body[1] in self.data_members(nodes[0]):
                found[name] = body[1]
        return found

    def may_resize(self, vector: str) -> bool:
        """Whether the std::vector of this name may change its size after it is made."""
        changes = rf"\b(resize|assign|swap)\b|\b{vector} *\. *(push|emplace|insert|erase|clear|pop)"
        return any(re.search(changes, each.code) for each in self.unit.declarations)

    def initialized_members(self, written: str, count: int) -> dict[str, int]:
        """The members that are set to one of `count` arguments when a struct is made, and to which.

        A constructor is not followed, beyond a plain `rows(r)` or `rows = r;`.
        """
        names = [syntax.declared_name(each) for _, each in self.unit.members(written)]
        if self.unit.is_aggregate(written):
            return dict(zip(names, range(count), strict=False))
        constructors = self.functions.get(class_name(written), [])
        fitting = [each for each in constructors if len(syntax.parameters(each)) >= count]
        fitting = [x for x in fitting if all(map(syntax.default_of, syntax.parameters(x)[count:]))]
        if len(fitting) != 1:
            return {}
        declared = syntax.parameters(fitting[0])[:count]
        parameters = [syntax.declared_name(field(each, "declarator")) for each in declared]
        copies = _MEMBER_COPY.findall(syntax.text(fitting[0]))
        pairs = ((a or c, b or d) for a, b, c, d in copies)
        return {x: parameters.index(y) for x, y in pairs if x in names and y in parameters}

    def data_members(self, function: Node) -> list[str]:
        """The names of the data members of a method's class. Empty for any other function."""
        around = next(syntax.ancestors(function, "class_specifier", "struct_specifier"), None)
        qualifier = field(field(syntax.function_declarator(function), "declarator"), "scope")
        owner = syntax.text(qualifier or field(around, "name")).partition("<")[0]
        is_method = function.type == "function_definition"
        return [syntax.declared_name(x) for _, x in self.unit.members(owner) if is_method]

    def struct_bytes(self, written: str) -> int | None:
        """`sizeof` of a type that the file declares, as the compiler works it out."""
        names = frozenset(source_text.identifiers(written))
        root = next((x for x in self.unit.declarations if x.names & names and not x.function), None)
        if not root:
            return None
        code = DeviceCode(self.unit, root, names)
        scoped = [f"using namespace {root.scope[:-2]};"] * bool(root.scope)
        probe = ["template <int N_> __global__ void gemmlib_size() {}", *scoped]
        program = Program(code.compilable_source(probe), f"gemmlib_size<sizeof({written})>")
        try:
            require_bounded_compilation(program, self.unit.arch, code.text)
            symbol = build.binary(program, self.unit.arch).symbol
        except CompileError:
            return None
        return int(re.findall(r"ILi(\d+)E", symbol)[0])  # the argument, in the mangled name

    def _expanded_declarations(self) -> list[str]:
        unit = self.unit
        host = [each for each in unit.declarations if _is_host(unit.outer_identifiers(each), each)]
        macros = [
            each for each in unit.active_directives if each.name and each.name not in self.numbers
        ]
        names = {each.name for each in macros}
        # Headers first. Within a file a macro counts from its line on, or from its function's.
        order = {file: -place for place, file in enumerate(unit.files)}
        both: list[Declaration | Directive] = [*host, *macros]
        both.sort(key=lambda each: (order[each.file], each.end))
        items = [self._with_launch_lines(each) for each in both]
        texts = [item for item in items if isinstance(item, str)]
        needs = [not names.isdisjoint(source_text.identifiers(text)) for text in texts]
        if any(needs):
            wanted = iter(needs)
            asked = [x for x in items if not isinstance(x, str) or next(wanted)]
            answers = iter(preprocessor.expand_macros(asked, unit.arch))
            texts = [
                source_text.mask_comments_and_strings(next(answers)) if need else x
                for x, need in zip(texts, needs, strict=True)
            ]
        return texts

    def _with_launch_lines(self, each: Declaration | Directive) -> str | Directive:
        code = each.code if isinstance(each, Declaration) else each.written
        first = source_text.line_at(self.unit.files[each.file], each.start)
        file = list(self.unit.files).index(each.file)

        def numbered(opening: re.Match[str]) -> str:
            line = first + opening.string.count("\n", 0, opening.start())
            return f"{opening[0].replace(' ', '')}{file}, {line}, "

        code = LAUNCH_OPENING.sub(numbered, code)
        code = re.sub(r">\s*>\s*>(?=\s*\()", ">>>", code)
        code = re.sub(r"\b(dim3 +\w+) *\{", r"\1 = {", code)  # or it may parse as a function
        if isinstance(each, Directive):
            return replace(each, written=code)
        return _QUALIFIED_NAME.sub(lambda name: self.unit.host_name(each, name[0]), code)


def _is_host(marks: set[str], each: Declaration) -> bool:
    for_device = "__global__" in marks or ("__device__" in marks and "__host__" not in marks)
    return not (for_device and each.function) and each.code.count("(") == each.code.count(")")
