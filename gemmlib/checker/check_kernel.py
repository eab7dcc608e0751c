"""`check`: runs every stage of the check on one kernel."""

from dataclasses import replace
from math import prod
from typing import Any

from gemmlib.analysis.tracing import default_dtype
from gemmlib.checker import causes, numerical_advice, source_lines
from gemmlib.checker.batch_check import check_batch
from gemmlib.checker.finding import UNWRITTEN, shape_text
from gemmlib.checker.full_size import check_full_size, passes_sample, revealing_depth
from gemmlib.checker.host_checks import HostChecks
from gemmlib.checker.inference.launch_candidates import GUESSED_LAUNCH, LAUNCH_FLAGS
from gemmlib.checker.performance_advice import performance_advice
from gemmlib.checker.register_arrays import stray_index
from gemmlib.checker.report import Report
from gemmlib.checker.shape_checks import check_standard_shapes, first_finding
from gemmlib.checker.target import CheckTarget
from gemmlib.checker.time_limit import KERNEL_SECONDS, time_limit
from gemmlib.compiler import build
from gemmlib.core.kernel import Kernel, Shape
from gemmlib.dispatch.backends import target_arch
from gemmlib.errors import CompileError
from gemmlib.families.registry import find_kernel
from gemmlib.frontend.compile_limits import require_bounded_compilation
from gemmlib.frontend.host.values import dependencies
from gemmlib.frontend.roles import ROW_MAJOR
from gemmlib.frontend.user_kernel import UserKernel
from gemmlib.sim.faults import TooLarge, Unsupported

_LARGE_SIDE = 4096  # of C, for a file that gives no size. `gemmlib bench` uses it too.
_UNCOVERED = f"the grid that gemmlib guessed leaves out a part of C. {LAUNCH_FLAGS}"


def check(
    kernel: str | Kernel,
    *,
    dtype: Any = None,
    arch: str | int | None = None,
    whole_tiles: bool = False,
    **tiles: Any,
) -> Report:
    """Run a kernel on the simulator, on whole, ragged and tiny shapes, and report its faults.

    The report's `verdict` is "right", "wrong" or "not checked".

    Args:
        kernel: a name from `kernels()`, or a `Kernel` such as `Kernel.from_file` gives.
        dtype: the type of A and B. By default float32, or else the kernel's usual one.
        arch: the architecture to simulate, such as "sm_75". By default the GPU's, or else sm_80.
        whole_tiles: accept a kernel that fails only where its tiles do not divide m, n and k.
            The size with which its own file runs it must still be right.
        **tiles: as for `gemm`.

    Raises:
        CompileError: if the kernel does not compile. Faults at run time never raise.
    """
    found = find_kernel(kernel)
    problem = found.dense_problem(256, 256, 256, default_dtype(found) if dtype is None else dtype)
    target = CheckTarget.of(found, problem, tiles, target_arch(arch, found))
    return check_target(target, whole_tiles)


def check_target(target: CheckTarget, whole_tiles: bool = False, advise: bool = True) -> Report:
    """The whole of `check`, for a target whose types, tiles and architecture are chosen.

    For a grader, the target can keep C full of NaN (`clears_c`), name an epilogue (`expected`) and
    excuse some shapes (`multiple_of`). Without `advise`, the report has no advice on speed.
    """
    kernel = target.user_kernel
    with time_limit(KERNEL_SECONDS, "kernel"):
        try:
            if kernel:
                report = _check_user_kernel(target, kernel, whole_tiles)
            else:
                report = check_standard_shapes(target, whole_tiles)
            if advise and (report.ok or report.right_on) and not target.is_too_large:
                report = replace(report, advice=(*report.advice, *performance_advice(target)))
        except (Unsupported, TooLarge) as reason:
            report = _not_checked(_empty_report(target), str(reason))
    if not kernel:
        return report
    said, roles = kernel.provenance, kernel.roles
    pairs = zip("abc", ROW_MAJOR if roles.is_self_product else roles.orders, strict=True)
    return replace(
        report, read=said.read, assumed=said.assumed, guessed=said.guessed,
        caveats=tuple(dict.fromkeys((*said.caveats, *report.caveats))), own_size=kernel.own_size,
        size_names=target.size_names, self_product=roles.self_product_text,
        column_major=tuple(roles[role].name for role, order in pairs if order == "col"),
    )  # fmt: skip


