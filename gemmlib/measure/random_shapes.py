"""Seeded random shapes, for timing and fitting on products that nobody chose."""

from collections.abc import Iterator
from random import Random

from gemmlib.core.kernel import Shape
from gemmlib.core.problem import FLOAT8, Order, Problem

# A linear layer's forward product, the gradient of its input, and the gradient of its weights. The
# letters say whether A, B and C are row-major or column-major.
LAYER_LAYOUTS = ("rcr", "rrr", "crr")
ANY_SIDE, ANY_GFLOP = (16, 16384, 16), (0.1, 500)
_ORDERS: dict[str, Order] = {"r": "row", "c": "col"}


def problem_of(shape: Shape, layout: str, dtype: str, precision: str = "ieee") -> Problem:
    """FP8 gets a result in BF16, as it does in a model."""
    a, b, c = (_ORDERS[letter] for letter in layout)
    p = Problem.dense(*shape, dtype, precision=precision, orders=(a, b, c))
    return p.with_out_dtype("bfloat16") if dtype in FLOAT8 else p


def random_shapes(
    random: Random, count: int, gflop: tuple[float, float], *ranges: tuple[int, int, int]
) -> Iterator[Shape]:
    """Shapes within a range of GFLOP. Each side is log-uniform in (lowest, highest, step)."""
    while count:
        m, n, k = (
            max(round(low * (high / low) ** random.random() / step), 1) * step
            for low, high, step in ranges
        )
        if gflop[0] <= 2e-9 * m * n * k <= gflop[1]:
            count -= 1
            yield m, n, k


def any_shapes(seed: str, count: int) -> list[tuple[Shape, str]]:
    """Shapes from the whole range, each with the next of a layer's layouts."""
    shapes = random_shapes(Random(seed), count, ANY_GFLOP, *[ANY_SIDE] * 3)
    return [(shape, LAYER_LAYOUTS[index % 3]) for index, shape in enumerate(shapes)]


def any_batches(seed: str, count: int) -> list[tuple[int, Shape, str]]:
    """Batches of 2 to 4,096 matrices, with the same range of work and at most 2^28 values."""
    random, found = Random(seed), list[tuple[int, Shape, str]]()
    while len(found) < count:
        matrices = round(2 * 2048 ** random.random())
        m, n, k = next(random_shapes(random, 1, (0, 500), *[(16, 4096, 16)] * 3))
        in_range = ANY_GFLOP[0] <= 2e-9 * matrices * m * n * k <= ANY_GFLOP[1]
        if in_range and matrices * (m * n + m * k + k * n) <= 2**28:
            found.append((matrices, (m, n, k), LAYER_LAYOUTS[len(found) % 3]))
    return found
