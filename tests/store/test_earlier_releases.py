"""What users tuned and measured with earlier releases is still used."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from gemmlib import gemm, quantize
from gemmlib.core.arch import ARCHS
from gemmlib.core.problem import Problem
from gemmlib.dispatch.choice import make_choice
from gemmlib.dispatch.planner import Request, plan_call

FORMAT_1 = Path(__file__).with_name("format_1")
H100 = ARCHS["sm_90"]


@pytest.fixture
def released_data(monkeypatch):
    """The first release wrote these files, with speeds that are made up."""
    monkeypatch.setenv("GEMMLIB_DATA", str(FORMAT_1))


def test_tuned_tiles(released_data):
    request = Request.of_problem("warptiling", {}, Problem.dense(512, 512, 512))
    assert plan_call(request, H100, "Some GPU").tiles["bk"] == 32
    assert plan_call(request, H100, "Another GPU").tiles["bk"] == 16


def test_a_measured_table(released_data):
    """On this GPU the smallest tiles were the fastest."""
    square = Problem.dense(4096, 4096, 4096, "float16")
    choice = make_choice(square, H100, "Some GPU")
    assert (choice.measured_on, choice.tiles["bm"]) == ("Some GPU", 64) and choice.tiles["bn"] < 96
    assert make_choice(square, H100, "Another GPU").tiles["bn"] == 256


@pytest.mark.parametrize("bits", [4, 8])
def test_pickled_weights(bits):
    stored = pickle.loads((FORMAT_1 / "quantized" / f"{bits}_bits.pickle").read_bytes())
    weights = (np.arange(70 * 19).reshape(70, 19) * 5 % 15 - 7).astype("float32") / 8
    assert (stored.shape, stored.bits, stored.group) == ((70, 19), bits, 32)
    assert np.array_equal(stored.data, quantize(weights, bits=bits, group=32).data)
    product = gemm(np.eye(70, dtype="float16")[:8], stored, out_dtype="float32")
    assert np.abs(product - weights[:8]).max() <= (0.003 if bits == 8 else 0)
