"""Runs a reading of a kernel on the simulator, and scores how near it comes to the product."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gemmlib.checker.full_size import check_full_size
from gemmlib.checker.inference.launch_candidates import BlockChoice, Footprint, LaunchCandidates
from gemmlib.checker.inference.options import Options
from gemmlib.checker.numerical_advice import may_sum_narrowly
from gemmlib.checker.target import PLAIN, CheckTarget, RunResult
from gemmlib.core.kernel import Shape
from gemmlib.errors import CompileError
from gemmlib.frontend.kernel_adapter import as_kernel
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.roles import Roles
from gemmlib.frontend.user_kernel import UserKernel
from gemmlib.sim.backend import SimBackend, collect_faults
from gemmlib.sim.faults import EndlessLoop, KernelFault, TooLarge, Unsupported
from gemmlib.sim.plan_state import PlanState

# Work is counted by the simulator and never timed, so that every machine gives the same answer.
MAX_TRIAL_WORK = 2**31  # for all of a kernel's trials: about five seconds
_RUN_WORK = 2**24  # the overhead of one run
_NO_RESULT = 9  # a run that gives no result counts as this many faults
CONVINCING = 0.3  # a share of right outputs that chance does not reach


class Score(NamedTuple):
    """How well a reading did in one run. A larger score is better."""

    right: float  # the share of right outputs, to a tenth
    minus_faults: int
    covers_c: bool = False  # nearly every output was stored
    launch_fits: bool = False  # it covers C, with no fault that a wrong block could cause
    passed: bool = False


class Trial(NamedTuple):
    score: Score
    kernel: UserKernel
    choice: BlockChoice
    first_block: Footprint | None = None  # if the grid was guessed from it


class CannotRun(Exception):
    """The kernel cannot be compiled or simulated, so no trial would tell anything."""


class _CountingBackend(SimBackend):
    """A simulator that adds up the work of its runs."""

    work = slowest = 0

    def simulate(self, *arguments: Any, **options: Any) -> PlanState:
        self.work += _RUN_WORK
        done = super().simulate(*arguments, **options)
        self.work += done.budget.spent
        self.slowest = max(self.slowest, done.budget.spent)
        return done


class Trials:
    """The trial runs of one kernel, which share one budget of work."""

    def __init__(self, parsed: ParsedKernel, options: Options) -> None:
        self.options, self.backend = options, _CountingBackend(parsed.unit.arch)
        self.candidates = LaunchCandidates(parsed, options, self._footprint)
        self._footprints: dict[object, Footprint | None] = {}

    def best_launch(self, roles: Roles, choices: list[BlockChoice], square: bool = False) -> Trial:
        trials = []
        for choice in choices:
            kernels = self.candidates.launches(roles, choice)
            alone = self.candidates.last_footprint
            if len(choices) > 1 and alone and alone.right < CONVINCING:  # no grid will mend that
                trials.append(Trial(Score(0, -alone.faults), kernels[0], choice))
                continue
            for kernel in kernels:
                trials.append(Trial(self._score(kernel, square), kernel, choice, alone))
                if trials[-1].score.passed:
                    return trials[-1]
        return max(trials, key=lambda each: each.score)

    def target(self, kernel: UserKernel) -> CheckTarget:
        dtypes = kernel.roles.dtypes
        dtype = self.options.dtype if self.options.dtype in dtypes else dtypes[0]
        return CheckTarget(
            as_kernel(kernel),
            dtype,
            "ieee",
            self.backend.arch,
            backend=self.backend,
            integer_data=True,
        )

    def _run(self, target: CheckTarget, shape: Shape) -> tuple[RunResult | None, list[KernelFault]]:
        """The result, whether right or not, and the faults on the way to it."""
        if self.backend.work > MAX_TRIAL_WORK:
            return None, []
        try:
            with collect_faults() as faults:
                outcome = target.attempt(shape, PLAIN)
        except (CompileError, Unsupported, TooLarge) as error:
            if isinstance(error, TooLarge) and not target.is_too_large:
                return None, []
            raise CannotRun from error
        except ValueError:
            return None, []
        self.backend.work += MAX_TRIAL_WORK // 2 * isinstance(outcome, EndlessLoop)
        return (outcome, faults) if isinstance(outcome, RunResult) else (None, [])

    def trial_shape(self, kernel: UserKernel, square: bool) -> Shape:
        target = self.target(kernel)
        m, n, k = target.tile_shape
        shapes = ((2 * m, 3 * n, k), (2 * m, 3 * n, 2 * k), (3 * m, 2 * n, k), (m, 2 * n, 3 * k))
        shape = next((each for each in shapes if len(set(each)) == 3), shapes[0])
        if square and not kernel.roles.is_matrix_vector:
            side = max(2 * m, 2 * n, k) if max(2 * m, 2 * n, k) <= 128 else max(m, n, k)
            shape = side, side, side
        elif kernel.shape_rule.tied:
            unequal = map(target.fit, ((2 * m, 2 * n, k), (3 * m, 2 * n, k), (2 * m, 3 * n, k)))
            shape = next((x for x in unequal if len(set(x)) > 1), (2 * m, 2 * n, k))
        # Some launches take only ragged shapes.
        ragged = shape[0] + 1, shape[1] + 1, shape[2] + 1
        usable = map(target.fit, (shape, (m, n, k), ragged))
        return next((each for each in usable if not target.refusal(each)), shape)

    def _sampled_score(self, target: CheckTarget) -> Score:
        """For a kernel whose one size is too large to run whole."""
        try:
            target = replace(target, integer_data=may_sum_narrowly(target), backend=None)
            result = check_full_size(target, target.tile_shape, explain=False)
        except (CompileError, Unsupported, TooLarge) as error:
            raise CannotRun from error
        except ValueError:
            return Score(0, -_NO_RESULT)
        return Score(0, -1) if result.finding else Score(1, 0, True, True, True)

    def _score(self, kernel: UserKernel, square: bool) -> Score:
        if (target := self.target(kernel)).is_too_large:
            return self._sampled_score(target)
        run, faults = self._run(target, self.trial_shape(kernel, square))
        if not run:
            return Score(0, -_NO_RESULT)
        right = 1 - float(run.wrong.mean())
        covers_c = bool((run.wrong & (run.result == 0)).mean() < 0.1)
        only_barriers = all(
            each.space == "shared" and each.hazard in ("read after write", "write after read")
            for each in faults
        )
        passed = right == 1 and not faults
        return Score(round(right, 1), -len(faults), covers_c, covers_c and only_barriers, passed)

    def _footprint(self, kernel: UserKernel) -> Footprint | None:
        # A square hides a wrong reading of the sizes, but takes longer.
        is_named = all(parameter.name.lower() == role for parameter, role in kernel.roles.sizes)
        words = kernel.code.words
        shape = 256, 256, 64 if is_named and "__shared__" in words else 256
        if not words & {"__shared__", "TM", "wmma"} and not kernel.roles.is_matrix_vector:
            shape = (64, 64, 64) if "threadIdx" in words else (16, 16, 16)  # a thread may do a row
        pointers = tuple(role for parameter, role in kernel.roles.pairs if parameter.pointer_depth)
        key = kernel.launcher, kernel.roles.orders, pointers, kernel.roles.is_matrix_vector
        if self.backend.work > MAX_TRIAL_WORK:
            return self._footprints.get(key)
        if key not in self._footprints:
            run, faults = self._run(self.target(kernel), shape)
            self._footprints[key] = None if run else Footprint(0, 0, 0, 0, _NO_RESULT)
            if run and (written := run.result != 0).any():
                rows, cols = (int(each.max()) + 1 for each in np.nonzero(written))
                count, right = rows * cols, 1 - float(run.wrong[written].mean())
                if rows > 1 and not written[rows - 1, cols // 2 :].any():  # it ends in mid-row
                    count -= cols - int(np.flatnonzero(written[rows - 1]).max()) - 1
                extent = count == written.size, cols == written.shape[1], written.sum() <= count / 2
                self._footprints[key] = Footprint(rows, cols, count, right, len(faults), *extent)
        return self._footprints[key]


def first_unless_beaten(trials: Iterable[Trial]) -> tuple[int, Trial]:
    """The first trial and its index, unless another passes or is clearly nearer the product."""
    numbered = enumerate(trials)
    best = next(numbered)
    while not best[1].score.passed and (other := next(numbered, None)):
        score = other[1].score
        if score.passed or (score.right >= CONVINCING and score.right > best[1].score.right):
            best = other
    return best
