"""The kernels that use `mma.sync`: mma_naive, mma_tiles, mma_pipeline and tensor_core."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gemmlib.core import abi, tile_rules
from gemmlib.core.arch import KB, Arch
from gemmlib.core.config import Config, tile
from gemmlib.core.kernel import Kernel, Sweep
from gemmlib.core.mma_instructions import instruction_for, k_major_only, types_of
from gemmlib.core.plan import Argument, Plan, Struct, ceil_div
from gemmlib.core.problem import ANY_LAYOUT, FLOAT8, LayoutRequirement, Problem
from gemmlib.core.source import Source, read_source
from gemmlib.core.templates import Template, TemplateArgument, template
from gemmlib.core.tiles import Tiles
from gemmlib.families.chunked_copies import COLUMNS, ROWS, ROWS_OR_COLUMNS, ChunkedTiles
from gemmlib.families.epilogue import SUM_SLICES, EpiloguePlan, plan_epilogue
from gemmlib.families.kernel_arguments import (
    block_order_argument,
    operand_arguments,
    operand_cpp_type,
)
from gemmlib.families.tile_parameters import flag, split_count, tile_side

K_STEP_BYTES = 32  # along k, in one call of `mma` in ptx/mma.cuh

_MMA_NAIVE, _MMA_TILES, _MMA_PIPELINE, _TENSOR_CORE = (
    read_source(f"mma/{name}.cu")
    for name in ("mma_naive", "mma_tiles", "mma_pipeline", "tensor_core")
)
_FLOAT16 = (("float16", "ieee"),)


class MmaNaive(Config):
    unit = "tensor core"
    wm: int = tile_side(32, (16, 32, 64), most=64)
    wn: int = tile(32, (8, 32, 64), least=8, most=64)

    @property
    def intensity(self) -> float:
        return self.wm * self.wn / (self.wm + self.wn)

    def broken_rules(self) -> Iterator[str]:
        if self.wm % 16 or self.wn % 8:
            yield "wm must be a multiple of 16 and wn of 8, the sides of one instruction's tile"

    def plan(self) -> Plan:
        p, out = self.problem, plan_epilogue(self.problem)
        launch = abi.launch(
            _MMA_NAIVE,
            template("mma_naive", WM=self.wm, WN=self.wn, Out=out.type),
            operand_arguments(p) | {"out": out.argument},
            grid=(ceil_div(p.n, self.wn), ceil_div(p.m, self.wm), 1),
            threads=32,
        )
        return out.plan(launch)


class WarpTiles(ChunkedTiles):
    unit = "tensor core"
    wm: int
    wn: int

    @property
    def threads(self) -> int:
        return self.bm // self.wm * (self.bn // self.wn) * 32

    @property
    def stage_bytes(self) -> int:
        return (self.bm + self.bn) * self.bk * self.problem.itemsize

    def warp_rules(self) -> Iterator[str]:
        yield from tile_rules.powers_of_two(
            bm=self.bm, bn=self.bn, bk=self.bk, wm=self.wm, wn=self.wn
        )
        yield from tile_rules.multiple(bm=self.bm, wm=self.wm)
        yield from tile_rules.multiple(bn=self.bn, wn=self.wn)
        yield from self.block_rules()


class MmaTiles(WarpTiles):
    bm: int = tile_side(128)
    bn: int = tile_side(128)
    bk: int = tile_side(64, (32, 64), most=128)
    wm: int = tile_side(64, (32, 64), most=128)
    wn: int = tile_side(64, most=128)
    layout: str = tile("swizzled", ("plain", "swizzled"))

    def broken_rules(self) -> Iterator[str]:
        yield from self.warp_rules()
        yield from tile_rules.shared_memory(self.stage_bytes, self.arch, dynamic=False)

    def plan(self) -> Plan:
        out = plan_epilogue(self.problem)
        instance = template(
            "mma_tiles", BM=self.bm, BN=self.bn, BK=self.bk, WM=self.wm, WN=self.wn,
            LAYOUT=f"Layout::{self.layout}", Out=out.type,
        )  # fmt: skip
        launch = abi.launch(
            _MMA_TILES,
            instance,
            operand_arguments(self.problem) | {"out": out.argument},
            grid=(self.tiles_across, self.tiles_down, 1),
            threads=self.threads,
            defines=self.edge_macros,
        )
        return out.plan(launch)


class MmaPipeline(WarpTiles):
    bm: int = tile_side(128)
    bn: int = tile_side(128, (128, 256))
    bk: int = tile_side(64, (32, 64), most=128)
    wm: int = tile_side(64, most=128)
    wn: int = tile_side(64, most=128)
    stages: int = tile(3, (2, 3, 4), least=2, most=8)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes

    def broken_rules(self) -> Iterator[str]:
        yield from self.warp_rules()
        yield from tile_rules.shared_memory(self.shared_bytes, self.arch, dynamic=True)

    def plan(self) -> Plan:
        out = plan_epilogue(self.problem)
        instance = template(
            "mma_pipeline", BM=self.bm, BN=self.bn, BK=self.bk, WM=self.wm, WN=self.wn,
            STAGES=self.stages, Out=out.type,
        )  # fmt: skip
        launch = abi.launch(
            _MMA_PIPELINE,
            instance,
            operand_arguments(self.problem) | {"out": out.argument},
            grid=(self.tiles_across, self.tiles_down, 1),
            threads=self.threads,
            shared_bytes=self.shared_bytes,
            defines=self.edge_macros,
        )
        return out.plan(launch)


class MultiStage(WarpTiles):
    """A kernel with stages in dynamic shared memory, and the parameters of `tensor_core`."""

    @property
    def shared_bytes(self) -> int:
        raise NotImplementedError

    @property
    def dependent(self) -> bool:
        return False

    def plan_launch(
        self, source: Source, instance: Template, order: Struct, out: EpiloguePlan
    ) -> Plan:
        arguments: dict[str, Argument] = {
            **operand_arguments(self.problem),
            "order": order,
            "k_per_slice": np.int32(out.k_per_slice),
            "out": out.argument,
        }
        blocks = self.problem.matrices * self.tile_count
        launch = abi.launch(
            source, instance, arguments, grid=(blocks, 1, out.slices),
            threads=self.threads, shared_bytes=self.shared_bytes, defines=self.edge_macros,
        )  # fmt: skip
        return out.plan(abi.dependent(launch) if self.dependent else launch)


class TensorCoreMainloop(MultiStage):
    """A configuration of the mainloop in `mma/tensor_core.cu`."""

    bm: int = tile_side(128, (64, 128))
    bn: int = tile_side(128, (128, 256))
    bk: int = tile_side(64, (32, 64, 128), most=256)
    wm: int = tile_side(64, most=128)
    wn: int = tile_side(64, most=128)
    stages: int = tile(3, (2, 3, 4), least=2, most=8)
    group: int = tile(8)

    @property
    def shared_bytes(self) -> int:
        """Room for the stages, or for the staging buffers that replace them at the end."""
        return max(self.stages * self.stage_bytes, self.threads // 32 * 16 * (self.wn + 8) * 4)

    def broken_rules(self) -> Iterator[str]:
        k_step = K_STEP_BYTES // self.problem.itemsize
        if not 2 * k_step <= self.bk <= 8 * k_step:
            yield (
                f"a k-tile holds 2 to 8 k-steps of {K_STEP_BYTES} bytes, so for "
                f"{self.problem.dtype} bk is from {2 * k_step} to {8 * k_step}"
            )
        yield from self.warp_rules()
        if self.arch.number < 80 and self.stages != 2:
            yield "without cp.async (sm_80 on) one tile is under way at a time, so stages is 2"
        yield from tile_rules.shared_memory(self.shared_bytes, self.arch, dynamic=True)

    def template_arguments(self) -> dict[str, TemplateArgument]:
        p = self.problem
        return {
            "T": operand_cpp_type(p), "A_K_MAJOR": p.a_k_major, "B_K_MAJOR": p.b_k_major,
            "BM": self.bm, "BN": self.bn, "BK": self.bk, "WM": self.wm, "WN": self.wn,
            "STAGES": self.stages,
        }  # fmt: skip


class TensorCore(TensorCoreMainloop):
    splits: int = split_count()
    pdl: int = flag()

    @property
    def dependent(self) -> bool:
        return bool(self.pdl) and self.arch.number >= 90

    def plan(self) -> Plan:
        out = plan_epilogue(self.problem, self.splits, self.bk)
        instance = template("tensor_core", **self.template_arguments(), Out=out.type)
        order = block_order_argument(self.tiles_down, self.tiles_across, self.group)
        return self.plan_launch(_TENSOR_CORE, instance, order, out)


def _layout_requirements(
    p: Problem,
) -> tuple[LayoutRequirement, LayoutRequirement, LayoutRequirement]:
    if k_major_only("mma.sync", p.dtype):
        return ROWS, COLUMNS, ANY_LAYOUT
    return ROWS_OR_COLUMNS, ROWS_OR_COLUMNS, ANY_LAYOUT


def _default_overrides(p: Problem, arch: Arch) -> Tiles:
    """One large block where shared memory is ample; else two that take 48 KB at most."""
    bn, k_bytes = (256, 128) if arch.shared_per_sm >= 200 * KB else (128, 64)
    tiles = {"bn": bn, "bk": k_bytes // p.itemsize, "stages": 2 if arch.number < 80 else 3}
    # FP8 needs registers to be widened in, or for its partial sums.
    return tiles | {"bn": 128, "wn": 32} if p.dtype in FLOAT8 else tiles


def _pipeline_overrides(_problem: Problem, arch: Arch) -> Tiles:
    """Without cp.async only one k-tile is under way, and it takes registers as it waits."""
    return {"bk": 32, "wm": 32, "stages": 2} if arch.number < 80 else {}


def _unsupported_reason(p: Problem, arch: Arch) -> str | None:
    if instruction_for("mma.sync", p.dtype, arch.number):
        return None
    name, instead = (
        ("BF16", 'cast with .astype("float32"), or .astype("float16") if the values fit')
        if p.dtype == "bfloat16"
        else ("TF32", 'use precision="ieee", or cast with .astype("float16") if the values fit')
    )
    return (
        f"{name} needs the tensor cores of sm_80 (an A100 or L4) or later, and this is "
        f"{arch.name}: {instead}"
    )


MMA_NAIVE = Kernel(
    "mma_naive",
    "tensor cores, with fragments straight from global memory",
    (_MMA_NAIVE,),
    MmaNaive,
    types=_FLOAT16,
    fused_epilogue=True,
    sweep=Sweep(dtype="float16"),
    layout_requirements=lambda _: (LayoutRequirement(), LayoutRequirement(), ANY_LAYOUT),
)
MMA_TILES = Kernel(
    "mma_tiles",
    "ldmatrix from swizzled tiles in shared memory",
    (_MMA_TILES,),
    MmaTiles,
    after="mma_naive",
    types=_FLOAT16,
    fused_epilogue=True,
    wide_offsets=True,
    sweep=Sweep(dtype="float16"),
    layout_requirements=lambda _: (ROWS, ROWS, ANY_LAYOUT),
    # Without cp.async a tile passes through registers, which leaves fewer for accumulators.
    default_overrides=lambda _, arch: {"wm": 32} if arch.number < 80 else {},
)
MMA_PIPELINE = replace(
    MMA_TILES,
    name="mma_pipeline",
    idea="a pipeline of stages, filled while the tensor cores work",
    sources=(_MMA_PIPELINE,),
    config=MmaPipeline,
    params={},
    after="mma_tiles",
    default_overrides=_pipeline_overrides,
)
TENSOR_CORE = Kernel(
    "tensor_core",
    "a pipeline of swizzled tiles, for every narrow type",
    (_TENSOR_CORE, SUM_SLICES),
    TensorCore,
    after="mma_tiles",
    types=types_of("mma.sync"),
    fused_epilogue=True,
    wide_offsets=True,
    sweep=Sweep(dtype="float16"),
    layout_requirements=_layout_requirements,
    default_overrides=_default_overrides,
    unsupported_reason=_unsupported_reason,
)
MMA_STEPS = (MMA_NAIVE, MMA_TILES, MMA_PIPELINE, TENSOR_CORE)
