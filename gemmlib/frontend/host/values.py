"""Symbolic values: what a host variable holds, as an expression over other values."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple

_serials = count()
CONDITIONAL = "{0} ? {1} : {2}"

# "unified" is managed or pinned memory, which both sides can use. "caller" is a parameter of a
# launcher that nothing in the file calls, and is taken on trust.
Space = Literal["host", "device", "unified", "caller"]


class Use(NamedTuple):
    """One use of a buffer. After an "unknown" use, the buffer may hold anything."""

    kind: Literal["copy in", "copy out", "memset", "launch", "unknown"]
    nbytes: "Value | None" = None  # of a copy
    argument: tuple[str, int] | None = None  # of a launch: the kernel, and the argument's position
    direction: str = ""  # of a copy, as it is written: "HostToDevice", for example
    is_mislabelled: bool = False  # the direction of a copy does not fit its pointers


@dataclass(eq=False)
class Buffer:
    """Memory that the host code allocates or is given, and what the code does to it.

    Attributes:
        is_transposed: it holds the result of a function such as `transpose`, or a copy of that.
        struct: the variable that was copied to it, as by `cudaMemcpy(d_a, &a, ...)`.
    """

    space: Space
    name: str = ""
    uses: list[Use] = field(default_factory=list)  # in the program's order
    is_transposed: bool = False
    struct: "Value | None" = None


@dataclass(eq=False)
class Value:
    """A node of an expression. Python never computes its number: `code` goes to the compiler.

    Attributes:
        code: C++, with {0}, {1}, ... for `inputs`. Empty if the value comes from outside.
        original: the value of which this is a copy.
        type: the C++ type of it or of its elements, where the source says. Of a type, itself.
        members: a struct's or a list's, and "bytes" for what cudaMalloc gave a pointer.
        constant: the name of the macro or global constant that it is.
        referent: the kernel, function, lambda or variable that it refers to.
        buffer: the memory that it points to the start of.
        varies: it changes from one pass of a loop to the next, and holds the first pass's value.
        is_input: it is just what the user types, or what a launcher's unseen caller passes.
    """

    code: str = ""
    inputs: tuple["Value", ...] = ()
    label: str = ""
    original: "Value | None" = None
    type: str = ""
    members: dict[str, "Value"] = field(default_factory=dict)
    constant: str = ""
    referent: Any = None
    buffer: Buffer | None = None
    varies: bool = False
    is_input: bool = False
    serial: int = field(default_factory=lambda: next(_serials))

    def member(self, name: str) -> "Value":
        """A member of the value. The same object is returned each time, even if it is unknown."""
        if name not in self.members:
            if self.code == CONDITIONAL:
                condition, yes, no = self.inputs
                self.members[name] = conditional(condition, yes.member(name), no.member(name))
            elif self.original:
                member = self.members[name] = self.original.member(name)
                if not member.code and not member.label.partition(".")[0].isidentifier():
                    member.label = f"{self.label}.{name}"  # of a variable, not of a constructor
            else:
                self.members[name] = Value(
                    label=f"{self.label}.{name}", type=self.type, is_input=self.is_input
                )
        return self.members[name]

    def copy(self, label: str = "", type: str = "", cast: str = "") -> "Value":
        code = f"({cast}){{0}}" if cast else "{0}"
        return Value(
            code, (self,), label or self.label, self, type or self.type, referent=self.referent,
            buffer=self.buffer, is_input=self.is_input,
        )  # fmt: skip

    @property
    def is_offset(self) -> bool:
        """Whether it points into a buffer at some distance from its start, as `c + i * n` does."""
        *_, root = self.copy_chain
        is_sum = root.code == "{0} + {1}" and any(x.buffer or x.is_offset for x in root.inputs)
        return is_sum or (root.label.startswith("&") and "[" in root.label)

    def with_member(self, name: str, value: "Value") -> "Value":
        changed = self.copy()
        changed.members[name] = value
        return changed

    @cached_property
    def is_computed(self) -> bool:
        """Whether it is an expression in which a variable or a constant occurs."""
        return not self.original and any(x.original or x.is_computed for x in self.inputs)

    @cached_property
    def formula(self) -> Hashable:
        """Equal for two expressions that are written alike, over the same variables."""
        is_variable = self.original or not self.code
        return self if is_variable else (self.code, *(each.formula for each in self.inputs))

    @property
    def copy_chain(self) -> Iterator["Value"]:
        """The value itself, the value that it was copied from, and so on."""
        each: Value | None = self
        while each:
            yield each
            each = each.original


def literal(text: str | int) -> Value:
    return Value(str(text), label=str(text))


def conditional(condition: Value, yes: Value, no: Value) -> Value:
    """`condition ? yes : no`.

    If the condition is unknown, as `argc > 1` is, it evaluates to whichever side is known.
    """
    if yes is no:
        return yes
    # A pointer that only one branch sets keeps its buffer, unless that could lead to blame.
    buffers = {each.buffer for each in (yes, no)}
    if not any(each and each.space == "host" for each in buffers):
        buffers.discard(None)
    for each in filter(None, buffers) if len(buffers) > 1 else ():
        each.uses.append(Use("unknown"))
    return Value(
        CONDITIONAL, (condition, yes, no), no.label or yes.label, type=no.type or yes.type,
        referent=no.referent or yes.referent, buffer=buffers.pop() if len(buffers) == 1 else None,
    )  # fmt: skip


def alternatives(value: Value) -> Iterator[tuple[Value, tuple[Value, ...]]]:
    """Each value that branches may have given to `value`, with the conditions that lead to it."""
    *_, root = value.copy_chain
    if root.code != CONDITIONAL:
        yield value, ()
        return
    condition, yes, no = root.inputs
    for side, holds in ((yes, condition), (no, negated(condition))):
        yield from ((each, (holds, *more)) for each, more in alternatives(side))


def equalities(condition: Value, holds: bool = True) -> Iterator[tuple[Value, ...]]:
    """The pairs of values that are equal wherever `condition` has the truth value `holds`."""
    *_, root = condition.copy_chain
    if root.code == "!{0}":
        yield from equalities(root.inputs[0], not holds)
    elif root.code == ("{0} && {1}" if holds else "{0} || {1}"):
        for part in root.inputs:
            yield from equalities(part, holds)
    elif root.code == ("{0} == {1}" if holds else "{0} != {1}"):
        yield root.inputs


def negated(condition: Value) -> Value:
    return Value("!{0}", (condition,), f"!({condition.label})")


def dependencies(values: Iterable[Value], stop: Iterable[Value] = ()) -> list[Value]:
    """`values` and all that they are computed from, inputs first, stopping at `stop`."""
    found, waiting, ends = set(), list(values), set(stop)
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += () if each in ends else each.inputs
    return sorted(found, key=lambda each: each.serial)
