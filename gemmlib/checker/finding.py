"""One fault or one piece of advice, as data and as text."""

from dataclasses import dataclass, field
from textwrap import fill

import numpy as np
from numpy.typing import NDArray

from gemmlib.core.kernel import Shape
from gemmlib.core.plan import Dim3

RIGHT, WRONG, UNWRITTEN = 0, 1, 2
LINE_WIDTH = 96
_CELLS, _SHORT_CELLS = (16, 48), (6, 48)  # the most rows and columns of a map of C in text


def shape_text(shape: Shape) -> str:
    return " × ".join(map(str, shape))


@dataclass(frozen=True, eq=False)
class OutputMap:
    """The state of each element of C after one run: RIGHT, WRONG or UNWRITTEN."""

    shape: Shape
    states: NDArray[np.int8]

    @property
    def summary(self) -> str:
        wrong = np.count_nonzero(self.states)
        return f"{wrong:,} of {self.states.size:,} outputs are wrong at {shape_text(self.shape)}"

    def downsampled(self, rows: int, cols: int) -> NDArray[np.int8]:
        """At most rows × cols cells, each with the worst state among its outputs."""
        states = self.states
        for axis, most in enumerate((rows, cols)):
            size = states.shape[axis]
            states = np.maximum.reduceat(states, range(0, size, -(-size // most)), axis)
        return states

    def text(self, full: bool = True) -> str:
        if (self.states == self.states[0, 0]).all():
            return f"{self.summary}."
        cells = self.downsampled(*(_CELLS if full else _SHORT_CELLS))
        rows = ("".join(".X0"[state] for state in row) for row in cells)
        keys = ". right", "X wrong", "0 never written"
        key = ", ".join(keys[state] for state in np.unique(cells))
        return "\n".join([f"{self.summary} ({key}):", *rows])


@dataclass(frozen=True)
class Finding:
    """A fault, or a piece of advice.

    Attributes:
        kind: "wrong_result", "race", "out_of_bounds", "misaligned", "uninitialized",
            "divergent_barrier", "failed_assert", "endless_loop", "invalid_launch" or
            "compile_error". Advice is "uncoalesced", "bank_conflict", "spill", "local_array",
            "reads_c" or "narrow_sum".
        line: where in `file`. For a wrong result it is the launch if that is to blame, or else
            the line that stores to C, if any does.
        message: what happened.
        cause: why, and what to change. It is empty unless an experiment or the trace bears it out.
        code: the text of that line.
        shape: the smallest (m, n, k) that was found to fail; for advice, the one traced.
            None from `launch`.
        threads: a (blockIdx, threadIdx) pair for each thread involved.
        other_line: for a race, the line of the earlier access.
        other_code: the text of that line.
        shrunk: whether smaller shapes than `shape` were tried.
        space: for a faulty access, the memory that it is in: "global", "shared", "local" or
            "register".
    """

    kind: str
    line: int | None
    message: str
    cause: str
    file: str
    code: str
    shape: Shape | None
    threads: tuple[tuple[Dim3, Dim3], ...] = ()
    other_line: int | None = None
    outputs: OutputMap | None = field(default=None, repr=False, compare=False)
    other_code: str = ""
    shrunk: bool = True
    space: str | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def quoted(self) -> list[str]:
        """The lines at fault. Those of a race come with their numbers, in the file's order."""
        if not self.other_code or self.other_line == self.line:
            return [self.code] if self.code else []
        both = sorted([(self.line or 0, self.code), (self.other_line or 0, self.other_code)])
        return [f"{line:>{len(str(both[1][0]))}} | {code}" for line, code in both]

    def text(self, fault: bool = True, full: bool = True) -> str:
        """Without `fault` it is worded as advice, and without `full` its map of C is smaller."""
        parts = [f"{self.place}: {self.kind}", *(f"    {line}" for line in self.quoted)]
        prose = [self.message]
        label = "Smallest failing shape" if self.shrunk else "Shape"
        if fault and self.shape and (self.shrunk or shape_text(self.shape) not in self.message):
            prose.append(f"{label}: {shape_text(self.shape)} (m × n × k).")
        prose += [f"Likely cause: {self.cause}" if fault else self.cause] * bool(self.cause)
        parts += [
            fill(text, LINE_WIDTH, initial_indent="  ", subsequent_indent="  ") for text in prose
        ]
        if self.outputs:
            parts += [f"  {row}" for row in self.outputs.text(full).split("\n")]
        return "\n".join(parts)
