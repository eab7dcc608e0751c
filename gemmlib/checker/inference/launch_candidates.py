"""The launches that a kernel may have: its file's own, one from the flags, or guesses."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from gemmlib.checker.finding import shape_text
from gemmlib.checker.inference.options import Options
from gemmlib.checker.target import SMALL_VOLUME
from gemmlib.core.arch import MAX_THREADS, STATIC_SHARED_BYTES
from gemmlib.core.kernel import Shape
from gemmlib.core.plan import Dim3, ceil_div
from gemmlib.frontend.host.launch_values import SizedLaunch
from gemmlib.frontend.host.values import dependencies
from gemmlib.frontend.instantiation import short_name
from gemmlib.frontend.launch_config import (
    LaunchConfig,
    Launcher,
    NoLaunch,
    OneBlockLauncher,
    TiledLauncher,
    Tiles,
    dim3_text,
)
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.parsing import source_text, syntax
from gemmlib.frontend.role_candidates import TILE_NAME
from gemmlib.frontend.roles import Roles
from gemmlib.frontend.shape_rule import ShapeRule, size_of
from gemmlib.frontend.user_kernel import UserKernel

GUESSED_LAUNCH = "the launch"
LAUNCH_FLAGS = "Give the launch with --block XxY and --tile ROWSxCOLS."

_OUTSIDE_NUMBERS = (16, 32, 8, 256)  # guesses for a number that the program reads from outside
_MAX_BLOCK_GUESSES = 12
_GUARDED_SIDES = (64, 16, 96, 100, 128, 256, 512, 1024, 2048, 4096)
_PROBE: Shape = (1024, 1536, 512)


class Footprint(NamedTuple):
    """What the first block writes when it runs alone."""

    rows: int
    cols: int
    outputs: int
    right: float  # the share of those outputs that are right
    faults: int
    is_everything: bool = False
    has_whole_rows: bool = False  # its outputs reach from C's first column to its last
    has_gaps: bool = (
        False  # it leaves out half of the outputs between those that it writes, or more
    )


@dataclass(frozen=True)
class BlockChoice:
    """What is chosen before the grid: a guess for the program's unknown numbers, or a block."""

    guess: int | None = None
    block: Dim3 | None = None


