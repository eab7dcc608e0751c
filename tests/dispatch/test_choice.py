"""`kernel="auto"`: the table of defaults, the choices made from it, and calls that use them."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmlib import choose, gemm
from gemmlib.cli import main
from gemmlib.compiler import build
from gemmlib.core.arch import ARCHS
from gemmlib.core.problem import Problem
from gemmlib.dispatch.choice import entries_in_use, make_choice
from gemmlib.dispatch.planner import Request, plan_call
from gemmlib.gpu.device import cupy, current_device
from gemmlib.heuristics import table
from gemmlib.heuristics.table_entry import MAX_WORKSPACE_BYTES, TileOption
from gemmlib.store import table_speeds
from tests.products import assert_product, check_gemm, matrix

H100 = ARCHS["sm_90"]
sizes = st.builds(lambda power, rest: 2**power + rest, st.integers(0, 17), st.integers(-1, 70))


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ragged_shapes_of_every_kind(arch, dtype, monkeypatch):
    monkeypatch.setenv("GEMMLIB_ARCH", arch)
    for shape in ((3, 3, 3), (35, 79, 19), (5, 7, 0), (0, 3, 3), (9, 5, 1501)):
        check_gemm(*shape, dtype, alpha=0.5, beta=2)


@settings(max_examples=150)
@given(
    shape=st.tuples(sizes, sizes, sizes),
    dtype=st.sampled_from(["float32", "float64"]),
    orders=st.tuples(*[st.sampled_from(["row", "col"])] * 3),
    arch=st.sampled_from(list(ARCHS.values())),
)
def test_every_choice_is_legal_with_no_copy_and_little_workspace(shape, dtype, orders, arch):
    problem = Problem.dense(*shape, dtype, orders=orders)
    call = plan_call(Request.of_problem("auto", {}, problem), arch)
    for piece in call.pieces:
        assert not piece.staged or call.kernel.name in ("dmma", "dmma_tma")
        assert piece.plan.workspace_bytes <= MAX_WORKSPACE_BYTES
        assert all(x.shared_bytes <= arch.shared_per_block for x in piece.plan.launches)


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ((2048, 2048, 2048), "production"),
        ((2304, 2304, 2304), "stream_k"),
        ((100, 100, 70_000), "split_k"),
    ],
)
def test_the_shape_decides_the_kernel(shape, kernel):
    choice = choose(*shape, arch="sm_90")
    assert choice.kernel.name == kernel
    assert f"of {choice.tiles['bm']} × {choice.tiles['bn']}" in choice.reason


def test_a_choice_can_be_run_by_its_kernel_and_tiles():
    a, b = matrix(9, 1501), matrix(1501, 5)
    choice = choose(9, 5, 1501)
    np.testing.assert_array_equal(gemm(a, b), gemm(a, b, kernel=choice.kernel, **choice.tiles))


def test_choosing_compiles_nothing(monkeypatch):
    monkeypatch.delattr(build, "_compile")
    assert choose(777, 888, 999).kernel.name != "cublas"


def test_only_the_entries_for_sm_90_claim_to_be_measured():
    for name in ARCHS:
        choice = choose(512, 512, 512, arch=name)
        assert ("unmeasured" in repr(choice)) == (name != "sm_90")
        assert choice.entry.startswith("fma")  # never TF32 unless asked


def test_a_type_that_the_gpu_lacks_is_named():
    with pytest.raises(ValueError, match="sm_80"):
        choose(64, 64, 64, precision="tf32", arch="sm_75")


def test_every_option_is_legal_wherever_it_is_used():
    for arch in ARCHS.values():
        for entry in entries_in_use(arch):
            problem = Problem.dense(256, 256, 256, entry.dtype, precision=entry.precision)
            for option in entry.options:
                assert entry.kernel.plan(problem, option.tiles, arch).launches


def test_a_gpus_own_speeds_replace_the_shipped_ones():
    problem = Problem.dense(4096, 4096, 4096)
    entry = next(e for e in table.entries() if e.supports(problem, H100))
    *others, last = entry.options
    table_speeds.save(
        "GPU X", entry, [TileOption(last.tiles), *(replace(o, speed=0.1) for o in others)]
    )
    choice = make_choice(problem, H100, "GPU X")
    assert choice.measured_on == "GPU X" and last.tiles.items() <= choice.tiles.items()
    assert make_choice(problem, H100, "GPU Y") == make_choice(problem, H100)


def test_stored_speeds_outlive_a_change_of_the_options():
    kept, lost, gained = (TileOption({"bm": bm}, bm / 100) for bm in (100, 50, 90))
    entry = replace(table.entries()[0], options=(kept, gained))
    table_speeds.save("GPU X", entry, [replace(lost, speed=1), replace(kept, speed=0.3)])
    assert table_speeds.load("GPU X", entry).options == (
        TileOption(kept.tiles, 0.3), TileOption(gained.tiles, 0.3),
    )  # fmt: skip
    assert table_speeds.load("GPU X", replace(entry, options=(gained,))) is None


def test_the_command_shows_the_table_and_a_choice(capsys):
    assert main(["table", "--arch", "sm_75", "--dtype", "float64"]) == 0
    assert "(unmeasured)" in capsys.readouterr().out
    assert main(["table", "--arch", "sm_90", "--shape", "64x64x99999", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kernel"] == "split_k"
    assert main(["table", "--arch", "sm_90", "--measure"]) == 2
    assert "takes no --arch" in capsys.readouterr().err


@pytest.mark.gpu
def test_the_command_measures_the_options_and_stores_their_speeds(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("GEMMLIB_DATA", str(tmp_path))
    assert main(["table", "--measure", "--dtype", "float64", "--json"]) == 0
    entries = json.loads(capsys.readouterr().out)
    for entry in entries:
        assert entry["measured_on"] == current_device().name
        assert entry["options"][0]["speed"] == 1 >= entry["options"][-1]["speed"] > 0
    assert len(list(tmp_path.rglob("*.json"))) == len(entries) > 0


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1300, 1400, 1500), (3_000_000, 4, 4), (4, 3_000_000, 4)])
def test_large_shapes(shape):
    check_gemm(*shape, alpha=0.5, beta=2)


@pytest.mark.gpu
def test_offsets_past_two_to_the_31():
    cp = cupy()
    storage = cp.empty((33, 2**26 + 4), "float32")
    a, b, c = storage[:, :8], cp.asarray(matrix(8, 8)), storage[:, 8:16]
    a[...] = cp.asarray(matrix(33, 8))
    assert_product(gemm(a, b, c).get(), a.get(), b.get())


@pytest.mark.gpu
def test_torch_tensors_transposed_and_sliced():
    torch = pytest.importorskip("torch")
    x, w, bias = (torch.tensor(matrix(*size)).cuda() for size in ((90, 70), (60, 70), (1, 60)))
    storage = torch.zeros(64, 100).cuda()
    a, b, c = x[3:, 1:], w.T[1:], storage.T[5:92, 2:62]
    assert gemm(a, b, c, bias=bias[0], activation="relu") is c
    exact = torch.relu(a.double() @ b.double() + bias)
    torch.testing.assert_close(c.double(), exact, atol=1e-4, rtol=0)
    c.zero_()
    assert not storage.any()


@pytest.mark.gpu
def test_threads_and_streams_never_share_a_workspace():
    cp = cupy()
    a, b = cp.ones((64, 20_000), "float32"), cp.ones((20_000, 64), "float32")
    factors = [a * (thread + 1) for thread in range(4)]
    results = cp.zeros((4, 30, 64, 64), "float32")
    assert choose(64, 64, 20_000).kernel.name == "split_k"
    cp.cuda.Device().synchronize()

    def work(thread):
        streams = [cp.cuda.Stream.null, *(cp.cuda.Stream(non_blocking=True) for _ in range(2))]
        for turn, c in enumerate(results[thread]):
            with streams[turn % 3]:
                gemm(factors[thread], b, c)
        cp.cuda.Device().synchronize()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    for thread, result in enumerate(results):
        assert (result == 20_000 * (thread + 1)).all()
