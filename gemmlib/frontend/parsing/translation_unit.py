"""A reader's file and the headers that it includes, as a list of top-level declarations."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from gemmlib.compiler import nvrtc
from gemmlib.core.arch import Arch
from gemmlib.core.source import included_book_files
from gemmlib.frontend.parsing import preprocessor, source_text, syntax
from gemmlib.frontend.parsing.preprocessor import Directive
from gemmlib.frontend.parsing.source_text import IDENTIFIER, blank, line_at
from gemmlib.frontend.parsing.syntax import children, field, text

MACRO_FILE = "command_line.h"  # a header that holds the macros of -D
MAX_FILES = 32
MAX_NESTING = 100  # brackets inside brackets
# Where projects keep the headers that their builds find with -I, and how many folders up.
_HEADER_FOLDERS, _HEADER_LEVELS = (".", "include", "inc", "common", "utils", "src"), 3

DEVICE_QUALIFIERS = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_QUALIFIERS = DEVICE_QUALIFIERS | {
    "__host__",
    "__restrict__",
    "__forceinline__",
    "__launch_bounds__",
}
_QUALIFIERS |= {"__restrict", "inline", "static", "extern"}
RECORDS = ("struct_specifier", "class_specifier", "union_specifier")
_BODY_FOLLOWS = re.compile(r"\)(?:\s|const|noexcept|override)*$")
# tree-sitter reads `void f() { };` as a variable with an initializer list. Bodies are blanked
# before parsing, so this finds the place in such a body where an empty statement is put back.
_BODY_BEFORE_SEMICOLON = re.compile(r"(\)\s*\{\n*) (?=\s*\}\s*;)")
_C_HEADER = re.compile(r"(std(io|lib|int|def|bool)|math|time|string|assert|float|limits|ctype)\.h")
_CUDA_LIBRARY = re.compile(r"(cublas(_v2)?|curand(_kernel)?|device_launch_parameters)\.h")
_STANDARD_HEADER = re.compile(
    rf"[a-z_]+|{_C_HEADER.pattern}|{_CUDA_LIBRARY.pattern}"
    r"|(unistd|omp|sys/\w+|bits/stdc\+\+|[wW]indows|conio|malloc)\.h"
)
_PLACEHOLDER = re.compile(r"%\(|%[sd]\b|[$@]|\{\{|\{\w+\}")  # of a text that a script fills in


class SourceError(ValueError):
    """An error in the reader's own code, for which nvcc would certainly reject the file."""

    def __init__(self, file: str, line: int, reason: str, code: str) -> None:
        super().__init__(f"{file}:{line} does not compile: {reason}")
        self.file, self.line, self.reason, self.code = file, line, reason, code


@dataclass(frozen=True, eq=False)
class Declaration:
    """One function, variable, type or alias at namespace scope."""

    file: str
    start: int
    line: int  # of its name, if it is a function
    scope: str  # such as "mine::"
    code: str  # without comments, strings, directives and inactive #if branches
    head: str  # `code` with the bodies of functions blanked
    node: Node  # parsed from `head`; for a template, the part after `template <...>`

    @property
    def end(self) -> int:
        return self.start + len(self.code)

    @cached_property
    def function(self) -> str:
        """The name of the function that it declares, if it declares one."""
        return syntax.declared_name(syntax.function_declarator(self.node))

    @property
    def qualifier(self) -> str:
        """The "mine::" of a function that is defined as `mine::f`."""
        name = text(field(syntax.function_declarator(self.node), "declarator"))
        return "".join(name.partition("<")[0].rpartition("::")[:2])

    @cached_property
    def names(self) -> set[str]:
        """The names that it declares."""
        if self.function:
            return {self.function}
        kind = field(self.node, "type")
        found = {text(field(self.node, "name")), *map(syntax.declared_name, self.declarators)}
        found |= {text(field(kind, "name"))} if field(kind, "body") else set()
        found |= {text(field(each, "name")) for each in syntax.outermost(self.node, "enumerator")}
        return {name.partition("<")[0] for name in found} - {""}

    @property
    def declarators(self) -> list[Node]:
        return self.node.children_by_field_name("declarator")

    @property
    def record(self) -> Node | None:
        """The body of the struct, class or union that it defines, if it defines one."""
        found = next(syntax.outermost(self.node, *RECORDS), None)
        return None if self.function else field(found, "body")

    @cached_property
    def words(self) -> set[str]:
        return source_text.identifiers(self.code)


