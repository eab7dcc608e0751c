"""`kernel="auto"` in every type, and on the shapes of a model's layers."""

from gemmlib.core.kernel import Shape
from gemmlib.core.problem import FLOAT8, Order, Problem
from gemmlib.measure.study import BenchmarkCase, comparison

LINEAR: tuple[Order, Order, Order] = ("row", "col", "row")  # x @ W.T
LAYERS: tuple[Shape, ...] = (
    *(
        (m, n, k)
        for n, k in ((6144, 4096), (4096, 14336), (28672, 4096))
        for m in (1, 16, 64, 333, 2048)
    ),
    *((side, side, side) for side in (512, 1024, 2048)),
)


def _every_type(side: int) -> list[BenchmarkCase]:
    def square(dtype: str, precision: str = "ieee", b: Order = "col") -> Problem:
        return Problem.dense(side, side, side, dtype, precision=precision, orders=("row", b, "row"))

    problems = {
        "FP64": square("float64"),
        "TF32": square("float32", "tf32"),
        "int8": square("int8"),
        "FP8, BF16 result": square(FLOAT8[0]).with_out_dtype("bfloat16"),
        "TF32, row-major B": square("float32", "tf32", "row"),
        "int8, row-major B": square("int8", b="row"),
    }
    return [BenchmarkCase(label, "auto", problem) for label, problem in problems.items()]


def _layers(_side: int) -> list[BenchmarkCase]:
    return [
        BenchmarkCase("×".join(map(str, s)), "auto", Problem.dense(*s, "float16", orders=LINEAR))
        for s in LAYERS
    ]


def _emulated_or_plain(_side: int) -> list[BenchmarkCase]:
    shapes = (768, 768, 768), (1280, 1280, 1280), (128, 128, 65536), (512, 512, 16384)
    return [
        BenchmarkCase(f"{m}×{n}×{k}, {way}", "auto", Problem.dense(m, n, k, precision=way))
        for m, n, k in (*shapes, (64, 8192, 8192), (8192, 8192, 64), (8192, 8192, 128))
        for way in ("ieee", "emulated")
    ]


STUDIES = (
    comparison("every_type", 'kernel="auto" in the other types', _every_type),
    comparison("layer_suite", 'kernel="auto" on a model\'s layers, in FP16', _layers),
    comparison("emulated_or_plain", "Emulation where it barely pays", _emulated_or_plain),
)
