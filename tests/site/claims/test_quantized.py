import numpy as np

from gemmlib import choose
from gemmlib.book.evidence import recorded
from gemmlib.book.pictures import rounding
from gemmlib.book.pictures.layer_roofline import ceilings
from tests.site.claims.recorded import Sweep, claim, rows

GROUPS = rounding.record()["groups"]


@claim("the largest weight is over 180 times the root mean square")
def test_the_outlier():
    assert 180 < max(matrix["outlier"] for matrix in rounding.record()["matrices"]) < 190


@claim("the median matrix is off by 12% in 4 bits, and by 0.7% in 8")
def test_the_median_matrix():
    four, eight = (np.median(rounding.errors(bits)[:, GROUPS.index(128)]) for bits in (4, 8))
    assert (round(four, 2), round(eight, 3)) == (0.12, 0.007)


@claim("28% with a scale for each whole column, and 11% with groups of 32")
def test_the_worst_matrix():
    worst = dict(zip(GROUPS, rounding.errors(4).max(axis=0).round(2), strict=True))
    assert (worst[None], worst[32]) == (0.28, 0.11)


@claim("On an H100 that is about 90")
def test_the_ridge():
    bandwidth, peak = ceilings(recorded("roofline"))
    assert 80 < peak / bandwidth / 3.88 < 100


@claim("for more than 8 tokens on a large layer, an H100 gets another kernel")
def test_the_other_kernel():
    choices = (choose(m, 14336, 4096, dtype="float16", bits=4, arch="sm_90") for m in (8, 9))
    assert [choice.kernel.name for choice in choices] == ["quantized_mma", "quantized_wgmma"]


@claim(
    "up to 8 tokens get all that the bytes allow",
    "At 32 tokens the gain is still over 3, at 128 it is under 2, and from 512 on",
)
def test_where_the_gain_ends():
    gain = {row["m"]: row["vs_cublas"] for row in rows("quantized_tokens")}
    assert all(3.7 < gain[m] < 4.1 for m in (1, 8))
    assert gain[32] > 3 and 1 < gain[128] < 2 and max(gain[512], gain[2048]) < 1.01


@claim("A smaller layer gains less")
def test_small_layers():
    for m in (1, 16):
        large, small = (
            rows("quantized_layers", m=m, n=n, k=4096, bits=4)[0] for n in (28672, 4096)
        )
        assert small["vs_cublas"] < 0.95 * large["vs_cublas"]


@claim("at its best with a `bm` that just holds the tokens", "nearly all its lead by 64")
def test_the_explorer():
    sweep = Sweep("quantized_mma")
    assert [sweep.ranked(m)[0]["tiles"]["bm"] for m in (4, 16, 32)] == [8, 16, 32]
    best = sweep.ranked(64)[0]
    assert sweep.at(best, 64) < 1.25 * sweep.at(best, 64, "cublas")
