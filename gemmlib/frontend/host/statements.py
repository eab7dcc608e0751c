"""Interprets host statements symbolically, from `main` or a launcher to each kernel launch.

Both sides of a branch are followed, a loop's body is followed once, and calls of the file's own
functions are entered.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

from tree_sitter import Node

from gemmlib.frontend.host.expressions import (
    Callee,
    ExpressionInterpreter,
    Lvalue,
    StepLimitExceeded,
)
from gemmlib.frontend.host.guards import common_conditions, merged_guards
from gemmlib.frontend.host.program import LAUNCH_CALL, LAUNCH_OPENING, HostProgram
from gemmlib.frontend.host.values import (
    Buffer,
    Use,
    Value,
    alternatives,
    conditional,
    literal,
    negated,
)
from gemmlib.frontend.parsing import source_text, syntax
from gemmlib.frontend.parsing.syntax import children, field, text
from gemmlib.frontend.parsing.translation_unit import DEVICE_QUALIFIERS, TranslationUnit

_MAX_CALL_DEPTH = 8
_ASSERTIONS = {"assert", "TORCH_CHECK", "AT_ASSERT", "AT_ASSERTM", "TORCH_INTERNAL_ASSERT"}
_BINDING = "structured_binding_declarator"
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_LEAVING = ("break_statement", "continue_statement", "throw_statement", "goto_statement")


@dataclass(frozen=True, eq=False)
class LaunchSite:
    """One launch of a kernel. It is made when all of `conditions` hold."""

    kernel: str
    file: str
    line: int
    written: str  # between <<< and >>>
    template_arguments: tuple[Value, ...]
    grid: tuple[Value, ...]
    block: tuple[Value, ...]
    shared_bytes: Value
    arguments: tuple[Value, ...]
    conditions: tuple[Value, ...]
    shared_opt_ins: tuple[Value, ...]  # the bytes that cudaFuncSetAttribute has allowed it
    opt_ins_followed: int  # the calls of cudaFuncSetAttribute before it, for any kernel
    buffers: list[Buffer]  # all that the same entry point allocates or is given


@dataclass(frozen=True)
class _Closure:
    node: Node
    scope: ChainMap[str, Lvalue]


def find_launches(unit: TranslationUnit) -> tuple[list[LaunchSite], dict[str, Value]]:
    """A file's launches, and its macros and global constants."""
    program = HostProgram(unit)
    interpreter = _StatementInterpreter(program)
    # A launch that lies beyond these limits counts as one that could not be read.
    with suppress(StepLimitExceeded, RecursionError):
        interpreter.declare_globals()
        start = dict(interpreter.store)
        for entry in program.entries:
            if entry not in interpreter.entered:
                interpreter.store, interpreter.buffers = dict(start), []
                interpreter.enter(
                    entry, interpreter.instance_of(entry), [], [], interpreter.globals
                )
    return interpreter.calls, interpreter.constants


