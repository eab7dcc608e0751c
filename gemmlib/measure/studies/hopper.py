"""The speed of the kernels that use TMA and wgmma."""

from gemmlib.core.problem import Problem
from gemmlib.measure.side_by_side import side_by_side
from gemmlib.measure.studies.layers import LINEAR
from gemmlib.measure.study import BenchmarkCase, comparison

_SHARED_WEIGHTS = {"cluster": 2, "sideways": 1}


def _steps(side: int) -> list[BenchmarkCase]:
    problem = Problem.dense(2 * side, 2 * side, side // 2, "float16")
    return [
        BenchmarkCase("warp_roles", "warp_roles", problem, {"stages": 4}),  # as the others have
        BenchmarkCase("persistent_plain, by rows", "persistent_plain", problem, {"group": 1}),
        BenchmarkCase("persistent_plain", "persistent_plain", problem),
        BenchmarkCase("persistent", "persistent", problem),
        BenchmarkCase("hopper", "hopper", problem),
    ]


def _auto(side: int) -> list[BenchmarkCase]:
    return [
        BenchmarkCase(f"{name}, {n}³", "auto", Problem.dense(n, n, n, dtype))
        for n in (side, 2 * side)
        for name, dtype in (("FP16", "float16"), ("BF16", "bfloat16"))
    ]


def _fitting_steps(_side: int) -> list[BenchmarkCase]:
    few_rows = Problem.dense(333, 6144, 4096, "float16", orders=LINEAR)
    swapped = {"bm": 192, "bn": 88, "stages": 5, "sideways": 0, "cluster": 1}
    small, tiles = Problem.dense(512, 512, 512, "float16"), {"bm": 64, "bn": 64, "stages": 8}
    return [
        BenchmarkCase("333 rows: 128 × 192", "hopper", few_rows, {"bn": 192, "cluster": 1}),
        BenchmarkCase(
            "333 rows: 128 × 144", "hopper", few_rows, {"bn": 144, "stages": 5, "cluster": 1}
        ),
        BenchmarkCase("333 rows: swapped", "hopper_swapped", few_rows, swapped),
        BenchmarkCase("333 rows: sharing W", "hopper_swapped", few_rows, swapped | _SHARED_WEIGHTS),
        BenchmarkCase(
            "333 rows: with PDL", "hopper_swapped", few_rows, swapped | _SHARED_WEIGHTS | {"pdl": 1}
        ),
        BenchmarkCase("512³: 64 × 64", "hopper", small, tiles | {"cluster": 1}),
        BenchmarkCase("512³: with PDL", "hopper", small, tiles | {"cluster": 1, "pdl": 1}),
    ]


STUDIES = (
    comparison("hopper_fitting", "Fitting hopper to a shape, in FP16", _fitting_steps),
    side_by_side("hopper_steps", "From a block for each tile to the tuned kernel, in FP16", _steps),
    comparison("auto_16_bit", 'kernel="auto" on large 16-bit products', _auto),
)
