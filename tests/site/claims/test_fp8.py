import numpy as np

from gemmlib.book.pictures import float8_rounding
from tests.site.claims.recorded import bars, claim, rows

INT8, E4M3 = (np.array(float8_rounding.errors(name))[::-1] for name in ("int8", "float8_e4m3fn"))


@claim("With no outlier, int8 is the more precise")
def test_int8_near_the_largest_value():
    assert (INT8[:2] < E4M3[:2]).all()


@claim("about 2% in e4m3, even for values that are ten thousand times smaller than the largest")
def test_e4m3_keeps_its_share():
    octaves = int(np.ceil(np.log2(10**4)))
    assert (abs(E4M3[:octaves] - 0.02) < 0.005).all() and E4M3[octaves + 2] > 0.04


@claim(
    "it loses 0.05% at K = 128, and a quarter of the sum at K = 16384",
    "the error stays where it was at 128, and is the same as cuBLASLt's",
)
def test_the_drift():
    short, *_, long = every = rows("float8_drift", data="positive")
    assert (round(short["inside"], 4), round(long["inside"], 2)) == (0.0005, 0.25)
    for row in every:
        assert row["promoted"] <= 1.01 * min(row["cublas"], short["inside"])


@claim("the adder drops far less: 0.3% at K = 16384")
def test_the_drift_on_normal_numbers():
    assert round(rows("float8_drift", data="normal", k=16384)[0]["inside"], 3) == 0.003


@claim(
    "promotion costs about 6%",
    "level with cuBLASLt, and 1.8 times as fast as cuBLAS in FP16",
)
def test_the_speed():
    _, promoted, inside, cublas = bars("float8_speed").values()
    assert 0.92 < promoted / inside < 0.96 and 0.96 < promoted / cublas < 1.04
    assert 1.72 < promoted < 1.88
    assert len(set(bars("float8_speed", "cublas_gflops").values())) == 1
