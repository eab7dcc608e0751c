"""The estimated time of a kernel with a `ClusterPipeline`, accurate enough to rank its launches.

One set of constants holds for all of wgmma's types: a k-tile always has 128 bytes in each row, and
always takes the tensor cores equally long. FP64 has a set of its own.
"""

from collections.abc import Iterator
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
    promotion: float  # more in FP8, if no second consumer multiplies meanwhile
    shared_promotion: float  # more in FP8, if one does
    consumer_loop: float  # a consumer's own instructions
    producer_loop: float
    box: float  # more for each copy that a producer starts
    zero_column: float  # for TMA to fill in zeros where a box that is not K-major overhangs
    zero_row: float  # for it to fill in a row's worth of zeros beyond k
    load_row: float  # for a row to arrive in shared memory
    latency: float  # of refilling a stage, which is divided among the other stages
    dram_latency: float  # more if the operands are not in the L2 cache
    multicast_latency: float  # more if other blocks must release the stage too
    multicast: float  # the share of a short product spent waiting for other blocks' copies
    no_multicast: float  # the share that a long product loses if no block shares its copies
    large_cluster: float  # the share by which clusters of over two blocks slow a long product
    crowding: float  # the share that a busy GPU loses because blocks of half an SM land in pairs
    crowded_cluster: float  # more for each doubling of a cluster of such blocks
    sharing: float  # a factor on a tile's multiplying and copying, if two blocks take turns
    # For the whole GPU's memory:
    cache_bytes: float  # the size of A, B and C together at which half of them come from DRAM
    moving_blocks: float  # the share of the cache that is lost if blocks change SMs between calls
    l2_row: float  # for the L2 cache to send a row
    merging: float  # a row that b neighbouring blocks ask for is sent b^(1 - merging) times
    straddling_row: float  # more than `l2_row` if the row lies in two cache lines
    straddling_sector: float  # more again if it begins in the middle of a sector
    cached_byte: float  # of A and B, when it is first read
    dram_byte: float  # more if it comes from DRAM
    idle_sms: float  # the share by which that grows as SMs stay idle, and so ask for less at once
    result_byte: float  # to write a byte of C to the L2 cache
    straddling_result: float  # more, as bytes, for each row of a tile that shares a cache line
    dram_result_byte: float  # to write it on to DRAM
    # The shares of the time that are lost to the placement of clusters:
    cold_cluster: float  # on DRAM reads, if it has over four blocks, or multicasts and splits K
    paired_cluster: float  # for each doubling of a cluster, if SMs take two blocks at once
    scattered_pair: float  # for one wave of two-block clusters, whose L2 reads are not merged
    # Between a block's tiles:
    short_row: float  # for TMA to fetch a K-major row that ends within the last k-tile
    short_sector: float  # more if it ends in the middle of a sector
    next_tile: float
    restart: float  # more if the cluster divides K, because each tile then has a new block
    result_box: float  # for each box of 128 bytes in a row of the tile
    store_byte: float  # for each byte of the tile
    plain_stores: float  # more if the threads store it themselves, and must wait for that
    transposing_factor: float  # how many times as long the stores take if they transpose
    plain_store_factor: float  # the same without TMA
    partial_store_factor: float  # the same for the partial sums of a second kernel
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
    """A tile and a cluster. From `bm` on, the fields describe the mainloop, which may give Cᵀ."""

    rows: Numbers  # of C, for a whole cluster
    cols: Numbers
    bk: Numbers
    swapped: Numbers
    bm: Numbers
    bn: Numbers
    b_rows: Numbers  # that B's tile takes in shared memory
    boxes: Numbers  # that the busier of a block's two producers copies for each k-tile
    down: Numbers  # the blocks along each side of a cluster
    across: Numbers
    deep: Numbers
    resident: Numbers  # the clusters that run at once
    stages: Numbers
    two_blocks_fit: Numbers  # in an SM's registers
    half_sm: Numbers  # whether a block leaves room for a second, of this kernel or the next
    correction: Numbers  # a factor on the time, from `gemmlib table --measure`