def _check_user_kernel(target: CheckTarget, kernel: UserKernel, whole_tiles: bool) -> Report:
    program = kernel.program(None, dict(target.tiles))
    require_bounded_compilation(program, target.arch, kernel.code.text)
    build.binary(program, target.arch)  # a compile error is reported as the file stands
    host = HostChecks(target) if kernel.site else None
    if host and (error := host.launch_error()):
        report = replace(_empty_report(target), findings=(error,))
        return _not_checked(report, error.message) if kernel.provenance.guessed else report
    _require_launchable(target)
    narrow = numerical_advice.narrow_sum(target)
    # Without a whole run, nothing tells the rounding of a narrow sum from a fault.
    is_exact = bool(narrow) or (target.is_too_large and numerical_advice.may_sum_narrowly(target))
    # A program that passes its own asserts has said which sizes it is for.
    target = replace(target, integer_data=is_exact, asserts_refuse=bool(kernel.own_size))
    whole_tiles |= target.asserts_refuse and target.asserts_multiples
    if doubt := _unresolved_doubt(target, kernel):
        race = kernel.provenance.summed_by and _missing_barrier(target, kernel)
        return race or _not_checked(_empty_report(target), doubt)
    report = _with_full_size(check_standard_shapes(target, whole_tiles), target, kernel)
    if report.ok and kernel.roles.has_batch and kernel.host:
        report = replace(report, findings=tuple(check_batch(target)))
    if (report.ok or report.right_on) and not target.is_too_large:
        advice = filter(None, (narrow, numerical_advice.reads_c(target)))
        report = replace(report, advice=tuple(advice))
    report = _without_blame_on_guesses(_with_index_check(report, target), target, host)
    report = _with_host_checks(report, kernel, host) if host else report
    if not report.findings and kernel.provenance.unread_launch:
        return _not_checked(report, kernel.provenance.unread_launch)
    if report.ok and not report.shapes and not report.at_own_size:
        return _not_checked(report, "the file launches it at none of the shapes that were tried.")
    is_unlaunched_z = (
        "blockIdx.z" in kernel.code.functions and GUESSED_LAUNCH in kernel.provenance.guessed
    )
    if "one" in kernel.roles or (is_unlaunched_z and not kernel.roles.has_batch):
        report = replace(
            report, caveats=(*report.caveats, "more than one product or slice along z")
        )
    return report


def _empty_report(target: CheckTarget) -> Report:
    return Report(target.kernel.name, target.dtype, target.arch.name, ())


def _not_checked(report: Report, reason: str) -> Report:
    return replace(
        report, findings=(), advice=(), right_on=None, at_own_size=None, unchecked=reason
    )


def _unresolved_doubt(target: CheckTarget, kernel: UserKernel) -> str:
    """The kernel's doubt, unless it passes on whole tiles as it is, or after a small repair."""
    if not (doubt := kernel.provenance.doubt):
        return ""
    if target.is_too_large:
        finding = check_full_size(target, target.tile_shape, explain=False).finding
        return doubt if finding else ""
    finding = first_finding(target)
    return doubt if finding and not causes.is_proven_by_repair(finding) else ""


def _missing_barrier(target: CheckTarget, kernel: UserKernel) -> Report | None:
    """A race in shared memory under the file's own launch. It is a fault whatever C means."""
    if not kernel.launch_is_read or kernel.provenance.guessed or target.is_too_large:
        return None
    finding = first_finding(target)
    if not finding or (finding.kind, finding.space) != ("race", "shared"):
        return None
    caveats = (kernel.partial_sums_caveat,)
    return replace(_empty_report(target), findings=(finding,), caveats=caveats)


def _with_index_check(report: Report, target: CheckTarget) -> Report:
    """`report`, led by any index outside a thread's own array, which explains other faults too."""
    if report.unchecked or any(each.kind == "endless_loop" for each in report.findings):
        return report
    try:
        finding = stray_index(target, ragged=not report.right_on)
    except (CompileError, Unsupported, TooLarge):
        return replace(report, caveats=(*report.caveats, "the indices of a thread's own arrays"))
    if not finding or any(
        x.kind == finding.kind and x.line == finding.line for x in report.findings
    ):
        return report
    return replace(
        report, findings=(finding, *report.findings), advice=(), right_on=None, at_own_size=None
    )


def _without_blame_on_guesses(
    report: Report, target: CheckTarget, host: HostChecks | None
) -> Report:
    """`report`, or "not checked" if its first finding may be due to what gemmlib put in."""
    if not report.findings:
        return report
    first, kernel = report.findings[0], target.user_kernel
    assert kernel
    if not (report.right_on or causes.is_proven_by_repair(first) or kernel.ignores_output):
        if kernel.provenance.doubt:
            return _not_checked(report, kernel.provenance.doubt)
        is_unwritten = first.outputs and (first.outputs.states == UNWRITTEN).any()
        if is_unwritten and GUESSED_LAUNCH in kernel.provenance.guessed and not kernel.site:
            return _not_checked(report, _UNCOVERED)
        own = kernel.has_fixed_sizes and kernel.site and kernel.own_size
        if own and first.shape and first.shape != own and passes_sample(target, own):
            reason = (
                f"its first and last blocks are right at its own size, {shape_text(own)}. It fails "
                f"on line {first.line} when gemmlib compiles it for {shape_text(first.shape)}, "
                "which its file never does."
            )
            return _not_checked(report, reason)
    overruns = (first.kind, first.space) == ("out_of_bounds", "global")
    if overruns and host and (padded := host.padded_operand()):
        reason = (
            f"line {first.line} goes past the end of a matrix, but the program allocates more for "
            f"{padded} than its matrix takes, and gemmlib does not know what that padding holds."
        )
        return _not_checked(report, reason)
    return report