class LaunchCandidates:
    """`footprint` runs one block of a kernel on the simulator."""

    def __init__(
        self,
        parsed: ParsedKernel,
        options: Options,
        footprint: Callable[[UserKernel], Footprint | None],
    ) -> None:
        self.parsed, self.options, self.footprint = parsed, options, footprint
        self.last_footprint: Footprint | None = None  # the one that `launches` last relied on
        code = parsed.code.functions
        self.thread_axes = set(re.findall(r"\bthreadIdx\s*\.\s*([xyz])", code))
        self.block_axes = set(re.findall(r"\bblockIdx\s*\.\s*([xyz])", code))

    def block_choices(self, roles: Roles) -> list[BlockChoice]:
        host = self.parsed.host
        has_unknowns = SizedLaunch(host, roles).unknowns
        guesses = (host.compared_numbers or _OUTSIDE_NUMBERS) if has_unknowns else (None,)
        if block := self.options.block:
            return [BlockChoice(block[0] if has_unknowns else None, block)]
        if host.site and host.site.block[2].is_input and not host.site.template_arguments:
            return [BlockChoice(None, block) for block in self._guessed_blocks()]  # a whole dim3
        found = [
            BlockChoice(guess)
            for guess in (guesses if host.site else ())
            if None not in SizedLaunch(host, roles, guess).settings((64, 64, 64))[3:6]
        ]
        return found or [BlockChoice(guesses[0], block) for block in self._guessed_blocks()]

    def launches(self, roles: Roles, choice: BlockChoice) -> list[UserKernel]:
        """The kernel with each launch that is worth a trial run, the likeliest first."""
        parsed, options, self.last_footprint = self.parsed, self.options, None
        kernel = self._without_launch(roles, choice.guess)
        assert kernel.host
        if kernel.checks_host and not choice.block and (found := self._from_file(kernel)):
            return found
        x, y, z, shared = (
            kernel.host.settings(kernel.shape_rule.fit((64, 64, 64)))[3:] or [None] * 4
        )
        block = choice.block or (x or 1, y or 1, z or 1)
        if options.shared_bytes is not None:
            shared = options.shared_bytes
        elif shared is None:
            is_dynamic = re.search(r"extern\s+__shared__", parsed.code.functions)
            shared = STATIC_SHARED_BYTES * bool(is_dynamic and not options.sets_grid)
        if options.block and (options.tile or block[1] > 1):
            axes = "mn" if options.rows == "x" else "nm"
            rows, cols = options.tile or block[:2][:: 1 if axes == "mn" else -1]
            launcher = TiledLauncher(block, rows, cols, axes, shared)
            return [replace(kernel, launcher=launcher).noting(read=f"From the flags: {launcher}.")]
        why = "The flags give part of the launch" if options.sets_grid else "No launch was read"
        if site := kernel.site:
            why = f"The launch on line {site.line} does not follow from the sizes"
            if kernel.host.has_grid_from_outside:
                why = f"The grid of the launch on line {site.line} comes from outside the file"
            elif not (kernel.own_size and kernel.host.config(None)):
                kernel = kernel.noting(unread_launch=self._unread_reason(kernel.host))
        guesses: list[Launcher] = list(self._tiled(kernel, block, shared))
        if not site and not options.sets_grid and self._needs_thread_for_each_output:
            guesses = [OneBlockLauncher(axes) for axes in ("nm", "mn")]
            self.last_footprint = None
        return [_with_guessed_launch(kernel, x, f"{why}. By trial: {x}.") for x in guesses]

    @property
    def _needs_thread_for_each_output(self) -> bool:
        """Whether the kernel knows nothing of its grid or block, and has just the loop along k."""
        code = self.parsed.code
        is_plain = code.words.isdisjoint({"blockIdx", "blockDim", "__shared__"})
        loops = re.findall(r"\b(?:for|while)\b", code.functions)
        return is_plain and self.thread_axes == {"x", "y"} and len(loops) == 1

    def untried(self, roles: Roles, choice: BlockChoice) -> UserKernel:
        """The kernel with its likeliest launch, chosen without running anything."""
        blind = LaunchCandidates(self.parsed, self.options, lambda _: None)
        return blind.launches(roles, choice)[0]

    def at_own_size(self, kernel: UserKernel) -> UserKernel | None:
        """The kernel with its file's launch at the program's own size alone, if that is known."""
        if not kernel.host or not kernel.site or not kernel.own_size:
            return None
        if not (config := kernel.host.config(None)):
            return None
        plain = self._without_launch(kernel.roles, kernel.host.guess)
        return _pinned(self._described(plain, lambda _shape, _tiles: config))

    @cached_property
    def _indices(self) -> str:
        """The code without spaces and parentheses, and with `threadIdx.x` for a name such as tx."""
        code = self.parsed.code.functions
        for name, builtin in re.findall(r"(\w+) *= *((?:thread|block)Idx\.[xy]) *[,;]", code):
            code = re.sub(rf"\b{name}\b", builtin, code)
        return re.sub(r"[\s()]", "", code)

    def block_is_implied(self, block: Dim3) -> str:
        """Whether the kernel's indices fix a two-dimensional launch with this block.

        "any" if its threads are independent and use blockDim, so that every block is as good.
        "this" if each index multiplies blockIdx by that side of this block, or by blockDim where
        the shared tiles have the block's shape. Otherwise "".
        """
        code = self._indices
        if self.thread_axes != {"x", "y"} or re.search(r"shfl|wmma|warpSize|asm", code):
            return ""
        implied = []
        for axis, side in zip("xy", block, strict=False):
            tile = r"(?:blockIdx\.[xy]\*([\w.]+)|([\w.]+)\*blockIdx\.[xy])"
            found = re.findall(
                rf"(?:[=&]|if)(?:{tile}\+threadIdx\.{axis}|threadIdx\.{axis}\+{tile})([,;<*])", code
            )
            factors = {"".join(groups[:-1]) for groups in found}
            known = self._numbers() | {f"blockDim.{axis}": side * (self._shared_sides() == {side})}
            if factors == {f"blockDim.{axis}"} and "__shared__" not in code:
                implied.append("this" if any(each[-1] == "*" for each in found) else "any")
            elif factors and all(known.get(x, x) in (side, str(side)) for x in factors):
                implied.append("this")
        return "" if len(implied) < 2 else max(implied)

    @property
    def takes_any_flat_block(self) -> bool:
        """Whether its threads are independent, and know only their number in a grid along x."""
        first = r"(blockIdx\.x\*blockDim\.x|blockDim\.x\*blockIdx\.x)"
        number = rf"=({first}\+threadIdx\.x|threadIdx\.x\+{first})[,;]"
        rest, count = re.subn(number, "", self._indices)
        return count == 1 and not re.search(r"Idx\.|Dim\.|__shared__|shfl|wmma|asm", rest)

    def _shared_sides(self) -> set[int | None]:
        """The sides of all shared arrays. None stands for one that is no plain number."""
        declared = " ".join(re.findall(r"__shared__[^;]*", self.parsed.code.functions))
        sides, named = re.findall(r"\[ *([^]]*?) *\]", declared), self._numbers()
        return {int(each) if each.isdecimal() else named.get(each) for each in sides}

    def _without_launch(self, roles: Roles, guess: int | None) -> UserKernel:
        parsed = self.parsed
        host = SizedLaunch(parsed.host, roles, guess, self.options.shared_bytes)
        checks_host = bool(parsed.host.site) and not self.options.sets_grid
        kernel = UserKernel(
            parsed.code, parsed.function, parsed.instance, roles, TiledLauncher((1, 1, 1), 1, 1),
            host, host.shape_rule if checks_host else roles.shape_rule, checks_host=checks_host,
        )  # fmt: skip
        if parsed.assumed_instance:
            said = f"The file gives no template arguments, so it ran as {kernel.entry(None, {})}."
            kernel = kernel.noting(assumed=said, guessed="the template arguments")
        if guess:
            names = ", ".join(dict.fromkeys(f"`{name}`" for name in host.unknowns.values()))
            said = f"The file does not fix {names}, so {guess} was taken."
            kernel = kernel.noting(assumed=said, guessed=f"the value of {names}")
        if checks_host and (names := ", ".join(f"`{x.label}`" for x in host.named_sides)):
            said = f"The grid is made from {names}, which were taken for C's sides by their names."
            kernel = kernel.noting(assumed=said, guessed="the sizes in its grid")
        if checks_host and host.padded_inputs:
            kernel = kernel.noting(caveats="the sizes that the program pads")
        if checks_host and not kernel.own_size and (shape := _smallest_if_large(host)):
            said = f"The program takes no small size, so only {shape_text(shape)} was tried."
            return replace(kernel, shape_rule=ShapeRule(pinned=shape)).noting(assumed=said)
        if kernel.own_size and (not roles.sizes or self._is_built_for_one_size(kernel, host)):
            return _pinned(kernel)
        return kernel

    def _is_built_for_one_size(self, kernel: UserKernel, host: SizedLaunch) -> bool:
        """Whether a constant that gives a size also gives a shared array, a fragment or a block.

        The same goes for a program that computes its sizes from its grid, since such a grid always
        fits its sizes, and for one whose grid `has_unlinked_side`.
        """
        sides = {
            x for side in host.host.settings[:2] for x in side.copy_chain
        } - host.origins.keys()
        if not sides.isdisjoint(dependencies(host.origins)) or host.has_unlinked_side:
            return True
        if kernel.has_fixed_sizes and prod(kernel.own_size or ()) > SMALL_VOLUME:
            return False  # it is recompiled for smaller sizes, at which its arrays shrink too
        code, constants = self.parsed.code, self.parsed.constants
        arrays = " ".join(re.findall(r"(?:__shared__|\bfragment\s*<)[^;]*", code.functions))
        bounds = code.unit.through_macros(source_text.identifiers(arrays)) & constants.keys()
        in_block = set(dependencies(host.host.settings[3:6])) & set(constants.values())
        return not host.origins.keys().isdisjoint(
            {*dependencies(map(constants.__getitem__, bounds)), *in_block}
        )

    def _unread_reason(self, host: SizedLaunch) -> str:
        site = host.host.site
        assert site
        settings = host.settings(host.shape_rule.fit((1024, 1024, 1024)))
        part, flag = "grid or block", LAUNCH_FLAGS
        if None not in settings[:6] and settings[6] is None:
            part, flag = "shared memory", "Give that with --shared-bytes."
        return (
            f"gemmlib could not work out the {part} of the launch on line {site.line}, "
            f"<<<{site.written}>>>{self.parsed.unit.missing_text}. {flag}"
        )

    def _described(self, kernel: UserKernel, launcher: Launcher) -> UserKernel:
        """The kernel with the file's launch, and a sentence about it."""
        host, site = kernel.host, kernel.site
        assert host and site
        said = f"The launch on line {site.line}, <<<{site.written}>>>"
        if own := host.config(None) if host.own_size else None:
            said += f": at the program's own size, a grid of {dim3_text(own.grid)} and blocks of "
            said += f"{dim3_text(own.block)} threads"
        elif large := host.config((1024, 1024, 1024)):
            said += f": blocks of {dim3_text(large.block)} threads"
        return replace(kernel, launcher=launcher, launch_is_read=True).noting(read=f"{said}.")

    def _from_file(self, kernel: UserKernel) -> list[UserKernel]:
        """The file's own launch at any shape, or nothing if it is not known at other shapes."""
        host, rule = kernel.host, kernel.shape_rule
        assert host

        def as_written(shape: Shape, tiles: Tiles) -> LaunchConfig:
            if not (config := host.config(shape)):
                raise NoLaunch("the file's launch has no value at this shape")
            return config

        tiny = host.config(rule.fit((12, 12, 12)))
        has_one_size = kernel.only_shape or (tiny and tiny.broken_limit(self.parsed.unit.arch))
        if has_one_size and (own := self.at_own_size(kernel)):
            return [own]
        square = host.config(rule.fit((1024, 1024, 1024)))
        if not square or not any("m" in "".join(roles) for roles in host.origins.values()):
            return []
        kernel = self._described(kernel, as_written)
        probes = [rule.fit(_PROBE), *(rule.with_size(_PROBE, axis, 4096) for axis in "mnk")]
        configs = list(map(host.config, probes))
        if None in configs:
            return self._from_squares(kernel, square)
        if len({each[:2] for each in configs if each}) > 1:
            return [kernel]
        return self._from_fixed_grid(kernel, square)

    def _from_squares(self, kernel: UserKernel, square: LaunchConfig) -> list[UserKernel]:
        """The program passes one number for several sizes, so it shows its grid only on squares."""
        as_written, fit = kernel.launcher, kernel.shape_rule.fit

        def by_axis(axes: str) -> Launcher:
            def launcher(shape: Shape, tiles: Tiles) -> LaunchConfig:
                x, y, z = (as_written(fit((size_of(a, shape),) * 3), tiles) for a in f"{axes}k")
                return x._replace(grid=(x.grid[0], y.grid[1], z.grid[2]))

            return launcher

        said = "The program passes one number for its sizes"
        is_fixed_block = as_written(fit((512, 512, 512)), {})[1:] == square[1:]
        if square.grid[1] == 1 or not is_fixed_block or kernel.is_recompiled:
            tied = "mk" if kernel.roles.is_matrix_vector else "mnk"
            squares = replace(kernel, shape_rule=replace(kernel.shape_rule, tied=tied))
            return [squares.noting(assumed=f"{said}, so only squares were tried.")]
        return [
            replace(kernel, launcher=by_axis(axes)).noting(
                assumed=f"{said}. By trial, rows lie along the grid's {axis}."
            )
            for axes, axis in (("nm", "y"), ("mn", "x"))
        ]

    def _from_fixed_grid(self, kernel: UserKernel, fixed: LaunchConfig) -> list[UserKernel]:
        """A grid that is written as numbers either loops over any size, or covers its own."""
        (x, y, z), size = fixed.grid, kernel.own_size
        if not size and self.block_axes and "gridDim" not in self.parsed.code.words:
            # Sizes that come out of a struct may be the very numbers that the grid was made from.
            return [] if any(p.member for p, _ in kernel.roles.sizes) else [kernel]
        if not size or not self.block_axes or not x * y:
            return [kernel]
        if kernel.has_fixed_sizes and prod(size) <= SMALL_VOLUME:
            return [_pinned(kernel)]
        m, n, _ = size
        grids = [(ceil_div(m, y), ceil_div(n, x), "nm"), (ceil_div(m, x), ceil_div(n, y), "mn")]
        if "y" not in self.block_axes:
            grids = [
                (1, ceil_div(m * n, x), "#"),
                (ceil_div(m, x), 1, "m"),
                (1, ceil_div(n, x), "n"),
            ]
        scaled = (TiledLauncher(fixed.block, *each, fixed.shared_bytes, z) for each in grids)
        said = "The grid is fixed, so for other sizes it was scaled"
        guesses = [_with_guessed_launch(kernel, each, f"{said}: {each}.") for each in scaled]
        return [kernel, *guesses] if "gridDim" in self.parsed.code.words else [*guesses, kernel]

    def _tiled(self, kernel: UserKernel, block: Dim3, shared: int) -> Iterator[TiledLauncher]:
        """Grids whose tile is what one block is seen to write."""
        rows, cols, count, is_flat = block[1], block[0], prod(block), False
        if self.options.tile:
            rows, cols, count = *self.options.tile, prod(self.options.tile)
        else:
            alone = replace(kernel, launcher=TiledLauncher(block, 1, 1, "1", shared))
            seen = self.last_footprint = self.footprint(alone)
            is_grid_stride = seen and seen.is_everything and "gridDim" in kernel.code.words
            if seen and seen.rows and not is_grid_stride:
                rows, cols, count = seen[:3]
                is_flat = seen.has_whole_rows and "__shared__" not in kernel.code.words
        if self.options.rows:
            choices = ["mn" if self.options.rows == "x" else "nm"]
        elif self.block_axes == {"y"} and not self.options.tile:
            choices = ["1m", "1n"]
        elif "y" in self.block_axes or self.options.tile:
            choices = ["nm", "mn"]
        else:
            choices = [*("#*" if is_flat else "*#"), "m", "n"] if self.block_axes else ["1"]
        for axes in choices:
            tile = (1, count) if axes == "#" else (rows, cols)
            yield TiledLauncher(block, *tile, axes, shared)

    def _numbers(self) -> dict[str, int]:
        """The kernel's constants, template arguments and local constants, by name."""
        parsed = self.parsed
        numbers = parsed.host.evaluate({})
        named = {name: int(numbers[value] or 0) for name, value in parsed.constants.items()}
        template = map(syntax.template_name, syntax.template_parameters(parsed.kernel.node) or [])
        written = re.findall(r"\bconst\w* [\w ]*?(\w+) *= *(\d{1,4}) *[,;]", parsed.code.functions)
        written += re.findall(r"\b([BT][MN]) *= *(\d{1,4})\b", parsed.code.functions)
        written += zip(template, parsed.instance_text, strict=False)
        return named | {name: int(text) for name, text in written if text.isdecimal()}

    def _outputs_per_thread(self, axis: str) -> int:
        """The 4 of an index such as `blockIdx.y * TILE + 4 * threadIdx.y`, or else 1."""
        index = rf"threadIdx\.{axis}"
        found = re.search(rf"blockIdx[^;]*\+(?:(\w+)\*{index}|{index}\*(\w+));", self._indices)
        factor = found[1] or found[2] if found else "1"
        return max(int(factor) if factor.isdecimal() else self._numbers().get(factor, 1), 1)

    def _guessed_blocks(self) -> list[Dim3]:
        """Blocks that the kernel's constants suggest, and then the most common ones."""
        code, named = self.parsed.code, self._numbers()
        sides = [named[name] for name in sorted(named, key=lambda x: not TILE_NAME.search(x))]
        literals = [int(x) for x in re.findall(r"(?<![\w.])\d{1,4}(?![\w.])", code.functions)]
        sides += sorted((x for x in set(literals) if x in (8, 16, 32)), key=literals.count)[::-1]
        sides = [side for side in dict.fromkeys(sides) if 2 <= side <= 32]
        counts = [size for name, size in named.items() if "thread" in name.lower() and size > 31]
        counts += map(int, re.findall(r"__launch_bounds__\s*\(\s*(\d{2,4})\b", code.functions))
        short = {short_name(name): size for name, size in named.items()}
        short = {"TM": short.get("TY", 1), "TN": short.get("TX", 1)} | short
        bm, bn, tm, tn = (short.get(name) or 1 for name in ("BM", "BN", "TM", "TN"))
        owners = (bn // tn, bm // tm)  # the threads, if each has a tile that is named as usual
        if self.thread_axes == {"y"}:
            found = [(1, y) for y in (*sides, 16)]
        elif "y" in self.thread_axes:
            found = [owners] * (prod(owners) > 31)
            x, y = map(self._outputs_per_thread, "xy")
            found += [(side // x, side // y) for side in sides[:2] if side >= max(x, y) > 1]
            found += [(x, x) for x in (*sides, 16, 32, 8)] + [(32, 8), (32, 4), (128, 4)]
            found += [(x, x // each) for x in sides for each in (4, 2, 8) if x > each]
        elif self.thread_axes:
            counts += [prod(owners)] * (prod(owners) > 31) + [32] * ("wmma" in code.words)
            counts += [*(x * x for x in sides[:2]), 256, 64, 128, 512, 1024, 32, *sides]
            found = [(x, 1) for x in counts]
        else:
            found = [(32 if "wmma" in code.words else 1, 1)]
        blocks = [(x, y, 1) for x, y in dict.fromkeys(found) if x * y <= MAX_THREADS]
        return blocks[:_MAX_BLOCK_GUESSES]


def _smallest_if_large(host: SizedLaunch) -> Shape | None:
    """The first shape that the file's conditions let through, if it is too large to run whole."""
    shapes = (host.shape_rule.fit((side,) * 3) for side in _GUARDED_SIDES)
    taken = (x for x in shapes if not any(host.is_broken(each, x) for each in host.preconditions))
    first = next(taken, None)
    return first if first and min(first) > 256 else None


def _with_guessed_launch(kernel: UserKernel, guess: Launcher, sentence: str) -> UserKernel:
    """At the program's own size it keeps the file's launch, if that is known."""
    own = kernel.host.config(None) if kernel.host and kernel.site else None

    def launcher(shape: Shape, tiles: Tiles) -> LaunchConfig:
        is_own = shape == kernel.own_size and not kernel.roles.has_batch
        return own if own and is_own else guess(shape, tiles)

    guessed = replace(kernel, launcher=launcher, launch_is_read=False)
    return guessed.noting(assumed=sentence, guessed=GUESSED_LAUNCH)


def _pinned(kernel: UserKernel) -> UserKernel:
    if kernel.only_shape or not kernel.own_size:
        return kernel
    pinned = replace(kernel, shape_rule=ShapeRule(pinned=kernel.own_size))
    return pinned.noting(assumed="It is written for one size, so only that was tried.")
