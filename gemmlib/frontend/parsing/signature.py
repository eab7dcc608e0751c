"""Reads the names and types of a kernel's parameters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tree_sitter import Node

from gemmlib.core.problem import DTYPES
from gemmlib.frontend.parsing import syntax
from gemmlib.frontend.parsing.source_text import IDENTIFIER
from gemmlib.frontend.parsing.syntax import field, text
from gemmlib.frontend.parsing.translation_unit import RECORDS, Declaration, TranslationUnit

BITS16 = "bits16"  # raw 16-bit storage, which may hold either 16-bit float
_MAP_BYTES = 128
INTEGERS = ("int32", "uint32", "int64", "uint64")
_SPELLINGS = {
    "float32": "float",
    "float64": "double",
    "float16": "half|__half|__nv_half|Half|float16",
    "bfloat16": "(__)?nv_bfloat16|BFloat16|bfloat16",
    BITS16: "(unsigned )?short( int)?|u?int16_t|ushort",
    "bool": "bool",
    "int8": "(signed )?char|int8_t",
    "uint8": "unsigned char|uint8_t|uchar|u_int8_t",
    "int32": "(signed )?int|int32_t",
    "uint32": "unsigned( int)?|uint|(u_?|cuu)int32_t|u_int",
    "int64": "long( long)?( int)?|int64_t|ptrdiff_t|ssize_t",
    "uint64": "(unsigned long( long)?|long( long)? unsigned)( int)?|(u_?|cuu)int64_t|size_t|ulong",
}
_QUALIFIERS = re.compile(
    r"\b(const|constexpr|static|volatile|struct|typename|__restrict(__)?)\b|\w*::"
)


@dataclass(frozen=True)
class Parameter:
    """A parameter, a member of one that is a struct, or a size that is fixed at compile time."""

    name: str  # for a member of a struct, as in "A.width"
    dtype: str  # of its value, or of what it points to; "" if gemmlib has no such type
    pointer_depth: int = 0
    const: bool = False
    position: int = 0  # among the kernel's parameters, or among the template's
    place: str = "argument"  # or "template", "constant", or "alias" for a B that is A again
    written: str = ""
    behind_pointer: bool = False  # a member of a struct that the kernel takes a pointer to
    is_map: bool = False  # a CUtensorMap, which stands for a pointer to its matrix
    box: tuple[int, ...] = ()  # a map's, as (rows, columns) of the matrix as it is stored
    swizzle: int = 0
    nan_fill: bool = False  # a map gives NaN for what lies outside its matrix

    @property
    def member(self) -> str:
        return self.name.partition(".")[2]

    @property
    def is_integer(self) -> bool:
        return not self.pointer_depth and self.dtype in (*INTEGERS, BITS16)

    @property
    def is_float(self) -> bool:
        return not self.pointer_depth and "float" in self.dtype


def numpy_type(dtype: str) -> np.dtype[np.generic]:
    return DTYPES[dtype] if dtype in DTYPES else np.dtype("uint16" if dtype == BITS16 else dtype)


def resolve_type(written: str, aliases: Mapping[str, str]) -> tuple[str, str]:
    """gemmlib's name for a C++ type or its pointee, and the type with aliases resolved."""

    def known(spelling: str) -> str:
        return next((name for name, ways in _SPELLINGS.items() if re.fullmatch(ways, spelling)), "")

    def replaced(word: re.Match[str]) -> str:
        # A reader's `float16` may be anything, and the compiler is asked to confirm it.
        standard = known(word[0]) and not word[0].endswith("16")
        return word[0] if standard else aliases.get(word[0], word[0])

    for _ in range(4):  # an alias may lead to another, or to itself
        written = IDENTIFIER.sub(replaced, written)[:200]
    return known(" ".join(IDENTIFIER.findall(_QUALIFIERS.sub(" ", written)))), written