def _with_host_checks(report: Report, kernel: UserKernel, host: HostChecks) -> Report:
    if report.unchecked:  # the roles of its parameters may not be what they seem
        return report
    findings = host.findings()
    if any(each.kind == "reads_c" for each in report.advice) and "beta" not in kernel.roles:
        findings += filter(None, [host.uncleared_output()])
    report = replace(report, caveats=(*report.caveats, *host.caveats))
    if not findings:
        if report.ok and (name := host.mislabelled_copy()):
            reason = (
                f"the kernel is right, but the last argument of a cudaMemcpy of {name} names a "
                "direction that its pointers do not have. CUDA may refuse that copy, or make it "
                "anyway. Correct the direction, or write cudaMemcpyDefault."
            )
            return _not_checked(report, reason)
        return report
    return replace(report, findings=(*findings, *report.findings), right_on=None, at_own_size=None)


def _with_full_size(report: Report, target: CheckTarget, kernel: UserKernel) -> Report:
    """`report`, with how the kernel does at its program's own size, or else at a large one."""
    if report.unchecked or any(each.kind == "endless_loop" for each in report.findings):
        return report
    if own := kernel.own_size:
        report = _with_size(report, target, own, f"At the program's own size, {shape_text(own)},")
    elif target.is_too_large and (only := kernel.only_shape):
        report = _with_size(report, target, only, f"At {shape_text(only)},")
    origins = dependencies(kernel.host.origins if kernel.host else ())
    has_other_sizes = not kernel.only_shape and (not own or any(each.varies for each in origins))
    # The claim that only the edges fail must hold at a large size too.
    if has_other_sizes and (report.ok or report.right_on):
        k = min(revealing_depth(target), _LARGE_SIDE)
        shapes = (_LARGE_SIDE, _LARGE_SIDE, k), (_LARGE_SIDE, _LARGE_SIDE * 3 // 4, k)
        larger = [target.fit(_multiple_near(each, target.tile_shape)) for each in shapes]
        large = next((each for each in larger if not target.refusal(each)), larger[0])
        report = _with_size(report, target, large, f"At {shape_text(large)},")
    return report


def _multiple_near(shape: Shape, tile: Shape) -> Shape:
    m, n, k = (max(size // step, 1) * step for size, step in zip(shape, tile, strict=True))
    return m, n, k


def _with_size(report: Report, target: CheckTarget, size: Shape, opening: str) -> Report:
    kernel = target.user_kernel
    assert kernel
    if reason := target.refusal(size):
        return replace(
            report, caveats=(*report.caveats, f"the size {shape_text(size)}, as {reason}")
        )
    result = check_full_size(target, size, explain=report.ok)
    is_own_launch = kernel.launch_is_read or (kernel.site and size == kernel.own_size)
    if result.is_uncovered and GUESSED_LAUNCH in kernel.provenance.guessed and not is_own_launch:
        return _not_checked(report, _UNCOVERED)
    opening += " for one product of the batch," * kernel.roles.has_batch
    report = replace(report, at_own_size=f"{opening} {result.summary}.")
    if not result.finding:
        if result.is_complete:
            return report
        if target.is_too_large:
            return _not_checked(report, f"its one size is too large to simulate: {result.summary}.")
        return replace(
            report, caveats=(*report.caveats, f"that its grid covers C at {shape_text(size)}")
        )
    if report.findings and (result.at_edge or not report.right_on):
        return report
    right_on = report.right_on if result.at_edge else None
    return replace(report, findings=(result.finding, *report.findings), right_on=right_on)


def _require_launchable(target: CheckTarget) -> None:
    """The simulator runs PTX, which has no limit on registers or on shared arrays."""
    launch, arch = source_lines.main_launch(target, target.tile_shape), target.arch
    code, threads = build.binary(launch.program, arch), prod(launch.block)
    shared = code.shared_bytes + launch.shared_bytes
    if not arch.resident_blocks(threads, code.registers, shared):
        raise CompileError(
            f"{target.kernel.name} cannot be launched on {arch.name}: {threads} threads with "
            f"{code.registers} registers each and {shared:,} bytes of shared memory do not fit one "
            f"SM. Use a smaller block or tile, or add __launch_bounds__({threads})."
        )
