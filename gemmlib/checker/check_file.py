"""Runs `check` on every kernel of a file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath

from gemmlib.checker.check_kernel import check
from gemmlib.checker.compile_errors import certain_error
from gemmlib.checker.finding import Finding
from gemmlib.checker.inference.interpretation import NotAProduct
from gemmlib.checker.inference.launch_candidates import GUESSED_LAUNCH
from gemmlib.checker.inference.options import Options
from gemmlib.checker.load_file import FileKernel, no_product_error, read_file
from gemmlib.checker.project_files import in_project
from gemmlib.checker.report import Report
from gemmlib.checker.time_limit import FILE_SECONDS, time_limit
from gemmlib.errors import CompileError
from gemmlib.frontend.compile_limits import first_error
from gemmlib.frontend.parsing.translation_unit import SourceError

_SEVERITY = ("right", "not checked", "wrong")


def check_launches(found: FileKernel, whole_tiles: bool) -> Iterator[Report]:
    """One report for each template instance of a kernel. Of several launches, the worst counts."""
    options = found.options
    for name in dict.fromkeys(each.name for each in found.kernels):
        reports = []
        for kernel in (each for each in found.kernels if each.name == name):
            reports.append(
                check(kernel, dtype=options.dtype, arch=options.arch, whole_tiles=whole_tiles)
            )
            if reports[-1].findings and not reports[-1].right_on:
                break
        yield max(reports, key=lambda each: (_SEVERITY.index(each.verdict), not each.right_on))


def check_file(
    path: Path, options: Options, whole_tiles: bool, others: list[str]
) -> Iterator[Report]:
    """Yield a report for each matrix product of a file as it is finished, and always one or more.

    Whatever cannot be read or compiled gets a report that says so. The names of the kernels that
    do other work are added to `others`.
    """
    options = replace(options, allows_self_product=True)
    with time_limit(FILE_SECONDS, "file"):
        try:
            file = read_file(path, options)
        except (CompileError, ValueError, TypeError, RecursionError) as error:
            yield _error_report(path.name, error)
            return
        others += file.others
        for found in file.products:
            reports = _reports(found, whole_tiles)
            if not (first := next(reports, None)):
                others.append(found.function)
            elif again := _with_more_context(path, found, first, whole_tiles):
                yield from again
            else:
                yield from chain([first], reports)
        yield from (_error_report(name, error) for name, error in file.unreadable.items())
        if len(others) == len(file.others) + len(file.products) and not file.unreadable:
            yield _error_report(path.name, no_product_error(tuple(others)))
            others.clear()


def _reports(found: FileKernel, whole_tiles: bool) -> Iterator[Report]:
    """`check_launches`, with a report in place of an error. Nothing, if it is no product."""
    try:
        yield from check_launches(found, whole_tiles)
    except NotAProduct:
        return
    except (CompileError, ValueError, TypeError) as error:
        parsed = found.launches[0]
        was_stopped = isinstance(error, CompileError) and not first_error(error)
        certain = None if was_stopped else certain_error(parsed)
        yield _error_report(found.function, certain or error, parsed.unit.missing_text)


def _with_more_context(
    path: Path, found: FileKernel, first: Report, whole_tiles: bool
) -> list[Report]:
    """Better reports on a kernel that got no verdict, or failed on whole tiles under a guess."""
    has_launch = any(each.site for each in found.launches)
    is_blamed_on_guess = not has_launch and GUESSED_LAUNCH in first.guessed and not first.right_on
    if first.ok or (first.findings and not is_blamed_on_guess):
        return []
    if again := _in_project(path, found, whole_tiles):
        return again
    return [] if first.findings else _with_borrowed_launch(found, whole_tiles)


def _with_borrowed_launch(found: FileKernel, whole_tiles: bool) -> list[Report]:
    """The kernel's report under a launch of another kernel, if it passes whole tiles with that."""
    for parsed in found.borrowed:
        assert parsed.site
        said = f"It has no launch, so it ran with that of {parsed.site.kernel}."
        for report in _reports(replace(found, launches=(parsed,)), whole_tiles):
            if report.ok or report.right_on:
                return [_noting(report, said, GUESSED_LAUNCH)]
    return []


def _noting(report: Report, assumed: str, guessed: str) -> Report:
    guesses = tuple(dict.fromkeys((*report.guessed, guessed)))
    return replace(report, assumed=(assumed, *report.assumed), guessed=guesses)


def _in_project(path: Path, found: FileKernel, whole_tiles: bool) -> list[Report]:
    """The kernel's reports when other files of its project are read too, if any has a verdict."""
    with suppress(CompileError, ValueError, TypeError, RecursionError, OSError):
        for kernel, sentence in in_project(path, found):
            reports = list(_reports(kernel, whole_tiles))
            if any(each.verdict != "not checked" and not each.refused for each in reports):
                return [_noting(each, sentence, "which files belong to it") for each in reports]
    return []


def refusal_text(error: Exception, hint: str = "") -> str:
    """The message of `error`. A compiler's log is cut down to its first error."""
    if isinstance(error, CompileError) and (first := first_error(error)):
        if not hint and re.search(
            r'identifier "[A-Z][A-Z\d_]+" is undefined|#\s*(if|error)', first
        ):
            hint = " (if its build defines a macro, give that with -D)"
        return f"it does not compile{hint}. The first error is\n{first}"
    return str(error)


def _error_report(name: str, error: Exception, hint: str = "") -> Report:
    if isinstance(error, SourceError):
        message = f"It does not compile: {error.reason}."
        file = PurePath(error.file).name
        finding = Finding("compile_error", error.line, message, "", file, error.code, None)
        return Report(name, "", "", (), (finding,), refused=True)
    return Report(name, "", "", (), unchecked=refusal_text(error, hint), refused=True)
