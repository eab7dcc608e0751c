"""`Machine`: the state of a batch of blocks that run in lock step.

A register's value is an array of shape (blocks, threads). An axis along which the value does not
vary has length 1. Blocks are padded to whole warps. In this package, a *lane* is a thread's index
in that array when it is flattened, and the variable `m` is always the machine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeVar

import numpy as np

from gemmlib.core.plan import Dim3, Launch
from gemmlib.sim.addresses import window_of
from gemmlib.sim.async_operations import AsyncRead, AsyncWrites, PendingCopy
from gemmlib.sim.faults import Thread
from gemmlib.sim.global_flags import GlobalFlags
from gemmlib.sim.ir import WARP, Array, Code
from gemmlib.sim.plan_state import PlanState
from gemmlib.sim.regions import Access, Region
from gemmlib.sim.speculated_loads import speculated_loads
from gemmlib.sim.vector_clocks import VectorClocks

Mask = Array | None  # which threads are active; None means all of them

# What a register holds before it is written: all ones, which is NaN in every float format.
_UNINITIALIZED = {size: np.full((1, 1), -1, f"i{size}") for size in (2, 4, 8)} | {
    1: np.ones((1, 1), bool)
}


AccessCallback = Callable[["Machine", Access], None]


@dataclass
class Grid:
    """The state that the batches of one launch share."""

    launch: Launch
    code: Code
    blocks: Sequence[int]  # the numbers of the blocks that run, with x varying fastest
    regions: list[Region]  # all but shared and local memory
    start: int  # the simulated time at which the launch began
    watch: AccessCallback | None = None  # is called for every access to memory
    flags: GlobalFlags = field(default_factory=GlobalFlags)


class HardwareUnit:
    """The state of a feature that few kernels use. `Machine.unit` creates it on first use."""

    def __init__(self, machine: "Machine") -> None:
        self.machine = machine

    def finish(self) -> None:
        """Report the faults that show only when every thread has exited."""


U = TypeVar("U", bound=HardwareUnit)


class Machine:
    def __init__(self, run: PlanState, grid: Grid, blocks: range) -> None:
        """`blocks` are the indices in `grid.blocks` of this batch's blocks."""
        launch, code, start = grid.launch, grid.code, grid.start
        self.run, self.grid, self.code, self.launch = run, grid, code, launch
        self.speculated_loads = speculated_loads(code)
        self.first_block = blocks.start
        self.threads = prod(launch.block)
        self.warps = -(-self.threads // WARP)
        self.shape = len(blocks), self.warps * WARP
        self.shared_bytes = code.static_shared_bytes + launch.shared_bytes
        self.first_lane = blocks.start * self.shape[1]
        self.uninitialized_registers = [_UNINITIALIZED[size] for size in code.register_sizes]
        self.registers = list(self.uninitialized_registers)
        self.exists = np.arange(self.shape[1])[None] < self.threads
        self.mask: Mask = None if self.exists.all() else self.exists
        self.exited = np.zeros((1, 1), bool)
        self.preserved_slots = 0  # a bit for each register that inactive threads still need
        self.regions = {
            window_of(each.address): each
            for each in grid.regions + self._shared_and_local_regions()
        }

        self.cluster_size = prod(code.cluster)  # in blocks
        clusters, warps = len(blocks) // self.cluster_size, self.cluster_size * self.warps
        all_orderings = code.uses_async_proxy or bool(code.flag_accesses)
        self.clocks = VectorClocks(clusters, warps, start, all_orderings)
        self.start = start
        self.ordered_until = start  # shared accesses up to this time happen before all later ones
        # The shared reads that may still race, each with its time.
        self.shared_reads: dict[Region, dict[object, tuple[int, Access]]] = {}
        self.async_reads: dict[Region, dict[object, AsyncRead]] = {}
        self.async_writes = AsyncWrites(self.clocks)
        # The clock that atomics have released at each position of a shared array.
        self.shared_flag_clocks: dict[tuple[Region, int], Array] = {}
        self.pending_copies: list[PendingCopy] = []
        self.committed_groups = np.zeros(prod(self.shape), np.int64)  # of each lane's `cp.async`s
        # The threads that are meeting each other at `__syncwarp()`s on different lines.
        self.in_syncwarp: Array | bool = False
        self.deadlocked = False
        self._units: dict[type[HardwareUnit], Any] = {}

        self._all_lanes = np.arange(prod(self.shape))
        self._lanes: tuple[Mask, Array] = None, self._all_lanes
        self._block_of_lane = self._all_lanes // self.shape[1]

    def _shared_and_local_regions(self) -> list[Region]:
        copies = {"shared": self.shape[0], "local": prod(self.shape)}
        return [
            Region(v.name, v.space, v.address, v.size or self.launch.shared_bytes, copies=count)
            for v in self.code.variables
            if (count := copies.get(v.space))
        ]

    def unit(self, kind: type[U]) -> U:
        if kind not in self._units:
            self._units[kind] = kind(self)
        unit: U = self._units[kind]
        return unit

    def finish(self) -> None:
        if self.run.hazards and not self.deadlocked:
            for unit in list(self._units.values()):
                unit.finish()
        self._units.clear()  # breaks a reference cycle, so the batch's memory is freed at once

    @property
    def lanes(self) -> Array:
        """The active lanes, in ascending order."""
        if self.mask is None:
            return self._all_lanes
        if self._lanes[0] is not self.mask:
            self._lanes = self.mask, np.flatnonzero(self.full(self.mask))
        return self._lanes[1]

    def full(self, value: Array) -> Array:
        """`value`, broadcast to the shape (blocks, threads)."""
        if value.shape == self.shape:
            return value
        wide = np.empty(self.shape, value.dtype)
        wide[...] = value
        return wide

    def at(self, value: Array, lanes: Array) -> Array:
        """The elements of `value` that belong to `lanes`."""
        flat = self.full(value).reshape(-1)
        return flat if len(lanes) == len(flat) else flat.take(lanes)

    def by_warp(self, value: Array) -> Array:
        """`value` with one row for each warp of the batch."""
        return self.full(value).reshape(-1, WARP)

    def warps_of(self, mask: Array) -> Array:
        """A mask of shape (blocks, warps): the warps that have a thread in `mask`."""
        warps: Array = self.by_warp(mask).any(axis=1).reshape(-1, self.warps)
        return warps

    def in_clusters(self, warps: Array, rank: int | None = None) -> Array:
        """Reshape a mask of warps from (blocks, warps) to (clusters, warps of a cluster).

        With `rank`, only the warps of each cluster's block with that rank stay set.
        """
        if rank is not None and self.cluster_size > 1:
            warps = warps & (np.arange(len(warps)) % self.cluster_size == rank)[:, None]
        return warps.reshape(-1, self.clocks.warps)

    @property
    def active(self) -> Array:
        """A mask of the active threads."""
        return self.exists if self.mask is None else self.mask

    def block_of(self, lanes: Array) -> Array:
        """The index within the batch of each lane's block."""
        return self._block_of_lane if lanes is self._all_lanes else self._block_of_lane.take(lanes)

    def thread(self, lane: int) -> Thread:
        """A lane's block and thread indices. Lanes of earlier batches are negative."""
        block, thread = divmod(self.first_lane + int(lane), self.shape[1])
        number = self.grid.blocks[block]
        return Thread(unravel(number, self.launch.grid), unravel(thread, self.launch.block))

    def special(self, name: str) -> Array | None:
        """The value of a special register such as "%tid.x", or None if it is not simulated."""
        thread = np.arange(self.shape[1])[None]
        block = np.array(self.grid.blocks[self.first_block :][: self.shape[0]])[:, None]
        lane = thread % WARP
        family, _, axis = name.partition(".")
        grid, cluster = self.launch.grid, self.code.cluster
        place = unravel(block, grid)
        vectors: dict[str, Sequence[Any]] = {
            "%tid": unravel(thread, self.launch.block), "%ntid": self.launch.block,
            "%ctaid": place, "%nctaid": grid, "%cluster_nctaid": cluster,
            "%cluster_ctaid": [place[i] % cluster[i] for i in range(3)],
            "%clusterid": [place[i] // cluster[i] for i in range(3)],
            "%nclusterid": [grid[i] // cluster[i] for i in range(3)],
        }  # fmt: skip
        scalars = {
            "%laneid": lane, "%warpid": thread // WARP, "WARP_SZ": WARP,
            "%lanemask_eq": 1 << lane, "%lanemask_lt": (1 << lane) - 1,
            "%lanemask_le": (2 << lane) - 1, "%lanemask_gt": -(2 << lane),
            "%lanemask_ge": -(1 << lane), "%dynamic_smem_size": self.launch.shared_bytes,
            "%cluster_ctarank": np.arange(self.shape[0])[:, None] % self.cluster_size,
            "%cluster_nctarank": self.cluster_size, "%is_explicit_cluster": self.cluster_size > 1,
            # Code that polls reads these, to know when to sleep. They are no measure of speed.
            "%globaltimer": self.run.now, "%clock": self.run.now, "%clock64": self.run.now,
        }  # fmt: skip
        value: Any = vectors[family]["xyz".index(axis)] if family in vectors else scalars.get(name)
        if value is None:
            return None
        values: Array = np.atleast_2d(value).astype(np.uint32)
        return values[:1, :1] if (values == values[0, 0]).all() else values


def unravel(index: Any, size: Dim3) -> Dim3:
    """The (x, y, z) of a linear index, or of each index in an array. x varies fastest."""
    return index % size[0], index // size[0] % size[1], index // (size[0] * size[1])
