"""Products near the border between two entries get tiles that suit them."""

from hypothesis import example, given
from hypothesis import strategies as st

from gemmlib.core.arch import ARCHS
from gemmlib.dispatch.choice import make_choice
from gemmlib.measure.random_shapes import problem_of

sides = st.sampled_from([64, 256, 768, 1024, 2048, 4096])


@given(st.integers(1, 40), sides, sides, st.sampled_from(["bfloat16", "float8_e4m3fn", "int8"]))
@example(1, 1024, 4096, "bfloat16")
def test_a_few_tokens_never_get_a_tall_tile_of_mma_sync(m, n, k, dtype):
    choice = make_choice(problem_of((m, n, k), "rcr", dtype), ARCHS["sm_90"])
    assert choice.kernel.name != "tensor_core" or choice.tiles["bm"] <= 64
