"""Studies of FP64 on the tensor cores."""

from gemmlib.core.problem import Problem
from gemmlib.core.tiles import format_tiles
from gemmlib.heuristics.table.dmma import ENTRIES
from gemmlib.measure.studies.layers import LINEAR
from gemmlib.measure.study import BenchmarkCase, comparison


def _steps(side: int) -> list[BenchmarkCase]:
    problem = Problem.dense(side, side, side, "float64")
    return [
        BenchmarkCase("production, on the FMA units", "production", problem),
        *(BenchmarkCase(f"dmma, mma_k={k}", "dmma", problem, {"mma_k": k}) for k in (4, 8, 16)),
    ]


def _options(side: int) -> list[BenchmarkCase]:
    """The tile options of the table of defaults, each with the GPU's default instruction."""
    options = ({n: v for n, v in o.tiles.items() if n != "mma_k"} for o in ENTRIES[-1].options)
    problem = Problem.dense(side, side, side, "float64", orders=LINEAR)
    return [BenchmarkCase(format_tiles(tiles), "dmma", problem, tiles) for tiles in options]


STUDIES = (
    comparison("dmma_steps", "FP64 on the FMA units and on the tensor cores", _steps),
    comparison("dmma_options", "dmma's tiles", _options),
)
