"""The steps towards Hopper's tuned kernel: TMA and wgmma, warp roles, and a persistent grid."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from gemmlib.core import tile_rules
from gemmlib.core.arch import Arch
from gemmlib.core.config import tile
from gemmlib.core.kernel import Kernel, Sweep
from gemmlib.core.plan import Argument, Plan
from gemmlib.core.problem import ANY_LAYOUT, LayoutRequirement, Problem
from gemmlib.core.source import Source
from gemmlib.core.templates import TemplateArgument
from gemmlib.families import tma
from gemmlib.families.chunked_copies import ROWS, ROWS_OR_COLUMNS
from gemmlib.families.epilogue import SUM_SLICES, plan_epilogue
from gemmlib.families.kernel_arguments import block_order_argument, operand_cpp_type
from gemmlib.families.tile_parameters import split_count
from gemmlib.families.tma_kernel import TmaKernel


class Wgmma(TmaKernel):
    name = "wgmma"
    producers: ClassVar[int] = 0  # warpgroups that only fetch
    bm: int = tile(128, (64, 128))
    bn: int = tile(128, (64, 128, 256))

    @property
    def threads(self) -> int:
        return (self.bm // tma.BOX_ROWS + self.producers) * tma.WARPGROUP

    @property
    def shared_bytes(self) -> int:
        return tma.stage_bytes(self.bm, self.bn) + tma.BARRIER_BYTES

    def broken_rules(self) -> Iterator[str]:
        if self.bm not in (64, 128):
            yield "bm must be 64 or 128: a warpgroup takes 64 rows"
        if self.bn not in range(64, 257, 8):
            yield "bn must be a multiple of 8 from 64 to 256, the width of one wgmma"
        if self.bn % tma.BOX_ROWS and not self.problem.b_k_major:
            yield "a tile that is not K-major comes in whole boxes, so bn is 64, 128, 192 or 256"
        yield from tile_rules.shared_memory(self.shared_bytes, self.arch, dynamic=True)

    def template_arguments(self) -> dict[str, TemplateArgument]:
        return {**self._operand_template_arguments(), "BM": self.bm, "BN": self.bn}

    def _operand_template_arguments(self) -> dict[str, TemplateArgument]:
        return {"T": operand_cpp_type(self.problem)}

    def plan(self) -> Plan:
        p, grid = self.problem, (self.tiles_across, self.tiles_down, 1)
        out, k_tiles = plan_epilogue(p), np.int32(tma.k_tiles(p.k, p.itemsize))
        types = self.template_arguments() | {"Out": out.type}
        return self._plan(grid, out, types, {"k_tiles": k_tiles})


class WarpRoles(Wgmma):
    name = "warp_roles"
    producers = 1
    bm: int = tile(128)
    bn: int = tile(256, (128, 256))
    stages: int = tile(3, (2, 3, 4), least=2)

    @property
    def shared_bytes(self) -> int:
        return self.stages * tma.stage_bytes(self.bm, self.bn) + tma.BARRIER_BYTES

    def template_arguments(self) -> dict[str, TemplateArgument]:
        return super().template_arguments() | {"STAGES": self.stages}


class PersistentPlain(WarpRoles):
    name = "persistent_plain"
    bn: int = tile(256)
    stages: int = tile(4, (3, 4), least=2)
    group: int = tile(16, (1, 4, 16))

    def _operand_template_arguments(self) -> dict[str, TemplateArgument]:
        return {}

    def plan(self) -> Plan:
        p, grid = self.problem, (min(self.tile_count, self.arch.sm_count), 1, 1)
        out = plan_epilogue(p)
        arguments: dict[str, Argument] = {
            "k_tiles": np.int32(tma.k_tiles(p.k, p.itemsize)),
            "order": block_order_argument(self.tiles_down, self.tiles_across, self.group),
        }
        return self._plan(grid, out, self.template_arguments() | {"Out": out.type}, arguments)


class Persistent(WarpRoles):
    name = "persistent"
    stages: int = tile(4, (2, 3, 4), least=2)
    splits: int = split_count()

    def _operand_template_arguments(self) -> dict[str, TemplateArgument]:
        p = self.problem
        return {"T": operand_cpp_type(p), "A_K_MAJOR": p.a_k_major, "B_K_MAJOR": p.b_k_major}

    @property
    def shared_bytes(self) -> int:
        """Room for the stages, and for a staging buffer of two boxes for each consumer warp."""
        return super().shared_bytes + 2 * self.bm * tma.ROW_BYTES

    def plan(self) -> Plan:
        bk = tma.k_per_tile(self.problem.itemsize)
        out = plan_epilogue(self.problem, self.splits, bk)
        grid, scheduler = tma.schedule(self, 1, out, bk)
        c_map = tma.result_map(self.problem, transposed=False) if out.slices == 1 else None
        types = self.template_arguments()
        types |= {"C_BY_TMA": bool(c_map), "Out": out.type}
        arguments: dict[str, Argument] = {
            "c_map": c_map or self._operand_maps[0], "scheduler": scheduler,
        }  # fmt: skip
        return self._plan(grid, out, types, arguments)


def _unsupported_reason(_problem: Problem, arch: Arch) -> str | None:
    if not (reason := tma.wgmma_unsupported_reason(arch)):
        return None
    return (
        f"{reason}; on {arch.name}, use "
        'kernel="tensor_core" or "auto", or simulate an H100 with backend="sim"'
    )


def _declare_kernel(config: type[Wgmma], idea: str, after: str, *more: Source) -> Kernel:
    operand: LayoutRequirement = ROWS_OR_COLUMNS if config is Persistent else ROWS

    def layout_requirements(
        _problem: Problem,
    ) -> tuple[LayoutRequirement, LayoutRequirement, LayoutRequirement]:
        return operand, operand, ANY_LAYOUT

    return Kernel(
        config.name, idea, (config.source(), *more), config, after=after,
        types=(("float16", "ieee"), ("bfloat16", "ieee")), fused_epilogue=True, wide_offsets=True,
        sweep=Sweep(tuple((s, s, s) for s in (512, 1024, 2048, 3000, 4096, 8192)), dtype="float16"),
        layout_requirements=layout_requirements, unsupported_reason=_unsupported_reason,
        required_arch=90,
    )  # fmt: skip


WGMMA = _declare_kernel(
    Wgmma,
    "TMA fetches the tiles, and warpgroups multiply them straight from shared memory",
    "tensor_core",
)
WARP_ROLES = _declare_kernel(
    WarpRoles, "a producer fills a pipeline of stages while consumers multiply", "wgmma"
)
PERSISTENT_PLAIN = replace(
    _declare_kernel(PersistentPlain, "one block per SM computes tile after tile", "warp_roles"),
    types=(("float16", "ieee"),),
)
PERSISTENT = _declare_kernel(
    Persistent,
    "one block per SM computes tile after tile, storing each during the next",
    "warp_roles",
    SUM_SLICES,
)
