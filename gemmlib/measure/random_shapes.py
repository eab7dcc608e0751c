"""Seeded random shapes, for timing and fitting on products that nobody chose."""

from collections.abc import Iterator
from random import Random

from gemmlib.core.kernel import Shape

# A linear layer's forward product, the gradient of its input, and the gradient of its weights. The
# letters say whether A, B and C are row-major or column-major.
LAYER_LAYOUTS = ("rcr", "rrr", "crr")
ANY_SIDE, ANY_GFLOP = (16, 16384, 16), (0.1, 500)


def random_shapes(
    random: Random, count: int, gflop: tuple[float, float], *ranges: tuple[int, int, int]
) -> Iterator[Shape]:
    """Shapes within a range of GFLOP, whose m, n and k are log-uniform in (lowest, highest, step)."""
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
