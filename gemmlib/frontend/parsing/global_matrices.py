"""Rewrites a kernel that takes its matrices from `__device__` arrays, to take them as parameters.

Each new parameter has the name and the type of its array, and so hides it in the kernel's body.
"""

import re

from gemmlib.frontend.parsing import syntax
from gemmlib.frontend.parsing.device_code import DeviceCode, Edit, apply_edits
from gemmlib.frontend.parsing.syntax import field, text
from gemmlib.frontend.parsing.translation_unit import TranslationUnit

_QUALIFIERS = {"__device__", "__constant__", "__managed__"}


def with_matrix_parameters(unit: TranslationUnit) -> str | None:
    """The source with such kernels and their launches rewritten, or None if it has none."""
    arrays = {
        syntax.declared_name(each): f"{text(field(declared.node, 'type'))} {text(each)}"
        for declared in unit.declarations
        if not declared.function and declared.words & _QUALIFIERS
        for each in declared.declarators
        if each.type == "array_declarator" and set(syntax.indirection(each)) == {"array"}
    }
    edits: list[Edit] = []
    for kernel in (each for each in unit.kernels if arrays and each.file == unit.name):
        listed = syntax.parameters(kernel.node)
        own = {syntax.declared_name(field(each, "declarator")) for each in listed}
        pointers = sum(bool(syntax.indirection(field(each, "declarator"))) for each in listed)
        names = [x for x in arrays if x in unit.through_macros(kernel.words) - own]
        helpers = (x for x in DeviceCode(unit, kernel).declarations if x.function and x != kernel)
        is_shared = any(unit.through_macros(each.words) & {*names} for each in helpers)
        if not names or pointers + len(names) != 3 or is_shared:
            continue
        opening = re.compile(rf"\b{kernel.function}\s*(<[^;]*?>\s*>\s*>\s*)?\((\s*void(?=\s*\)))?")
        for each in (each for each in unit.declarations if each.file == unit.name):
            for found in opening.finditer(each.code):
                added = ", ".join(names if found[1] else map(arrays.__getitem__, names))
                end = each.start + found.end()
                edits.append((end - len(found[2] or ""), end, added + ", " * bool(listed)))
    return apply_edits(unit.files[unit.name], edits) if edits else None
