"""Runs a kernel on a list of shapes, and turns the failed runs into findings."""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gemmlib.checker import causes, shapes, source_lines
from gemmlib.checker.finding import Finding, shape_text
from gemmlib.checker.report import Report
from gemmlib.checker.shapes import Case
from gemmlib.checker.target import CheckTarget, Failure, RunResult
from gemmlib.core.kernel import Shape
from gemmlib.core.source import Source
from gemmlib.frontend.launch_config import EmptyGrid, NoLaunch
from gemmlib.sim.faults import (
    EndlessLoop,
    KernelAbort,
    KernelFault,
    SourceLocation,
    TooLarge,
    Unsupported,
)

_MAX_FINDINGS = 4  # more are usually the same mistake again


@lru_cache(maxsize=256)
def check_standard_shapes(target: CheckTarget, whole_tiles: bool = False) -> Report:
    """The report on the standard shapes, without advice.

    With `whole_tiles`, a failure at the edges only sets `right_on`.
    """
    whole, ragged = shapes.standard_cases(target)
    report = check_cases(target, whole, [] if whole_tiles else ragged, step=target.multiple_of)
    if whole_tiles and report.ok:
        if not any(_mistake_key(target.run(*case)) for case in ragged):
            return replace(report, shapes=(*report.shapes, *(shape for shape, _ in ragged)))
        if not (right_on := shapes.required_multiples(target)):
            return check_standard_shapes(target)
        report = replace(report, right_on=right_on)
    if report.right_on and not any(map(causes.hides_other_faults, report.findings)):
        # The claim must hold for every count of tiles along k.
        counts = check_cases(target, shapes.k_count_cases(target, report.right_on), [], most=1)
        if not counts.ok:
            return replace(counts, findings=(*counts.findings, *report.findings))
    return report


def first_finding(target: CheckTarget) -> Finding | None:
    """The fault on the first of the standard shapes, which has whole tiles."""
    report = check_cases(target, shapes.standard_cases(target)[0][:1], [], most=1)
    return next(iter(report.findings), None)


def check_cases(
    target: CheckTarget,
    whole: list[Case],
    ragged: list[Case],
    most: int = _MAX_FINDINGS,
    step: Shape = (1, 1, 1),
) -> Report:
    """Stops at the `most`th finding. A failing shape shrinks only to multiples of `step`."""
    tried: list[Shape] = []
    skipped: list[Shape] = []
    findings: dict[Hashable, Finding] = {}
    right_on = unchecked = None
    edges_only = True
    try:
        for case in (*whole, *ragged):
            try:
                failure = target.run(*case)
            except TooLarge:  # a kernel may start far more threads than it needs
                if not tried and case in (*whole[1:], *ragged, *whole[-1:]):
                    raise
                skipped += [case[0]]
                continue
            tried += [case[0]] * (not failure or _mistake_key(failure) is not None)
            if not failure or _mistake_key(failure) in (None, *findings):
                continue
            if not edges_only and isinstance(failure, RunResult):
                continue  # to be expected of a kernel that fails on whole tiles
            edges_only &= case not in whole
            finding = _finding(target, case, failure, case not in whole, step)
            findings[_mistake_key(failure)] = finding
            if causes.hides_other_faults(finding) or len(findings) == most:
                break
        if findings and edges_only and not any(map(causes.has_swapped_grid, findings.values())):
            quick = most == 1 or any(f.kind == "endless_loop" for f in findings.values())
            right_on = target.tile_shape
            with suppress(TooLarge):
                right_on = right_on if quick else shapes.required_multiples(target)
    except (Unsupported, TooLarge) as reason:
        unchecked = str(reason)
    caveats = [f"shapes such as {shape_text(x)}, which take too long to simulate" for x in skipped]
    return Report(
        target.kernel.name, target.dtype, target.arch.name, tuple(tried),
        tuple(findings.values()), (), right_on, unchecked, size_names=target.size_names,
        caveats=tuple(caveats[:1]),
    )  # fmt: skip


def _kind(failure: Failure) -> str:
    if isinstance(failure, KernelFault):
        return failure.kind
    if isinstance(failure, KernelAbort):
        return "failed_assert"
    return "endless_loop" if isinstance(failure, EndlessLoop) else "wrong_result"


