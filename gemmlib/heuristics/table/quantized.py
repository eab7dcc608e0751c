"""Defaults for quantized weights. The rules were fitted on an H100, to a dozen shapes of layer."""

from collections.abc import Iterator
from dataclasses import replace

from gemmlib.core.arch import Arch
from gemmlib.core.instructions import Family, instruction_for
from gemmlib.core.plan import ceil_div
from gemmlib.core.problem import Problem
from gemmlib.core.tiles import Tiles
from gemmlib.families.quantized import QUANTIZED_MMA, QUANTIZED_WGMMA, QuantizedWgmma
from gemmlib.heuristics.default import Default, Option, Pick
from gemmlib.heuristics.rounds import quickest

_WARPS_PER_SM = {8: 32, 16: 24, 32: 16}  # that have room, by a block's tokens
_MOST_PARTIALS = 8192  # a block's warps × bm × bn, which meet in shared memory
_LARGE_LAYER = 20e6  # weights, from which wgmma's slower start pays for 16 tokens
_SECOND_KERNEL, _SLICE = 50_000, 20_000  # weights that an SM could have read in that time
_SMS_TO_FILL_DRAM = 102
_SHALLOW = 1.2  # times as long, for a narrow block whose stages are not deep
_WGMMA_RATE = 1800.0  # multiply-adds in a cycle, on one SM
_WGMMA_OPTIONS = (
    Option({"bm": 256, "bn": 128, "bk": 64, "stages": 4}),
    Option({"bm": 128, "bn": 128, "bk": 128, "stages": 3}, 0.85),
)
_MOST_STAGES = 5  # with more under way at once, the first arrives later


def _on_mma(_entry: Default, p: Problem, arch: Arch) -> Pick:
    """As many warps as the GPU holds at once. Every block reads all of its tokens."""
    bm = next((tokens for tokens in (8, 16) if p.m <= tokens), 32)
    groups = ceil_div(p.m, bm)
    if bm == 8:
        bn = 16 if 4 * ceil_div(p.n, 16) <= _WARPS_PER_SM[bm] * arch.sm_count else 32
    else:
        bn = 2 * bm
        while bn > 16 and ceil_div(p.n, bn) * groups < 0.9 * arch.sm_count:
            bn //= 2
    blocks, warps = max(ceil_div(p.n, bn) * groups, 1), 4
    most = min(_MOST_PARTIALS // (bm * bn), 8 if bm == 32 else 16, p.k // 256)
    while 2 * warps <= most and 2 * warps * ceil_div(blocks, arch.sm_count) <= _WARPS_PER_SM[bm]:
        warps *= 2
    reason = f"{blocks:,} blocks of {warps} warps read the weights, on {arch.sm_count} SMs"
    return Pick({"bm": bm, "bn": bn, "warps": warps}, reason)


def _shares(p: Problem, sms: int) -> Iterator[tuple[float, Tiles]]:
    """Ways to deal out the weights, each with its time as the number that an SM would unpack."""
    few = p.m <= 32
    for bn, resident in ((64, 2), (256, 1), (192, 1)) if few else ((256, 1), (192, 1), (128, 1)):
        tiles = max(ceil_div(p.n, bn), 1)
        splits = max(min(resident * sms // tiles, p.k // 512), 1)
        if bn > 64 or splits > 1:
            weights = ceil_div(tiles * splits, sms) * bn * p.k / splits
            time = max(weights, few * p.n * p.k / _SMS_TO_FILL_DRAM)
            time += (_SECOND_KERNEL + _SLICE * splits) * (splits > 1)
            yield time, {"bn": bn, "splits": splits}


def _in_turns(p: Problem, sms: int) -> Iterator[tuple[float, Tiles]]:
    """Likewise, with K whole and one block for an SM. A narrow one wants deep stages."""
    for bn in (64, 128) if p.m <= 32 else ():
        if p.n <= bn * sms:
            time, deep = max(bn, p.n / _SMS_TO_FILL_DRAM) * p.k, bn == 64 and p.m <= 16
            tiles = {"bn": bn, "splits": 1, "turns": 2, "bk": 256 if deep else 128}
            yield time * (_SHALLOW if bn == 64 and not deep else 1), tiles


def _on_wgmma(entry: Default, p: Problem, arch: Arch) -> Pick | None:
    if p.m <= (8 if p.n * p.k >= _LARGE_LAYER else 16):
        return None
    if p.m > 64:
        pick = quickest(entry, p, arch, _WGMMA_RATE)
    else:
        ways = *_in_turns(p, arch.sm_count), *_shares(p, arch.sm_count)
        _, tiles = min(ways, key=lambda way: way[0])
        blocks = ceil_div(p.n, tiles["bn"]) * tiles["splits"]
        tiles = {"bm": next(bm for bm in (16, 32, 64) if p.m <= bm), "bk": 128} | tiles
        pick = Pick(tiles, f"{blocks:,} blocks read the weights, on {arch.sm_count} SMs")
    return replace(pick, tiles=pick.tiles | {"stages": _stages(p, arch, pick.tiles), "pdl": 1})


def _stages(p: Problem, arch: Arch, tiles: Tiles) -> int:
    """Enough that a block meant to have an SM to itself does not get a second beside it."""
    turns, bn = tiles.get("turns", 1), tiles["bn"]
    room = arch.shared_per_block // (2 if (bn, turns) == (64, 1) else 1) - 1024
    for stages in range(8 if turns > 1 else _MOST_STAGES + (bn == 192), 1, -turns):
        if QuantizedWgmma(problem=p, arch=arch, **tiles | {"stages": stages}).shared_bytes <= room:
            break
    return stages


def _entry(arch: int, dtype: str, family: Family) -> Default:
    instruction = instruction_for(family, dtype, arch)
    assert instruction
    entry = Default(
        "tensor core", arch, dtype, QUANTIZED_MMA, (Option({}),), instruction.shape, 16,
        refine=_on_mma,
    )  # fmt: skip
    if family == "mma.sync":
        return entry
    return replace(entry, kernel=QUANTIZED_WGMMA, options=_WGMMA_OPTIONS, refine=_on_wgmma)


ENTRIES = (
    _entry(75, "float16", "mma.sync"),
    _entry(80, "bfloat16", "mma.sync"),
    _entry(90, "float16", "wgmma"),
    _entry(90, "bfloat16", "wgmma"),
)