# An idle H100 gives 16 consecutive blocks to one group of SMs, unless they form clusters. That
# group's requests for the same row are merged on their way to the L2 cache. So such blocks take
# their tiles in bands of this height, which gives each group a square of tiles.
BAND = 4
# An activation with an exponential takes two special-function instructions, and an SM does 16 in a
# clock cycle. Two consumers hide about half of that, if they have registers to hold a tile in.
_ACTIVATION, _HIDDEN_SHARE = 0.07, 0.5
_LONG_FLOPS = 1e11  # a 16-bit product of this size is held back by power as much as by the clock


class _Operand(NamedTuple):
    """What a block's k-tile takes of the mainloop's A or B, in rows of 128 bytes."""

    rows: Numbers  # that arrive
    own_rows: Numbers  # that this block asks for
    zero_columns: Numbers  # of a box that is not K-major, on average over the block's tiles
    l2_time: Numbers  # for one cluster's worth of the whole operand


def _overlapped(power: int, *times: Numbers) -> Numbers:
    """The time of activities that overlap. The higher the power, the nearer to the longest."""
    return sum(np.power(time, power) for time in times) ** (1 / power)


def _operands(
    c: Constants, p: Problem, t: ClusterTiles, sizes: Numbers, counts: Numbers, waves: Numbers
) -> Iterator[_Operand]:
    """The mainloop's A and then its B, given their m or n and the clusters along each."""
    k_majors = p.a_k_major, p.b_k_major
    aligns = [gcd(each.ld * p.itemsize, ROW_BYTES) for each in (p.a, p.b)]
    for role, (side, rows, sharing) in enumerate(
        ((t.bm, t.bm, t.across), (t.bn, t.b_rows, t.down))
    ):
        size = sizes[role]
        k_major, align = (np.where(t.swapped, x[1 - role], x[role]) for x in (k_majors, aligns))
        align = np.where(k_major, align, np.gcd(align, (side * p.itemsize).astype(int)))
        arriving = np.where(k_major, np.minimum(rows, size), rows)
        own = np.minimum(rows / sharing, arriving)
        zeros = (
            ~k_major * (-size % t.bk) * np.minimum(own / t.bk, 1) / np.clip(counts[role], 1, waves)
        )
        row = (
            c.l2_row
            + c.straddling_row * (1 - align / ROW_BYTES)
            + c.straddling_sector * (align < 32)
        )
        whole = np.where(
            k_major, size, ceil(size, side) * rows if role else ceil(size, t.bk) * t.bk
        )
        yield _Operand(arriving, own, zeros, whole * row)


class _Grid(NamedTuple):
    """How a product falls onto the GPU, with given tiles."""

    down: Numbers  # the clusters along each side of C
    across: Numbers
    clusters: Numbers
    size: Numbers  # the blocks of a cluster
    waves: Numbers  # of one block to an SM
    busy: Numbers  # the share of the SMs that work
    k_tiles: Numbers
    k_tail: Numbers  # the values of k in the last k-tile, or 0 if it is whole
    a: _Operand
    b: _Operand
    operand_bytes: Numbers
    result_bytes: Numbers
    cold: Numbers  # the share of those bytes that the L2 cache does not hold


class _TileEnd(NamedTuple):
    """What a block does after a tile's mainloop."""

    stored: Numbers  # bytes of C, times a factor for how slowly they are stored
    summing: Numbers  # nanoseconds to add up the cluster's slices of K
    until_next: Numbers  # nanoseconds until the block multiplies again


