"""What "auto" picks for the narrow types, on every architecture. Nothing is compiled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmlib.core.arch import ARCHS
from gemmlib.core.problem import Problem
from gemmlib.dispatch.planner import Request, plan_call
from gemmlib.families.mma import TENSOR_CORE
from gemmlib.heuristics.table_entry import MAX_WORKSPACE_BYTES

sizes = st.one_of(st.integers(0, 300), st.integers(0, 300_000))
orders = st.tuples(*[st.sampled_from(["row", "col"])] * 3)


def auto_plan(problem, arch):
    return plan_call(Request.of_problem("auto", {}, problem), arch)


@pytest.mark.parametrize("arch", ARCHS.values(), ids=ARCHS)
@settings(max_examples=60)
@given(st.sampled_from(TENSOR_CORE.types), sizes, sizes, sizes, orders)
def test_every_problem_gets_a_legal_plan(arch, types, m, n, k, orders):
    problem = Problem.dense(m, n, k, types[0], precision=types[1], orders=orders)
    if TENSOR_CORE.unsupported_reason(problem, arch):
        problem = Problem.dense(m, n, k, "float16", orders=orders)
    for piece in auto_plan(problem, arch).pieces:
        assert piece.plan.workspace_bytes <= MAX_WORKSPACE_BYTES
        assert all(x.shared_bytes <= arch.shared_per_block for x in piece.plan.launches)


@pytest.mark.parametrize("arch", ARCHS.values(), ids=ARCHS)
def test_tiles_follow_the_shape(arch):
    large, deep, flat = (
        auto_plan(Problem.dense(*shape, "int8"), arch).tiles
        for shape in [(8192, 8192, 8192), (64, 64, 262144), (16, 4096, 4096)]
    )
    assert large["bm"] >= 128
    assert large["splits"] == 1
    assert deep["splits"] >= arch.sm_count // 4
    assert flat["bn" if arch.number == 90 else "bm"] <= 32  # Hopper swaps the operands
