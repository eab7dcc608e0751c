"""precision="emulated" keeps the promises of docs/emulated.md, on the GPU or the simulator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmlib import accuracy, gemm
from gemmlib.analysis.emulation_fallback import emulate
from gemmlib.core.arch import ARCHS
from gemmlib.core.problem import Problem
from gemmlib.dispatch.backends import select_backend, target_arch
from gemmlib.dispatch.choice import from_table, make_choice
from gemmlib.families.emulated import EMULATED_FP32
from gemmlib.heuristics.table_entry import MAX_WORKSPACE_BYTES
from gemmlib.measure.hard_inputs import KINDS, operands, worst_error
from tests.dispatch.views import VIEWS, embedded
from tests.families.aligned_views import on_host
from tests.products import assert_product, check_gemm, matrix

TILES = {"bm": 64, "bn": 64}
SMALL = {"kernel": "emulated_fp32", "precision": "emulated", **TILES}
FALLING_BACK = ("opposed", "opposed, positive", "not finite")
FINITE = [kind for kind in KINDS if kind != "not finite"]
M, N, K = 35, 41, 203  # one shape for most tests, so that they share compiled kernels
FLOOR = 2.0**-20
gpu = pytest.mark.gpu


def run(a, b):
    c, fell_back = emulate(select_backend(), a, b, **TILES)
    return on_host(c), fell_back


@pytest.mark.parametrize("kind", FINITE)
def test_ragged_hard_inputs_are_accurate_on_the_expected_path(kind):
    a, b = operands(kind, M, N, K, np)
    c, fell_back = run(a, b)
    assert fell_back == (kind in FALLING_BACK)
    assert worst_error(c, a, b) <= FLOOR


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("place", ["a", "b"])
def test_ragged_inf_and_nan_fall_back_and_spread_as_in_ieee(value, place):
    a, b = operands("normal", M, N, K, np)
    {"a": a, "b": b}[place][-1, -1] = value
    c, fell_back = run(a, b)
    assert fell_back
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(c, a.astype("float64") @ b, atol=1e-4, rtol=0)


def test_a_faint_value_forces_the_fallback_only_where_it_matters():
    a, b = operands("normal", M, N, K, np)
    a[7, 5] = 1.2345678e-12
    assert not run(a, b)[1]
    b[:, 3] = np.arange(K) == 5  # this column of C is now that column of A
    c, fell_back = run(a, b)
    assert fell_back
    assert c[7, 3] == a[7, 5]
    assert run(b.T[:M], a.T[:, np.arange(N) % M])[1]  # the same, with the value in B


def test_rows_and_columns_of_zeros_do_not_fall_back():
    a, b = operands("normal", M, N, K, np)
    a[3], b[:, 4], a[7, 5], b[9, 9] = 0, 0, 1e-12, 1e-12
    c, fell_back = run(a, b)
    assert not fell_back
    assert worst_error(c, a, b) <= FLOOR


@settings(max_examples=5)
@given(st.integers(-80, 80), st.integers(-20, 20))
def test_powers_of_two_change_no_digit(a_power, b_power):
    a, b = operands("normal", M, N, K, np)
    c, fell_back = run(np.ldexp(a, a_power), np.ldexp(b, b_power))
    assert not fell_back
    np.testing.assert_array_equal(c, np.ldexp(run(a, b)[0], a_power + b_power))


def test_the_ends_of_the_float32_range():
    a, b = operands("normal", M, N, K, np)
    a, b = a * np.float32(1e-42), b * np.float32(5e37)  # subnormal, and near the largest
    c, fell_back = run(a, b)
    assert not fell_back
    assert worst_error(c, a, b) <= FLOOR
    assert np.isinf(run(np.full_like(a, 1e30), abs(b))[0]).all()
    assert not run(a, np.full_like(b, 1e-40))[0].any()


@pytest.mark.parametrize("kind", ["normal", "opposed"])
@pytest.mark.parametrize("splits", [1, 3])
def test_ragged_epilogue_is_applied_once_on_either_path(kind, splits):
    a, b = operands(kind, M, N, K, np)
    old, bias = matrix(M, N), matrix(1, N)[0]
    options = {"alpha": 0.5, "beta": 2, "bias": bias, "activation": "relu", "splits": splits}
    c = gemm(a, b, old.copy(), **options, **SMALL)
    exact = np.maximum(0.5 * (a.astype("float64") @ b) + 2 * old + bias, 0)
    np.testing.assert_allclose(c, exact, atol=3e-5, rtol=0)


def test_ragged_tiny_and_empty_shapes():
    for shape in [(3, 3, 3), (1, 1, 1), (5, 7, 0), (0, 7, 3), (5, 0, 3)]:
        check_gemm(*shape, precision="emulated")


@pytest.mark.parametrize(
    "view", [v if v in ("transposed", "offset") else pytest.param(v, marks=gpu) for v in VIEWS]
)
def test_ragged_views(view):
    xp = select_backend().xp
    a, b, old = matrix(M, K), matrix(K, N), matrix(M, N)
    c, room = embedded(old, view, xp)
    gemm(embedded(a, view, xp)[0], embedded(b, view, xp)[0], c, beta=2, **SMALL)
    assert_product(on_host(c), a, b, old, beta=2, precision="emulated")
    assert int(xp.isnan(room).sum()) == room.size - c.size


@pytest.mark.parametrize("arch", ["sm_75", pytest.param("sm_80", marks=gpu)])
def test_ragged_mma_form(arch, monkeypatch):
    if ARCHS[arch].number > target_arch().number:
        pytest.skip(f"needs {arch}")
    monkeypatch.setenv("GEMMLIB_ARCH", arch)
    a, b = operands("scaled", 132, 72, 100, np)
    assert worst_error(gemm(a, b, kernel="emulated_fp32", precision="emulated"), a, b) <= FLOOR


@pytest.mark.parametrize(("order", "tiles"), [("C", {}), ("F", TILES | {"splits": 2})])
def test_ragged_wgmma_form_on_the_simulator(order, tiles, monkeypatch):
    monkeypatch.setenv("GEMMLIB_ARCH", "sm_90")
    for shape in [(132, 72, 200), (140, 136, 520)]:
        a, b = (each.copy(order) for each in operands("scaled", *shape, np))
        c = gemm(a, b, kernel="emulated_fp32", backend="sim", **tiles)
        assert worst_error(c, a, b) <= FLOOR


@given(*[st.integers(64, 40_000)] * 3, st.sampled_from(list(ARCHS.values())))
def test_extra_memory_is_that_of_the_operands_and_the_usual_workspace(m, n, k, arch):
    problem = Problem.dense(m, n, k, precision="emulated")
    choice = from_table(problem, arch)
    assert choice.kernel is EMULATED_FP32
    plan = EMULATED_FP32.plan(problem, choice.tiles, arch)
    assert plan.workspace_bytes <= 4 * k * (m + n) + MAX_WORKSPACE_BYTES


@pytest.mark.parametrize("arch", ARCHS.values(), ids=list(ARCHS))
def test_emulation_is_opt_in(arch):
    problem = Problem.dense(4096, 4096, 4096)
    assert make_choice(problem, arch).kernel is not EMULATED_FP32
    with pytest.raises(ValueError, match="precision='emulated'"):
        EMULATED_FP32.plan(problem, {}, arch)


@gpu
@pytest.mark.parametrize(
    "shape",
    [
        (1024, 1024, 64), (256, 256, 256), (1024, 1024, 4096), (2048, 2176, 2048),
        (4096, 4096, 4096), (64, 64, 262144),
    ],
)  # fmt: skip
def test_accuracy_against_cublas(shape):
    backend = select_backend()
    for kind in FINITE:
        a, b = operands(kind, *shape, backend.xp)
        (c, fell_back), theirs = emulate(backend, a, b), gemm(a, b, kernel="cublas")
        assert worst_error(c, a, b) <= max(1.5 * worst_error(theirs, a, b), FLOOR), kind
        if kind != "scaled along k" or shape[2] >= 256:  # a short sum may have no large term
            assert fell_back == (kind in FALLING_BACK), kind
        if shape[0] == 4096 and not fell_back:
            exact = a.astype("float64") @ b.astype("float64")
            assert accuracy.relative_error(c, exact) < accuracy.relative_error(theirs, exact), kind


@gpu
@pytest.mark.parametrize("shape", [(3_000_000, 4, 4), (4, 3_000_000, 4), (2689, 1801, 130)])
def test_many_tiles(shape):
    check_gemm(*shape, precision="emulated")


@gpu
def test_one_captured_graph_takes_either_path():
    """Capture forbids waiting for the GPU, and each replay decides afresh."""
    xp = select_backend().xp
    a, b = operands("normal", M, N, K, xp)
    c = gemm(a, b, **SMALL)
    xp.cuda.get_current_stream().synchronize()
    with xp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        gemm(a, b, c, **SMALL)
        graph = stream.end_capture()
        for kind in ("opposed", "positive"):
            a[...], b[...] = operands(kind, M, N, K, xp)
            graph.launch()
            assert (c == emulate(select_backend(), a, b, **TILES)[0]).all()
            assert worst_error(c, a, b) <= FLOOR


def test_naming_the_kernel_implies_its_precision():
    a, b = operands("normal", 9, 7, 20, np)
    np.testing.assert_array_equal(gemm(a, b, kernel="emulated_fp32", **TILES), gemm(a, b, **SMALL))
