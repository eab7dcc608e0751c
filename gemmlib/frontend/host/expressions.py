"""Interprets host expressions symbolically, giving a `Value` for each."""

import re
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass

from tree_sitter import Node

from gemmlib.core.arch import MAX_GRID
from gemmlib.frontend.host.evaluator import Evaluator
from gemmlib.frontend.host.program import HostProgram
from gemmlib.frontend.host.values import (
    CONDITIONAL,
    Buffer,
    Space,
    Use,
    Value,
    conditional,
    literal,
)
from gemmlib.frontend.parsing import syntax
from gemmlib.frontend.parsing.signature import numpy_type, resolve_type
from gemmlib.frontend.parsing.source_text import IDENTIFIER, identifiers
from gemmlib.frontend.parsing.syntax import children, field, text

_MAX_STEPS = 50_000
_NUMBER = re.compile(
    r"-?((0[xX][\da-fA-F]{1,15}|0[0-7]{0,20}|[1-9]\d{0,17})([uU]?[lL]{0,2})"
    r"|(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d\d?)?[fF]?)"
)
_CASTS = {
    "float32": "float", "float64": "double", "bool": "bool", "bits16": "unsigned short",
    "int8": "signed char", "uint8": "unsigned char", "int32": "int", "uint32": "unsigned",
    "int64": "long long", "uint64": "unsigned long long",
}  # fmt: skip
_LIBRARY = {
    ("min", 2): "{0} < {1} ? {0} : {1}",
    ("max", 2): "{0} < {1} ? {1} : {0}",
    ("fmin", 2): "fmin((double){0}, (double){1})",
    ("fmax", 2): "fmax((double){0}, (double){1})",
    ("pow", 2): "rint(pow((double){0}, (double){1}) * 1048576) / 1048576",
    ("ceil_div", 2): "({0} + {1} - 1) / {1}",  # libcu++'s
    **{(name, 1): f"{name}((double){{0}})" for name in ("ceil", "floor", "sqrt", "round")},
    **{(f"{name}f", 1): f"{name}f((float){{0}})" for name in ("ceil", "floor", "sqrt", "round")},
}
_OPERATORS = {*"+-*/%&|^<>", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}
_ALLOCATORS: dict[str, Space] = {
    "cudaMalloc": "device", "cudaMallocAsync": "device", "cudaMallocManaged": "unified",
    "cudaMallocHost": "unified", "cudaHostAlloc": "unified",
}  # fmt: skip
# The arguments of cuTensorMapEncodeTiled that follow the map itself.
_MAP_FIELDS = (
    "dtype", "rank", "base", "shape", "strides", "box", "steps", "interleave", "swizzle", "l2",
    "fill",
)  # fmt: skip
# Members of cudaDeviceProp. A kernel must be right for any number of SMs, and few are quick to run.
_DEVICE_PROPERTIES = {"multiProcessorCount": 6, "maxThreadsPerBlock": 1024, "warpSize": 32}
_DEVICE_LIMITS = {"maxGridSize": MAX_GRID, "maxThreadsDim": (1024, 1024, 64)}
_READERS = {"scanf", "scanf_s", "sscanf", "fscanf", "atoi", "atol", "stoi", "stoul", "strtol"}
_SAME_OBJECT = {"data", "get", "data_ptr", "contiguous", "const_data_ptr", "mutable_data_ptr"}


class StepLimitExceeded(Exception):
    """The host code takes more steps to follow than any launch needs."""


@dataclass(frozen=True)
class Lvalue:
    """A variable, or a member of one."""

    variable: object
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Callee:
    """A named function or kernel, with its template arguments."""

    name: str
    template_arguments: tuple[Value, ...] = ()