def _grid(
    c: Constants, p: Problem, sms: int, t: ClusterTiles, splits: Numbers, m: Numbers, k: Numbers
) -> _Grid:
    height, width = np.where(t.swapped, p.n, m), np.where(t.swapped, m, p.n)
    down, across = ceil(height, t.bm * t.down), ceil(width, t.bn * t.across)
    clusters, size = np.maximum(down * across * splits * p.matrices, 1), t.down * t.across * t.deep
    waves = ceil(clusters, t.resident)
    busy = clusters * size / (waves * sms)
    a, b = _operands(c, p, t, (height, width), (down, across), waves)
    operand_bytes = float(p.matrices * p.itemsize) * (m + p.n) * k
    result_bytes = float(p.matrices * DTYPES[p.out_dtype].itemsize * p.n) * m
    cache = c.cache_bytes / (1 + c.moving_blocks * (1 - t.half_sm * (waves == 1)) * (1 - busy))
    cold = 1 - 1 / (1 + ((operand_bytes + result_bytes) / cache) ** 6)
    return _Grid(
        down, across, clusters, size, waves, busy, np.maximum(ceil(k, t.bk), 1), k % t.bk, a, b,
        operand_bytes, result_bytes, cold,
    )  # fmt: skip


def _k_tile_times(c: Constants, p: Problem, t: ClusterTiles, g: _Grid) -> tuple[Numbers, Numbers]:
    """The time of a block's k-tile, and that of the part which a second block cannot overlap."""
    multiplying = t.bm * t.bn * (c.multiply + c.multiply_when_busy * g.busy)
    if p.dtype in FLOAT8:
        multiplying = multiplying + np.where(t.bm == 64, c.promotion, c.shared_promotion)
    rows_beyond_k = (g.a.own_rows + g.b.own_rows) * (-g.k_tail % t.bk) / (g.k_tiles * t.bk)
    zeros = c.zero_column * (g.a.zero_columns + g.b.zero_columns) + c.zero_row * rows_beyond_k
    copying = c.producer_loop + c.box * t.boxes + zeros
    latency = c.latency + c.dram_latency * g.cold + c.multicast_latency * (t.down * t.across > 1)
    waiting = (latency + multiplying) / (t.stages - 1)
    loading = c.load_row * (g.a.rows + g.b.rows)
    whole = _overlapped(5, multiplying, c.consumer_loop, copying, loading, waiting)
    return whole, _overlapped(5, multiplying, loading)


def _tile_end(c: Constants, p: Problem, t: ClusterTiles, splits: Numbers) -> _TileEnd:
    result_size = DTYPES[p.out_dtype].itemsize
    transposing = (t.swapped > 0) != (p.c.order == "col")
    by_tma = (p.c.align == 16) & ((result_size == 2) | ~transposing)
    factor = np.where(splits > 1, c.partial_store_factor, np.where(by_tma, 1, c.plain_store_factor))
    factor = factor * np.where(transposing, c.transposing_factor, 1)
    stored = t.bm * t.bn * result_size * factor / t.deep
    received = t.bm * t.bn * (t.deep - 1) / np.minimum(t.deep, np.maximum(t.bm / 16, 4))
    summing = (t.deep > 1) * (c.cluster_sum + c.received_sum * received)
    storing = c.result_box * ceil(t.bn * result_size, ROW_BYTES) + c.store_byte * stored
    storing = storing + c.plain_stores * ~by_tma
    return _TileEnd(stored, summing, c.next_tile + storing + summing + (t.deep > 1) * c.restart)


