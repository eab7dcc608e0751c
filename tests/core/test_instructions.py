"""The table of tensor-core instructions describes what the kernels compile to."""

import pytest

from gemmlib import kernels
from gemmlib.compiler import build
from gemmlib.core.arch import ARCHS
from gemmlib.core.mma_instructions import INSTRUCTIONS, k_major_only
from gemmlib.dispatch.planner import Request, plan_call


@pytest.mark.parametrize("each", INSTRUCTIONS, ids=lambda each: f"{each.ptx}-{each.archs[0]}")
def test_a_kernel_holds_each_instruction(each):
    kernel = kernels()[{"mma.sync": "tensor_core", "wgmma": "hopper", "dmma": "dmma"}[each.family]]
    arch, problem = ARCHS[f"sm_{each.archs[0]}"], kernel.dense_problem(256, 256, 256, each.a)
    tiles = {"bm": 64, "bn": 64} if each.family == "wgmma" else {"wm": 32, "wn": 32}
    tiles |= {"mma_k": each.k} if each.family == "dmma" else {}
    (launch,) = plan_call(Request.of_problem(kernel, tiles, problem), arch).pieces[0].plan.launches
    assert each.ptx.replace("n256", "n64") in build.ptx(launch.program, arch).text
    assert each.acc == problem.acc_dtype
    assert launch.block[0] >= each.threads
    assert k_major_only(each.family, each.a) == (
        kernel.layout_requirements(problem)[1].orders == ("col",)
    )
