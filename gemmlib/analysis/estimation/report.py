"""`Estimate`, the result of `estimate`, and its form as text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gemmlib.core.tiles import Tiles, format_tiles

RESOURCES = ("instruction issue", "arithmetic", "shared memory", "L1 cache", "L2 cache", "DRAM")
_BAR_WIDTH = 30


class SourceLine(NamedTuple):
    file: str
    line: int
    share: float  # of the load on the limit
    code: str


@dataclass(frozen=True, repr=False)
class Estimate:
    """How fast a kernel should be on a GPU, and why. Nothing in it was measured.

    Attributes:
        gflops: the estimated speed, to three digits. `seconds` is the time of one product.
        low: with `high`, the range of speeds that holds about nine measurements in ten.
        limit: the key of `shares` that limits the speed.
        shares: the share of the time for which each resource is busy, from 0 to 1: "instruction
            issue", "arithmetic", "shared memory", "L1 cache", "L2 cache" and "DRAM". They work
            side by side, so the shares do not add up to 1. Two more keys give the time that the
            busiest of them loses: "waits" that other warps do not hide, and "idle SMs".
        lines: up to three source lines that load the limit most, each with a `file`, a `line`, its
            `share` of that load, and its `code`. There are none for idle SMs.
        advice: what would raise the limit. `chapter` names the notebook that teaches it.
    """

    kernel: str
    tiles: Tiles
    m: int
    n: int
    k: int
    dtype: str
    gpu: str
    gflops: float
    low: float
    high: float
    limit: str
    shares: Mapping[str, float]
    lines: tuple[SourceLine, ...]
    advice: str
    chapter: str

    @property
    def seconds(self) -> float:
        return 2 * self.m * self.n * self.k / self.gflops / 1e9

    @property
    def headline(self) -> str:
        speed, low, high = (
            f"{x:,.{0 if x >= 100 else 3}{'f' if x >= 100 else 'g'}}"
            for x in (self.gflops, self.low, self.high)
        )
        return (
            f"Estimate for the {self.gpu} at {self.m} × {self.n} × {self.k}, not a measurement: "
            f"{speed} GFLOP/s (likely {low} to {high})."
        )

    @property
    def busiest_lines(self) -> str:
        rows = (f"  {x.share:>4.0%}  {x.file}:{x.line}  {x.code}" for x in self.lines)
        return "\n".join([f"The lines that contribute most to {self.limit}:", *rows])

    @property
    def advice_with_chapter(self) -> str:
        return f"{self.advice} See book/{self.chapter}.ipynb."

    def __repr__(self) -> str:
        tiles = f" with {format_tiles(self.tiles)}" if self.tiles else ""
        text = [f"{self.kernel}{tiles}, in {self.dtype}", self.headline, "", "Share of the time:"]
        for name, share in self.shares.items():
            bar, mark = "#" * round(share * _BAR_WIDTH), "  <- the limit" * (name == self.limit)
            text.append(f"  {name:<18}{share:>5.0%}  {bar}{mark}".rstrip())
        if self.shares["shared memory"] and self.shares["L1 cache"]:
            text.append("Shared memory and the L1 cache are one unit, so their shares add up.")
        if self.lines:
            text += ["", self.busiest_lines]
        return "\n".join([*text, "", self.advice_with_chapter])