@dataclass(frozen=True)
class Constant:
    """A macro or a global constant that may hold a number."""

    name: str
    value: str
    file: str
    span: tuple[int, int]  # of the value


class HeaderSearch(NamedTuple):
    """Where a source's headers are, and what its build defines.

    Attributes:
        folder: the one that holds the source.
        include_dirs: those that -I gives.
        texts: headers that are not files, such as those that a notebook's cells write.
        macros: the names and values that -D gives.
    """

    folder: Path | None = None
    include_dirs: tuple[Path, ...] = ()
    texts: Mapping[str, str] = {}
    macros: tuple[tuple[str, str], ...] = ()

    @property
    def usual_folders(self) -> list[Path]:
        """Where the source's project may keep its other files."""
        folders = (self.folder.resolve(), *self.folder.resolve().parents) if self.folder else ()
        return [x / name for x in folders[:_HEADER_LEVELS] for name in _HEADER_FOLDERS]

    def nearby(self, header: str) -> Path | None:
        """The header in one of a project's usual folders, if just one of those has it."""
        paths = (folder / header for folder in self.usual_folders)
        found = {each.resolve() for each in paths if each.is_file()}
        return found.pop() if len(found) == 1 else None


_NOWHERE = HeaderSearch()


class TranslationUnit:
    """The parsed source. Raises ValueError if it is beyond the limits on size and nesting.

    Headers are looked for as `search` says, then in `kernels/`, and then nearby. `defines` replace
    the file's own definitions when an #if is evaluated.
    """

    def __init__(
        self,
        name: str,
        source: str,
        arch: Arch,
        search: HeaderSearch = _NOWHERE,
        defines: Mapping[str, int | str] | None = None,
        is_python_string: bool = False,
    ) -> None:
        if len(source) > source_text.MAX_FILE_BYTES:
            raise source_text.too_long_error(name)
        self.name, self.arch, self._search = name, arch, search
        self._is_python_string = is_python_string
        self.files: dict[str, str] = {}
        self.paths: dict[str, Path] = {}  # of those among `files` that are headers on disk
        self.library_headers: dict[str, str] = {}  # those from kernels/, compiled unchanged
        self.nearby_headers: list[Path] = []  # those whose folder no -I gave
        self._long_headers: set[str] = set()  # left out, as a library in one header may be
        given = "".join(f"#define {macro} {value}\n" for macro, value in search.macros)
        # In the compiler's order, active or not.
        self.directives = preprocessor.directives_in(MACRO_FILE, given)
        self._read_file(name, source_text.normalize(source), search.folder)
        self.files |= {MACRO_FILE: given} if given else {}
        every = {each.name: each for each in self.directives if each.keyword == "define"}
        for content in self.files.values():
            preprocessor.reject_huge_expansion(
                every, source_text.mask_comments_and_strings(content)
            )
        self._inactive = list(preprocessor.inactive_spans(self.directives, defines or {}, arch))
        self.active_directives = [each for each in self.directives if self._is_active(each)]
        self.macros = {
            each.name: each for each in self.active_directives if each.keyword == "define"
        }
        self.declarations = [each for file in self.files for each in self._declarations(file)]

    @cached_property
    def missing(self) -> list[str]:
        """The quoted headers that were not found, other than CUDA's and the C library's."""
        known = self.files.keys() | self.library_headers.keys()
        return [
            header
            for header in dict.fromkeys(x.header for x in self.active_directives if x.quoted)
            if header not in {*known, ""} and not _is_cuda_header(header)
            if not _C_HEADER.fullmatch(header) and not _CUDA_LIBRARY.fullmatch(header)
        ]

    @property
    def missing_text(self) -> str:
        """A clause that names the missing headers and the flag for them, or ""."""
        if names := ", ".join(x for x in self.missing if x not in self._long_headers):
            return f" ({names} was not found: give its folder with -I)"
        names = ", ".join(sorted(self._long_headers))
        return (
            names and f" ({names} is over {source_text.MAX_FILE_BYTES >> 10} KB, and was left out)"
        )

    @cached_property
    def is_self_contained(self) -> bool:
        """Whether the file would mean the same in any build, apart from what is `is_switchable`.

        It is not a template that another program fills in, and it has no header but its own and
        the standard ones.
        """
        unread = (x.header for x in self.directives if x.header and x.header not in self.files)
        code = " ".join(each.code for each in self.declarations)
        return (
            not self._is_python_string
            and bool(re.search(r"< *< *<", code) or not _PLACEHOLDER.search(code))
            and not (self.missing or self.nearby_headers)
            and all(_STANDARD_HEADER.fullmatch(x) or _is_cuda_header(x) for x in unread)
        )

    def is_switchable(self, each: Declaration | Directive) -> bool:
        """Whether it holds an #if or lies inside one, so that a build's flag may change it."""
        return any(
            file == each.file and start < each.end and each.start < end
            for file, start, end in preprocessor.conditional_spans(self.directives)
        )

    @cached_property
    def switchable_words(self) -> set[str]:
        """The identifiers on either side of any #if."""
        spans = preprocessor.conditional_spans(self.directives)
        return source_text.identifiers(
            " ".join(self.files[x][start:end] for x, start, end in spans)
        )

    @property
    def hidden_kernel_line(self) -> int | None:
        """The line of the first #if in the file itself that leaves out a kernel."""
        code = source_text.mask_comments_and_strings(self.files[self.name])
        for file, start, end in self._inactive:
            if file == self.name and "__global__" in code[start:end]:
                return line_at(code, start)
        return None

    def error_at(self, file: str, line: int, reason: str) -> SourceError:
        code = "".join(self.files[file].split("\n")[line - 1 : line]).strip()
        return SourceError(file, line, reason, code)

    def possible_error_at(self, file: str, line: int, reason: str) -> ValueError:
        """The error for a line that does not compile: a SourceError, if no build could avoid it."""
        error = self.error_at(file, line, reason)
        is_certain = self.is_self_contained and not preprocessor.conditional_spans(self.directives)
        return error if is_certain else ValueError(str(error))

    @cached_property
    def kernels(self) -> list[Declaration]:
        """The definition of each `__global__` function."""
        defined = (each for each in self.declarations if each.node.type == "function_definition")
        return [
            each
            for each in defined
            if each.function
            and "__global__" in self.outer_identifiers(each)
            and syntax.template_parameters(each.node) != []  # not a specialization
        ]

    @cached_property
    def unparsed_kernels(self) -> dict[str, ValueError]:
        """The kernels that a syntax error hides, each with that error."""
        heads = " ".join(each.head for each in self.declarations)
        names = re.findall(r"__global__[^;{}]{0,200}?(\w+)\s*\([^;{}()]*+\)\s*\{", heads)
        for each in self.declarations:  # Markdown takes underscores for emphasis, and drops them
            typo = re.search(r"\b(?!__global__)(_*global_*)\s+void\s+(\w+)", each.head)
            if typo and typo[1] not in self.macros:
                reason = f"it has {typo[1]} for __global__"
                return {typo[2]: self.possible_error_at(each.file, each.line, reason)}
            member = each.record and re.search(r"__global__\s+void\s+(\w+)", each.head)
            if member and "friend" not in each.words:
                line = line_at(self.files[each.file], each.start + member.start())
                reason = "a __global__ function cannot be a member of a class"
                return {member[1]: self.possible_error_at(each.file, line, reason)}
        broken = next((each for each in self.declarations if each.node.has_error), None)
        if not broken:
            return {}
        line = next(syntax.outermost(broken.node, "ERROR"), broken.node).start_point.row + 1
        reason = f"the syntax of {broken.file} is broken at or before line {line}"
        read = {
            each.function
            for each in self.declarations
            if "__global__" in self.outer_identifiers(each)
        }
        return {x: ValueError(f"{x} could not be read: {reason}") for x in names if x not in read}

    def host_name(self, declaration: Declaration, name: str) -> str:
        """A name as `declaration` means it, made unique if several namespaces declare it.

        The host code is followed without regard to namespaces, so `v2::mm` becomes `v2__mm` there.
        """
        *qualifiers, last = name.split("::")
        scopes = self._repeated_names.get(last, set())
        outer = declaration.scope.split("::")[:-1]
        for depth in reversed(range(len(outer) + 1)):
            path = [*outer[:depth], *qualifiers]
            if "".join(f"{each}::" for each in path) in scopes:
                return "__".join([*path, last])
        return name

    @cached_property
    def _repeated_names(self) -> dict[str, set[str]]:
        """The functions and constants that several namespaces declare, with those namespaces."""
        found: dict[str, set[str]] = {}
        for each in self.declarations:
            for name in each.names if each.function or each.names & self.constants.keys() else ():
                scope = each.scope + each.qualifier * (each in self.kernels)
                found.setdefault(name, set()).add(scope)
        return {name: scopes for name, scopes in found.items() if len(scopes) > 1}

    def outer_identifiers(self, declaration: Declaration) -> set[str]:
        """The identifiers outside a declaration's function bodies, through any macros."""
        return self.through_macros(source_text.identifiers(declaration.head))

    def through_macros(self, words: set[str]) -> set[str]:
        return preprocessor.identifiers_through_macros(words, self.macros)

    @cached_property
    def constants(self) -> dict[str, Constant]:
        found = {
            name: Constant(name, macro.body, macro.file, macro.body_span)
            for name, macro in self.macros.items()
            if macro.body and not macro.takes_arguments
        }
        for d in self.declarations:
            if not d.function and not d.record and d.words & {"const", "constexpr", "enum"}:
                for each in syntax.outermost(d.node, "init_declarator", "enumerator"):
                    named = field(each, "declarator") or field(each, "name")
                    value = field(each, "value")
                    if value and value.type in ("initializer_list", "argument_list"):
                        value = next(iter(children(value)), None)
                    if value and named and named.type == "identifier":
                        span = value.start_byte, value.end_byte
                        found[text(named)] = Constant(text(named), text(value), d.file, span)
        return found

    @cached_property
    def aliases(self) -> dict[str, str]:
        """What each typedef, `using` alias and object-like macro stands for."""
        found = {name: m.body for name, m in self.macros.items() if not m.takes_arguments}
        for node in (each.node for each in self.declarations if not each.record):
            if node.type == "alias_declaration":
                found[text(field(node, "name"))] = text(field(node, "type"))
            elif node.type == "type_definition":
                for each in node.children_by_field_name("declarator"):
                    stars = "*" * bool(syntax.indirection(each))
                    found[syntax.declared_name(each)] = text(field(node, "type")) + stars
        return found

    def members(self, name: str) -> list[tuple[Node, Node]]:
        """The declaration and the declarator of each data member of the struct `name`."""
        return [
            (member, declarator)
            for member in children(self._records.get(class_name(name)))
            if member.type == "field_declaration"
            and not syntax.function_declarator(member)
            and "static" not in source_text.identifiers(text(member))
            for declarator in member.children_by_field_name("declarator")
        ]

    def is_aggregate(self, name: str) -> bool:
        """Whether `name` is a struct of the file that has no constructor."""
        record = self._records.get(plain := class_name(name))
        declared = (syntax.function_declarator(each) for each in children(record))
        return bool(record) and plain not in map(syntax.declared_name, declared)

    @cached_property
    def _records(self) -> dict[str, Node]:
        return {name: d.record for d in self.declarations if d.record for name in d.names}

    def _read_file(self, name: str, source: str, folder: Path | None) -> None:
        if len(self.files) == MAX_FILES:
            raise ValueError(f"{self.name} brings in over {MAX_FILES} files of its own")
        self.files[name] = source
        for each in preprocessor.directives_in(name, source):
            self.directives.append(each)
            if not (header := each.header) or header in self.files:
                continue
            folders = [folder] if folder and each.quoted else []
            if not _is_cuda_header(header):
                folders += self._search.include_dirs
            if each.quoted and header in self._search.texts:
                self._read_file(header, self._search.texts[header], folder)
            elif path := next((x / header for x in folders if (x / header).is_file()), None):
                self._read_header(header, path)
            elif each.quoted and (book_files := included_book_files(header)):
                self.library_headers |= book_files
            elif (
                each.quoted
                and not _is_cuda_header(header)
                and (path := self._search.nearby(header))
            ):
                self.nearby_headers.append(path)
                self._read_header(header, path)

    def _read_header(self, header: str, path: Path) -> None:
        if path.stat().st_size > source_text.MAX_FILE_BYTES:
            self._long_headers.add(header)
        else:
            self.paths[header] = path.resolve()
            self._read_file(header, source_text.read_source_file(path), path.parent)

    def _is_active(self, each: Directive) -> bool:
        return not any(
            f == each.file and start <= each.start < end for f, start, end in self._inactive
        )

    def _declarations(self, file: str) -> Iterator[Declaration]:
        spans = [(start, end) for name, start, end in self._inactive if name == file]
        spans += [(each.start, each.end) for each in self.directives if each.file == file]
        code = blank_spans(source_text.mask_comments_and_strings(self.files[file]), spans)
        head, unclosed = _without_bodies(file, code)
        hidden = {name for name in self.macros if self._is_qualifier_macro(name)}
        view = IDENTIFIER.sub(lambda word: blank(word[0]) if word[0] in hidden else word[0], head)
        view = _BODY_BEFORE_SEMICOLON.sub(r"\1;", view)
        start = 0
        for scope, whole, node in _top_level(syntax.parse(view + "}" * unclosed), ""):
            # Text since the previous declaration, such as an attribute, belongs to this one.
            start = max(start, *(code.rfind(mark, start, whole.start_byte) + 1 for mark in "{};"))
            start += len(code[start : whole.start_byte]) - len(
                code[start : whole.start_byte].lstrip()
            )
            end = whole.end_byte
            named = syntax.function_declarator(node) or node
            line = named.start_point.row + 1
            yield Declaration(file, start, line, scope, code[start:end], head[start:end], node)
            start = end

    def _is_qualifier_macro(self, name: str) -> bool:
        """Whether a macro stands for `__global__` or the like, which the grammar cannot know."""
        macro = self.macros[name]
        first = IDENTIFIER.match(macro.body)
        qualifies = not macro.body or bool(first and first[0] in _QUALIFIERS)
        return (
            qualifies
            and not macro.takes_arguments
            and "void" not in source_text.identifiers(macro.body)
        )


