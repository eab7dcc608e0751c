"""Checks a reader's kernel at its program's own size, which is often too large to run whole."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from gemmlib.checker import causes, shapes, source_lines
from gemmlib.checker.finding import Finding, shape_text
from gemmlib.checker.shape_checks import check_cases, describe_failure
from gemmlib.checker.target import PLAIN, SMALL_VOLUME, CheckTarget, Failure
from gemmlib.checker.time_limit import require_time_left
from gemmlib.core.kernel import Shape
from gemmlib.core.plan import Dim3, Launch, Pointer, ceil_div
from gemmlib.core.problem import DTYPES, Layout
from gemmlib.frontend.launch_config import EmptyGrid, NoLaunch
from gemmlib.frontend.roles import ADDEND_AXES
from gemmlib.sim.backend import sim_backend
from gemmlib.sim.block_sampling import (
    PATTERN_LENGTH,
    BlockSample,
    RepeatingBuffer,
    corner_blocks,
    run_sample,
)
from gemmlib.sim.ir import WARP, Array, Constant

_WORK = 5 * 2**27  # about a second, and enough to be sure of an endless loop
_LONG_WORK = 2**34  # about half a minute, for a k that may overrun a local array or a counter
_NARROW_TYPES = {
    2**7: {"char", "uchar", "int8_t", "uint8_t"},
    2**15: {"short", "ushort", "int16_t", "uint16_t"},
}
_MIN_LENGTH = 128  # that `revealing_depth` starts from
_MAX_LINES = 128  # rows or columns of C whose values are compared
_MAX_THREAD_WORK = 2**14  # multiply-adds
_MAX_SHALLOW_VOLUME, _MAX_SHALLOW_THREADS = 2**26, 2**22  # for a run of all blocks with a short k

# A kernel of one large size makes the same slow run under each reading of its layouts.
_last_sample: dict[object, BlockSample] = {}


class FullSizeResult(NamedTuple):
    """What was seen at a size.

    Attributes:
        summary: a clause for the report. It claims only what was seen at that very size.
        at_edge: the finding is from a small ragged shape with the same edges.
        is_uncovered: the finding is that the grid leaves out a part of C.
        is_complete: the grid was shown to cover C, or a whole run was made.
        passed: besides that, every block that was run got to its end, and was right.
    """

    finding: Finding | None
    summary: str
    at_edge: bool = False
    is_uncovered: bool = False
    is_complete: bool = False
    passed: bool = False


def check_full_size(
    target: CheckTarget, shape: Shape, *, explain: bool = True, thorough: bool = False
) -> FullSizeResult:
    """Run a small shape whole. Of a large one, run some blocks and a small shape with its edges.

    Args:
        explain: look for the cause of a failure.
        thorough: allow much more time if the kernel has a local array or a narrow integer type,
            since a long k may overflow either.
    """
    target, kernel = replace(target, asserts_refuse=False), target.user_kernel
    assert kernel
    grid, block, _ = kernel.launcher(shape, dict(target.tiles))
    is_small = prod(shape) <= min(SMALL_VOLUME, _MAX_THREAD_WORK * prod(grid) * prod(block))
    if is_small or not all(grid):
        finding = _run_whole(target, shape, explain)
        summary = "it fails" if finding else "nothing was found in a whole run"
        is_ragged = _is_ragged(target, shape)
        return FullSizeResult(finding, summary, is_ragged, is_complete=True, passed=not finding)
    code = source_lines.instructions(target, target.tile_shape)
    has_array = any(each.choice("local") for each in code)
    is_narrow = any(shape[2] >= k and kernel.code.words & x for k, x in _NARROW_TYPES.items())
    runs_long = target.is_too_large or (thorough and (has_array or is_narrow))
    similar = target.fit(shapes.small_shape_with_same_edges(shape, target.tile_shape))
    at_edge = None if target.is_too_large else _run_whole(target, similar, explain)
    at_edge = None if at_edge and at_edge.kind == "failed_assert" else at_edge
    result = _sample(target, shape, _LONG_WORK if runs_long else _WORK, explain and not at_edge)
    if not at_edge:
        return result
    if not result.finding and _is_ragged(target, similar):
        result = result._replace(summary="a small shape with the same edges fails")
    return FullSizeResult(at_edge, result.summary, _is_ragged(target, similar))


def passes_sample(target: CheckTarget, shape: Shape) -> bool:
    """Whether the first and last blocks are right at this very size, and the grid covers C."""
    return _sample(target, shape, _WORK, explain=False).passed


def revealing_depth(target: CheckTarget) -> int:
    """A k beyond every array length, constant and narrow integer type in the kernel.

    A fault that needs a long k comes from one of those, so a longer k would only take more time.
    """
    assert target.user_kernel
    launch = source_lines.main_launch(target, target.tile_shape)
    code = sim_backend(target.arch).executable(launch).code
    nbytes = max([launch.shared_bytes, *(each.size for each in code.variables)])
    constants = (
        abs(operand.value)
        for each in code.instructions
        for operand in each.operands
        if isinstance(operand, Constant) and isinstance(operand.value, int)
    )
    words = target.user_kernel.code.words
    limits = (limit for limit, types in _NARROW_TYPES.items() if words & types)
    longest = max(_MIN_LENGTH, nbytes // DTYPES[target.dtype].itemsize, *constants, *limits)
    return 2 * longest


def _is_ragged(target: CheckTarget, shape: Shape) -> bool:
    return any(size % step for size, step in zip(shape, target.tile_shape, strict=True))


def _run_whole(target: CheckTarget, shape: Shape, explain: bool) -> Finding | None:
    failure = target.run(shape)
    if not failure or (isinstance(failure, NoLaunch) and not isinstance(failure, EmptyGrid)):
        return None
    explained = check_cases(target, [], [(shape, PLAIN)], most=1).findings if explain else ()
    return explained[0] if explained else describe_failure(target, failure, shape)


def _sample(target: CheckTarget, shape: Shape, work: int, explain: bool) -> FullSizeResult:
    """Run the first and last blocks, with a short k if the real one takes too long."""
    sampler, cut = _BlockSampler(target, shape, work), ""
    finding, sample = sampler.check_corners(explain)
    short = _with_short_k(target, shape)
    if not finding and not sample.finished and short:
        sampler, cut = _BlockSampler(target, short, work), f" with k cut to {short[2]}"
        finding, sample = sampler.check_corners(explain)
    if finding:
        return FullSizeResult(finding, f"it fails{cut}")
    if not sample.finished:
        summary = "only the start of its first and last blocks could be simulated"
        return FullSizeResult(None, summary, is_complete=_has_block_for_each_tile(target, shape))
    if finding := sampler.too_few_blocks(sample):
        return FullSizeResult(finding, "it fails", is_uncovered=True)
    if not sampler.stores_last_output(sample):
        threads = prod(sampler.launch.grid) * prod(sampler.launch.block)
        if not short or prod(short) > _MAX_SHALLOW_VOLUME or threads > _MAX_SHALLOW_THREADS:
            return FullSizeResult(None, f"only its first and last blocks were simulated{cut}")
        if finding := _run_whole(target, short, explain=False):
            return FullSizeResult(finding, f"it fails with k cut to {short[2]}", is_uncovered=True)
    summary = f"nothing was found in its first and last blocks{cut}, and its grid covers C"
    return FullSizeResult(None, summary, is_complete=True, passed=True)


def _with_short_k(target: CheckTarget, shape: Shape) -> Shape | None:
    """`shape` with the shortest k at which the kernel is right, if k alone can be changed."""
    rule, tile = target.shape_rule, target.tile_shape
    if "k" not in rule.free_axes or "k" in rule.tied:
        return None
    depths = (k for k in (8, 16, 32) if k < tile[2] and not target.run((*tile[:2], k), PLAIN))
    short = rule.with_size(shape, "k", min(next(depths, tile[2]), shape[2]))
    return None if target.refusal(short) else short


def _has_block_for_each_tile(target: CheckTarget, shape: Shape) -> bool:
    """Whether the grid has a block for each tile of C, as it had on the shapes that ran whole."""
    assert target.user_kernel
    rows, cols = target.user_kernel.tile(dict(target.tiles))
    if target.is_too_large or not rows or not cols:
        return False
    grid = target.user_kernel.launcher(shape, dict(target.tiles)).grid
    return grid[0] * grid[1] >= ceil_div(shape[0], rows) * ceil_div(shape[1], cols)


class _BlockSampler:
    """Runs chosen blocks of a launch, on operands that repeat a short random pattern."""

    def __init__(self, target: CheckTarget, shape: Shape, work: int) -> None:
        kernel = target.user_kernel
        assert kernel
        self.target, self.shape, self.work, self.relu = target, shape, work, kernel.roles.relu
        p = self.problem = kernel.problem(shape, target.dtype, target.precision)
        random = np.random.default_rng(shape)
        a, b = (target.draw(random, PATTERN_LENGTH, p.dtype, p.k) for _ in "ab")
        b = a if kernel.roles.is_self_product else b
        zeros = np.zeros(16, DTYPES[kernel.roles.dtype_of("c", p.dtype)])
        self.buffers = {
            "a": RepeatingBuffer(a, _extent(p.a, p.m, p.k)),
            "b": RepeatingBuffer(b, _extent(p.b, p.k, p.n)),
            "c": RepeatingBuffer(zeros, p.m * p.n, writable=True),
            "bias": RepeatingBuffer(np.zeros(16), p.m * p.n),
        }
        extras = dict.fromkeys((*ADDEND_AXES, "old"), Pointer("bias"))
        self.launch = kernel.launch(p, dict(target.tiles), extras, [])

    def run(self, launch: Launch, blocks: list[Dim3] | None = None) -> BlockSample:
        require_time_left()
        target = self.target
        key = launch, tuple(blocks or ()), self.shape, self.work, target.arch, target.integer_data
        if not target.is_too_large or key not in _last_sample:
            sample = run_sample(
                target.arch, launch, self.buffers, {}, self.shape, key[1], self.work
            )
            _last_sample.clear()
            _last_sample[key] = sample
        return _last_sample[key]

    def check_corners(self, explain: bool) -> tuple[Finding | None, BlockSample]:
        """Run the first and last blocks, and judge them.

        If no smaller shape is run whole, the two other corners of the grid are run as well. They
        show a mix-up of x and y, which blocks on the diagonal cannot.
        """
        blocks = corner_blocks(self.launch.grid)
        if self.target.is_too_large:
            blocks = sorted({(x, y, z) for x, _, z in blocks for _, y, _ in blocks})

        def rerun(launch: Launch) -> Failure | None:
            again = self.run(launch, blocks if launch.grid == self.launch.grid else None)
            if not again.finished and not again.failure:
                raise ValueError("it takes too long to tell")
            return again.failure

        sample = self.run(self.launch, blocks)
        if not sample.failure:
            return self._wrong_value(sample) if sample.finished else None, sample
        finding = describe_failure(self.target, sample.failure, self.shape)
        if explain:
            finding = causes.with_launch_cause(finding, sample.failure, self.launch, rerun)
        return finding, sample

    def outputs_of_one_block(self, corners: BlockSample) -> Array:
        """The indices in C that were stored by the sampled block that stored the most."""
        written = corners.written["c"]
        blocks = written.lanes // (ceil_div(prod(self.launch.block), WARP) * WARP)
        outputs: Array = written.indices[blocks == np.bincount(blocks, minlength=1).argmax()]
        return outputs

    def too_few_blocks(self, corners: BlockSample) -> Finding | None:
        """A finding if the grid's blocks, each like the sampled ones, could not cover C."""
        blocks, (m, n, _) = prod(self.launch.grid), self.shape
        if not 0 < (count := len(self.outputs_of_one_block(corners))) * blocks < m * n:
            return None
        message = (
            f"One block stores {count:,} outputs. {blocks:,} such blocks cannot cover "
            f"`{self.target.name_of('c')}`, which has {m * n:,}."
        )
        place = source_lines.launch_line(self.target) or source_lines.store_line(self.target)
        return source_lines.finding_at(self.target, place, "wrong_result", message, "", self.shape)

    def stores_last_output(self, corners: BlockSample) -> bool:
        """Whether some block stores C's last element.

        In a grid with spare blocks or a grid-stride loop, that is not the last block. The blocks
        that would own the element under the usual mappings of blocks to tiles are then run too.
        """
        (m, n, _), (x, y, _) = self.shape, self.launch.grid
        if not len(outputs := self.outputs_of_one_block(corners)):
            return False
        if m * n - 1 in corners.written["c"].indices:
            return True
        rows, cols = (len(np.unique(each)) for each in self._coordinates(outputs))
        down, across = ceil_div(m, rows), ceil_div(n, cols)
        owners = [(across - 1, down - 1), (down - 1, across - 1)]
        owners += [((tiles - 1) % x, 0) for tiles in (down * across, ceil_div(m * n, len(outputs)))]
        blocks = sorted({(i, j, 0) for i, j in owners if i < x and j < y})
        return bool(blocks) and m * n - 1 in self.run(self.launch, blocks).written["c"].indices

    def _coordinates(self, indices: Array) -> tuple[Array, Array]:
        """The rows and the columns of these elements of C."""
        line, place = np.divmod(indices, self.problem.c.ld)
        return (line, place) if self.problem.c.order == "row" else (place, line)

    def _wrong_value(self, sample: BlockSample) -> Finding | None:
        p, (indices, values, partial, _) = self.problem, sample.written["c"]
        row, col = self._coordinates(indices)
        rows, cols = (_thinned(np.unique(each)) for each in (row, col))
        kept = ~partial & np.isin(row, rows) & np.isin(col, cols)
        depth = np.arange(p.k)
        a, b = self._submatrix("a", p.a, rows, depth), self._submatrix("b", p.b, depth, cols)
        a = self.target.prologue(a) if self.target.prologue else a
        at = np.searchsorted(rows, row[kept]), np.searchsorted(cols, col[kept])
        exact = (a @ b)[at]
        bound = self.target.bound(p, exact, exact, (abs(a) @ abs(b))[at])
        exact, found = np.maximum(exact, 0) if self.relu else exact, values[kept].astype("float64")
        exact = self.target.expected(exact) if self.target.expected else exact
        if not len(wrong := np.flatnonzero(~(abs(found - exact) <= bound))):
            return None
        i, store = wrong[0], source_lines.store_line(self.target)
        message = (
            f"At {shape_text(self.shape)}, {self.target.name_of('c')}[{row[kept][i]}, "
            f"{col[kept][i]}] is {found[i]:.8g} and should be {exact[i]:.8g}."
        )
        return source_lines.finding_at(self.target, store, "wrong_result", message, "", self.shape)

    def _submatrix(self, name: str, operand: Layout, rows: Array, cols: Array) -> Array:
        down, across = (operand.ld, 1) if operand.order == "row" else (1, operand.ld)
        return self.buffers[name].take(rows[:, None] * down + cols * across).astype("float64")


def _extent(operand: Layout, rows: int, cols: int) -> int:
    return operand.ld * (rows if operand.order == "row" else cols)


def _thinned(indices: Array) -> Array:
    return indices[:: -(-len(indices) // _MAX_LINES) or 1]
