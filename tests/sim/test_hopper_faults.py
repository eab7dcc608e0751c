"""Faults that hang or corrupt a real GPU, planted in the built-in Hopper kernels."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from gemmlib import check
from gemmlib.core.arch import ARCHS
from gemmlib.core.plan import Pointer
from gemmlib.dispatch.call import multiply
from gemmlib.families.registry import find_kernel
from gemmlib.sim.backend import collect_faults, sim_backend
from gemmlib.sim.faults import KernelFault
from tests.plans import edited, replanned
from tests.products import matrix
from tests.sim.program_cases import tma

TWO_SMS = sim_backend(replace(ARCHS["sm_90"], sm_count=2))
A, B = matrix(256, 320, "float16"), matrix(320, 192, "float16")
PIPELINE, EPILOGUE = "hopper/cluster_pipeline.cuh", "hopper/staged_epilogue.cuh"
STAGE = "hopper/row_major_stage.cuh"


class PlantedFault(NamedTuple):
    kernel: str
    old: str
    new: str
    rule: str
    blamed_line: str  # the text of the line that is blamed
    message: str
    file: str = ""  # by default the kernel's own


CONSUMER_WAIT = "mbarrier_wait(shared.full[state.stage], state.phase);"
PRODUCER_WAIT = "mbarrier_wait(shared.empty[state.stage], state.phase ^ 1);"
RELEASE = "if (threadIdx.x % 32 == 0) mbarrier_arrive(shared.empty[previous]);"
DEADLOCKS = {
    "too many bytes expected": PlantedFault(
        "warp_roles", "sizeof(Stage));", "sizeof(Stage) + 16);", "bytes", CONSUMER_WAIT,
        "still lacks 16 of the 24,592 bytes",
    ),
    "elements for bytes": PlantedFault(
        "wgmma", "sizeof(Stage));", "sizeof(Stage) / 2);", "bytes", "mbarrier_wait(",
        "has received 24,576 bytes where it expects 12,288",
    ),
    "threads counted for warps": PlantedFault(
        "warp_roles", "4 * CONSUMERS)", "128 * CONSUMERS)", "arrivals", PRODUCER_WAIT,
        "still lacks 248 of its 256 arrivals",
    ),
    "no release": PlantedFault(
        "warp_roles", RELEASE, "", "arrivals", PRODUCER_WAIT, "lacks 8 of its 8"
    ),
    "the producer's parity": PlantedFault(
        "warp_roles", "state.phase ^ 1", "state.phase", "arrivals", CONSUMER_WAIT,
        "thread (256, 0, 0) of block (0, 0, 0) waits on line",
    ),
    "a release in one block only": PlantedFault(
        "hopper", "if (peer >= 0)", "if (false)", "arrivals", "pipeline.produce(",
        "still lacks 8 of its 16 arrivals", PIPELINE,
    ),
    "no registers given up": PlantedFault(
        "persistent", "setmaxnreg_dec<40>();", "{}", "registers", "setmaxnreg_inc", "232 registers",
    ),
    "too many registers taken": PlantedFault(
        "persistent", "inc<232>", "inc<240>", "registers", "setmaxnreg_inc", "240 registers"
    ),
    "a block's barrier among the consumers": PlantedFault(
        "warp_roles", "wgmma_wait_group<1>", "__syncthreads(); wgmma_wait_group<1>", "arrivals",
        PRODUCER_WAIT, "at __syncthreads(), which still lacks 32 of its 384 threads",
    ),
}  # fmt: skip
RACES = {
    "no consumer wait": PlantedFault(
        "warp_roles", CONSUMER_WAIT, "", "not_landed", ".multiply(", "whose parity is 0"
    ),
    "a parity that never flips": PlantedFault(
        "wgmma", "k_tile % 2", "0", "not_landed", ".multiply(", "whose parity is 1"
    ),
    "too few bytes expected": PlantedFault(
        "warp_roles", "sizeof(Stage));", "sizeof(Stage::a));", "not_landed", ".multiply(",
        "expects 16,384 bytes, and so can end without this copy's 8,192",
    ),
    "a stage freed while wgmma reads it": PlantedFault(
        "warp_roles", "wgmma_wait_group<1>", "wgmma_wait_group<2>", "wgmma_reads", ".fetch(",
        "may still read it",
    ),
    "a stage refilled while wgmma reads it": PlantedFault(
        "wgmma", "__syncthreads();  // wait until every", "//", "wgmma_reads", ".fetch(",
        "other warps of the warpgroup may still be reading",
    ),
    "no wgmma fence": PlantedFault(
        "warp_roles", "wgmma_fence();", "", "wgmma_fence", ".multiply(", "warpgroup's first", STAGE
    ),
    "a neighbour's consumers not waited for": PlantedFault(
        "hopper", "mbarrier_arrive_cluster(barriers.empty[stage], peer)",
        "mbarrier_arrive(barriers.empty[stage])", "not_landed", "pipeline.produce(",
        "write after write", PIPELINE,
    ),
    "accumulators read before the wait": PlantedFault(
        "warp_roles", "wgmma_wait_group<0>();", "", "accumulator", "store_accumulators", "writing"
    ),
    "no commit": PlantedFault(
        "wgmma", "wgmma_commit_group();", "", "wgmma_reads", ".fetch(", "wgmma.commit_group", STAGE
    ),
    "a store's source reused": PlantedFault(
        "persistent", "store_wait<1>", "store_wait<2>", "store_reads", "epilogue.",
        "bulk copy that thread", EPILOGUE,
    ),
    "no warp barrier after the store's wait": PlantedFault(
        "persistent", "else __syncwarp();\n        if (out.reads_c())", "if (out.reads_c())",
        "store_reads", "epilogue.", "bulk copy that thread (0, 0, 0)", EPILOGUE,
    ),
    "no proxy fence": PlantedFault(
        "persistent", "if (BY_TMA) fence_proxy_async();", "", "proxy_fence", "epilogue.",
        "fence.proxy.async", EPILOGUE,
    ),
    "an exit before the stores have read": PlantedFault(
        "persistent", "if (BY_TMA) tma_store_wait<0>();", "", "early_exit", "epilogue.", "exits",
        EPILOGUE,
    ),
    "an exit before the neighbour's last release": PlantedFault(
        "hopper", "IS_A && multicasts() &&", "false &&", "early_exit", "consumer_release",
        "may have exited", PIPELINE,
    ),
    "no barrier after init": PlantedFault(
        "wgmma", "__syncthreads();  // wait until the barrier", "//", "barrier_init",
        "mbarrier_wait", "__syncthreads() must come between",
    ),
    "no cluster barrier after init": PlantedFault(
        "hopper", "if (multicasts()) cluster_wait();", "if (false) {}", "barrier_init",
        "pipeline.produce(", "A cluster barrier must come between", PIPELINE,
    ),
    "every lane releases": PlantedFault(
        "warp_roles", "if (threadIdx.x % 32 == 0) mb", "mb", "arrivals", "mbarrier_arrive(",
        "brings 256 arrivals",
    ),
}  # fmt: skip
MISALIGNED = {
    "a tile 64 bytes off": PlantedFault(
        "wgmma", "shared.stage.fetch(", "((Stage*)((char*)&shared + 64))->fetch(", "tile_alignment",
        "+ 64", "64 bytes past a multiple of 128",
    ),
    "a box that begins within a chunk": PlantedFault(
        "wgmma", "k_tile * 64", "k_tile * 60", "tile_alignment",
        "* 60", "element 60 of a row",
    ),
}  # fmt: skip
OUT_OF_BOUNDS = {
    "a map that is no __grid_constant__": PlantedFault(
        "wgmma", "const __grid_constant__ TensorMap a_map", "const TensorMap a_map", "tensor_map",
        ".fetch(", "a copy of a tensor map in local memory",
    ),
}  # fmt: skip
PLANTED_FAULTS = {
    name: (kind, planted_fault)
    for kind, faults in dict(
        deadlock=DEADLOCKS, race=RACES, misaligned=MISALIGNED, out_of_bounds=OUT_OF_BOUNDS
    ).items()
    for name, planted_fault in faults.items()
}


def kernel_with(planted_fault):
    def edit(text):
        assert text.count(planted_fault.old) == 1
        return text.replace(planted_fault.old, planted_fault.new)

    return edited(
        find_kernel(planted_fault.kernel),
        planted_fault.file or f"hopper/{planted_fault.kernel}.cu",
        edit,
    )


def tiles_of(kernel):
    return {"bm": 128, "bn": 64} | ({"stages": 2} if "stages" in kernel.params else {})


def run_product(kernel):
    return multiply(TWO_SMS, A, B, kernel=kernel, tiles=tiles_of(kernel))


@pytest.mark.parametrize("name", PLANTED_FAULTS)
def test_a_planted_fault_is_named_at_its_line(name):
    kind, planted_fault = PLANTED_FAULTS[name]
    kernel = kernel_with(planted_fault)
    with pytest.raises(KernelFault) as caught:
        run_product(kernel)
    fault = caught.value
    assert (fault.kind, fault.rule) == (kind, planted_fault.rule), fault
    assert planted_fault.blamed_line in kernel.source.text.split("\n")[fault.line - 1], fault
    assert planted_fault.message in f"{fault.message} {fault.remedy}"


def test_check_reports_a_deadlock_and_passes_the_kernel_as_it_is():
    kernel = kernel_with(DEADLOCKS["threads counted for warps"])
    (finding,) = check(kernel, dtype="float16", **tiles_of(kernel)).findings
    assert finding.kind == "deadlock" and PRODUCER_WAIT in finding.code
    assert CONSUMER_WAIT in finding.other_code and "256 arrivals" in finding.cause
    assert check("warp_roles", dtype="float16", **tiles_of(kernel)).ok


def test_a_deadlock_ends_a_run_that_collects_faults():
    with collect_faults() as faults:
        run_product(kernel_with(DEADLOCKS["no release"]))
    assert [fault.kind for fault in faults] == ["deadlock"]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"box": (128, 64)}, "no more than the swizzle's 128 bytes, not 256"),
        ({"box": (64, 512)}, "1 to 256 elements"),
        ({"box": (12, 64)}, "multiple of 16 bytes, not 24"),
        ({"strides": (648,)}, "rows must lie a multiple of 16 bytes apart, not 648"),
        ({"base": Pointer("a", 8)}, "must begin on a multiple of 16 bytes"),
        ({"swizzle": 16}, "0, 32, 64 or 128"),
        ({"shape": (0, 5)}, "cannot be empty"),
    ],
)
def test_an_illegal_map_is_refused_with_its_rule(change, rule):
    def plan(config):
        (launch,) = config.plan().steps
        args = replace(launch.args[0], **change), *launch.args[1:]
        return replace(config.plan(), steps=(replace(launch, args=args),))

    with pytest.raises(ValueError, match=f"illegal tensor map: .*{rule}"):
        run_product(replanned(find_kernel("wgmma"), plan))


def test_a_store_may_not_begin_before_its_tensor():
    with pytest.raises(KernelFault, match=r"stores a box at \(0, -2\)"):
        tma(True, 2, (100, 20), (32, 8), 0, (0, -2), 0, TWO_SMS)
