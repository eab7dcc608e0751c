"""Chooses the shapes on which a kernel is run, and narrows a failure down to a small one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice
from math import lcm, prod

from gemmlib.checker.target import (
    ADDED,
    NEGATIVE_BETA,
    PLAIN,
    SCALED,
    SMALL_VOLUME,
    ZERO_BETA,
    CheckTarget,
    Scalars,
)
from gemmlib.core.kernel import Shape
from gemmlib.frontend.launch_config import NoLaunch
from gemmlib.frontend.shape_rule import ShapeRule, size_of
from gemmlib.frontend.tile_shape import k_step

Case = tuple[Shape, Scalars]

_MAX_VOLUME = 2**23  # m · n · k, for the cases with many blocks or many tiles along k
_MAX_K_TILES = 10


def whole_tile_cases(tile_shape: Shape) -> list[Case]:
    """Several tiles along each axis, with more rows than columns as well as fewer."""
    m, n, k = tile_shape
    return [((2 * m, 3 * n, k), PLAIN), ((2 * m, n, 2 * k), SCALED)]


def ragged_cases(tile_shape: Shape) -> list[Case]:
    """One edge at a time, all at once, rows that keep vectors aligned, and tiny shapes."""
    m, n, k = tile_shape
    shapes = [
        (m + 1, n, k), (m, n + 1, k), (m, n, k + 1),
        (m + 3, 2 * n + 7, k // 2 + 5), (m + 4, n + 16, 16 + 32 * (k <= 16)),
        (3, 5, 7), (1, 1, 1),
    ]  # fmt: skip
    return list(zip(shapes, cycle((SCALED, PLAIN, ADDED, NEGATIVE_BETA))))


def standard_cases(target: CheckTarget) -> tuple[list[Case], list[Case]]:
    """The cases of whole tiles and the ragged ones, as far as the kernel takes them."""
    kernel, tile = target.user_kernel, target.tile_shape
    whole, ragged = whole_tile_cases(tile), ragged_cases(tile)
    if not kernel:
        return whole, ragged
    if target.is_too_large:
        return [], []
    has_factors = "alpha" in kernel.roles or "beta" in kernel.roles
    factors = [SCALED, NEGATIVE_BETA, ZERO_BETA, ADDED] * has_factors
    is_fixed = kernel.has_fixed_sizes and kernel.own_size  # it has no edges but those of that size
    size = kernel.only_shape or (kernel.own_size if is_fixed else None)
    if size and prod(size) <= SMALL_VOLUME:
        return [(size, scalars) for scalars in (PLAIN, *factors)], []
    if kernel.shape_rule.tied:  # a long k would make all three sizes long
        ragged = [case for case in ragged if max(case[0]) <= max(3 * tile[0], 20)]
        if prod(tile) > 2**16:
            whole = [((2 * tile[0], 2 * tile[1], tile[2]), PLAIN), (tile, SCALED)]
    whole += [(tile, scalars) for scalars in factors[1:]]
    whole += [(shape, PLAIN) for shape in _many_blocks(target)]
    if is_fixed:
        return _accepted(target, whole), []
    if kernel.site and not kernel.shape_rule.tied:  # spare blocks hide exchanged axes on others
        ragged += [((1, 2 * tile[1] + 1, 1), PLAIN), ((2 * tile[0] + 1, 1, 1), PLAIN)]
    steps = _size_steps(target)
    ragged = [(_rounded_up(shape, steps), scalars) for shape, scalars in ragged]
    ragged += [(_rounded_up((tile[0] + 1, tile[1] + 1, tile[2]), steps), x) for x in factors[2:3]]
    for case in k_count_cases(target, steps):
        is_whole = not any(size % step for size, step in zip(case[0], tile, strict=True))
        (whole if is_whole else ragged).append(case)
    return _accepted(target, whole), _accepted(target, ragged)


def k_count_cases(target: CheckTarget, steps: Shape) -> list[Case]:
    """Each count of tiles along k up to ten, with and without a tail, at multiples of `steps`.

    A pipeline's prologue, its epilogue and its ring of stages each depend on that count.
    """
    kernel, (m, n, k) = target.user_kernel, target.tile_shape
    if not kernel or kernel.is_recompiled:
        return []
    is_tiled = kernel.code.words & {"__shared__", "wmma"}
    step = lcm(k_step(kernel, dict(target.tiles)) or (min(k, 16) if is_tiled else 1), steps[2])
    depths = (i * step + tail for i in range(1, _MAX_K_TILES + 1) for tail in (0, step // 2 + 1))
    shapes = (
        target.shape_rule.with_size((m, n, k), "k", depth + -depth % steps[2])
        for depth in depths
        if depth + -depth % steps[2] <= (_MAX_K_TILES + 1) * step
    )
    most = SMALL_VOLUME if target.shape_rule.tied else 2 * _MAX_VOLUME
    return _accepted(target, ((shape, PLAIN) for shape in shapes if prod(shape) <= most))


def _accepted(target: CheckTarget, cases: Iterable[Case]) -> list[Case]:
    fitted = dict.fromkeys((target.fit(shape), scalars) for shape, scalars in cases)
    return [case for case in fitted if not target.refusal(case[0])]


def _rounded_up(shape: Shape, steps: Shape) -> Shape:
    m, n, k = (size + -size % step for size, step in zip(shape, steps, strict=True))
    return m, n, k


def _size_steps(target: CheckTarget) -> Shape:
    """The smallest multiples of m, n and k that the file's conditions and asserts accept."""
    rule, tile = target.shape_rule, target.tile_shape
    has_asserts = target.asserts_refuse and "assert" in target.user_kernel.code.words  # type: ignore[union-attr]

    def accepts(axis: str, step: int) -> bool:
        shape = rule.with_size(tile, axis, size_of(axis, tile) + step)
        if target.refusal(shape):
            return False
        return not has_asserts or type(target.run(shape, PLAIN)) is not NoLaunch

    m, n, k = (
        next((x for x in range(1, size) if size % x == 0 and accepts(axis, x)), size)
        for axis, size in zip("mnk", tile, strict=True)
    )
    return m, n, k


