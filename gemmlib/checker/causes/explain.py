"""Chooses the evidence to look for, for each kind of failure, and adds the cause to a finding."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gemmlib.checker import source_lines
from gemmlib.checker.causes import repairs, trace_evidence, value_evidence
from gemmlib.checker.causes.experiments import FAULT_IS_GONE, Change, cause_by_experiment
from gemmlib.checker.causes.reruns import FailedRun, GemmRerunner, LaunchRerunner
from gemmlib.checker.causes.source_edits import EditableSource, LaunchEdit, source_file
from gemmlib.checker.causes.typos import Scope, typo_fixes
from gemmlib.checker.finding import Finding, OutputMap, shape_text
from gemmlib.checker.target import CheckTarget, Failure, RunResult
from gemmlib.core.plan import Launch
from gemmlib.frontend.launch_config import EmptyGrid
from gemmlib.sim.faults import (
    EndlessLoop,
    KernelFault,
    SimulationError,
    main_location,
)

# What experiments may cost, in about milliseconds. A kernel has one wrong result at most, but
# often a missing guard on each of several lines.
_RESULT_BUDGET, _FAULT_BUDGET, _EDGE_BUDGET = 2400, 1400, 500


def with_cause(
    finding: Finding, target: CheckTarget, first: FailedRun, smallest: FailedRun, ragged: bool
) -> Finding:
    """`finding` with its cause, a race's other line, and the map of wrong outputs.

    Args:
        finding: it describes `smallest`.
        first: the run that showed the fault, before its shape was shrunk.
        ragged: the first run's shape is not made of whole tiles.
    """
    failure = smallest.failure
    if isinstance(first.failure, RunResult):  # a pattern shows better before shrinking
        rerunner = GemmRerunner(target, first, ragged, _RESULT_BUDGET)
        finding = _with_result_cause(finding, rerunner, first.failure)
        if not isinstance(failure, EmptyGrid):
            return finding
    if isinstance(failure, EmptyGrid):
        # Shrinking may have led from another fault to this one, whose message says all.
        if finding.cause and not finding.cause.startswith(repairs.ROUNDED_DOWN):
            finding = replace(finding, cause=f"at {shape_text(first.shape)}, {finding.cause}")
        return _moved_to_launch(finding, target)
    rerunner = GemmRerunner(
        target, first, ragged, _EDGE_BUDGET if _at_edge(failure, ragged) else _FAULT_BUDGET
    )
    scope: Scope = "guards first" if ragged else "indices first"
    cause = _remedy(failure) or _cause_by_changes(rerunner, finding.file, scope)
    if not cause and isinstance(failure, KernelFault):
        cause = _cause_by_trace(rerunner, smallest, failure)
    return _with_other_line(replace(finding, cause=cause), failure, rerunner.launch)


def with_launch_cause(
    finding: Finding, failure: Failure, launch: Launch, rerun: Callable[[Launch], Failure | None]
) -> Finding:
    """`with_cause`, for a kernel that need not be a matrix product.

    `rerun` runs another launch on copies of the same arguments.
    """

    def candidates(failure: Failure, before: LaunchEdit) -> Iterator[Change]:
        # With no right result to compare with, a change proves nothing by merely passing.
        reached = (*getattr(failure, "stack", ()), *getattr(failure, "other_stack", ()))
        code = EditableSource(before(launch), finding.file, reached)
        yield from (change for change in _repairs(code, failure) if change.proof != "right")
        if isinstance(failure, KernelFault) and _overruns(failure, "shared"):
            yield from repairs.enlarge_array(code, failure)  # a stray read would still be caught

    cause = _remedy(failure) or cause_by_experiment(
        LaunchRerunner(launch, rerun), failure, candidates
    )
    if not cause and isinstance(failure, KernelFault) and _overruns(failure, "local"):
        cause = trace_evidence.local_overrun_cause(
            EditableSource(launch, finding.file, failure.stack), failure
        )
    return _with_other_line(replace(finding, cause=cause), failure, launch)


def is_proven_by_repair(finding: Finding) -> bool:
    """Whether a small change to the kernel's source, and not to its launch, made it pass."""
    return finding.cause.endswith(f"{FAULT_IS_GONE}.") and not blames_launch(finding)


def blames_launch(finding: Finding) -> bool:
    cause = re.sub(r"^at [\d× ]+, ", "", finding.cause)
    return cause.startswith((*repairs.LAUNCH_CAUSE_PREFIXES, "the launch"))


def hides_other_faults(finding: Finding) -> bool:
    """Whether further shapes would only show this fault again, or would take very long."""
    return finding.kind == "endless_loop" or has_swapped_grid(finding)


def has_swapped_grid(finding: Finding) -> bool:
    return repairs.SWAPPED_GRID in finding.cause


def _with_result_cause(finding: Finding, rerunner: GemmRerunner, run: RunResult) -> Finding:
    stores = trace_evidence.StoreTrace(rerunner, run)
    outputs = OutputMap(rerunner.failed.shape, run.wrong.astype(np.int8) + stores.missed)
    cause = (
        stores.cause(run) if stores.missed.all() else value_evidence.complete_cause(rerunner, run)
    )
    if not cause:
        terms, at_edges = (
            value_evidence.sum_terms_cause(run),
            rerunner.ragged or stores.missed.any(),
        )
        scope: Scope = "counts" if terms else "guards first" if at_edges else "indices first"
        changed = _cause_by_changes(rerunner, finding.file, scope)
        cause = changed or stores.cause(run) or terms
        cause = cause or value_evidence.misplaced_outputs_cause(rerunner.target, run)
    if cause.startswith(repairs.LAUNCH_CAUSE_PREFIXES):
        finding = _moved_to_launch(finding, rerunner.target)
    return replace(finding, cause=cause, outputs=outputs)


