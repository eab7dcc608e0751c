"""Fused epilogues in BF16, as `x @ W.T`, beside PyTorch's fused calls, which use cuBLASLt's."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib import import_module
from typing import Any

from gemmlib.core.problem import Epilogue, Problem
from gemmlib.dispatch.compiled_call import Job
from gemmlib.dispatch.planner import Request
from gemmlib.errors import WrongResultError
from gemmlib.gpu.backend import gpu_backend
from gemmlib.measure.pytorch import on_cupy_stream, pytorch_tools
from gemmlib.measure.samples import sample_for
from gemmlib.measure.studies.layers import LINEAR
from gemmlib.measure.study import BenchmarkCase, Row, Study, rounded, workload_of
from gemmlib.measure.timing import time_interleaved

_BUDGET, _MOST_DIFFERENCE = 0.1, 0.005  # seconds for each pair; and a relative error, about an ulp
_SHAPES = (4096, 4096, 1024), (8192, 3072, 768), (2048, 8192, 2048)
_EPILOGUES = {  # with beta
    "bias": (Epilogue("bfloat16"), 0.0),
    "bias and gelu_tanh": (Epilogue("bfloat16", "gelu_tanh"), 0.0),
    "beta = 0.5": (Epilogue(), 0.5),
}
_CASES = [
    BenchmarkCase(
        label, "auto", replace(Problem.dense(*shape, "bfloat16", orders=LINEAR), epilogue=e)
    )
    for shape in _SHAPES
    for label, (e, _) in _EPILOGUES.items()
]


def _row(case: BenchmarkCase) -> Row:
    torch, p, beta = import_module("torch"), case.problem, _EPILOGUES[case.label][1]
    arrays = sample_for(p).arrays
    tensors: dict[str, Any] = {
        name: torch.from_dlpack(array.view("int16")).view(torch.bfloat16)
        for name, array in arrays.items()
    }
    a, b, c = (tensors[name] for name in "abc")
    theirs = on_cupy_stream(
        (lambda: torch._addmm_activation(tensors["bias"], a, b, use_gelu=True, out=c))
        if p.epilogue.activation
        else (lambda: torch.addmm(tensors.get("bias", c), a, b, beta=beta or 1, out=c))
    )
    ours = Job(Request.of_problem("auto", {}, p), gpu_backend(), arrays, 1.0, beta).launch
    results = []
    for work in (ours, theirs):
        c.fill_(3)
        work()
        results.append(c.float())
    if not (difference := float(torch.dist(*results) / results[1].norm())) < _MOST_DIFFERENCE:
        raise WrongResultError(f"with {case.label}, we differ from PyTorch by {difference:.2%}")
    timing, pytorch = time_interleaved([ours, theirs], _BUDGET)
    return rounded({
        "label": case.label, "m": p.m, "n": p.n, "k": p.k, **asdict(timing),
        "gflops": p.flops / timing.seconds / 1e9, "vs_pytorch": pytorch.seconds / timing.seconds,
    })  # fmt: skip


def _rows() -> Iterator[Row]:
    pytorch_tools()
    return map(_row, _CASES)


STUDIES = (
    Study(
        "fused_epilogues",
        "Fused epilogues in BF16, beside PyTorch's",
        lambda arch: workload_of(_CASES, arch),
        _rows,
        unsupported_reason=lambda arch: None if arch.number >= 80 else "BF16 needs sm_80 or later",
        tools=pytorch_tools,
    ),
)
