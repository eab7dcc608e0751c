"""`dmma` gives the right product: on the GPU, or else on the simulator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmlib import gemm
from gemmlib.analysis.tracing import trace
from gemmlib.compiler import build
from gemmlib.core.arch import ARCHS
from gemmlib.core.problem import Problem
from gemmlib.dispatch.backends import select_backend
from gemmlib.dispatch.choice import make_choice
from gemmlib.dispatch.planner import Request, plan_call
from gemmlib.families.dmma import DMMA
from gemmlib.heuristics.table.dmma import ENTRIES
from gemmlib.heuristics.table_entry import MAX_WORKSPACE_BYTES
from tests.dispatch.views import VIEWS, embedded
from tests.families.aligned_views import inside_other_data, on_host
from tests.products import assert_product, check_gemm, matrix

SMALL = {"kernel": "dmma", "bm": 32, "bn": 32, "wm": 16, "wn": 16}  # quick to compile
H100 = ARCHS["sm_90"]
gpu = pytest.mark.gpu
sizes = st.one_of(st.integers(0, 300), st.integers(0, 100_000))
orders = st.tuples(*[st.sampled_from(["row", "col"])] * 3)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_ragged_and_tiny_shapes(arch, act_as):
    act_as(arch)
    for shape in [(35, 79, 19), (3, 3, 3), (1, 1, 1)]:
        check_gemm(*shape, "float64", kernel="dmma")
    check_gemm(131, 67, 83, "float64", alpha=0.5, beta=2, kernel="dmma")


def test_whole_tiles_and_empty_shapes(act_as):
    act_as("sm_90")
    for shape in [(64, 96, 80), (32, 32, 0), (0, 7, 3)]:
        check_gemm(*shape, "float64", **SMALL)


@pytest.mark.parametrize(
    ("layouts", "mma_k"), [("row col row", 4), ("col row col", 16), ("col col row", 8)]
)
def test_ragged_views_hide_the_data_around_them(layouts, mma_k, act_as):
    act_as("sm_90")
    a, b, c = matrix(37, 75, "float64"), matrix(75, 43, "float64"), np.zeros((37, 43))
    (a_view, _), (b_view, _), (c_view, room) = map(inside_other_data, (a, b, c), layouts.split())
    gemm(a_view, b_view, c_view, mma_k=mma_k, bk=32, **SMALL)
    assert_product(on_host(c_view), a, b)
    assert np.isnan(on_host(room)).sum() == room.size - c.size


@pytest.mark.parametrize(
    "view", [v if v == "offset" else pytest.param(v, marks=gpu) for v in VIEWS]
)
def test_ragged_views_that_are_copied(view, act_as):
    act_as("sm_80")
    xp = select_backend().xp
    a, b, old = (matrix(*shape, "float64") for shape in [(35, 19), (19, 41), (35, 41)])
    c, room = embedded(old, view, xp)
    gemm(embedded(a, view, xp)[0], embedded(b, view, xp)[0], c, beta=2, **SMALL)
    assert_product(on_host(c), a, b, old, beta=2)
    assert int(xp.isnan(room).sum()) == room.size - c.size


@pytest.mark.parametrize("splits", [1, 2, 5])
def test_ragged_split_k_applies_the_epilogue_once(splits, act_as):
    act_as("sm_90")
    random = np.random.default_rng(splits)
    a, b, old, bias = (
        random.integers(-8, 9, s) * 1.0 for s in [(40, 264), (264, 72), (40, 72), 72]
    )
    options = {"alpha": 0.5, "beta": 2, "bias": bias, "activation": "relu", "splits": splits}
    c = gemm(a, b, old.copy(), **options, **SMALL)
    np.testing.assert_array_equal(c, np.maximum(0.5 * a @ b + 2 * old + bias, 0))


@pytest.mark.parametrize("examples", [3, pytest.param(40, marks=gpu)])
def test_ragged_shapes_on_random_legal_tiles(examples, act_as):
    act_as("sm_90")
    random, done = np.random.default_rng(examples), 0
    values = dict.fromkeys(("bm", "bn"), (16, 32, 64, 128)) | dict.fromkeys(
        ("bk", "wm", "wn"), (16, 32, 64)
    )
    values |= {"mma_k": (4, 8, 16), "stages": (2, 3, 5), "group": (1, 3), "splits": (1, 3)}
    while done < examples:
        tiles = {name: int(random.choice(each)) for name, each in values.items()}
        m, n, k = map(int, random.integers(1, 150, 3))
        if not DMMA.broken_rule(Problem.dense(m, n, k, "float64"), tiles, H100):
            check_gemm(m, n, k, "float64", kernel="dmma", **tiles)
            done += 1


def test_no_bank_conflicts_in_either_major():
    counts = trace("dmma", 128, 64, 32, arch="sm_90")  # A is K-major and B is N-major
    assert counts.shared_load_passes > 0
    assert counts.shared_load_conflicts == 0


@pytest.mark.parametrize(
    "entry", [e for e in ENTRIES if e.kernel is DMMA], ids=lambda entry: f"sm_{entry.arch}"
)
def test_the_best_tiles_hold_the_instruction_and_two_blocks_fit_with_no_spills(entry):
    arch = ARCHS[f"sm_{entry.arch}"]
    (launch,) = DMMA.plan(DMMA.sweep.problems[-1], entry.options[0].tiles, arch).launches
    code = build.binary(launch.program, arch)
    assert code.local_bytes == 0
    assert arch.resident_blocks(launch.block[0], code.registers, launch.shared_bytes) == 2
    assert (
        "m{}n{}k{}.row.col.f64".format(*entry.instruction) in build.ptx(launch.program, arch).text
    )


@pytest.mark.parametrize("arch", ARCHS.values(), ids=ARCHS)
def test_only_fast_fp64_tensor_cores_are_chosen(arch):
    choice = make_choice(Problem.dense(4096, 4096, 4096, "float64"), arch)
    on_tensor_cores = choice.kernel.name if "dmma" in choice.kernel.name else None
    assert on_tensor_cores == {80: "dmma", 90: "dmma_tma"}.get(arch.number)


@settings(max_examples=40)
@given(st.sampled_from(["sm_80", "sm_90"]), sizes, sizes, sizes, orders)
def test_every_problem_gets_a_legal_plan(arch, m, n, k, orders):
    problem = Problem.dense(m, n, k, "float64", orders=orders)
    choice = make_choice(problem, ARCHS[arch])
    request = Request.of_problem(choice.kernel, choice.tiles, problem)
    for piece in plan_call(request, ARCHS[arch]).pieces:
        assert piece.plan.workspace_bytes <= MAX_WORKSPACE_BYTES
        assert not piece.staged or not 0 < m * n * k < 512**3


@pytest.mark.parametrize(
    ("arch", "tiles", "cause"),
    [
        ("sm_75", {}, "FP64 tensor cores of sm_80"),
        ("sm_80", {"mma_k": 8}, "m8n8k4"),
        ("sm_90", {"wn": 64}, "registers"),
        ("sm_90", {"wm": 16, "mma_k": 16}, "two fragments"),
    ],
)
def test_a_refusal_names_its_cause(arch, tiles, cause):
    with pytest.raises(ValueError, match=cause):
        DMMA.plan(DMMA.sweep.problems[0], tiles, ARCHS[arch])
