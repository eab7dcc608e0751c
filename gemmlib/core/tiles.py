"""Tile parameters, and the positions of their sliders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import log2
from numbers import Real
from typing import Any

Tiles = dict[str, Any]  # values are whole numbers, or names such as a layout's

TILE_DESCRIPTIONS = {
    "bm": "rows of C per block",
    "bn": "columns of C per block",
    "bk": "values of k per tile",
    "wm": "rows of C per warp",
    "wn": "columns of C per warp",
    "wn_iter": "sub-tiles across a warp tile",
    "tm": "rows of a thread's tile",
    "tn": "columns of a thread's tile",
    "mma_k": "values of k per instruction",
    "layout": "arrangement in shared memory",
    "pad": "unused floats after each row",
    "stages": "buffers in the pipeline",
    "splits": "slices of K",
    "cluster": "blocks in a cluster",
    "cluster_across": "blocks along a cluster's other side, which share the other operand",
    "cluster_k": "blocks of a cluster that divide K, and add up their sums",
    "sideways": "1 for clusters along a row of tiles, which share A and not B",
    "group": "rows of tiles in a band",
    "promote": "1 to keep the sums in FP32, 0 to leave them to the tensor cores",
    "pdl": "1 to start while the previous kernel ends",
    "warps": "warps among which k is divided",
    "turns": "warps that share a strip of weights, and take the stages in turn",
    "unroll": "loads under way for each lane and row",
}


@dataclass(frozen=True)
class Param:
    """One tile parameter.

    `choices` are what sliders offer and the tuner tries; with only one there is no slider. A
    caller may pass any whole number from `least` to `most` that keeps the kernel's rules.
    """

    default: int | str
    choices: tuple[int | str, ...] = ()
    least: int = 1
    most: int = 1024

    @property
    def options(self) -> tuple[int | str, ...]:
        return self.choices or (self.default,)

    def validated(self, name: str, value: Any) -> int | str:
        """`value` as a plain int or str, whether it came as 32, 32.0 or np.int64(32)."""
        if isinstance(self.default, str):
            if not isinstance(value, str) or value not in self.options:
                raise ValueError(f"{name} must be one of {self.options}, not {value!r}")
            return str(value)
        whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
        if not whole or not self.least <= int(value) <= self.most:
            raise ValueError(
                f"{name} must be a whole number from {self.least} to {self.most}, such as "
                f"{self.default}, not {value!r}"
            )
        return int(value)


def combinations(params: Mapping[str, Param], base: Tiles) -> Iterator[Tiles]:
    """Every slider position, legal or not. Parameters with no slider keep `base`'s value."""
    axes = [param.choices if len(param.choices) > 1 else (base[n],) for n, param in params.items()]
    for values in product(*axes):
        yield dict(zip(params, values, strict=True))


def distance(one: Tiles, other: Tiles) -> float:
    """The sum, over each value that differs, of 1 plus |log₂ of the ratio|."""
    return sum(
        1 if isinstance(value, str) else 1 + abs(log2((value + 1) / (other[name] + 1)))
        for name, value in one.items()
        if value != other[name]
    )


def format_tiles(tiles: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in tiles.items())
