"""A launch's grid, block and dynamic shared memory, and launchers that give them for a shape."""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import lcm, prod
from numbers import Real
from typing import Any, NamedTuple

from gemmlib.core.arch import MAX_THREADS, Arch
from gemmlib.core.kernel import Shape
from gemmlib.core.plan import Dim3, ceil_div

Tiles = Mapping[str, Any]

LARGEST_TILE = 1024
_MAX_BLOCK_Z = 64


class NoLaunch(ValueError):
    """At this shape the kernel is not launched, or no GPU would take the launch."""


class EmptyGrid(NoLaunch):
    """The grid has no blocks, because its size was rounded down."""


class LaunchConfig(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0

    def broken_limit(self, arch: Arch) -> str | None:
        """The limit of `arch` that this launch breaks, if it breaks one."""
        if not 0 < prod(self.block) <= MAX_THREADS or self.block[2] > _MAX_BLOCK_Z:
            return (
                f"a block has at most {MAX_THREADS} threads ({_MAX_BLOCK_Z} along z), and "
                f"{' × '.join(map(str, self.block))} is {prod(self.block)}"
            )
        if self.shared_bytes > arch.shared_per_block:
            return (
                f"a block on {arch.name} has at most {arch.shared_per_block:,} bytes of shared "
                f"memory, not {self.shared_bytes:,}"
            )
        return None


Launcher = Callable[[Shape, Tiles], LaunchConfig]


@dataclass(frozen=True)
class TiledLauncher:
    """A launcher with one block for each tile of C.

    `axes` says what the grid's x and y count: "nm" is columns along x and rows along y, "*" is all
    tiles along x, and "#" is runs of rows × cols consecutive outputs.
    """

    block: Dim3
    rows: int
    cols: int
    axes: str = "nm"
    shared_bytes: int = 0
    depth: int = 1  # the grid's z

    def __call__(self, shape: Shape, tiles: Tiles) -> LaunchConfig:
        m, n, _ = shape
        counts = {"m": ceil_div(m, self.rows), "n": ceil_div(n, self.cols), "1": 1}
        counts |= {"*": counts["m"] * counts["n"], "#": ceil_div(m * n, self.rows * self.cols)}
        x, y = (counts[axis] for axis in self.axes.ljust(2, "1"))
        return LaunchConfig((x, y, self.depth), self.block, self.shared_bytes)

    def __str__(self) -> str:
        tile = f"one for each {self.rows} × {self.cols} tile of C"
        each = {
            "nm": f"{tile}, with rows along the grid's y",
            "mn": f"{tile}, with rows along the grid's x",
            "*": f"{tile}, all along the grid's x",
            "#": f"one for each {self.rows * self.cols} outputs",
            "m": f"one for each {self.rows} rows of C",
            "n": f"one for each {self.cols} columns of C",
            "1": "only one",
        }
        return f"blocks of {dim3_text(self.block)} threads, {each[self.axes.strip('1') or '1']}"


@dataclass(frozen=True)
class OneBlockLauncher:
    """A launcher of one block, with a thread for each output. `axes` is as in `TiledLauncher`."""

    axes: str

    def __call__(self, shape: Shape, tiles: Tiles) -> LaunchConfig:
        x, y = (shape["mn".index(axis)] for axis in self.axes)
        return LaunchConfig((1, 1, 1), (x, y, 1))

    def __str__(self) -> str:
        return f"one block as large as C, with rows along its {'xy'[self.axes.index('m')]}"


@dataclass(frozen=True)
class CallableLauncher:
    """A launcher whose parts are values, or Python functions that take tiles by name."""

    block: Any
    grid: Callable[..., Any]  # takes m and n first
    shared_bytes: Any = 0

    def __call__(self, shape: Shape, tiles: Tiles) -> LaunchConfig:
        block = _dim3("block", _call("block", self.block, (), tiles), least=1)
        shared = _call("shared_bytes", self.shared_bytes, (), tiles)
        if not _is_integer_from(shared, 0):
            raise ValueError(f"shared_bytes must be a whole number, 0 or more, not {shared!r}")
        grid = _dim3(f"grid{shape[:2]}", _call("grid", self.grid, shape[:2], tiles), least=0)
        return LaunchConfig(grid, block, int(shared))


def dim3_text(sides: Dim3) -> str:
    shown = 3 if sides[2] != 1 else 2 if sides[1] != 1 else 1
    return " × ".join(map(str, sides[:shown]))


def grid_period(grid: Callable[[int], Dim3]) -> int | None:
    """The step in a size at which the grid grows. None if there is no steady step."""

    def of_axis(axis: int) -> int | None:
        steps, end = [1], 3 * LARGEST_TILE + 2
        while len(steps) < 4:
            now, reach = grid(steps[-1])[axis], 16
            if grid(end)[axis] == now:
                return None
            again = 2 * steps[-1] - steps[-2] if len(steps) > 1 else 0  # the last gap once more
            if again and grid(again - 1)[axis] == now != grid(again)[axis]:
                steps.append(again)
                continue
            while grid(steps[-1] + reach)[axis] == now and reach < end:
                reach *= 4
            sizes = range(steps[-1], steps[-1] + reach)
            steps.append(steps[-1] + bisect_left(sizes, True, key=lambda s: grid(s)[axis] != now))
        steady = steps[3] - steps[2] == steps[2] - steps[1] <= LARGEST_TILE
        return steps[2] - steps[1] if steady else None

    found = [each for each in map(of_axis, (0, 1)) if each]
    return lcm(*found) if found else None


def _call(what: str, value: Any, sizes: tuple[int, ...], tiles: Tiles) -> Any:
    if not callable(value):
        return value
    signature = inspect.signature(value)
    takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    named = {name: tiles[name] for name in tiles if takes_all or name in signature.parameters}
    try:
        signature.bind(*sizes, **named)
    except TypeError:
        wanted = ", ".join([*"mn"[: len(sizes)], *tiles])
        raise TypeError(
            f"{what} takes {signature}, but gemmlib has these to give: write `lambda {wanted}: ...`"
        ) from None
    return value(*sizes, **named)


def _is_integer_from(value: Any, least: int) -> bool:
    number = isinstance(value, Real) and not isinstance(value, bool)
    return bool(number and value % 1 == 0 and value >= least)


def _dim3(what: str, value: Any, least: int) -> Dim3:
    sides = tuple(value) if hasattr(value, "__iter__") else (value,)
    if not 1 <= len(sides) <= 3 or not all(_is_integer_from(side, least) for side in sides):
        raise ValueError(f"{what} must be (x, y), in positive whole numbers, not {value!r}")
    x, y, z, *_ = (*map(int, sides), 1, 1)
    return x, y, z