def _sm_time(
    c: Constants, p: Problem, t: ClusterTiles, g: _Grid, steps: Numbers, end: _TileEnd
) -> Numbers:
    """The time of the busiest SM, whose tiles each take `steps` k-tiles."""
    k_tile, shared_part = _k_tile_times(c, p, t, g)
    turns = ceil(g.waves, 1 + t.half_sm)  # the tiles of one block
    time = turns * steps * k_tile + (turns - 1) * end.until_next

    # Two blocks on an SM hide each other's waits, but share its tensor cores and its copies. In a
    # single wave they may also land in pairs, on the first SMs that the previous kernel leaves.
    crowding = g.busy * (c.crowding + c.crowded_cluster * np.log2(g.size))
    shared = g.waves * (steps * shared_part + c.store_byte * end.stored) * t.half_sm
    time = np.where(g.waves > 1, _overlapped(3, time, c.sharing * shared), time + crowding * shared)
    if p.epilogue.activation not in (None, "relu"):
        hidden = _HIDDEN_SHARE * (g.waves - 1) * (t.bm == 128) * (1 - t.two_blocks_fit)
        time = time + _ACTIVATION * t.bm * t.bn / t.deep * (g.waves - hidden)

    # If k is short, TMA's work on the rows of each tile's last k-tile can take longer still.
    short_row = (g.k_tail > 0) * (c.short_row + c.short_sector * (g.k_tail * p.itemsize % 32 > 0))
    short_rows = g.waves * (g.a.own_rows + g.b.own_rows) * (p.a_k_major + p.b_k_major) / 2
    return _overlapped(4, time, short_rows * short_row)


def _memory_times(c: Constants, p: Problem, t: ClusterTiles, g: _Grid) -> tuple[Numbers, ...]:
    """The times for the L2 cache to send A and B, for DRAM, and for the L2 cache to take C."""
    merging = c.merging * (g.size == 1) * (1 - t.half_sm)
    a_sent, b_sent = (count / np.minimum(count, BAND) ** merging for count in (g.across, g.down))
    sending = p.matrices * g.k_tiles * (a_sent * g.a.l2_time + b_sent * g.b.l2_time)
    dram_byte = c.dram_byte * (1 + c.idle_sms * (1 - g.busy))
    first_reads = g.operand_bytes * (c.cached_byte + dram_byte * g.cold)
    result_size = DTYPES[p.out_dtype].itemsize
    row_bytes: Numbers = np.where(t.swapped, t.bm, t.bn) * result_size
    straddles = (row_bytes % ROW_BYTES > 0) | (p.n * result_size % ROW_BYTES > 0)
    return (
        sending / g.busy**0.2,  # fewer SMs get less out of it
        first_reads + g.result_bytes * g.cold * c.dram_result_byte,
        c.result_byte * g.result_bytes * (1 + straddles * c.straddling_result / row_bytes),
    )


def nanoseconds(
    c: Constants, p: Problem, sms: int, t: ClusterTiles, splits: Numbers, m: Numbers, k: Numbers
) -> Numbers:
    """The time of `p` with its m and k replaced by the given ones, on a GPU with `sms` SMs."""
    g, end = _grid(c, p, sms, t, splits, m, k), _tile_end(c, p, t, splits)
    work = float(p.matrices * p.itemsize * p.n) * m * k
    long = work / (work + _LONG_FLOPS)  # near 1 for a long product, and near 0 for others
    short, multicasts = 1 / (1 + (10 * long) ** 4), t.down * t.across > 1
    slowdown = 1 + np.where(multicasts, c.multicast * short, c.no_multicast * long)
    slowdown = slowdown + c.large_cluster * (g.size > 2) * long
    steps = ceil(ceil(g.k_tiles, splits), t.deep) * slowdown
    body = _overlapped(3, _sm_time(c, p, t, g, steps, end), *_memory_times(c, p, t, g))

    # Clusters are placed less evenly over the GPU's groups of SMs than single blocks are.
    uneven = (
        c.cold_cluster * g.cold * ((g.size > 4) | multicasts & (t.deep > 1))
        + c.paired_cluster * np.log2(g.size) * t.half_sm * (g.waves > 1)
        + c.scattered_pair * (g.size == 2) * multicasts * (g.waves == 1) * short * g.busy
    )
    no_room = (2 * g.clusters > t.resident) * (1 - t.half_sm)
    start = c.launch + c.late_start * no_room + c.cluster * (g.size > 1)
    start = start + c.first_row * (g.a.rows + g.b.rows)
    second_kernel = (splits > 1) * (c.second_kernel + c.partial_sum * splits * m * p.n)
    finish = end.summing + c.last_store_byte * end.stored + second_kernel
    return (start + body * (1 + uneven) + finish) * t.correction