class _StatementInterpreter(ExpressionInterpreter):
    def __init__(self, program: HostProgram) -> None:
        super().__init__(program)
        self.globals = self.scope
        self.calls: list[LaunchSite] = []
        self.constants: dict[str, Value] = {}
        self.entered: set[Node] = set()
        self.stack: list[Node] = []
        self.conditions: list[Value] = []
        self.returns: list[tuple[list[Value], Value]] = []
        self.jumps: list[list[Value]] = []  # the conditions at each `break` and `continue`

    def declare_globals(self) -> None:
        for name, body in self.program.numbers.items():
            self.declare(name, self.value(syntax.parse_expression(body)).copy(name))
        statics = self.program.class_constants
        for node in self.program.globals:
            for member in syntax.outermost(node, "field_declaration"):
                if name := statics.get(member, ""):
                    value = self.value(field(member, "default_value"))
                    self.declare(name, self.convert(value, text(field(member, "type")), name))
            # `dim3 block(X, Y);` reads as a prototype.
            if not syntax.function_declarator(node) or text(field(node, "type")) == "dim3":
                self.run(node)
        for name in filter(self.unit.constants.__contains__, self.scope):
            self.constants[name] = self.read(self.scope[name])
            self.constants[name].constant = name

    def instance_of(self, function: Node) -> tuple[Value, ...]:
        """The template arguments with which the file instantiates a launcher, if it does."""
        name = syntax.declared_name(syntax.function_declarator(function))
        for node in self.program.globals:
            if node.type == "template_instantiation":
                for named in syntax.outermost(node, "template_function"):
                    if (callee := self.named(named).referent).name == name:
                        return tuple(callee.template_arguments)
        return ()

    def run(self, node: Node | None) -> bool:
        """Interpret a statement. True if control never reaches its end, as after `return`."""
        self.step()
        kind = node.type if node else ""
        if node is None or kind == "function_definition":
            return False
        if kind != "compound_statement" and _is_broken(node):
            self.skip(node)
        if kind == "declaration":
            self._declaration(node)
        elif kind in ("type_definition", "alias_declaration"):
            self._alias(node)
        elif kind == "enum_specifier":
            self._enum(node)
        elif kind == "expression_statement":
            called = text(field(next(iter(children(node)), None), "function"))
            self.value(next(iter(children(node)), None))
            return called.removeprefix("std::") in ("exit", "abort")
        elif kind == "static_assert_declaration":
            self.conditions.append(self.value(field(node, "condition")))
        elif kind == "return_statement":
            self.returns.append(
                (list(self.conditions), self.value(next(iter(children(node)), None)))
            )
            return True
        elif kind == "if_statement":
            yes, no = field(node, "consequence"), field(node, "alternative")
            condition = self.value(field(node, "condition"))
            return self._branch(condition, lambda: self.run(yes), lambda: self.run(no))
        elif kind == "switch_statement":
            self._switch(node)
        elif kind in _LOOPS:
            self._scoped(lambda: self._loop(node))
        elif kind in _LEAVING:
            self.jumps += [list(self.conditions)] * (kind != "throw_statement")
            return True
        elif kind == "call_expression":  # in a statement that did not parse
            self.value(node)
        elif kind != "catch_clause":
            return self._scoped(lambda: any(map(self.run, children(node))))
        return False

    def _scoped(self, action: Callable[[], bool | None]) -> bool:
        self.scope = self.scope.new_child()
        ended = bool(action())
        self.scope = self.scope.parents
        return ended

    def _branch(self, condition: Value, yes: Callable[[], bool], no: Callable[[], bool]) -> bool:
        before, outer, going_on = self.store, self.conditions, []
        for holds, side in ((condition, yes), (negated(condition), no)):
            self.store, self.conditions = dict(before), [*outer, holds]
            self.steps += len(before) // 50
            if not side():
                going_on.append((self.store, self.conditions))
        self.store, self.conditions = going_on[0] if going_on else (before, outer)
        if len(going_on) == 2:
            (one, if_yes), (other, if_no) = going_on
            both = one.keys() & other.keys()
            self.store = {key: conditional(condition, one[key], other[key]) for key in both}
            self.conditions = list(outer)
            for here, there, held in ((one, other, if_yes), (other, one, if_no)):
                taken, *guards = held[len(outer) :]
                self.conditions += merged_guards(guards, taken, here, there, self.store)
        return not going_on

    def _switch(self, node: Node) -> None:
        target = self.value(field(node, "condition"))
        for case in children(field(node, "body")):
            label = field(case, "value")
            holds = Value("{0} == {1}", (target, self.value(label))) if label else Value()
            body = [each for each in children(case) if each != label]
            self._branch(holds, lambda body=body: self._run_body(body), lambda: False)  # type: ignore[misc]

    def _run_body(self, statements: Iterable[Node | None]) -> bool:
        """Interpret a case or a loop's body. A `break` in it does not end the enclosing block."""
        outer, jumps, self.jumps = list(self.conditions), self.jumps, []
        ended = self._scoped(lambda: any(map(self.run, statements)))
        self.conditions = common_conditions(outer, self.jumps + [self.conditions] * (not ended))
        self.jumps = jumps
        return False

    def _loop(self, node: Node) -> None:
        first, body, outer = field(node, "initializer"), field(node, "body"), list(self.conditions)
        self.run(first) if first and first.type == "declaration" else self.value(first)
        if node.type == "for_range_loop":
            name = syntax.declared_name(field(node, "declarator"))
            element = self.value(field(node, "right")).member("0")
            if not (names := self._unpack(field(node, "declarator"), element)):
                self.declare(name, self.convert(element, text(field(node, "type")), name))
        once = node.type == "do_statement" and text(field(node, "condition")) in ("(0)", "(false)")
        words = source_text.identifiers(text(body))
        closures = (self.read(self.scope[word]).referent for word in words & self.scope.keys())
        has_closure = any(isinstance(each, _Closure) for each in closures)
        launches = LAUNCH_OPENING.search(text(body)) or has_closure
        changes = syntax.outermost(node, "assignment_expression", "update_expression")
        changed = [self.place(field(each, "left") or field(each, "argument")) for each in changes]
        if once or launches or words & self.program.launching:
            if node.type == "for_range_loop":
                changed += [self.scope[each] for each in names or [name]]
            for variable in () if once else filter(None, changed):
                self.write(variable, self.read(variable).copy())
                self.read(variable).varies = True
            self._run_body([body])
            self.conditions = self.conditions if once else outer
            return
        before = dict(self.store)
        if words & {"argv", "optarg"}:  # it reads the command line, and may refuse a size
            self._run_body([body])
        after, guards = self.store, self.conditions[len(outer) :]
        self.store, self.conditions = dict(before), outer
        self.skip(node)
        addresses = (x for x in syntax.outermost(node, "pointer_expression") if text(x)[0] == "&")
        for place in (*changed, *(self.place(field(each, "argument")) for each in addresses)):
            self.make_unknown(place)
        self.conditions += merged_guards(guards, Value(), after, before, self.store)
        if node.type in ("while_statement", "do_statement") and not words & {"break", "goto"}:
            ended = negated(self.value(field(node, "condition")))
            self.conditions = common_conditions(outer, [[*outer, ended]])

    def _alias(self, node: Node) -> None:
        self._enum(node)
        if self.scope is not self.globals and not field(field(node, "type"), "body"):
            name = text(field(node, "name")) or syntax.declared_name(field(node, "declarator"))
            self.declare(name, Value(type=self.resolve_local_types(text(field(node, "type")))))

    def _enum(self, node: Node) -> None:
        for listed in syntax.outermost(node, "enumerator_list"):
            value = literal(-1)
            for each in children(listed):
                given = field(each, "value")
                value = self.value(given) if given else Value("{0} + 1", (value,))
                name = text(field(each, "name"))
                self.declare(name, value.copy(name, cast="int"))

    def _declaration(self, node: Node) -> None:
        written = text(field(node, "type"))
        for each in node.children_by_field_name("declarator"):
            name, given = syntax.declared_name(each), field(each, "value")
            if each.type == "function_declarator":  # dim3 grid(x, y) reads as a prototype
                if not (again := syntax.parse_expression(f"_{text(field(each, 'parameters'))}")):
                    continue
                given = field(next(syntax.outermost(again, "call_expression"), None), "arguments")
            if any(syntax.outermost(field(each, "declarator"), _BINDING)):
                is_braced = given and given.type in ("initializer_list", "argument_list")
                whole = self.value(given).member("0") if is_braced else self.value(given)
                self._unpack(field(each, "declarator"), whole)
                continue
            if "&" in text(field(each, "declarator")) and (place := self.place(given)):
                self.scope[name] = place
                continue
            if syntax.indirection(each):
                value = self.convert(self.value(given), written, name, pointer=True)
            elif given and given.type != "argument_list":
                value = self.convert(self.value(given), written, name)
            else:
                value = self.record(written, [self.value(item) for item in children(given)]).copy(
                    name
                )
            self.declare(name, value)
            self._note_storage(node, each, name)

    def _unpack(self, declarator: Node | None, whole: Value) -> list[str]:
        """Declare the names of a structured binding, as in `auto [m, n, k]`, and return them."""
        names = list(map(text, children(next(syntax.outermost(declarator, _BINDING), None))))
        *_, root = whole.copy_chain
        members = [syntax.declared_name(each) for _, each in self.unit.members(whole.type)]
        if root.type == "{}" or len(members) != len(names):
            members = [str(at) for at in range(len(names))]
        for name, member in zip(names, members, strict=True):
            self.declare(name, whole.member(member).copy(name))
        return names

    def _note_storage(self, declaration: Node, declarator: Node, name: str) -> None:
        """Record a variable's size, and that an array or a std::vector is host memory."""
        place, written = self.scope[name], text(field(declaration, "type"))
        levels = syntax.indirection(declarator)
        is_array = set(levels) == {"array"}
        if is_array:
            nbytes = self.size_of(written)
            for layer in syntax.nested_declarators(declarator):
                if layer.type == "array_declarator":
                    nbytes = Value("{0} * {1}", (nbytes, self.value(field(layer, "size"))))
            self.variable_bytes[place.variable] = nbytes
        elif levels[-1:] == ["pointer"]:
            self.variable_bytes[place.variable] = literal("8ull")
        is_vector = not levels and re.fullmatch(r"(std::)?vector ?<[\w :]+>", written)
        if (is_array or is_vector) and DEVICE_QUALIFIERS.isdisjoint(text(declaration).split()):
            self.read(place).buffer = Buffer("host")
        given = field(declarator, "value")
        is_counted = given and given.type == "argument_list" and len(children(given)) in (1, 2)
        if is_vector and is_counted and not self.program.may_resize(name):
            count = children(given)[0]
            if not any(syntax.outermost(count, "call_expression")) and self.value(count).code:
                self.read(place).members["size()"] = self.value(count).copy(cast="size_t")

    def closure(self, node: Node) -> Value:
        """A lambda with no parameters is taken to be called at once, as by a timing helper."""
        if children(field(field(node, "declarator"), "parameters")):
            self.skip(node)  # it may be handed to a function that is not followed
            return Value(referent=_Closure(node, self.scope))
        result = self.enter(node, (), [], [], self.scope)
        return Value(members={"()": result})

    def call(self, node: Node) -> Value:
        function, given = field(node, "function"), children(field(node, "arguments"))
        is_method = function is not None and function.type == "field_expression"
        target = Value() if is_method else self.value(function)
        callee = target.referent if isinstance(target.referent, Callee) else Callee("")
        values = [value for each in given for value in self._expanded(each)]
        launch = next((children(x) for x in children(node) if x.type == "kernel_call_syntax"), None)
        if LAUNCH_CALL.fullmatch(callee.name) and len(values) > 5:
            *_, listed = values[5].copy_chain  # the addresses of the kernel's arguments
            if listed.type == "{}":
                launch, target = [*given[:2], *given[3:5], *given[6:7]], values[2]
                values = [self.pointee(each) for each in listed.members.values()]
        if launch is not None:
            for kernel, conditions in alternatives(target):
                if isinstance(kernel.referent, Callee):
                    self._launch(launch, kernel.referent, values, conditions)
                else:
                    self.lose_track(values)
            return Value()
        if isinstance(target.referent, _Closure):
            return self.enter(target.referent.node, (), given, values, target.referent.scope)
        if callee.name in _ASSERTIONS and values:
            self.conditions.append(values[0])
        name = text(field(function, "field")) if is_method else callee.name
        self._note_transposition(name, values)
        if (member := self.program.getters.get(name)) and (is_method or "this" in self.scope):
            owner = (
                self.value(field(function, "argument"))
                if is_method
                else self.read(self.scope["this"])
            )
            return self.pointee(owner).member(member)
        known = (
            self.program.functions.get(name, [])
            if not is_method or name in self.program.launching
            else []
        )
        fitting = [
            each
            for each in known
            if len(declared := syntax.parameters(each)) >= len(values)
            or any(map(_is_pack, declared))
        ]
        if fitting:
            best = min(fitting, key=lambda each: len(syntax.parameters(each)))
            return self.enter(best, callee.template_arguments, given, values, self.globals)
        if any("()" in each.members for each in target.copy_chain):
            return target.member("()")
        return self.library_call(function, callee, values)

    @staticmethod
    def _note_transposition(function: str, values: list[Value]) -> None:
        """Mark the result of a function such as `transpose`: its one buffer, or the unused one."""
        buffers = {each.buffer for each in values if each.buffer}
        results = [each for each in buffers if len(buffers) == 1 or not each.uses]
        if "transpos" in function.lower() and len(buffers) < 3 and len(results) == 1:
            results[0].is_transposed ^= True

    def _expanded(self, argument: Node) -> list[Value]:
        """The values of one argument. A pack, as in `args...`, has any number."""
        if argument.type == "parameter_pack_expansion":
            for name in source_text.identifiers(text(argument)) & self.scope.keys():
                if (pack := self.read(self.scope[name])).type == "...":
                    return list(pack.members.values())
        return [self.value(argument)]

    def _launch(
        self, parts: list[Node], callee: Callee, values: list[Value], conditions: tuple[Value, ...]
    ) -> None:
        """`parts` are the numbers of the file and the line, and then what `<<<...>>>` holds."""
        self._note_transposition(callee.name, values)
        for position, value in enumerate(values):
            if buffer := value.buffer or value.member("base").buffer:
                buffer.uses.append(Use("launch", argument=(callee.name, position)))
            else:  # perhaps a struct, or a pointer into the middle of a buffer
                self.lose_track([value])
        opt_ins = (nbytes for name, nbytes in self.shared_opt_ins if name in (callee.name, ""))
        settings, place = parts[2:], [text(each) for each in parts[:2]]
        if not settings or not "".join(place).isdecimal():
            return
        file, line = list(self.unit.files)[int(place[0])], int(place[1])
        if len(settings) == 1:
            if any(each.type == "comma_expression" for each in children(settings[0])):
                reason = "the parentheses inside <<<...>>> make one value of the grid and the block"
                raise self.unit.possible_error_at(file, line, reason)
            return
        grid, block, shared, *_ = *map(self.value, settings), literal(0)
        grid, block = (self.convert(each, "dim3") for each in (grid, block))
        self.calls.append(
            LaunchSite(
                callee.name, file, line, ", ".join(map(text, settings)),
                callee.template_arguments, tuple(map(grid.member, "xyz")),
                tuple(map(block.member, "xyz")), shared, tuple(values),
                (*self.conditions, *conditions), tuple(opt_ins), len(self.shared_opt_ins),
                self.buffers,
            )
        )  # fmt: skip

    def enter(
        self,
        function: Node,
        template_arguments: tuple[Value, ...],
        given: list[Node],
        values: list[Value],
        scope: ChainMap[str, Lvalue],
    ) -> Value:
        """Follow a function or a lambda. Parameters beyond `values` are unknown."""
        if function in self.stack or len(self.stack) == _MAX_CALL_DEPTH:
            self.lose_track(values)
            return self.skip(function)
        places = [self.place(each) for each in given]
        is_lambda = function.type == "lambda_expression"
        declared = syntax.parameters(function)
        declared = (
            children(field(field(function, "declarator"), "parameters")) if is_lambda else declared
        )
        saved = self.scope, self.conditions, self.returns
        self.scope, self.conditions, self.returns = scope.new_child(), list(self.conditions), []
        self.entered.add(function)
        self.stack.append(function)
        if members := self.program.data_members(function):
            # The object of a method is not followed, but each member is one value throughout it.
            self.declare("this", Value(label="this"))
            self.scope.update({x: Lvalue(self.scope["this"].variable, (x,)) for x in members})
        for at, parameter in enumerate(syntax.template_parameters(function) or []):
            name, default = syntax.template_name(parameter), syntax.default_of(parameter)
            if at < len(template_arguments):
                self.declare(name, template_arguments[at])
            elif syntax.is_type_parameter(parameter):
                found = deduce_type(name, declared, values) or self.resolve_local_types(
                    text(default)
                )
                self.declare(name, Value(type=found or "float"))
            else:
                self.declare(name, self.value(default).copy(name))
        for at, parameter in enumerate(declared):
            declarator = field(parameter, "declarator")
            name = syntax.declared_name(declarator)
            if _is_pack(parameter):
                pack = Value(type="...", members={str(i): x for i, x in enumerate(values[at:])})
                self.declare(source_text.IDENTIFIER.findall(text(parameter))[-1], pack)
                continue
            if at < len(places) and (place := places[at]) and "&" in text(declarator):
                self.scope[name] = place
                continue
            value = values[at] if at < len(values) else self.value(syntax.default_of(parameter))
            pointer = bool(syntax.indirection(declarator))
            value.is_input |= len(self.stack) == 1 and not value.code
            if pointer and len(self.stack) == 1:
                value.buffer = self.new_buffer("caller", name)
            self.declare(name, self.convert(value, text(field(parameter, "type")), name, pointer))
        ended = self.run(field(function, "body"))
        paths = [held for held, _ in self.returns] + [self.conditions] * (not ended)
        result = self._result(len(saved[1]))
        self.stack.pop()
        self.scope, self.conditions, self.returns = saved
        self.conditions = common_conditions(self.conditions, paths if self.stack else [])
        return result if is_lambda else self.convert(result, text(field(function, "type")))

    def _result(self, outer: int) -> Value:
        """What the function returns. The first `outer` conditions are its caller's."""
        *earlier, (_, result) = self.returns or [([], Value())]
        for conditions, value in reversed(earlier):
            holds = reduce(lambda x, y: Value("{0} && {1}", (x, y)), conditions[outer:], literal(1))
            result = conditional(holds, value, result)
        return result


def _is_broken(node: Node) -> bool:
    """Whether the parser found a syntax error.

    A missing type does not count, since the grammar wrongly wants one in `<<<{x, y}, ...>>>`.
    """
    if not node.has_error or (node.is_missing and node.type == "type_identifier"):
        return False
    return (
        node.is_error
        or not (inner := [x for x in node.children if x.has_error])
        or any(map(_is_broken, inner))
    )


def _is_pack(parameter: Node) -> bool:
    return parameter.type == "variadic_parameter_declaration"


def deduce_type(name: str, declared: list[Node], values: Iterable[Value]) -> str:
    """Deduce the template parameter `name` from the first argument whose type is known."""
    pairs = zip(declared, values, strict=False)
    kinds = (value.type for each, value in pairs if text(field(each, "type")) == name)
    return next((kind for kind in kinds if kind not in ("", "{}")), "")