def read_parameters(
    unit: TranslationUnit, kernel: Declaration, template_arguments: Sequence[str]
) -> tuple[Parameter, ...]:
    """The kernel's parameters. A struct is replaced by its members."""
    names = map(syntax.template_name, syntax.template_parameters(kernel.node) or [])
    aliases = unit.aliases | dict(zip(names, template_arguments, strict=False))
    found = []
    for position, node in enumerate(syntax.parameters(kernel.node)):
        whole, written = _parameter(node, field(node, "declarator"), aliases, position, "")
        outer, _, listed = written.partition("<")
        name = " ".join(IDENTIFIER.findall(_QUALIFIERS.sub(" ", outer)))
        if name.split()[-1:] in (["CUtensorMap"], ["TensorMap"]) and not whole.pointer_depth:
            found.append(replace(whole, pointer_depth=1, const=False, is_map=True))
            continue
        if name in ("dim3", "uint3", "int3") and not whole.pointer_depth:
            dtype = "int32" if name == "int3" else "uint32"
            found += [replace(whole, name=f"{whole.name}.{axis}", dtype=dtype) for axis in "xyz"]
            continue
        members = unit.members(name) if not whole.dtype and whole.pointer_depth < 2 else []
        inner = aliases | _class_arguments(members, listed.rpartition(">")[0])
        parts = [_parameter(*each, inner, position, f"{whole.name}.")[0] for each in members]
        if whole.pointer_depth and not any(
            each.pointer_depth for each in parts
        ):  # a matrix of structs
            parts = []
        found += [replace(each, behind_pointer=bool(whole.pointer_depth)) for each in parts] or [
            whole
        ]
    return tuple(found)


def _class_arguments(members: list[tuple[Node, Node]], listed: str) -> dict[str, str]:
    """The arguments of a class template by name, as T is float in `Matrix<float>`."""
    record = next(syntax.ancestors(members[0][0], *RECORDS), None) if members else None
    template = syntax.template_parameters(record) or []
    defaults = {syntax.template_name(each): text(syntax.default_of(each)) for each in template}
    return defaults | dict(zip(defaults, filter(str.strip, listed.split(",")), strict=False))


def _parameter(
    node: Node, declarator: Node | None, aliases: Mapping[str, str], position: int, prefix: str
) -> tuple[Parameter, str]:
    qualifiers = [text(each) for each in node.named_children if each.type == "type_qualifier"]
    dtype, written = resolve_type(" ".join([*qualifiers, text(field(node, "type"))]), aliases)
    steps = syntax.indirection(declarator)
    # float a[M][K] and float (*a)[K] both point to one block of memory, where float** does not.
    stars = written.count("*") + bool(steps) + steps[:-1].count("pointer")
    if "&" in text(declarator) or (prefix and "array" in steps):
        dtype = ""
    const = bool(re.search(r"\bconst\b", written.split("*")[0]))
    name = prefix + (syntax.declared_name(declarator) or f"parameter{position + 1}")
    return Parameter(name, dtype, stars, const, position, written=text(node)), written


def signature_assertion(parameters: Sequence[Parameter], entry: str, function: str) -> str:
    """A static_assert that fails if the parameters' types were misread."""
    codes: dict[int, int] = {}
    layouts: dict[int, list[tuple[str, np.dtype[np.generic]]]] = {}
    for p in (each for each in parameters if each.place == "argument"):
        if p.is_map:
            codes[p.position] = _MAP_BYTES
            continue
        kind = numpy_type(p.dtype)
        codes[p.position] = (
            1000 * p.pointer_depth + 500 * (p.dtype in ("float32", "float64")) + kind.itemsize
        )
        if p.member:
            layouts.setdefault(p.position, []).append(
                (p.name, np.dtype("u8") if p.pointer_depth else kind)
            )
            codes[p.position] = np.dtype(layouts[p.position], align=True).itemsize
    return (
        f"static_assert(gemmlib_prelude::takes<{', '.join(map(str, codes.values()))}>(&{entry}), "
        f'"{function} has a signature that gemmlib cannot follow: spell out its types");'
    )