class ExpressionInterpreter:
    """Keeps the variables. A subclass interprets statements, calls and launches."""

    def __init__(self, program: HostProgram) -> None:
        self.program, self.unit = program, program.unit
        self.scope: ChainMap[str, Lvalue] = ChainMap()
        self.store: dict[object, Value] = {}
        self.steps = 0
        self.variable_bytes: dict[object, Value] = {}  # sizeof, for arrays and pointers
        self.buffers: list[Buffer] = []
        self.shared_opt_ins: list[tuple[str, Value]] = []  # a kernel's name, and its bytes
        self._command_line: dict[str, Value] = {}  # the number that each argv[i] holds

    def call(self, node: Node) -> Value:
        raise NotImplementedError

    def closure(self, node: Node) -> Value:
        raise NotImplementedError

    def step(self) -> None:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise StepLimitExceeded

    def declare(self, name: str, value: Value) -> None:
        self.scope[name] = place = Lvalue(object())
        self.store[place.variable] = value

    def read(self, place: Lvalue) -> Value:
        value = self.store.setdefault(place.variable, Value())
        for name in place.path:
            value = value.member(name)
        return value

    def pointee(self, value: Value) -> Value:
        """The variable that `value` is the address of, or else `value` itself."""
        return self.read(address) if (address := _address(value)) else value

    def write(self, place: Lvalue, value: Value) -> None:
        for depth in reversed(range(len(place.path))):
            whole = self.read(Lvalue(place.variable, place.path[:depth]))
            value = whole.with_member(place.path[depth], value)
        self.store[place.variable] = value

    def make_unknown(self, place: Lvalue | None, is_input: bool = False) -> None:
        """Record that a variable is set by code that is not followed, such as scanf."""
        if place:
            old = self.read(place)
            self.write(place, Value(label=old.label, type=old.type, is_input=is_input))

    def new_buffer(self, space: Space, name: str = "") -> Buffer:
        self.buffers.append(Buffer(space, name))
        return self.buffers[-1]

    def lose_track(self, values: Iterable[Value]) -> None:
        """Record that code which is not followed can reach the buffers behind `values`."""
        waiting, seen = list(values), set()
        while waiting:
            if (value := waiting.pop()) not in seen:
                seen.add(value)
                if value.buffer:
                    value.buffer.uses.append(Use("unknown"))
                waiting += [*value.members.values(), *value.inputs]
                waiting += [self.read(address)] if (address := _address(value)) else []
        self.steps += len(seen) // 50

    def skip(self, node: Node) -> Value:
        """Leave code uninterpreted. It may use the buffers that it names, and call functions."""
        names = identifiers(text(node))
        names |= set(self.scope.maps[-1]) if names & self.program.functions.keys() else set()
        self.lose_track(self.read(self.scope[name]) for name in names & self.scope.keys())
        return Value()

    def place(self, node: Node | None) -> Lvalue | None:
        kind, inner = node and node.type, field(node, "argument")
        if kind in ("identifier", "this"):
            return self.scope.get(text(node))
        if kind == "parenthesized_expression":
            return self.place(next(iter(children(node)), None))
        if kind == "pointer_expression" and text(field(node, "operator")) == "*":
            return _address(self.value(inner))
        if kind == "field_expression" and (whole := self.place(inner)):
            whole = _address(self.read(whole)) or whole
            return Lvalue(whole.variable, (*whole.path, text(field(node, "field"))))
        index = text(field(node, "indices")).strip("[] ")
        if index.isdecimal() and (whole := self.place(inner)):
            return Lvalue(whole.variable, (*whole.path, index))
        return None

    def resolve_local_types(self, written: str) -> str:
        """A type, with this function's aliases and template parameters replaced."""

        is_instance = "<" in written and self.unit.members(written)

        def resolved(word: re.Match[str]) -> str:
            if place := self.scope.get(word[0]):
                value = self.read(place)
                if is_instance and (number := self._number(value)) is not None:
                    return str(int(number))
                return value.type or "float"
            return "float" if word[0] == "scalar_t" else word[0]  # as PyTorch dispatches

        return IDENTIFIER.sub(resolved, written)

    def _number(self, value: Value) -> float | None:
        return Evaluator([value], self.unit.arch)({})[value] if value.code else None

    def convert(self, value: Value, written: str, label: str = "", pointer: bool = False) -> Value:
        """`value` as the type `written`."""
        written = "" if written in ("auto", "void") else self.resolve_local_types(written)
        dtype, plain = resolve_type(written, self.unit.aliases)
        if pointer or "*" in plain:
            return value.copy(label, written.replace("*", ""))
        *_, root = value.copy_chain
        if written == "dim3" and not any(each.type == "dim3" for each in value.copy_chain):
            if root.code == CONDITIONAL and root.type == "{}":
                condition, *sides = root.inputs
                return conditional(condition, *(self.convert(each, written) for each in sides))
            if root.type == "{}":
                return self.record(written, list(root.members.values()))
            if value.inputs or value.code or resolve_type(value.type, self.unit.aliases)[0]:
                return self.record(written, [value])
        elif value.type == root.type == "{}" and (dtype or self.unit.members(written)):
            return self.record(written, list(root.members.values())).copy(label)
        return value.copy(label, _element_type(written), _CASTS.get(dtype, ""))

    def record(self, written: str, values: list[Value]) -> Value:
        """The value that the constructor call `written(values)` makes."""
        if written == "dim3":
            if len(values) == 1 and values[0].type == "dim3":
                return values[0]
            sides = [*values, literal(1), literal(1), literal(1)]
            members = {
                axis: side.copy(cast="unsigned") for axis, side in zip("xyz", sides, strict=False)
            }
            return Value(type="dim3", members=members)
        if not self.unit.is_aggregate(written):  # a constructor may do anything with them
            self.lose_track(values)
        if self.unit.members(written):
            is_whole = len(values) == 1 and not (values[0].code or values[0].buffer)
            if is_whole and self.unit.is_aggregate(written):
                return values[0]  # as in `Matrix a{load()}`
            places = self.program.initialized_members(written, len(values))
            members = {name: values[at] for name, at in places.items()}
            return Value(type=_element_type(self.resolve_local_types(written)), members=members)
        if (
            len(values) == 1
            and resolve_type(self.resolve_local_types(written), self.unit.aliases)[0]
        ):
            return self.convert(values[0], written)
        return self.convert(Value(), written)

    def value(self, node: Node | None) -> Value:
        self.step()
        if node is None:
            return Value()
        found = self._value(node, node.type)
        found.label = found.label or text(node)[:80]
        return found

    def _value(self, node: Node, kind: str) -> Value:
        operator, inner = text(field(node, "operator")), field(node, "argument")
        if kind == "number_literal":
            number = text(node).replace("'", "")
            return literal(number) if _NUMBER.fullmatch(number) else Value()
        if kind in ("true", "false"):
            return literal(kind)
        if kind == "this" and (this := self.place(node)):
            return self.read(this)
        if kind in ("identifier", "type_identifier", "qualified_identifier", "template_function"):
            return self.named(node)
        if kind in ("parenthesized_expression", "condition_clause", "comma_expression"):
            return [Value(), *map(self.value, children(node))][-1]
        if kind == "binary_expression":
            return self._binary(node, operator)
        if kind == "unary_expression" and operator in ("-", "+", "!", "~"):
            return Value(f"{operator}{{0}}", (self.value(inner),))
        if kind == "conditional_expression":
            parts = ("condition", "consequence", "alternative")
            return conditional(*(self.value(field(node, part)) for part in parts))
        if kind == "cast_expression":
            return self._cast(field(node, "type"), self.value(field(node, "value")))
        if kind == "sizeof_expression":
            return self.size_of(text(field(node, "type") or field(node, "value")).strip("() "))
        if kind in ("assignment_expression", "update_expression"):
            return self._assign(node, operator)
        if kind == "pointer_expression" and operator == "&":
            place, target = self.place(inner), self.value(inner)
            return target if target.referent else Value(type=target.type, referent=place)
        if kind in ("pointer_expression", "field_expression"):
            whole = self.pointee(self.value(inner))
            return whole.member(text(field(node, "field"))) if field(node, "field") else whole
        if kind == "subscript_expression":  # a loop over a list is followed once, with its first
            index, whole = text(field(node, "indices")).strip("[] "), self.value(inner)
            self.lose_track([whole])
            return whole.member(index if index.isdecimal() else "0")
        if kind in ("initializer_list", "argument_list"):
            listed = {str(at): self.value(each) for at, each in enumerate(children(node))}
            return Value(type="{}", members=listed)
        if kind == "compound_literal_expression":
            return self.convert(self.value(field(node, "value")), text(field(node, "type")))
        if kind == "call_expression":
            return self.call(node)
        if kind == "new_expression" and field(node, "declarator"):
            return Value(buffer=Buffer("host"))
        return self.closure(node) if kind == "lambda_expression" else self.skip(node)

    def named(self, node: Node) -> Value:
        if node.type in ("identifier", "type_identifier") and (place := self.scope.get(text(node))):
            return self.read(place)
        if node.type == "qualified_identifier" and (name := field(node, "name")):
            return self.named(name).copy(text(node))
        listed = tuple(map(self._template_argument, children(field(node, "arguments"))))
        return Value(referent=Callee(text(field(node, "name") or node), listed))

    def library_call(self, function: Node | None, callee: Callee, values: list[Value]) -> Value:
        """The value and the effects of calling a function that the file does not define."""
        if function and function.type == "field_expression":
            method = field(function, "field")
            name, whole = (
                text(field(method, "name") or method),
                self.value(field(function, "argument")),
            )
            if name in _SAME_OBJECT:
                element = self.resolve_local_types(text(field(method, "arguments")).strip("<> "))
                if "data_ptr" in name and not whole.buffer:  # a tensor, which PyTorch looks after
                    whole.buffer = self.new_buffer("caller", whole.label)
                return whole.copy(type=element)
            self.lose_track([whole, *values])
            return whole.member(f"{name}({', '.join(value.label for value in values)})")
        if (
            callee.name.endswith("_cast")
            and values
            and (listed := list(syntax.outermost(function, "type_descriptor")))
        ):
            return self._cast(listed[0], values[0])
        if callee.name == "raw_pointer_cast" and values:
            return values[0]
        if callee.name in ("make_tuple", "make_pair"):
            self.lose_track(values)
            return Value(type="{}", members={str(at): x for at, x in enumerate(values)})
        if code := _LIBRARY.get((callee.name, len(values))):
            return Value(code, tuple(values))
        if callee.name in ("malloc", "calloc", "aligned_alloc"):
            return Value(buffer=Buffer("host"))
        written = text(next(iter(children(field(function and function.parent, "arguments"))), None))
        if not self._cuda_call(callee.name or text(function), values):
            self.lose_track(values)
            for value in values:
                self.make_unknown(_address(value), callee.name in _READERS)
        name = callee.name or text(function)
        if name in _READERS and values and re.fullmatch(r"argv\[ ?\d+ ?\]", written):
            return self._command_line.setdefault(written, Value(is_input=True))
        is_number = resolve_type(self.resolve_local_types(name), self.unit.aliases)[0]
        is_type = name == "dim3" or is_number or self.unit.members(name)
        return self.record(name, values) if is_type else Value(is_input=name in _READERS)

    def _cuda_call(self, name: str, values: list[Value]) -> bool:
        """Apply the effects of a call of CUDA's runtime or driver. False if it is none we know."""
        first, second, third, fourth, *_ = *values, Value(), Value(), Value(), Value()
        place = _address(first)
        if name in _ALLOCATORS and place:
            old = self.read(place)
            buffer = self.new_buffer(_ALLOCATORS[name], old.label)
            pointer = Value(
                label=old.label, type=old.type, members={"bytes": second}, buffer=buffer
            )
            self.write(place, pointer)
        elif name in ("cudaMemcpy", "cudaMemcpyAsync"):
            self._copy(first, second, third, fourth)
        elif name in ("cudaMemset", "cudaMemsetAsync") and first.buffer:
            first.buffer.uses.append(Use("memset", third))
        elif name == "cudaHostRegister" and first.buffer:
            first.buffer.space = "unified"
        elif name == "cudaFuncSetAttribute" and "MaxDynamicSharedMemorySize" in second.label:
            kernel = first.referent.name if isinstance(first.referent, Callee) else ""
            self.shared_opt_ins.append((kernel, third))
        elif name == "cudaGetDeviceProperties" and place:
            known = {key: literal(number) for key, number in _DEVICE_PROPERTIES.items()}
            for key, sides in _DEVICE_LIMITS.items():
                known[key] = Value(members={str(at): literal(x) for at, x in enumerate(sides)})
            self.write(place, Value(members=known))
        elif name == "cudaDeviceGetAttribute" and place and "MultiProcessorCount" in second.label:
            self.write(place, literal(_DEVICE_PROPERTIES["multiProcessorCount"]))
        elif "encode" in name.lower() and place and len(values) == len(_MAP_FIELDS) + 1:
            self.write(place, Value(members=dict(zip(_MAP_FIELDS, values[1:], strict=True))))
        else:
            return name in ("cudaFree", "cudaFreeAsync", "cudaMemcpyToSymbol")
        return True

    def _copy(self, target: Value, source: Value, nbytes: Value, kind: Value) -> None:
        """Record a cudaMemcpy. Its data goes from `source` to `target`, whatever `kind` says."""
        *_, constant = kind.copy_chain
        named = re.fullmatch(r"cudaMemcpy((Host|Device)To(Host|Device))", constant.label)
        sides = ((source.buffer, named[2]), (target.buffer, named[3])) if named else ()
        is_mislabelled = any(
            buffer and buffer.space in ("host", "device") and buffer.space != said.lower()
            for buffer, said in sides
        )
        use = Use("copy in", nbytes, None, named[1] if named else "", is_mislabelled)
        if target.buffer:
            target.buffer.uses.append(use)
            target.buffer.is_transposed |= bool(source.buffer and source.buffer.is_transposed)
            target.buffer.struct = self.pointee(source) if _address(source) else None
        if source.buffer:
            source.buffer.uses.append(use._replace(kind="copy out"))

    def _template_argument(self, node: Node) -> Value:
        """The grammar parses a lone name as a type, even if it names a constant."""
        if node.type != "type_descriptor":
            return self.value(node)
        if place := self.scope.get(text(node)):
            return self.read(place)
        is_call = "(" in text(node) or "*" in text(node).rstrip("* ")
        if is_call and (again := syntax.parse_expression(text(node))):
            return self.value(again)
        return Value(
            label=text(node), type=self.resolve_local_types(text(node)), referent=Callee(text(node))
        )

    def _binary(self, node: Node, operator: str) -> Value:
        left, right = self.value(field(node, "left")), self.value(field(node, "right"))
        if operator in ("+", "-") and (left.buffer or right.buffer):
            self.lose_track([left, right])
            if operator == "+" and right.code.isdecimal():  # as in `strides + 1`
                rest = {str(at): left.member(str(at + int(right.code))) for at in range(5)}
                return Value(members=rest)
        if operator == ">>" and re.match(
            r"(std::)?(cin|\w*(file|stream|in|ss))\b", text(node), re.I
        ):
            self.make_unknown(self.place(field(node, "right")), is_input=True)
        return (
            Value(f"{{0}} {operator} {{1}}", (left, right)) if operator in _OPERATORS else Value()
        )

    def _cast(self, descriptor: Node | None, value: Value) -> Value:
        return self.convert(value, text(field(descriptor, "type")), pointer="*" in text(descriptor))

    def size_of(self, written: str) -> Value:
        """`sizeof` of a type, of an array or a pointer, or of an element as in `sizeof(*p)`."""
        place = self.scope.get(written)
        if place and place.variable in self.variable_bytes:
            return self.variable_bytes[place.variable]
        element = re.fullmatch(r"\* ?(\w+)|(\w+) ?\[ ?0 ?\]", written)
        if element and (pointer := self.scope.get(element[1] or element[2])):
            written, place = self.read(pointer).type, None
        is_type = (
            not place
            or not self.read(place).inputs
            or isinstance(self.read(place).referent, Callee)
        )
        dtype, plain = resolve_type(self.resolve_local_types(written), self.unit.aliases)
        if not is_type or "*" in plain.rpartition(">")[2]:
            return Value()
        nbytes = numpy_type(dtype).itemsize if dtype and "<" not in plain else None
        nbytes = nbytes or self.program.struct_bytes(self.resolve_local_types(written))
        return literal(f"{nbytes}ull") if nbytes else Value()

    def _assign(self, node: Node, operator: str) -> Value:
        target = field(node, "left") or field(node, "argument")
        # The grammar reads `(x = y, z)` as `x = z`, with y inside an error node.
        right = next((x for e in children(node) if e.is_error for x in children(e)), None)
        new = self.value(right) if (right := right or field(node, "right")) else literal(1)
        name = text(target)
        is_new = operator == "=" and name.isidentifier() and name not in self.scope
        if is_new and all(name != each.function for each in self.unit.kernels):
            self.declare(name, Value())  # perhaps a member of a base class
        if not (place := self.place(target)):
            self.lose_track([new])
            return new
        old = self.read(place)
        if operator != "=":
            sign = operator[:-1]  # of += and of ++ alike
            new = Value(f"{{0}} {sign} {{1}}", (old, new)) if sign in _OPERATORS else Value()
        in_dim3 = place.path and self.read(Lvalue(place.variable, place.path[:-1])).type == "dim3"
        new = self.convert(new, "unsigned" if in_dim3 else old.type or "auto", text(target))
        self.write(place, new)
        return new


def _element_type(written: str) -> str:
    """The first template argument of a container such as `Matrix<float>`, or else the type."""
    return written.partition("<")[2].rpartition(">")[0].partition(",")[0] or written


def _address(value: Value) -> Lvalue | None:
    return value.referent if isinstance(value.referent, Lvalue) else None
