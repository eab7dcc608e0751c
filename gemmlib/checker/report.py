"""What `check` found, as data and as text."""

from dataclasses import asdict, dataclass
from textwrap import fill
from typing import Any, Literal

from gemmlib.checker.finding import LINE_WIDTH, Finding
from gemmlib.core.kernel import Shape

Verdict = Literal["right", "wrong", "not checked"]


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `check` or `launch`. Printed, it gives the verdict and the first finding.

    Attributes:
        verdict: "right", "wrong" or "not checked".
        ok: whether the verdict is "right".
        findings: the kernel's faults, in the order in which to fix them. Each has `kind`, `line`,
            `message`, `cause`, `shape` and `threads`.
        advice: lines that are right but slow or fragile, in the same form. Advice does not affect
            the verdict.
        unchecked: for the verdict "not checked", the reason and the flag that would help.
        guessed: what the file left open and gemmlib guessed, such as "the launch".
        caveats: the parts of the program that the verdict does not cover.
        text: `text()` returns the short report, and `text(full=True)` every finding and all advice.
        right_on: if only the edges fail, the numbers that m, n and k must be multiples of.
        shapes: the (m, n, k) of each run.
        read: sentences on what was read from the kernel's file or from the flags.
        assumed: sentences on what was assumed, or found by trial runs.
        own_size: the (m, n, k) with which the file's own program runs, if the source fixes that.
        at_own_size: a sentence on how the kernel did at that size, or else at a large one.
        refused: whether the source could not be read or compiled, so that nothing ran.
    """

    kernel: str
    dtype: str
    arch: str
    shapes: tuple[Shape, ...]
    findings: tuple[Finding, ...] = ()
    advice: tuple[Finding, ...] = ()
    right_on: Shape | None = None
    unchecked: str | None = None
    read: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    own_size: Shape | None = None
    at_own_size: str | None = None
    refused: bool = False
    guessed: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    size_names: tuple[str, ...] = ("m", "n", "k")  # as the kernel calls them
    column_major: tuple[str, ...] = ()  # the names of the matrices that were taken to be so
    self_product: str = ""  # such as "xᵀ · x", for a kernel that multiplies one matrix by itself

    @property
    def verdict(self) -> Verdict:
        return "wrong" if self.findings else "not checked" if self.unchecked else "right"

    @property
    def ok(self) -> bool:
        return self.verdict == "right"

    @property
    def headline(self) -> str:
        """The verdict, and everything that limits it."""
        if self.verdict == "not checked":
            return f"{self.kernel} was not checked: {self.unchecked}"
        limits = f" as {self.self_product}" * bool(self.self_product)
        limits += f" (gemmlib guessed {' and '.join(self.guessed)})" * bool(self.guessed)
        if self.findings and self.right_on:
            found = f"Only the edges fail: it is right when {self._multiples}."
            verdict = f"is wrong on some shapes{limits}. {found}"
        elif self.findings:
            verdict = f"is wrong{limits}: {_counted(len(self.findings), 'finding')}."
        elif self.right_on:
            verdict = f"is right on whole tiles{limits}: no findings when {self._multiples}."
        else:  # with no shape, a sample of the blocks at its own size was run
            count = len(set(self.shapes)) or 1
            verdict = f"is right{limits}: no findings on {_counted(count, 'shape')}."
        layout = f" It was run with {_listed(self.column_major)} column-major." * bool(
            self.column_major
        )
        caveats = f" Not checked: {'; '.join(self.caveats)}." * bool(self.caveats)
        return f"{self.kernel} {verdict}{layout}{caveats}"

    @property
    def notes(self) -> list[str]:
        """What the verdict rests on."""
        found = [self.at_own_size] if self.at_own_size else []
        found += [f"Read: {' '.join(self.read)}"] * bool(self.read)
        return found + [f"Assumed: {' '.join(self.assumed)}"] * bool(self.assumed)

    @property
    def origin(self) -> str:
        return f"Simulated on the CPU as {self.arch}, in {self.dtype}."

    @property
    def _multiples(self) -> str:
        sizes = dict(zip(self.size_names, self.right_on or (), strict=False))
        return _listed(
            tuple(f"{x} is a multiple of {size}" for x, size in sizes.items() if size > 1)
        )

    def text(self, full: bool = False) -> str:
        """The verdict and the first thing to fix. With `full`, every finding and all advice."""
        if self.refused:
            first, *rest = self.headline.split("\n")  # the compiler's lines keep their layout
            return "\n".join([_wrapped(first), *rest, *(each.text() for each in self.findings)])
        items = [finding.text(full=full) for finding in self.findings]
        items += [f"advice: {each.text(fault=False)}" for each in self.advice]
        own_size = [self.at_own_size] if self.at_own_size else []
        closing = self.notes[len(own_size) :] if full else self.notes[-1:] * bool(self.assumed)
        if not full and len(items) > 1:
            advice = len(self.advice) - (not self.findings)
            left = [_counted(len(self.findings) - 1, "more finding")] * (len(self.findings) > 1)
            left += [f"advice on {_counted(advice, 'more line')}"] * (advice > 0)
            closing.append(f"With --all or report.text(full=True): {' and '.join(left)}.")
        opening = "\n".join(map(_wrapped, (self.headline, *own_size)))
        ending = "\n".join(map(_wrapped, (*closing, self.origin)))
        return "\n\n".join([opening, *(items if full else items[:1]), ending])

    def __repr__(self) -> str:
        return self.text()

    def as_json(self) -> dict[str, Any]:
        def plain(finding: Finding) -> dict[str, Any]:
            picture = finding.outputs.text().split("\n") if finding.outputs else None
            return asdict(finding) | {"outputs": picture}

        items = {name: [plain(f) for f in getattr(self, name)] for name in ("findings", "advice")}
        return (
            {"verdict": self.verdict, "ok": self.ok, "summary": self.headline} | vars(self) | items
        )


def _wrapped(text: str) -> str:
    return fill(text, LINE_WIDTH, break_on_hyphens=False, break_long_words=False)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(items: tuple[str, ...]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
