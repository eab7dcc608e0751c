"""The estimated time of a kernel with a `ClusterPipeline`, accurate enough to rank its launches.

One set of constants holds for all of wgmma's types: a k-tile always has 128 bytes in each row, and
always takes the tensor cores equally long. FP64 has a set of its own.
"""

from math import gcd
from typing import NamedTuple

import numpy as np

from gemmlib.core.problem import DTYPES, FLOAT8, Problem
from gemmlib.families.tma import ROW_BYTES
from gemmlib.heuristics.cost_model import Numbers, ceil


class Constants(NamedTuple):
    """Nanoseconds, unless a comment says otherwise. A row is 128 bytes of a tile of A or B."""

    # For one k-tile of one block:
    multiply: float  # for each output of the tile
    multiply_when_busy: float  # more if every SM multiplies, because the clock then slows down
    row_power: float  # more for each row in a long product, because copies use power too
    promotion: float  # more in FP8, if no second consumer multiplies meanwhile
    shared_promotion: float  # more in FP8, if one does
    loop: float  # a consumer's own instructions
    box: float  # for a producer to start a copy
    zero_column: float  # for TMA to fill in zeros where a box that is not K-major overhangs
    load_row: float  # for a row to arrive in shared memory
    latency: float  # of refilling a stage, which is divided among the other stages
    dram_latency: float  # more if the operands are not in the L2 cache
    multicast_latency: float  # more if other blocks must release the stage too
    stage_held: float  # the share of a k-tile's multiplying for which the last stage stays in use
    large_cluster: float  # the share by which clusters of over two blocks slow a long product
    # For the whole GPU's memory:
    cache_bytes: float  # the size of A, B and C together at which half of them come from DRAM
    l2_row: float  # for the L2 cache to send a row
    straddling_row: float  # more if the row lies in two cache lines
    cached_byte: float  # of A and B, when it is first read
    dram_byte: float  # more if it comes from DRAM
    result_byte: float  # to write a byte of C to the L2 cache
    dram_result_byte: float  # to write it on to DRAM
    # Between a block's tiles:
    next_tile: float
    result_box: float  # for each box of 128 bytes in a row of the tile
    store_byte: float  # for each byte of the tile
    plain_store_factor: float  # how many times as long the stores take without TMA
    # Once:
    launch: float
    late_start: float  # more if the previous kernel leaves the blocks no room to get ready
    cluster: float  # more to launch clusters
    first_row: float  # for each row of the first k-tile
    last_store_byte: float  # for each byte of the last tile
    cluster_sum: float  # to add up the slices of K within a cluster
    received_sum: float  # more for each sum that a block receives
    second_kernel: float  # to add them up in a second kernel
    partial_sum: float  # more to write one and read it back


class ClusterTiles(NamedTuple):
    """A tile and a cluster. All but `rows` and `cols` describe the mainloop, which may compute Cᵀ."""

    rows: Numbers  # of C, for a whole cluster
    cols: Numbers
    bk: Numbers
    swapped: Numbers
    bm: Numbers
    bn: Numbers
    b_rows: Numbers  # that B's tile takes in shared memory
    a_boxes: Numbers  # that a block copies for each k-tile
    b_boxes: Numbers
    down: Numbers  # the blocks along each side of a cluster
    across: Numbers
    deep: Numbers
    resident: Numbers  # the clusters that run at once
    stages: Numbers
    light: Numbers  # whether two blocks fit an SM's registers
    half_sm: Numbers  # whether a block leaves room for one of the next kernel
    correction: Numbers  # a factor on the time, from `gemmlib table --measure`


# An activation with an exponential takes two special-function instructions, and an SM does 16 in a
# clock cycle. Two consumers hide about half of that, if they have registers to hold a tile in.
_ACTIVATION, _HIDDEN_SHARE = 0.07, 0.5
_LONG_FLOPS = 1e11  # a 16-bit product of this size is held back by power as much as by the clock


def _overlapped(power: int, *times: Numbers) -> Numbers:
    """The time of activities that overlap. The higher the power, the nearer to the longest."""
    return sum(
        (time * time) ** 2 * time if power == 5 else time * time * time for time in times
    ) ** (1 / power)


