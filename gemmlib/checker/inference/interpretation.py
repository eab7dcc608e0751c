"""Decides which roles and which launch a kernel has, by running the candidates on the simulator.

A reading gives way to another only if that one computes much more of the product, so a fault that
spoils every reading is reported under the likeliest. If a failure could be due to the reading, the
kernel carries that doubt, and `check` then does not blame it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gemmlib.checker import causes
from gemmlib.checker.batch_check import check_batch
from gemmlib.checker.finding import shape_text
from gemmlib.checker.full_size import check_full_size
from gemmlib.checker.inference.doubts import Doubts
from gemmlib.checker.inference.launch_candidates import BlockChoice
from gemmlib.checker.inference.options import Options
from gemmlib.checker.inference.readings import Readings, unsupported
from gemmlib.checker.inference.trials import (
    CONVINCING,
    MAX_TRIAL_WORK,
    CannotRun,
    Trial,
    Trials,
    first_unless_beaten,
)
from gemmlib.checker.shape_checks import first_finding
from gemmlib.compiler import build
from gemmlib.errors import CompileError
from gemmlib.frontend.compile_limits import first_error, require_bounded_compilation
from gemmlib.frontend.host.values import dependencies
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.roles import FACTOR_ROLES, ROW_MAJOR, Orders, Roles
from gemmlib.frontend.user_kernel import UserKernel
from gemmlib.sim.faults import TooLarge, Unsupported

_COLUMN_MAJOR: Orders = ("col", "col", "col")
_UNDECLARED_ORDERS: tuple[Orders, ...] = (
    _COLUMN_MAJOR,
    ("row", "col", "row"),
    ("col", "row", "row"),
)


class NotAProduct(ValueError):
    """A kernel does not compute A · B, and nothing in its file says that it should."""


def interpret(parsed: ParsedKernel, options: Options) -> UserKernel:
    """The kernel with its roles and its launch. Raises ValueError if those cannot be worked out."""
    if reason := parsed.refusal():
        if options.allows_self_product and (
            kernel := _Interpreter(parsed, options).as_self_product()
        ):
            return kernel
        raise unsupported(parsed, reason, "")
    return _Interpreter(parsed, options).interpret()


class _Interpreter:
    def __init__(self, parsed: ParsedKernel, options: Options) -> None:
        self.parsed, self.options = parsed, options
        self.readings, self.trials = Readings(parsed, options), Trials(parsed, options)
        self.doubts = Doubts(self.readings, self.trials)

    def interpret(self) -> UserKernel:
        families = self.readings.role_families()
        likeliest = families[0][0]
        choices = self.trials.candidates.block_choices(likeliest)
        if self.options.as_declared:  # an exercise's m, n and k mean what they say
            readings = (x for family in families for x in family)  # even if it is called gemv
            named = (x for x in readings if all(p.name.lower() == role for p, role in x.sizes))
            likeliest = next(named, likeliest)
            if any(p.name.lower() not in ("m", "n", "k") for p, _ in likeliest.sizes):
                options = replace(self.options, as_declared=False)  # only a trial can tell
                return interpret(self.parsed, options)
            if unclear := self.readings.unclear_parameters(likeliest):
                raise unsupported(self.parsed, unclear)
        kernel = self.trials.candidates.untried(likeliest, choices[0])
        if not self.options.as_declared:
            self._require_compilation(kernel)
        best = None
        with suppress(CannotRun):  # the check itself will say why
            for best in () if self.options.as_declared else self._stages(families, choices):
                if best.score.passed:
                    break
        if best:
            kernel = best.kernel if best.score.passed else self._after_failure(best)
        elif self.parsed.suggests_other_work and not self._is_asked_for:
            raise NotAProduct(f"{kernel.function} does not look like a matrix product")
        elif kernel.provenance.guessed:
            kernel = kernel.noting(doubt=self.doubts.guess_doubt(kernel))
        if best and best.score.passed and self.doubts.may_fit_by_chance(best):
            kernel = kernel.noting(doubt=self.doubts.guess_doubt(kernel))
        if best and not kernel.provenance.doubt:
            kernel = kernel.noting(doubt=self.doubts.size_doubt(kernel, best.score.passed))
        if best and not best.score.passed:
            with suppress(CompileError, ValueError, TooLarge, Unsupported):
                kernel = self._for_own_size_alone(kernel) or kernel
        if best and not best.score.passed and kernel.provenance.doubt:
            with suppress(CompileError, ValueError, TooLarge, Unsupported):
                kernel = self._as_launched(kernel) or kernel
        said = f"Parameters: {kernel.roles}."
        if kernel.has_fixed_sizes and kernel.own_size:
            kernel = kernel.noting(read="Its sizes are set when it is compiled.")
        if self.options.roles or kernel.roles == likeliest:
            return kernel.noting(read=said)
        return kernel.noting(assumed=said.replace(":", ", by trial:", 1))

    def as_self_product(self) -> UserKernel | None:
        """The kernel as Aᵀ · A or A · A, if it computes that under its file's own launch."""
        for roles in self.readings.self_products():
            choice = self.trials.candidates.block_choices(roles)[0]
            self._require_compilation(self.trials.candidates.untried(roles, choice))
            with suppress(CannotRun):
                if (trial := self.trials.best_launch(roles, [choice])).score.passed:
                    return trial.kernel.noting(read=f"Parameters: {roles}.")
        return None

    def _require_compilation(self, kernel: UserKernel) -> None:
        program, arch = kernel.program(None, {}), self.trials.backend.arch
        if reason := kernel.hopper.unsupported_reason(arch):
            raise ValueError(reason)
        require_bounded_compilation(program, arch, kernel.code.text)
        try:
            build.binary(program, arch)
        except CompileError as error:
            if not self.parsed.assumed_instance:
                raise
            raise ValueError(
                f"the file gives no template arguments, and {program.entry} does not compile. Name "
                f"the instance that you mean with --name.\n{first_error(error)}"
            ) from None

    @property
    def _is_asked_for(self) -> bool:
        return bool(self.options.sets_grid or self.options.name or self.options.roles)

    def _stages(self, families: list[list[Roles]], choices: list[BlockChoice]) -> Iterator[Trial]:
        """The best trial so far, after each stage of the search."""
        family = families[0]
        yield self.trials.best_launch(family[0], choices[:1])
        if len(families) > 1 or len(choices) > 1:
            # On a square, the order of the sizes makes no difference.
            squares = (
                self.trials.best_launch(each[0], choices[: 3 if at else None], square=True)
                for at, each in enumerate(families)
            )
            at, on_square = first_unless_beaten(squares)
            family, choices = families[at], [on_square.choice]
            self.trials.backend.work //= 2  # some of the budget is kept for the sizes
        yield first_unless_beaten(self.trials.best_launch(roles, choices) for roles in family)[1]

    def _after_failure(self, best: Trial) -> UserKernel:
        """The kernel to check when no reading passed. Raises ValueError if there is none."""
        self.trials.backend.work = MAX_TRIAL_WORK // 2 + 2 * self.trials.backend.slowest
        with suppress(CannotRun, TooLarge, Unsupported):
            if other := self._as_batch(best) or self._in_undeclared_layout(best):
                return other
        parsed, kernel, is_lost = self.parsed, best.kernel, best.score.right < CONVINCING
        if is_lost and not parsed.is_called_a_product and not self._is_asked_for:
            raise NotAProduct(
                f"{parsed.function} does not compute A · B, and nothing in the file says that it "
                "should. To have it checked as a product, give its name with --name."
            )
        if self._has_fixed_grid(kernel):
            kernel = self.trials.candidates.at_own_size(kernel) or kernel
        doubt, output = self.doubts.role_doubt(kernel, is_lost), kernel.roles["c"]
        may_split_k = "z" in self.trials.candidates.block_axes and not self.options.roles
        if not doubt and may_split_k and (adder := self.doubts.other_kernel_on(output)):
            doubt = f"`{output.name}` may hold partial sums for {adder}. gemmlib.launch runs it."
            kernel = kernel.noting(summed_by=adder)
        if (
            not doubt
            and kernel.provenance.guessed
            and not self.doubts.is_guess_confirmed(best, kernel)
        ):
            doubt = self.doubts.guess_doubt(kernel)
        if doubt and self.trials.backend.slowest > MAX_TRIAL_WORK // 4:
            raise ValueError(doubt)  # the kernel is too slow to search for a repair
        return kernel.noting(doubt=doubt)

    def _for_own_size_alone(self, kernel: UserKernel) -> UserKernel | None:
        """The kernel at its program's size, if it is right there and was meant for no other.

        The sizes that gemmlib puts in may break what the file takes for granted, such as that two
        of its constants are equal. At its own size, nothing is put in.
        """
        if kernel.only_shape or not (kernel.has_fixed_sizes or kernel.provenance.doubt):
            return None
        own = self.trials.candidates.at_own_size(kernel)
        if not own or not own.own_size:
            return None
        finding = first_finding(self.trials.target(kernel))
        if not finding or causes.is_proven_by_repair(finding):
            return None
        if not check_full_size(self.trials.target(own), own.own_size, explain=False).passed:
            return None
        tried = shape_text(finding.shape or own.own_size)
        return own.noting(caveats=f"other sizes, as it fails when gemmlib puts in {tried}")

    def _as_launched(self, kernel: UserKernel) -> UserKernel | None:
        """The kernel with just the numbers and allocations of its program, if that settles it.

        No parameter is then read as a size. A pass settles it, and so does a race or an access
        out of bounds, since the program makes those too. A wrong value may be due to a misread
        shape, so it settles nothing.
        """
        roles, numbers = kernel.roles, self.parsed.host.scalar_numbers
        scalars = [p for p in roles.parameters if not p.pointer_depth]
        pointer_count = len(roles.parameters) - len(scalars)
        if self.options.roles or pointer_count != 3 or any(numbers.get(p) is None for p in scalars):
            return None
        of = tuple("given" if p.is_integer and x not in FACTOR_ROLES else x for p, x in roles.pairs)
        plain = self.trials.candidates.untried(replace(roles, of=of, literal_size=0), BlockChoice())
        own = self.trials.candidates.at_own_size(plain)
        if not own or not own.own_size or own.provenance.guessed:
            return None
        result = check_full_size(self.trials.target(own), own.own_size, explain=False)
        is_fault = result.finding and result.finding.kind in ("out_of_bounds", "race")
        if is_fault and kernel.provenance.summed_by:
            own = own.noting(caveats=kernel.partial_sums_caveat)
        return own.noting(caveats="other sizes") if result.passed or is_fault else None

    def _has_fixed_grid(self, kernel: UserKernel) -> bool:
        """Whether the file's grid is the same at every size, or is known at its own size only."""
        host = kernel.host
        if not host or not kernel.site:
            return False
        grid = dependencies(host.host.settings[:2])
        return not kernel.launch_is_read or host.origins.keys().isdisjoint(grid)

    def _as_batch(self, best: Trial) -> UserKernel | None:
        """The kernel as one that takes its batch from the grid's z, if it is one."""
        if "z" not in self.trials.candidates.block_axes or best.kernel.roles.has_batch:
            return None
        trial = self.trials.best_launch(
            replace(best.kernel.roles, batch_in_grid=True), [best.choice]
        )
        is_named = re.search(r"(?i)batch|bmm", self.parsed.code.functions)
        if is_named or (trial.score.passed and not check_batch(self.trials.target(trial.kernel))):
            return trial.kernel if trial.score.passed else None
        return None

    def _in_undeclared_layout(self, best: Trial) -> UserKernel | None:
        """Tries the layouts that the source does not declare. A pass confirms the other guesses."""
        roles, options = best.kernel.roles, self.options
        if options.orders or options.b_order or roles.orders != ROW_MAJOR:
            return None
        for orders in _UNDECLARED_ORDERS if best.score.right < CONVINCING else ():
            if roles.is_matrix_vector and orders[0] == "row":
                continue
            trial = self.trials.best_launch(replace(roles, orders=orders), [best.choice])
            if not trial.score.passed:
                continue
            is_blas = orders == _COLUMN_MAJOR and not roles.is_matrix_vector
            only = trial.kernel.only_shape
            is_square = len(set(trial.kernel.shape_rule.fit((1, 2, 3)))) < 3 - bool(only)
            if is_blas and roles.sizes and not is_square and not options.block:
                return trial.kernel  # nobody indexes all three so, with three sizes, by accident
            passed = (self.parsed.host.passed.get(roles[x]) for x in "abc")
            marked = [bool(x and x.buffer and x.buffer.is_transposed) for x in passed]
            if marked == [order == "col" for order in orders]:
                return trial.kernel.noting(caveats="how the program transposes its matrices")
            is_hinted = self.parsed.role_candidates.mentions_layout
            if orders == _COLUMN_MAJOR or is_hinted or not self.parsed.is_named_a_product:
                pairs = zip("abc", orders, strict=True)
                names = " and ".join(f"`{roles[x].name}`" for x, order in pairs if order == "col")
                raise ValueError(
                    f"{self.parsed.function} computes A · B only with {names} column-major (that "
                    f"is, transposed), and the file does not clearly say so. If you mean that, add "
                    f"--orders {' '.join(orders)}. If not, its indices exchange rows and columns."
                )
            return replace(trial.kernel, roles=roles)
        return None
