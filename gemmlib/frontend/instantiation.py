"""Finds a kernel by name, and works out the template arguments of its instance."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node

from gemmlib.frontend.host.expressions import Callee
from gemmlib.frontend.host.statements import LaunchSite, deduce_type
from gemmlib.frontend.host.values import Value
from gemmlib.frontend.parsing import syntax
from gemmlib.frontend.parsing.signature import resolve_type
from gemmlib.frontend.parsing.syntax import children, field, text
from gemmlib.frontend.parsing.translation_unit import Declaration, TranslationUnit

_NAME = re.compile(r"\s*(?:\w+::)*([A-Za-z_]\w*)\s*(<[-+*/\w\s:,<>()]{0,400}>)?\s*", re.ASCII)
# What tutorials give the template parameters of these names. The first that matches counts.
_TUTORIAL_VALUES = {
    r"B[MN]$": 64, r"BK$": 8, r"T[MNXY]$": 8, r"WMMA": 16, r"WM$": 32, r"WN$": 64, r".*ITER": 1,
    r".*THREADS": 256, r".*STAGE": 2, r".*(PAD|OFFSET)": 0, r"[MNK]$": 128, r"": 16,
}  # fmt: skip


class KernelName(NamedTuple):
    """A name such as "mm<32>", split into the function and its template arguments."""

    function: str
    arguments: tuple[str, ...] | None

    @classmethod
    def of(cls, name: str) -> "KernelName":
        found = _NAME.fullmatch(name) if isinstance(name, str) else None
        call = syntax.parse_expression(f"f{found[2] or ''}()") if found else None
        if not found or not call:
            raise ValueError(f'name must be a function\'s, such as "mm" or "mm<32>", not {name!r}')
        listed = next(syntax.outermost(call, "template_argument_list"), None)
        return cls(found[1], tuple(map(text, children(listed))) if found[2] else None)


def find_kernel(unit: TranslationUnit, function: str) -> Declaration:
    found = [each for each in unit.kernels if each.function == function]
    if not found:
        names = ", ".join(each.function for each in unit.kernels)
        others = f"; it has {names}" if names else ""
        raise ValueError(f"the source has no __global__ function named {function}{others}")
    return found[0]


def named_template_arguments(kernel: Declaration, named: KernelName) -> tuple[str, ...] | None:
    """The arguments in `named`. Raises ValueError if a template needs more of them."""
    template = syntax.template_parameters(kernel.node)
    if template is None:
        return named.arguments
    lacking = template[len(named.arguments or ()) :]
    if any(not syntax.default_of(each) and "variadic" not in each.type for each in lacking):
        example = ", ".join("float" if syntax.is_type_parameter(p) else "32" for p in template)
        raise ValueError(
            f"{kernel.function} is a template over <{', '.join(map(syntax.text, template))}>: name "
            f'an instance, such as "{kernel.function}<{example}>"'
        )
    return named.arguments or ()


def template_argument_texts(kernel: Declaration, instance: Sequence[str | Value]) -> list[str]:
    """The text of every template argument, defaults included. A number gives ""."""
    template = syntax.template_parameters(kernel.node) or []
    given = [each if isinstance(each, str) else "" for each in instance]
    return given + [text(syntax.default_of(each)) for each in template[len(given) :]]


def launch_template_arguments(
    unit: TranslationUnit, kernel: Declaration, call: LaunchSite | None
) -> tuple[tuple[str | Value, ...] | None, bool]:
    """The template arguments that a launch gives or implies, and whether any was guessed."""
    template = syntax.template_parameters(kernel.node)
    if template is None:
        return None, False
    given, found, assumed = call.template_arguments if call else (), [], False
    for at, parameter in enumerate(template):
        name, is_type = syntax.template_name(parameter), syntax.is_type_parameter(parameter)
        if at < len(given):
            found.append(_given_argument(unit, parameter, given[at]))
        elif (
            is_type
            and call
            and (kind := deduce_type(name, syntax.parameters(kernel.node), call.arguments))
        ):
            found.append(kind)
        elif syntax.default_of(parameter) or "variadic" in parameter.type:
            break
        else:
            found.append("float" if is_type else _guessed_argument(parameter, template))
            assumed = True
    return tuple(found), assumed


def _given_argument(unit: TranslationUnit, parameter: Node, value: Value) -> str | Value:
    if syntax.is_type_parameter(parameter):
        return value.type or "float"
    is_number = resolve_type(text(field(parameter, "type")), unit.aliases)[0]
    if isinstance(value.referent, Callee) and value.referent.name in unit.macros:
        return value.referent.name
    return value if is_number else value.label


def short_name(name: str) -> str:
    """The usual short name of a tile's side: BM for BLOCK_SIZE_M, and TN for kThreadN."""
    plain = re.sub(r"^k(?=[A-Z])|_", "", name).upper()
    return re.sub(r"^(?:(B)LOCK|(T)HREAD|(W)ARP)(?:TILE|SIZE)*(?=[MNKXY]$)", r"\1\2\3", plain)


def _guessed_argument(parameter: Node, template: list[Node]) -> str:
    def usual(each: Node) -> int:
        name = short_name(syntax.template_name(each))
        return next(value for pattern, value in _TUTORIAL_VALUES.items() if re.match(pattern, name))

    if "bool" in text(parameter):
        return "false"
    # Three 8s are a step along k and a thread's tile of 8 × 8, which goes with a larger block's.
    is_block = short_name(syntax.template_name(parameter)).startswith("B")
    doubled = is_block and [*map(usual, template)].count(8) > 2
    return str(128 if doubled and usual(parameter) == 64 else usual(parameter))