def _moved_to_launch(finding: Finding, target: CheckTarget) -> Finding:
    """The finding, pointing at the launch's line if the launch was read from the file."""
    place = source_lines.launch_line(target)
    if not place or not target.user_kernel or not target.user_kernel.launch_is_read:
        return finding
    return replace(
        finding, file=place.file, line=place.line, code=source_lines.line_text(target, place)
    )


def _remedy(failure: Failure) -> str:
    """The simulator's own remedy for the rule that was broken, as a lower-case clause."""
    remedy = isinstance(failure, KernelFault) and failure.remedy
    return re.sub(r"^[A-Z]\B(?![A-Z])|^A\b", lambda first: first[0].lower(), remedy or "")


def _overruns(fault: KernelFault, space: str) -> bool:
    return (fault.kind, fault.space) == ("out_of_bounds", space) and (fault.offset or 0) > 0


def _at_edge(failure: Failure, ragged: bool) -> bool:
    in_global = isinstance(failure, KernelFault) and failure.space == "global"
    return ragged and in_global and getattr(failure, "kind", "") != "race"


def _cause_by_changes(rerunner: GemmRerunner, file: str, scope: Scope) -> str:
    reached = {place for each in rerunner.instructions for place in each.stack}
    reads_grid = any("%nctaid" in str(each.operands) for each in rerunner.instructions)

    def candidates(failure: Failure, before: LaunchEdit) -> Iterator[Change]:
        code, edge = (
            EditableSource(before(rerunner.launch), file, reached),
            _at_edge(failure, rerunner.ragged),
        )
        yield from _repairs(code, failure)
        if not edge and (isinstance(failure, RunResult) or _indexes_wrongly(failure)):
            yield from repairs.change_grid(rerunner.launch, reads_grid, rerunner.ragged)
        if isinstance(failure, RunResult | EndlessLoop) or _indexes_wrongly(failure):
            looping = isinstance(failure, EndlessLoop)
            fault = failure if isinstance(failure, SimulationError) else None
            yield from typo_fixes(code, fault, "tests" if edge or looping else scope)

    return cause_by_experiment(rerunner, rerunner.failed.failure, candidates)


def _indexes_wrongly(failure: Failure) -> bool:
    """Whether a wrong index could have caused the failure."""
    if not isinstance(failure, KernelFault):
        return False
    return (
        failure.kind in ("race", "out_of_bounds", "uninitialized") and failure.space != "register"
    )


def _repairs(code: EditableSource, failure: Failure) -> Iterator[Change]:
    if isinstance(failure, RunResult):
        yield from (
            *repairs.zero_fill_tile(code),
            *repairs.reset_accumulator(code),
            *repairs.remove_early_return(code),
        )
    elif isinstance(failure, EndlessLoop):
        yield from repairs.fix_loop_counter(code, failure)
    elif isinstance(failure, KernelFault):
        match failure.kind, failure.space:
            case "race", _ if failure.rule == "copy_in_flight":
                yield from (
                    *repairs.fix_copy_wait(code, failure),
                    *repairs.add_stage(code, failure),
                )
            case "race", _:
                if len({thread.block for thread in failure.threads}) == 1:
                    yield from (
                        *repairs.add_barrier(code, failure),
                        *repairs.make_branch_uniform(code, failure),
                    )
                yield from (
                    *repairs.add_stage(code, failure),
                    *repairs.make_add_atomic(code, failure),
                )
            case "divergent_barrier", _:
                yield from (
                    *repairs.remove_early_return(code, "gone"),
                    *repairs.make_branch_uniform(code, failure),
                )
            case "uninitialized", "shared":
                yield from (*repairs.zero_fill_tile(code), *repairs.remove_early_return(code))
            case "uninitialized", _:
                yield from repairs.initialize_variable(code)
            case "out_of_bounds", "shared" | "local":
                yield from repairs.enlarge_array(code, failure)
            case "misaligned", "shared":
                yield from repairs.align_rows(code, failure)


def _cause_by_trace(rerunner: GemmRerunner, failed: FailedRun, fault: KernelFault) -> str:
    if (fault.kind, fault.space) == ("race", "global"):
        return trace_evidence.global_race_cause(fault, rerunner.instructions)
    if (fault.kind, fault.space) == ("uninitialized", "shared"):
        return trace_evidence.unset_shared_cause(rerunner, failed, fault)
    if (fault.kind, fault.space) == ("uninitialized", "local"):
        code = EditableSource(rerunner.launch, main_location(fault.stack).file, fault.stack)
        return trace_evidence.unshared_tile_cause(code, fault)
    if fault.access == "write" and fault.space == "global" and fault.array in ("a", "b"):
        return (
            f"the kernel stores to {rerunner.target.name_in_prose(fault.array)}, which is an input."
        )
    return trace_evidence.edge_cause(rerunner, failed, fault)


def _with_other_line(finding: Finding, failure: Failure, launch: Launch) -> Finding:
    if not isinstance(failure, KernelFault) or not failure.other_stack:
        return finding
    source, other = launch.program.source, main_location(failure.other_stack)
    text = source.files.get(source_file(source, other.file) or "", "").split("\n")
    code = "".join(text[other.line - 1 : other.line]).strip()
    return replace(finding, other_line=other.line, other_code=code)
