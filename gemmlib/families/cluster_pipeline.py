"""The tiles and the launch of the kernels that are built on hopper/cluster_pipeline.cuh."""

from collections.abc import Iterator
from dataclasses import replace
from math import gcd, prod

import numpy as np

from gemmlib.core import abi, tile_rules
from gemmlib.core.arch import Arch
from gemmlib.core.config import tile
from gemmlib.core.plan import Argument, Dim3, Launch, Struct, ceil_div
from gemmlib.core.problem import DTYPES
from gemmlib.families import tma
from gemmlib.families.epilogue import EpiloguePlan, plan_epilogue
from gemmlib.families.tile_parameters import flag, split_count
from gemmlib.families.tma_kernel import TmaKernel

MAX_CLUSTER, MAX_STAGES = 8, 32
# For each size of cluster, what cuOccupancyMaxActiveClusters gives on an H100.
_CLUSTERS_ON_132_SMS = {3: 39, 4: 30, 5: 22, 6: 17, 7: 15, 8: 15}


def resident_clusters(arch: Arch, blocks: int) -> int:
    """How many clusters of this many blocks run at once, with one block to an SM.

    A cluster must fit one of the GPU's groups of SMs, which have unequal sizes. So clusters of more
    than two blocks leave some SMs over.
    """
    if blocks <= 2:
        return max(arch.sm_count // blocks, 1)
    return max(arch.sm_count * _CLUSTERS_ON_132_SMS[blocks] // 132, 1)


def tile_rows(side: int, k_major: bool, bk: int) -> int:
    """The rows of 128 bytes that an operand's tile takes. If not K-major, it has whole squares."""
    return side if k_major else ceil_div(side, bk) * bk


class ClusterPipeline(TmaKernel):
    """Only `bm`, `bn` and whether K is divided are compiled in. The rest belong to the launch."""

    stages: int = tile(4, (2, 3, 4), least=2, most=MAX_STAGES)
    splits: int = split_count()
    cluster: int = tile(2, (1, 2), most=MAX_CLUSTER)
    cluster_across: int = tile(1, most=MAX_CLUSTER)
    cluster_k: int = tile(1, most=MAX_CLUSTER)
    sideways: int = flag()
    group: int = tile(0, least=0)  # 0 makes the tiles in flight form a near square
    pdl: int = flag()

    @property
    def consumer_warps(self) -> int:
        raise NotImplementedError

    @property
    def light(self) -> bool:
        """Whether the kernel leaves an SM enough registers for a second block."""
        raise NotImplementedError

    @property
    def threads(self) -> int:
        return 32 * self.consumer_warps + (64 if self.light else tma.WARPGROUP)

    @property
    def bk(self) -> int:
        return tma.k_per_tile(self.problem.itemsize)

    @property
    def cluster_shape(self) -> Dim3:
        """The blocks that share a tile of B, those that share one of A, and those along k."""
        if self.sideways:
            return self.cluster_across, self.cluster, self.cluster_k
        return self.cluster, self.cluster_across, self.cluster_k

    @property
    def operand_tiles(self) -> tuple[tuple[int, int, bool], ...]:
        """For A and for B: the tile's rows, the blocks that share it, and whether it is K-major."""
        p, (down, across, _) = self.mainloop_problem, self.cluster_shape
        return (
            (self.bm, across, p.a_k_major),
            (tile_rows(self.bn, p.b_k_major, self.bk), down, p.b_k_major),
        )

    @property
    def box_rows(self) -> tuple[int, int]:
        a, b = (
            rows // blocks if k_major else gcd(rows // blocks, self.bk)
            for rows, blocks, k_major in self.operand_tiles
        )
        return a, b

    @property
    def stages_bytes(self) -> int:
        return self.stages * tma.stage_bytes(*(rows for rows, _, _ in self.operand_tiles))

    @property
    def shared_bytes(self) -> int:
        return tma.BARRIER_BYTES + self.stages_bytes

    def broken_rules(self) -> Iterator[str]:
        if (blocks := prod(self.cluster_shape)) > MAX_CLUSTER:
            yield f"a cluster has at most {MAX_CLUSTER} blocks, and this one has {blocks}"
        for rows, blocks, _ in self.operand_tiles:
            if rows % blocks:
                yield f"{blocks} blocks cannot take equal shares of a tile of {rows} rows"
        yield from tile_rules.shared_memory(self.shared_bytes, self.arch, dynamic=True)
        warp_bytes = (
            self.bm * self.bn * DTYPES[self.problem.acc_dtype].itemsize // self.consumer_warps
        )
        received = ceil_div(self.consumer_warps, self.cluster_k) * (self.cluster_k - 1) * warp_bytes
        if received > self.stages_bytes:
            yield f"the stages must hold the {received:,} bytes of sums that a block receives"

    def _schedule(self) -> tuple[EpiloguePlan, Dim3, Struct]:
        """The epilogue, the grid, and a scheduler of the tiles of whole clusters."""
        out = plan_epilogue(self.problem, self.splits, self.bk)
        down, across, deep = self.cluster_shape
        count, scheduler = tma.tile_scheduler(
            self.problem, ceil_div(self.tiles_down, down), ceil_div(self.tiles_across, across),
            self.group or tma.band_tiles(self.bm, down), out, self.bk,
        )  # fmt: skip
        # A cluster that divides K adds up its sums in the stages, and so computes only one tile.
        clusters = count if deep > 1 else min(count, resident_clusters(self.arch, down * across))
        return out, (clusters * down, across, deep), scheduler

    def _edge_arguments(self) -> dict[str, Argument]:
        """The maps whose boxes are what whole shares leave over of A and B, and their sizes."""
        p, edges = self.mainloop_problem, []
        for whole, size, k_major in zip(
            self._operand_maps, (p.m, p.n), (p.a_k_major, p.b_k_major), strict=True
        ):
            cols, rows, *batch = whole.box
            edges.append(
                replace(whole, box=(cols, (size - 1) % rows + 1, *batch)) if k_major else whole
            )
        return {
            "a_edge_map": edges[0], "b_edge_map": edges[1], "m": np.int32(p.m), "n": np.int32(p.n),
        }  # fmt: skip

    def _complete(self, launch: Launch) -> Launch:
        shape = self.cluster_shape if prod(self.cluster_shape) > 1 else None
        launch = replace(launch, shared_bytes=self.shared_bytes, cluster=shape)
        return abi.dependent(launch) if self.pdl else launch