def class_name(written: str) -> str:
    """A type without its namespace and template arguments: Matrix for `mine::Matrix<float>`."""
    return written.partition("<")[0].rpartition("::")[2].strip()


def _is_cuda_header(header: str) -> bool:
    return any(Path(folder, header).exists() for folder in nvrtc.include_dirs())


def blank_spans(source: str, spans: list[tuple[int, int]]) -> str:
    chars = list(source)
    for start, end in spans:
        chars[start:end] = blank(source[start:end])
    return "".join(chars)


def _without_bodies(file: str, code: str) -> tuple[str, int]:
    """`code` with the bodies of functions blanked, and the number of braces left open.

    Errors and macros inside one body then cannot upset the parsing of other declarations.
    """
    spans = []
    bodies: list[int] = []  # for each open brace, where its body starts, if it is a function's
    nesting = last = 0
    for found in re.finditer(r"[(\[{}\])]", code):
        mark, at = found[0], found.start()
        nesting = max(nesting + (1 if mark in "([{" else -1), 0)
        if nesting > MAX_NESTING:
            line = line_at(code, at)
            raise ValueError(f"{file}, line {line}: brackets are nested over {MAX_NESTING} deep")
        if mark == "{":
            starts = not any(bodies) and _BODY_FOLLOWS.match(code, last, at)
            bodies.append(at + 1 if starts else 0)
        elif mark == "}" and bodies and (start := bodies.pop()):
            spans.append((start, at))
        last = at
    if body := next(filter(None, bodies), 0):
        spans.append((body, len(code)))
        del bodies[bodies.index(body) + 1 :]
    return blank_spans(code, spans), len(bodies)


def _top_level(parent: Node, scope: str) -> Iterator[tuple[str, Node, Node]]:
    """For each declaration: its namespace, its node, and its node without `template <...>`."""
    for whole in parent.named_children:
        node, body = whole, field(whole, "body")
        if whole.type in ("namespace_definition", "linkage_specification") and body:
            if body.type == "declaration_list":
                name = text(field(whole, "name"))
                yield from _top_level(body, f"{scope}{name}::" if name else scope)
                continue
            node = body
        while node.type == "template_declaration":
            node = node.named_children[-1]
        yield scope, whole, node