def nanoseconds(
    c: Constants, p: Problem, sms: int, t: ClusterTiles, splits: Numbers, m: Numbers, k: Numbers
) -> Numbers:
    """The time of `p` with its m and k replaced by the given ones, on a GPU with `sms` SMs."""

    def by_role(of_a: Numbers, of_b: Numbers) -> tuple[Numbers, Numbers]:
        return np.where(t.swapped, of_b, of_a), np.where(t.swapped, of_a, of_b)

    height, width = by_role(m, p.n)
    a_k_major, b_k_major = by_role(p.a_k_major, p.b_k_major)
    down, across = ceil(height, t.bm * t.down), ceil(width, t.bn * t.across)  # in clusters
    clusters, size = np.maximum(down * across * splits * p.matrices, 1), t.down * t.across * t.deep
    waves = ceil(clusters, t.resident)
    busy = clusters * size / (waves * sms)  # the share of the SMs that work
    result_size = DTYPES[p.out_dtype].itemsize
    operand_bytes = p.matrices * (m + p.n) * k * p.itemsize * 1.0
    result_bytes = p.matrices * m * p.n * result_size * 1.0
    cold = 1 - 1 / (1 + ((operand_bytes + result_bytes) / c.cache_bytes) ** 6)
    multicasts = t.down * t.across > 1

    # A block's k-tile takes as long as the slowest of five activities.
    work = p.matrices * p.itemsize * p.n * 1.0 * m * k
    long = work / (work + _LONG_FLOPS)
    multiplying = t.bm * t.bn * (c.multiply + c.multiply_when_busy * busy)
    multiplying = multiplying + c.row_power * long * busy * (t.bm + t.b_rows)
    if p.dtype in FLOAT8:
        multiplying = multiplying + np.where(t.bm == 64, c.promotion, c.shared_promotion)
    a_rows: Numbers = np.where(a_k_major, np.minimum(t.bm, height), t.bm)
    b_rows: Numbers = np.where(b_k_major, np.minimum(t.b_rows, width), t.b_rows)
    a_zeros = ~a_k_major * (-height % t.bk) / np.clip(down, 1, waves)
    b_zeros = ~b_k_major * (-width % t.bk) / np.clip(across, 1, waves)
    zeros = a_zeros * np.minimum(t.bm / t.across / t.bk, 1)
    zeros = zeros + b_zeros * np.minimum(t.b_rows / t.down / t.bk, 1)
    starting = c.box * (np.maximum(t.a_boxes, t.b_boxes) + 1) + c.zero_column * zeros
    latency = c.latency + c.dram_latency * cold + c.multicast_latency * multicasts
    waiting = (latency + c.stage_held * multiplying) / (t.stages - 1)
    k_tile = _overlapped(5, multiplying, c.loop, starting, c.load_row * (a_rows + b_rows), waiting)
    k_tiles, slowdown = np.maximum(ceil(k, t.bk), 1), 1 + c.large_cluster * (size > 2) * long
    mainloops = waves * ceil(ceil(k_tiles, splits), t.deep) * k_tile * slowdown

    transposing = (t.swapped > 0) != (p.c.order == "col")
    by_tma = (p.c.align == 16) & ((result_size == 2) | ~transposing) & (splits == 1)
    tile_bytes: Numbers = (
        t.bm * t.bn * result_size * np.where(by_tma, 1, c.plain_store_factor) / t.deep
    )
    boxes = ceil(t.bn * result_size, ROW_BYTES)
    between = c.next_tile + c.result_box * boxes + c.store_byte * tile_bytes
    blocks = mainloops + (waves - 1) * between
    if p.epilogue.activation not in (None, "relu"):
        hidden = _HIDDEN_SHARE * (waves - 1) * (t.bm == 128) * (1 - t.light)
        blocks = blocks + _ACTIVATION * t.bm * t.bn / t.deep * (waves - hidden)

    # Meanwhile, the memory must keep up with all the blocks.
    a_align, b_align = by_role(*(gcd(each.ld * p.itemsize, ROW_BYTES) for each in (p.a, p.b)))
    b_align = np.where(b_k_major, b_align, np.gcd(b_align, (t.bn * p.itemsize).astype(int)))
    a_total = across * np.where(a_k_major, height, ceil(height, t.bk) * t.bk)
    b_total = down * np.where(b_k_major, width, ceil(width, t.bn) * t.b_rows)
    from_l2 = (
        p.matrices
        * k_tiles
        * sum(
            rows * (c.l2_row + c.straddling_row * (1 - align / ROW_BYTES))
            for rows, align in ((a_total, a_align), (b_total, b_align))
        )
    )
    first_reads = operand_bytes * (c.cached_byte + c.dram_byte * cold)
    dram = first_reads + result_bytes * cold * c.dram_result_byte
    body = _overlapped(3, blocks, from_l2, dram, c.result_byte * result_bytes)

    start = c.launch + c.late_start * busy * (1 - t.half_sm) + c.cluster * (size > 1)
    ends = start + c.first_row * (a_rows + b_rows) + c.last_store_byte * tile_bytes
    received = t.bm * t.bn * (t.deep - 1) / np.minimum(t.deep, np.maximum(t.bm / 16, 4))
    sums = (t.deep > 1) * (c.cluster_sum + c.received_sum * received)
    sums = sums + (splits > 1) * (c.second_kernel + c.partial_sum * splits * m * p.n)
    return (ends + body + sums) * t.correction