def _many_blocks(target: CheckTarget) -> Iterator[Shape]:
    """Blocks are often taken in groups of 4, 8 or 16, and the last group is then short."""
    m, n, k = target.tile_shape
    if not target.user_kernel or not any(target.user_kernel.tile(dict(target.tiles))):
        return
    for tall in (True, False):
        shapes = (
            target.fit((many * m, few * n, k) if tall else (few * m, many * n, k))
            for many, few in ((19, 3), (19, 2), (11, 2), (9, 2), (5, 2))
        )
        yield from islice((each for each in shapes if prod(each) <= _MAX_VOLUME), 1)


def small_shape_with_same_edges(shape: Shape, tile_shape: Shape) -> Shape:
    """A small shape whose edges cut the tiles just where those of `shape` do.

    Sizes that are equal stay so, since a kernel that mixes them up is then right.
    """
    pairs = list(zip(shape, tile_shape, strict=True))
    steps = [lcm(*(step for other, step in pairs if other == size)) for size in shape]
    steps = steps if prod(steps) <= SMALL_VOLUME else list(tile_shape)
    m, n, k = (min(size, step + size % step) for size, step in zip(shape, steps, strict=True))
    return m, n, k


def shrink_in_steps(
    shape: Shape, step: Shape, fails: Callable[[Shape], bool], rule: ShapeRule
) -> Shape:
    """Shrink m, n and k in turn by bisection, among multiples of `step`, while `fails` holds."""
    m, n, k = map(min, shape, step)
    if fails(smallest := rule.fit((m, n, k))):
        return smallest
    for axis in rule.free_axes:
        size, unit = size_of(axis, shape), size_of(axis, step)
        passing, failing = 0, -(-size // unit)
        while failing - passing > 1:
            middle = (passing + failing) // 2 if passing else 1
            if fails(rule.with_size(shape, axis, middle * unit)):
                failing = middle
            else:
                passing = middle
        shape = rule.with_size(shape, axis, min(failing * unit, size))
    return shape


def required_multiples(target: CheckTarget) -> Shape | None:
    """What m, n and k must be multiples of, for a kernel that is right on whole tiles.

    None if it handles edges after all, and fails on some counts of whole tiles.
    """
    tile, rule = target.tile_shape, target.shape_rule
    steps = dict.fromkeys("mnk", 1)

    def passes(axis: str, *sizes: int) -> bool:
        return not any(target.run(rule.with_size(tile, axis, size)) for size in sizes)

    for axis in rule.free_axes:
        size = size_of(axis, tile)
        step = 1 if passes(axis, size + 1, 1) else size
        for prime, count in Counter(_primes(step)).items():
            while count and passes(axis, size + step // prime, step // prime):
                step, count = step // prime, count - 1
        if step >= 8 and passes(axis, step - 1, 2 * step - 1):
            return None
        steps |= dict.fromkeys(rule.tied if axis in rule.tied else axis, step)
    # Each axis was tried alone, so the claim holds only if they work together too.
    m, n, k = found = steps["m"], steps["n"], steps["k"]
    together = tile[0] + m, tile[1] + n, tile[2] + k
    return tile if max(found) == 1 or target.run(together) or target.run(found) else found


def _primes(number: int) -> Iterator[int]:
    for prime in range(2, number + 1):
        while number % prime == 0:
            number //= prime
            yield prime
