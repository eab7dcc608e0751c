"""Advice on numerical behaviour that may be deliberate: 16-bit sums, and reading the old C."""

from dataclasses import replace
from math import sqrt

import numpy as np

from gemmlib.checker import source_lines
from gemmlib.checker.finding import Finding
from gemmlib.checker.target import PLAIN, CheckTarget, RunResult
from gemmlib.sim.faults import SimulationError, SourceLocation, main_location
from gemmlib.sim.ir import Instruction

_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-7}
_NARROW = ("f16", "f16x2", "bf16", "bf16x2")
_BETA = (
    "C is read when beta is 0, and 0 times NaN is NaN.",
    "BLAS lets C hold anything then, as fresh memory may. gemmlib clears it first, but your own "
    "caller might not: leave out beta * C when beta is 0.",
)
_ADDS = (
    "The kernel adds to what C holds.",
    "gemmlib clears C first, and your own caller must too: cudaMalloc does not.",
)


def may_sum_narrowly(target: CheckTarget) -> bool:
    """Whether the kernel multiplies 16-bit floats, or gives float32 to tensor cores."""
    if target.dtype != "float32":
        return target.dtype in _EPSILONS
    return any(map(_uses_tensor_cores, source_lines.instructions(target, target.tile_shape)))


def narrow_sum(target: CheckTarget) -> Finding | None:
    """Advice, if the kernel's errors are those of 16-bit sums or of TF32 tensor cores.

    Such a kernel is then checked on small integers, so that no fault can hide in the rounding.
    """
    try:
        run = target.run(target.tile_shape, PLAIN) if may_sum_narrowly(target) else None
    except SimulationError:
        return None
    if not isinstance(run, RunResult):
        return None
    magnitude, errors = abs(run.a) @ abs(run.b), abs(run.result - run.exact)
    if not (
        errors <= _EPSILONS[target.dtype] * sqrt(target.tile_shape[2]) * magnitude + run.bound
    ).all():
        return None
    code = source_lines.instructions(target, target.tile_shape)
    sums = (x for x in code if x.name in ("add", "fma", "mul") and set(_parts(x)) & {*_NARROW})
    first = next(filter(_uses_tensor_cores, code), None) or next(sums, None)
    place = main_location(first.stack) if first else source_lines.store_line(target)
    error = np.linalg.norm(errors) / np.linalg.norm(run.exact)
    message = f"With k = {target.tile_shape[2]}, the relative error of C is {error:.1e}."
    remedy = (
        "Tensor cores round float32 inputs to a narrower type."
        if target.dtype == "float32"
        else "Products or sums are rounded to 16 bits, and the error grows with k. A float "
        "accumulator rounds once, at the end."
    )
    return _advice(target, "narrow_sum", place, message, remedy)


def _uses_tensor_cores(instruction: Instruction) -> bool:
    return instruction.name in ("mma", "wmma") and "mma" in _parts(instruction)


def _parts(instruction: Instruction) -> list[str]:
    return instruction.opcode.split(".")[instruction.name == "wmma" :]


def reads_c(target: CheckTarget) -> Finding | None:
    """Advice, if the result depends on what C held although beta is 0, or there is no beta."""
    user_kernel, (m, n, k) = target.user_kernel, target.tile_shape
    if (
        not user_kernel
        or not target.clears_c
        or user_kernel.roles.addend
        or (user_kernel.is_scaled and "float" not in target.dtype)
    ):
        return None
    bare = replace(target, clears_c=False)
    for shape in ((m, n, k), (m + 1, n + 1, k))[
        : 1 if user_kernel.has_fixed_sizes or not user_kernel.is_scaled else 2
    ]:
        if bare.run(shape, PLAIN) and not target.run(shape, PLAIN):
            message, remedy = _BETA if user_kernel.is_scaled else _ADDS
            return _advice(target, "reads_c", source_lines.store_line(target), message, remedy)
    return None


def _advice(
    target: CheckTarget, kind: str, place: SourceLocation, message: str, remedy: str
) -> Finding:
    return source_lines.finding_at(target, place, kind, message, remedy, target.tile_shape)
