"""`Kernel.from_source`: a kernel with one of two signatures, whose launch its caller declares."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gemmlib.core.arch import ARCHS
from gemmlib.core.kernel import Kernel
from gemmlib.core.problem import ACCUMULATOR_TYPES, RESULT_TYPES
from gemmlib.core.tiles import Param
from gemmlib.frontend.instantiation import (
    KernelName,
    find_kernel,
    named_template_arguments,
    template_argument_texts,
)
from gemmlib.frontend.kernel_adapter import as_kernel
from gemmlib.frontend.launch_config import LARGEST_TILE, CallableLauncher
from gemmlib.frontend.parsing import source_text, syntax
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.signature import BITS16, INTEGERS, Parameter, read_parameters
from gemmlib.frontend.parsing.source_text import IDENTIFIER
from gemmlib.frontend.parsing.translation_unit import Declaration, TranslationUnit
from gemmlib.frontend.roles import FACTOR_ROLES, Roles
from gemmlib.frontend.user_kernel import UserKernel

_SCALED = "(int m, int n, int k, float alpha, const float* a, const float* b, float beta, float* c)"
_PLAIN = "(const float* a, const float* b, float* c, int m, int n, int k)"
_ROLES = {8: ("m", "n", "k", "alpha", "a", "b", "beta", "c"), 6: ("a", "b", "c", "m", "n", "k")}
_C_NAMES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "unsigned"}


def from_source(
    text: str,
    name: str,
    block: Any,
    grid: Any,
    shared_bytes: Any,
    tiles: Mapping[str, Iterable[int]] | None,
) -> Kernel:
    if not isinstance(text, str):
        raise TypeError(f"source must be CUDA C++ text, not {type(text).__name__}")
    if not callable(grid):
        raise TypeError(f"grid must be a function of m and n, not {grid!r}")
    named, text = KernelName.of(name), source_text.normalize(text)
    params = {
        macro: _tile_parameter(macro, choices, text) for macro, choices in (tiles or {}).items()
    }
    defaults = {macro: param.default for macro, param in params.items()}
    unit = TranslationUnit(f"{named.function}.cu", text, ARCHS["sm_80"], defines=defaults)
    kernel = find_kernel(unit, named.function)
    templated = {
        syntax.template_name(parameter)
        for each in unit.declarations
        for parameter in syntax.template_parameters(each.node) or ()
    }
    defined = tuple(macro for macro in params if macro not in templated)
    instance = named_template_arguments(kernel, named)
    roles = _roles_from_signature(
        kernel, read_parameters(unit, kernel, template_argument_texts(kernel, instance or ()))
    )
    launcher = CallableLauncher(block, grid, shared_bytes)
    launcher((LARGEST_TILE,) * 3, defaults)  # raises now what a launch would raise later
    # Part of the fingerprint, so that tuning for other sliders is not taken for this.
    choices = " ".join(f"{macro}={param.choices}" for macro, param in params.items())
    user_kernel = UserKernel(
        DeviceCode(unit, kernel, frozenset(source_text.identifiers(name)), defined),
        kernel.scope + kernel.function, instance, roles, launcher,
        extra_lines=(f'static_assert(true, "{choices}");',),
    )  # fmt: skip
    return as_kernel(user_kernel, params)


def _roles_from_signature(kernel: Declaration, parameters: tuple[Parameter, ...]) -> Roles:
    """Raises ValueError, naming the line and the parameter, if it has neither signature."""

    def refuse(reason: str) -> ValueError:
        name = kernel.function
        return ValueError(
            f"line {kernel.line}: {name} has neither signature that from_source takes: {reason}. "
            "Those are\n"
            f"    __global__ void {name}{_SCALED}\n    __global__ void {name}{_PLAIN}\n"
            "Kernel.from_file takes others."
        )

    if not (roles := _ROLES.get(count := len(parameters))):
        raise refuse(f"it takes {count} parameter{'s' * (count != 1)}, not 8 or 6")
    a = parameters[roles.index("a")].dtype
    for place, (role, parameter) in enumerate(zip(roles, parameters, strict=True), 1):
        if need := _expected_type(role, parameter, a):
            raise refuse(f"parameter {place}, `{parameter.written}`, should be {need}")
    names = [p.name.lower() if r in "mnk" else r for p, r in zip(parameters, roles, strict=True)]
    # Sizes named m, k, n mean what they say, whatever their order.
    return Roles(parameters, tuple(names) if sorted(names) == sorted(roles) else roles)


def _expected_type(role: str, p: Parameter, a: str) -> str:
    """What a parameter should be, or "" if it is that. `a` is the type of A."""
    if role in "mnk":
        return "" if p.dtype in INTEGERS and not p.pointer_depth else f"the size {role}, an int"
    if role in FACTOR_ROLES:
        return (
            "" if p.dtype in ("float32", "float64") and not p.pointer_depth else f"{role}, a float"
        )
    if role == "a":
        allowed = {*RESULT_TYPES, BITS16}
        what = "a pointer to float, double, half, __nv_bfloat16, int8_t or uint8_t"
    elif role == "b":
        allowed, what = {a}, "a pointer to the same type as A"
    else:
        wide = ACCUMULATOR_TYPES.get(a, "float32")
        allowed = {wide, a} if wide == "float32" else {wide}
        what = f"a pointer to {_C_NAMES[wide]} that is not const"
    fits = p.dtype in allowed and p.pointer_depth == 1 and not (p.const and role == "c")
    return "" if fits else f"{role.upper()}, {what}"


def _tile_parameter(macro: str, choices: Iterable[int], text: str) -> Param:
    """A slider. It starts on the source's own value, if that is among the choices."""
    if not isinstance(macro, str) or not IDENTIFIER.fullmatch(macro):
        raise ValueError(f"tiles must map macro names to their choices, and {macro!r} is no name")
    if macro in ("problem", "arch", "m", "n", "k"):
        raise ValueError(f"a tile cannot be called {macro!r}: rename it {macro.upper()}_TILE")
    any_size = Param(32, least=0, most=2**20)
    listed = choices if isinstance(choices, Iterable) else [choices]
    values = tuple(dict.fromkeys(int(any_size.validated(macro, value)) for value in listed))
    if not values:
        raise ValueError(f"tiles gives {macro} no choices")
    if macro not in source_text.identifiers(text):
        raise ValueError(f"tiles names {macro}, which the source never mentions")
    definition = re.search(
        rf"(?:\b{macro}\s*=|define\s+{macro}\s)\s*(\d+)",
        source_text.mask_comments_and_strings(text),
    )
    default = int(definition[1]) if definition and int(definition[1]) in values else values[0]
    return Param(default, values, least=min(1, *values), most=max(1024, *values))
