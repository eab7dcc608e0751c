"""float32 operands that put a product's accuracy to the test, as NumPy or CuPy arrays."""

from typing import Any

# The kinds of input. `emulated_fp32` must compute all but the last three without falling back to
# plain FP32.
KINDS = {
    "normal": "standard normal values",
    "positive": "uniform in [0, 1), so that no errors cancel",
    "scaled": "normal, with each row of A and column of B scaled by 1e-15 to 1e15",
    "scaled along k": "normal, with each column of A scaled by 1e-15 to 1e15",
    "cancelling": "the second half of each sum undoes the first, but for a millionth",
    "wide": "normal, with each value scaled by 2⁻²⁴ to 1",
    "wide, positive": "each value from 2⁻²⁴ to 1, evenly in its logarithm",
    "opposed": "each column of A scaled by 1e-15 to 1e15, and that row of B by the inverse",
    "opposed, positive": "the same, with no negative values",
    "not finite": "normal, with one Inf in A and one NaN in B",
}


def operands(kind: str, m: int, n: int, k: int, xp: Any, seed: int = 0) -> tuple[Any, Any]:
    """A and B of one of the `KINDS`, as arrays of the module `xp`."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    random = xp.random.RandomState(seed)

    def scales(*shape: int) -> Any:
        return 10 ** random.uniform(-15, 15, shape)

    def spread(x: Any) -> Any:
        return 2 ** random.uniform(-24, 0, x.shape)

    a, b = random.standard_normal((m, k)), random.standard_normal((k, n))
    if kind == "positive":
        a, b = random.uniform(0, 1, a.shape), random.uniform(0, 1, b.shape)
    elif kind == "scaled":
        a, b = a * scales(m, 1), b * scales(1, n)
    elif kind == "scaled along k":
        a = a * scales(k)
    elif kind == "cancelling":
        half = k // 2
        a[:, k - half :] = a[:, :half]
        b[k - half :] = -b[:half] * (1 + 1e-6 * b[k - half :])
    elif kind == "wide":
        a, b = a * spread(a), b * spread(b)
    elif kind == "wide, positive":
        a, b = spread(a), spread(b)
    elif kind.startswith("opposed"):
        along_k = scales(k)
        a, b = a * along_k, b / along_k[:, None]
        a, b = (abs(a), abs(b)) if kind.endswith("positive") else (a, b)
    elif kind == "not finite":
        a[m // 2, k // 2], b[k // 3, n // 3] = xp.inf, xp.nan
    return a.astype("float32"), b.astype("float32")


def worst_error(c: Any, a: Any, b: Any) -> float:
    """The largest error of an element against float64, as a share of that element of |A|·|B|."""
    a, b = a.astype("float64"), b.astype("float64")
    smallest = 1e-300  # avoids 0 / 0 where every term is zero
    return float((abs(c - a @ b) / (abs(a) @ abs(b) + smallest)).max())