def _mistake_key(failure: Failure | None) -> Hashable:
    """Equal for two failures that are the same mistake."""
    if isinstance(failure, NoLaunch) and not isinstance(failure, EmptyGrid):
        return None  # the program never gets to this shape
    return failure and (_kind(failure), getattr(failure, "line", None))


def _finding(
    target: CheckTarget, case: Case, failure: Failure, ragged: bool, step: Shape
) -> Finding:
    shape, scalars = case
    first = causes.FailedRun(shape, scalars, failure)
    user_kernel = target.user_kernel
    # An endless loop takes long to be sure of, and a recompiled kernel long to build at each shape.
    shrinks = not isinstance(failure, EndlessLoop) and not (
        user_kernel and (user_kernel.is_recompiled or user_kernel.only_shape)
    )
    if shrinks:
        wanted = _mistake_key(failure)
        seen: dict[Shape, Failure] = {shape: failure}

        def fails(smaller: Shape) -> bool:
            if smaller not in seen and (outcome := target.run(smaller, scalars)):
                seen[smaller] = outcome
            return _mistake_key(seen.get(smaller)) == wanted

        shape = shapes.shrink_in_steps(shape, step, fails, target.shape_rule)
        failure = seen[shape]

    finding = replace(describe_failure(target, failure, shape), shrunk=shrinks)
    smallest = causes.FailedRun(shape, scalars, failure)
    finding = causes.with_cause(finding, target, first, smallest, ragged)
    if finding.kind == "out_of_bounds" and causes.blames_launch(finding):
        # At a smaller shape the same line may merely lack a guard, which no launch would mend.
        return replace(describe_failure(target, first.failure, first.shape), cause=finding.cause)
    return finding


def describe_failure(target: CheckTarget, failure: Failure, shape: Shape) -> Finding:
    """A failure as it stands, with no cause."""
    if not isinstance(failure, RunResult | NoLaunch):
        place = SourceLocation(failure.file, failure.line)
        if isinstance(failure, KernelFault):
            place = source_lines.access_line(target, failure)
    else:
        launch = source_lines.launch_line(target) if isinstance(failure, NoLaunch) else None
        place = launch or source_lines.store_line(target)
    return Finding(
        _kind(failure), place.line or None, _message(target, failure, shape), "", place.file,
        source_lines.line_text(target, place), shape,
        tuple((block, thread) for block, thread in getattr(failure, "threads", ())), shrunk=False,
        space=getattr(failure, "space", None),
    )  # fmt: skip


def describe_launch_failure(
    failure: KernelFault | KernelAbort | EndlessLoop, source: Source
) -> Finding:
    """`describe_failure`, for a kernel that need not be a product."""
    code = source_lines.line_text_in([source], SourceLocation(failure.file, failure.line))
    return Finding(
        _kind(failure), failure.line or None, _sentence(failure.message), "", failure.file, code,
        None, tuple((block, thread) for block, thread in getattr(failure, "threads", ())),
        space=getattr(failure, "space", None),
    )  # fmt: skip


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:] + "." * (not text.endswith((".", ".)")))


def _message(target: CheckTarget, failure: Failure, shape: Shape) -> str:
    if isinstance(failure, NoLaunch):
        return f"{str(failure)[0].upper()}{str(failure)[1:]}."
    if not isinstance(failure, RunResult):
        if not target.user_kernel:
            return _sentence(failure.message)

        def own_name(buffer: re.Match[str]) -> str:  # the workspace stands in for a reader's C
            return f"of {target.name_of(buffer[1].replace('workspace', 'c'))} in global"

        return _sentence(re.sub(r"of (a|b|c|workspace) in global", own_name, failure.message))
    row, col = np.argwhere(failure.wrong)[0]
    factors = [
        f"{name} = {value:g}"
        for name, value in zip(("alpha", "beta"), failure.scalars, strict=True)
        if not target.user_kernel or name in target.user_kernel.roles
    ]
    scaled = f"with {' and '.join(factors)}, " if factors else ""
    return (
        f"At {shape_text(shape)}, {scaled}"
        f"{target.name_of('c')}[{row}, {col}] is {failure.result[row, col]:.8g} and should be "
        f"{failure.exact[row, col]:.8g}."
    )
