"""`gemmlib.estimate` and `gemmlib estimate`, as a reader uses them."""

import json
import time

import pytest

import gemmlib
from gemmlib.analysis.estimation.gpus import find_gpu
from gemmlib.analysis.estimation.report import RESOURCES
from gemmlib.cli import bench, main
from tests.learners import PLAIN, TILED, WHOLE_PROGRAM, changed, learner, line_of

SQUARE = 1024, 1024, 1024
UNCOALESCED = changed(
    changed(PLAIN, "16 + threadIdx.y", "16 + threadIdx.X"), "16 + threadIdx.x", "16 + threadIdx.y"
).replace("threadIdx.X", "threadIdx.x")


def test_the_report_says_that_it_is_an_estimate_and_names_the_limit_its_line_and_its_cure():
    result = gemmlib.estimate(learner(TILED), *SQUARE)
    assert result.low < result.gflops < result.high
    assert result.seconds == pytest.approx(2 * 1024**3 / result.gflops / 1e9)
    assert tuple(result.shares) == (*RESOURCES, "waits", "idle SMs")
    assert (result.limit, result.chapter) == ("shared memory", "blocktile_1d")
    assert result.lines[0].line == line_of(TILED, "sum += as")
    assert "Estimate for the H100 at 1024 × 1024 × 1024, not a measurement" in repr(result)


def test_uncoalesced_loads_are_slower_and_lead_to_their_chapter():
    plain, uncoalesced = (gemmlib.estimate(learner(x), *SQUARE) for x in (PLAIN, UNCOALESCED))
    assert uncoalesced.gflops < plain.gflops / 3
    assert (uncoalesced.limit, uncoalesced.chapter) == ("L1 cache", "coalesced")
    assert plain.chapter == "shared_tiles"


def test_a_name_makes_no_difference():
    renamed = learner(PLAIN.replace("void mm", "void warptiling"), "warptiling")
    first, second = (gemmlib.estimate(x, *SQUARE) for x in (learner(PLAIN), renamed))
    assert (first.gflops, first.shares) == (second.gflops, second.shares)


def test_tiles_reach_the_kernel():
    plain, padded = (gemmlib.estimate("padding", *SQUARE, pad=pad) for pad in (0, 1))
    assert (plain.tiles["pad"], plain.chapter) == (0, "padding")
    assert padded.gflops > 2 * plain.gflops


@pytest.mark.parametrize(
    ("kernel", "tiles"),
    [
        ("blocktile_1d", {}),
        ("bank_conflicts", {"bm": 64, "bn": 64, "tm": 4, "tn": 4}),
    ],
)
def test_a_small_thread_tile_is_told_to_grow_however_wide_its_loads(kernel, tiles):
    assert gemmlib.estimate(kernel, 4096, 4096, 4096, **tiles).chapter == "blocktile_2d"


def test_too_few_blocks_leave_sms_idle():
    result = gemmlib.estimate("vectorized", 256, 256, 4096)
    assert (result.limit, result.chapter, result.lines) == ("idle SMs", "filling", ())
    assert result.shares["idle SMs"] == round(1 - 4 / 132, 2)


def test_a_loop_whose_counter_wraps_around_to_its_end_is_cut_short():
    """With size_t indices, the compiler counts up from a negative number to zero."""
    wide = learner(changed(changed(PLAIN, "int i", "size_t i"), "int k", "size_t k"))
    assert gemmlib.estimate(wide, 64, 64, 1_000_001).gflops > 0


def test_a_product_that_takes_several_launches_has_an_estimate():
    result = gemmlib.estimate("shared_tiles", 100_000, 100_000, 64)
    assert (result.m, result.n, result.limit) == (100_000, 100_000, "shared memory")


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40_000, 7), (40_000, 40_000, 40_000)])
def test_any_shape_takes_under_five_seconds(shape):
    kernel, start = learner(TILED), time.process_time()
    assert gemmlib.estimate(kernel, *shape).gflops > 0
    assert time.process_time() - start < 5


@pytest.mark.parametrize("name", ["t4", "Tesla T4", "4090", "NVIDIA GeForce RTX 4090", "rtx4090"])
def test_a_gpu_may_be_named_as_nvidia_smi_or_a_person_does(name):
    assert find_gpu(name).name == ("RTX 4090" if "4090" in name else "T4")


def test_an_unknown_gpu_gets_the_list():
    with pytest.raises(ValueError, match="no model of the GPU 'V100'; choose from T4, L4"):
        gemmlib.estimate("naive", *SQUARE, gpu="V100")


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("wgmma", "its use of wgmma"),
        ("cublas", "source code"),
        (changed(PLAIN, "i < k; ++i", "i < k && sum < 9; i += 1 + (sum > 5)"), "values in memory"),
        (changed(PLAIN, "i < k;", "i < k / 2;"), "only 5.% of the product"),
    ],
    ids=["wgmma", "cublas", "depends on data", "leaves work out"],
)
def test_what_cannot_be_modelled_gets_a_reason_and_no_number(kernel, reason):
    with pytest.raises(gemmlib.CannotEstimateError, match=reason):
        gemmlib.estimate(learner(kernel) if "__global__" in kernel else kernel, *SQUARE)


def test_the_command_takes_a_whole_program(tmp_path, capsys):
    (path := tmp_path / "mm.cu").write_text(WHOLE_PROGRAM, encoding="utf-8")
    assert not main(["estimate", str(path), "--gpu", "T4", "--shape", "512", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["gpu"], result["k"], result["limit"]) == ("T4", 512, "L1 cache")
    assert result["lines"][0]["file"] == "mm.cu"


def test_the_command_fails_where_there_is_no_estimate(capsys):
    assert main(["estimate", "wgmma"]) == 2
    output = capsys.readouterr()
    assert not output.out
    assert "there is no estimate for wgmma" in output.err


def test_bench_points_to_the_estimate_where_there_is_no_gpu(tmp_path, capsys, monkeypatch):
    def no_gpu(*_, **__):
        raise gemmlib.NoGpuError("this needs an NVIDIA GPU")

    monkeypatch.setattr(bench, "benchmark", no_gpu)
    (path := tmp_path / "my mm.cu").write_text(WHOLE_PROGRAM, encoding="utf-8")
    assert main(["bench", str(path)]) == 2
    assert f"`gemmlib estimate '{path}'` estimates a speed" in capsys.readouterr().err


def test_a_deep_tile_with_an_inner_loop_that_is_not_unrolled_has_an_estimate():
    """One iteration of its outer loop is thousands of instructions."""
    deep = changed(
        TILED,
        "for (int i = 0; i < TILE; ++i) sum += as[ty][i] * bs[i][tx];",
        "\n#pragma unroll 1\nfor (int i = 0; i < 128; ++i) sum += as[ty][i % 16] * bs[i / 8][tx];",
    )
    plain, repeated = (gemmlib.estimate(learner(x), 4096, 4096, 4096) for x in (TILED, deep))
    assert repeated.gflops < plain.gflops / 8


def test_a_block_that_lags_behind_the_others_on_its_sm_still_counts():
    """With tiles this deep, the oldest block ends its loop before the next has done two turns."""
    result = gemmlib.estimate("autotuned", 4096, 4096, 4096, bm=128, bn=128, bk=32, tm=8, tn=8)
    assert result.gflops == pytest.approx(43_207, rel=0.1)  # as recorded on an H100
