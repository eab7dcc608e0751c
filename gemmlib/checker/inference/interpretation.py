"""Decides which roles and which launch a kernel has, by running the candidates on the simulator.

A reading gives way to another only if that one computes much more of the product, so a fault that
spoils every reading is reported under the likeliest. If a failure could be due to the reading, the
kernel carries that doubt, and `check` then does not blame it.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import permutations, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gemmlib.checker import causes
from gemmlib.checker.batch_check import check_batch
from gemmlib.checker.finding import shape_text
from gemmlib.checker.full_size import check_full_size
from gemmlib.checker.inference.launch_candidates import (
    GUESSED_LAUNCH,
    LAUNCH_FLAGS,
    BlockChoice,
    Footprint,
    LaunchCandidates,
)
from gemmlib.checker.inference.options import Options
from gemmlib.checker.numerical_advice import may_sum_narrowly
from gemmlib.checker.shape_checks import first_finding
from gemmlib.checker.target import PLAIN, CheckTarget, RunResult
from gemmlib.compiler import build
from gemmlib.core.kernel import Shape
from gemmlib.errors import CompileError
from gemmlib.frontend.compile_limits import first_error, require_bounded_compilation
from gemmlib.frontend.host.launch_values import SizedLaunch
from gemmlib.frontend.host.values import dependencies
from gemmlib.frontend.kernel_adapter import as_kernel
from gemmlib.frontend.parsed_kernel import MATRIX_PRODUCT, ParsedKernel
from gemmlib.frontend.parsing.signature import Parameter
from gemmlib.frontend.parsing.source_text import identifiers
from gemmlib.frontend.roles import MATRIX_AXES, ROW_MAJOR, Orders, Roles
from gemmlib.frontend.shape_rule import size_of
from gemmlib.frontend.user_kernel import UserKernel
from gemmlib.sim.backend import SimBackend, collect_faults
from gemmlib.sim.faults import EndlessLoop, KernelFault, TooLarge, Unsupported
from gemmlib.sim.plan_state import PlanState

# Work is counted by the simulator and never timed, so that every machine gives the same answer.
_MAX_WORK, _RUN_WORK = 2**31, 2**24  # about five seconds in all, and the overhead of one run
_MAX_SIZE_READINGS = 8
_NO_RESULT = 9  # a run that gives no result counts as this many faults
_CONVINCING = 0.3  # a share of right outputs that chance does not reach
_COLUMN_MAJOR: Orders = ("col", "col", "col")
_UNDECLARED_ORDERS: tuple[Orders, ...] = (
    _COLUMN_MAJOR,
    ("row", "col", "row"),
    ("col", "row", "row"),
)
_FACTORS = "alpha", "beta"
_ROLES_FLAG = "Say what its parameters are, as in --roles a,b,c,m,n,k."
_SIZE_NAME = re.compile(
    r"(?i)row|col|width|height|^[whrc]_?[abc123]$|^[abc123]?_?[mnkwhrc]_?[abc123]?$"
)
_FUSED_MATH = re.compile(r"(?i)\b_*h?(exp|tanh|erf|log|sqrt)f?\b|\w*(gelu|silu|sigmoid|softmax)\w*")


class NotAProduct(ValueError):
    """A kernel does not compute A · B, and nothing in its file says that it should."""


class Score(NamedTuple):
    """How well a reading did in one run. A larger score is better."""

    right: float  # the share of right outputs, to a tenth
    minus_faults: int
    covers_c: bool = False  # nearly every output was stored
    launch_fits: bool = False  # it covers C, with no fault that a wrong block could cause
    passed: bool = False


class _Trial(NamedTuple):
    score: Score
    kernel: UserKernel
    choice: BlockChoice
    first_block: Footprint | None = None  # if the grid was guessed from it


class _CannotRun(Exception):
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


def interpret(parsed: ParsedKernel, options: Options) -> UserKernel:
    """The kernel with its roles and its launch. Raises ValueError if those cannot be worked out."""
    if reason := parsed.refusal():
        if options.allows_gram and (kernel := _Interpreter(parsed, options).as_gram()):
            return kernel
        raise _unsupported(parsed, reason, "")
    return _Interpreter(parsed, options).interpret()


def _unsupported(parsed: ParsedKernel, reason: str, remedy: str = f" {_ROLES_FLAG}") -> ValueError:
    kernel = parsed.kernel
    return ValueError(
        f"gemmlib cannot run {kernel.function} (line {kernel.line}) as a matrix product, though it "
        f"may be right: {reason}.{remedy} gemmlib.launch runs any kernel under the same checks."
    )


class _Interpreter:
    def __init__(self, parsed: ParsedKernel, options: Options) -> None:
        self.parsed, self.options, self.backend = (
            parsed,
            options,
            _CountingBackend(parsed.unit.arch),
        )
        self.candidates = LaunchCandidates(parsed, options, self._footprint)
        self._footprints: dict[object, Footprint | None] = {}

    def interpret(self) -> UserKernel:
        families = self._role_families()
        likeliest = families[0][0]
        choices = self.candidates.block_choices(likeliest)
        if self.options.as_declared:  # an exercise's m, n and k mean what they say
            readings = (x for family in families for x in family)  # even if it is called gemv
            named = (x for x in readings if all(p.name.lower() == role for p, role in x.sizes))
            likeliest = next(named, likeliest)
            if any(p.name.lower() not in ("m", "n", "k") for p, _ in likeliest.sizes):
                self.options = replace(self.options, as_declared=False)  # only a trial can tell
                return self.interpret()
            if unclear := self._unclear_parameters(likeliest):
                raise _unsupported(self.parsed, unclear)
        kernel = self.candidates.untried(likeliest, choices[0])
        if not self.options.as_declared:
            self._require_compilation(kernel)
        best = None
        with suppress(_CannotRun):  # the check itself will say why
            for best in () if self.options.as_declared else self._stages(families, choices):
                if best.score.passed:
                    break
        if best:
            kernel = best.kernel if best.score.passed else self._after_failure(best)
        elif self.parsed.suggests_other_work and not self._is_asked_for:
            raise NotAProduct(f"{kernel.function} does not look like a matrix product")
        elif kernel.provenance.guessed:
            kernel = kernel.noting(doubt=self._guess_doubt(kernel))
        if best and best.score.passed and self._may_fit_by_chance(best):
            kernel = kernel.noting(doubt=self._guess_doubt(kernel))
        if best and not kernel.provenance.doubt:
            kernel = kernel.noting(doubt=self._size_doubt(kernel, best.score.passed))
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

    def as_gram(self) -> UserKernel | None:
        """The kernel as C = Aᵀ · A, if it computes that and its host code allocates for that.

        With two sizes, an m × n input and an n × n result cannot be meant for a plain product.
        """
        arguments = self.parsed.arguments
        matrices = [each for each in arguments if each.pointer_depth == 1 and each.dtype]
        sizes = [each for each in arguments if each.is_integer]
        if (len(matrices), len(sizes), len(arguments)) != (2, 2, 4) or not self.parsed.host.site:
            return None
        for (a, c), (n, k) in product(permutations(matrices), permutations(sizes)):
            parameters = *arguments, replace(a, place="alias")
            of = {a: "a", c: "c", n: "mn", k: "k", parameters[-1]: "b"}
            roles = Roles(parameters, tuple(map(of.__getitem__, parameters)), ("col", "row", "row"))
            host = SizedLaunch(self.parsed.host, roles)
            allocated = [host.allocated_elements(role, (96, 96, 80)) for role in "ac"]
            if allocated == [96 * 80, 96 * 96] and not roles.refusal():
                choice = self.candidates.block_choices(roles)[0]
                self._require_compilation(self.candidates.untried(roles, choice))
                with suppress(_CannotRun):
                    if (trial := self._best_launch(roles, [choice])).score.passed:
                        return trial.kernel.noting(read=f"Parameters: {roles}.")
        return None

    def _require_compilation(self, kernel: UserKernel) -> None:
        program, arch = kernel.program(None, {}), self.backend.arch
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

    def _stages(self, families: list[list[Roles]], choices: list[BlockChoice]) -> Iterator[_Trial]:
        """The best trial so far, after each stage of the search."""
        family = families[0]
        yield self._best_launch(family[0], choices[:1])
        if len(families) > 1 or len(choices) > 1:
            # On a square, the order of the sizes makes no difference.
            squares = (
                self._best_launch(each[0], choices[: 3 if at else None], square=True)
                for at, each in enumerate(families)
            )
            at, on_square = _first_unless_beaten(squares)
            family, choices = families[at], [on_square.choice]
            self.backend.work //= 2  # some of the budget is kept for the sizes
        yield _first_unless_beaten(self._best_launch(roles, choices) for roles in family)[1]

    def _after_failure(self, best: _Trial) -> UserKernel:
        """The kernel to check when no reading passed. Raises ValueError if there is none."""
        self.backend.work = _MAX_WORK // 2 + 2 * self.backend.slowest
        with suppress(_CannotRun, TooLarge, Unsupported):
            if other := self._as_batch(best) or self._in_undeclared_layout(best):
                return other
        parsed, kernel, is_lost = self.parsed, best.kernel, best.score.right < _CONVINCING
        if is_lost and not parsed.is_called_a_product and not self._is_asked_for:
            raise NotAProduct(
                f"{parsed.function} does not compute A · B, and nothing in the file says that it "
                "should. To have it checked as a product, give its name with --name."
            )
        if self._has_fixed_grid(kernel):
            kernel = self.candidates.at_own_size(kernel) or kernel
        doubt, output = self._role_doubt(kernel, is_lost), kernel.roles["c"]
        may_split_k = "z" in self.candidates.block_axes and not self.options.roles
        if not doubt and may_split_k and (adder := self._other_kernel_on(output)):
            doubt = f"`{output.name}` may hold partial sums for {adder}. gemmlib.launch runs it."
            kernel = kernel.noting(summed_by=adder)
        if not doubt and kernel.provenance.guessed and not self._is_guess_confirmed(best, kernel):
            doubt = self._guess_doubt(kernel)
        if doubt and self.backend.slowest > _MAX_WORK // 4:  # too slow to look for a repair
            raise ValueError(doubt)
        return kernel.noting(doubt=doubt)

    def _for_own_size_alone(self, kernel: UserKernel) -> UserKernel | None:
        """The kernel at its program's size, if it is right there and was meant for no other.

        The sizes that gemmlib puts in may break what the file takes for granted, such as that two
        of its constants are equal. At its own size, nothing is put in.
        """
        if kernel.only_shape or not (kernel.has_fixed_sizes or kernel.provenance.doubt):
            return None
        own = self.candidates.at_own_size(kernel)
        if not own or not own.own_size:
            return None
        finding = first_finding(self._target(kernel))
        if not finding or causes.is_proven_by_repair(finding):
            return None
        if not check_full_size(self._target(own), own.own_size, explain=False).passed:
            return None
        tried = shape_text(finding.shape or own.own_size)
        return own.noting(caveats=f"other sizes, as it fails when gemmlib puts in {tried}")

    def _as_launched(self, kernel: UserKernel) -> UserKernel | None:
        """The kernel with just the numbers and allocations of its program, if that settles it.

        No parameter is then read as a size. A pass settles it, and so does a stray access or a
        race, since the program makes those too. Other results may be due to a misread shape.
        """
        roles, numbers = kernel.roles, self.parsed.host.scalar_numbers
        scalars = [p for p in roles.parameters if not p.pointer_depth]
        has_three = len(roles.parameters) - len(scalars) == 3
        if self.options.roles or not has_three or any(numbers.get(p) is None for p in scalars):
            return None
        of = tuple("given" if p.is_integer and x not in _FACTORS else x for p, x in roles.pairs)
        plain = self.candidates.untried(replace(roles, of=of, literal_size=0), BlockChoice())
        own = self.candidates.at_own_size(plain)
        if not own or not own.own_size or own.provenance.guessed:
            return None
        result = check_full_size(self._target(own), own.own_size, explain=False)
        is_fault = result.finding and result.finding.kind in ("out_of_bounds", "race")
        return own.noting(caveats="other sizes") if result.passed or is_fault else None

    def _has_fixed_grid(self, kernel: UserKernel) -> bool:
        """Whether the file's grid is the same at every size, or is known at its own size only."""
        host = kernel.host
        if not host or not kernel.site:
            return False
        grid = dependencies(host.host.settings[:2])
        return not kernel.launch_is_read or host.origins.keys().isdisjoint(grid)

    def _as_batch(self, best: _Trial) -> UserKernel | None:
        """The kernel as one that takes its batch from the grid's z, if it is one."""
        if "z" not in self.candidates.block_axes or best.kernel.roles.has_batch:
            return None
        trial = self._best_launch(replace(best.kernel.roles, batch_in_grid=True), [best.choice])
        is_named = re.search(r"(?i)batch|bmm", self.parsed.code.functions)
        if is_named or (trial.score.passed and not check_batch(self._target(trial.kernel))):
            return trial.kernel if trial.score.passed else None
        return None

    def _in_undeclared_layout(self, best: _Trial) -> UserKernel | None:
        """Tries the layouts that the source does not declare. A pass confirms the other guesses."""
        roles, options = best.kernel.roles, self.options
        if options.orders or options.b_order or roles.orders != ROW_MAJOR:
            return None
        for orders in _UNDECLARED_ORDERS if best.score.right < _CONVINCING else ():
            if roles.is_matrix_vector and orders[0] == "row":
                continue
            trial = self._best_launch(replace(roles, orders=orders), [best.choice])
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

    def _is_guess_confirmed(self, best: _Trial, kernel: UserKernel) -> bool:
        """Whether the kernel's own indices show that the launch that it ran with suits it."""
        if kernel.ignores_output or self._never_multiplies(kernel):  # whatever the launch is
            return True
        if not kernel.site and not kernel.has_fixed_sizes and self._has_only_fixed_loops:
            return False  # it may be meant for a k of one tile
        if not kernel.site and self.parsed.code.switchable_macros:
            return False  # its build may give them other values
        numbers = [each for each in kernel.instance or () if str(each).isdecimal()]
        if (self.parsed.assumed_instance and len(numbers) > 1) or "given" in kernel.roles:
            return False
        if kernel.provenance.guessed == ("the template arguments",):
            return not numbers
        if kernel.launch_is_read and self.candidates.takes_any_flat_block:
            return True
        block = best.kernel.launcher(kernel.shape_rule.fit((64, 64, 64)), {}).block
        implied = self.candidates.block_is_implied(block)
        alone = best.first_block
        if alone and alone.has_gaps and alone.right >= _CONVINCING:
            return False  # its threads take scattered outputs, so a tile does not give its grid
        fits = best.score.launch_fits or bool(alone and alone.right == 1 and not alone.faults)
        return implied == "any" or (implied == "this" and fits)

    @property
    def _has_only_fixed_loops(self) -> bool:
        code = self.parsed.code
        limits = re.findall(r"\bfor\s*\([^;]*;[^;<]*<([^;]*);", code.functions)
        is_fixed = identifiers(" ".join(limits)) <= code.unit.constants.keys()
        return bool(limits) and is_fixed and "while" not in code.words

    def _never_multiplies(self, kernel: UserKernel) -> bool:
        """Whether a kernel that is named a matrix product has no floating-point multiplication."""
        parsed, declared = self.parsed, self.parsed.kernel
        is_named = MATRIX_PRODUCT.search(declared.function) and not parsed.suggests_other_work
        if not is_named or parsed.assumed_instance or "int" in kernel.roles["a"].dtype:
            return False
        if parsed.code.is_switchable:
            return False
        ptx = build.ptx(kernel.program(None, {}), self.backend.arch).text
        return not re.search(r"\b(mul|fma|mad)[.\w]*\.b?f\d|mma|call", ptx)

    def _may_fit_by_chance(self, best: _Trial) -> bool:
        """Whether a guessed launch may have passed only because of the size that it was tried at.

        The real block may be as wide as C, or the real grid may follow from C in another way.
        """
        kernel = best.kernel
        if kernel.site or GUESSED_LAUNCH not in kernel.provenance.guessed:
            return False
        shapes = [self._trial_shape(kernel, square) for square in (False, True)]
        is_as_wide = any(kernel.launcher(each, {}).block[0] in each[:2] for each in shapes)
        return bool(best.first_block and (is_as_wide or best.first_block.has_gaps))

    def _guess_doubt(self, kernel: UserKernel) -> str:
        guessed, flags = kernel.provenance.guessed, LAUNCH_FLAGS
        if self.parsed.assumed_instance:
            flags = f'Name the instance that you mean, as in --name "{kernel.entry(None, {})}".'
            flags += f" {LAUNCH_FLAGS}" * (GUESSED_LAUNCH in guessed)
        if macros := ", ".join(self.parsed.code.switchable_macros):
            flags += f" If its build defines {macros}, give that with -D."
        return f"gemmlib had to guess {' and '.join(guessed)}, and no guess gave A · B. {flags}"

    def _role_doubt(self, kernel: UserKernel, is_lost: bool) -> str:
        """Why a kernel that fails may be right, and compute something other than A · B."""
        roles, code = kernel.roles, self.parsed.code
        if self.options.roles:
            return ""
        if (is_lost or "given" in roles) and (unclear := self._unclear_parameters(roles)):
            return f"{unclear}, and no reading gave A · B. {_ROLES_FLAG}"
        factors = (x for x in code.words if x.lower() in _FACTORS and x.lower() not in roles)
        fused = _FUSED_MATH.search(code.functions)
        if name := min(factors, default="") or (fused and fused[0]):
            return (
                f"it uses `{name}`, so it may not be meant to give A · B. gemmlib.launch runs it."
            )
        for role in "ab" if is_lost else "":
            other = self._other_kernel_on(roles[role])
            if other and other != self._other_kernel_on(roles["c"]):  # or it is a product too
                return f"{other} prepares `{roles[role].name}`, in a layout that is not known."
        if (output := self.parsed.host.passed.get(roles["c"])) and output.is_offset:
            return (
                f"the launch gives it `{output.label}`, so it may be meant for a part of C alone."
            )
        return ""

    def _other_kernel_on(self, parameter: Parameter) -> str:
        """Another kernel that gets this parameter's buffer, if nothing is copied into it."""
        passed = self.parsed.host.passed.get(parameter)
        uses = passed.buffer.uses if passed and passed.buffer else []
        own = self.parsed.unit.host_name(self.parsed.kernel, self.parsed.kernel.function)
        others = {use.argument[0] for use in uses if use.argument} - {own}
        return min(others, default="") * all(use.kind != "copy in" for use in uses)

    def _size_doubt(self, kernel: UserKernel, passed: bool) -> str:
        """Why the sizes may have been misread, which a run at one shape does not rule out."""
        roles, host = kernel.roles, kernel.host
        if self.options.roles or not host or self._fits_allocations(roles):
            return ""
        if roles.literal_size:
            return f"it fails on squares of {roles.literal_size}, but its size may be another."
        names = [parameter.name for parameter, _ in roles.sizes]
        is_unclear = len(names) == 2 and bool(roles.shape_rule.tied)
        if len(names) > 3 and not passed:
            is_unclear = not all(map(_SIZE_NAME.search, names))
        elif len(names) > 1 and kernel.has_fixed_sizes and not kernel.site and not passed:
            is_unclear |= not all(map(_SIZE_NAME.search, names))  # any constants may be its sizes
        if len(names) == 1 and not passed:  # its other sizes may be constants, or the block's sides
            counts = {host.allocated_elements(role, None) for role in "abc"} - {None}
            constants = (
                x for x, value in self.parsed.constants.items() if value not in host.origins
            )
            others = {x for x in constants if x.lower() in tuple("mnk")} - {*names}
            is_unclear = not roles.is_matrix_vector and bool(
                len(counts) > 1 or others or names == ["k"]
            )
            is_unclear |= bool(counts) and self._allocates_by_other_size(host)
        unclear = f"it fails as read, but gemmlib may have misread its sizes ({', '.join(names)})."
        return f"{unclear} {_ROLES_FLAG}" * is_unclear

    @staticmethod
    def _allocates_by_other_size(host: SizedLaunch) -> bool:
        """Whether an allocation grows with a number from outside that the kernel does not get."""
        computed = [each for each in host.host.allocations.values() if each.code]
        needed = dependencies(computed, host.origins)
        return any(not each.code and each not in host.origins for each in needed)

    def _fits_allocations(self, roles: Roles) -> bool:
        """Whether the three allocations are just those of A, B and C, at three different sizes."""
        host, shape = SizedLaunch(self.parsed.host, roles, 16), (256, 384, 640)
        return roles.shape_rule.fit(shape) == shape and not _misfit_allocations(host, shape, False)

    def _unclear_parameters(self, roles: Roles) -> str:
        if self.options.roles:
            return ""
        numbers = self.parsed.host.scalar_numbers
        odd = [p for p, role in roles.pairs if role in ("given", roles.addend)]
        # A tile's side that the launch passes is no mystery.
        odd = [p for p in odd if not (numbers.get(p) and re.search(r"(?i)tile|block|^tw$", p.name))]
        odd = [p for p in odd if self.parsed.role_candidates.is_used(p)]
        odd = [p for p in odd if p not in self.parsed.host.work_parameters]
        if odd and self._fits_allocations(roles):  # nor is another copy of a size that is known
            sizes, passed = SizedLaunch(self.parsed.host, roles).origins, self.parsed.host.passed
            odd = [
                p for p in odd if p not in passed or sizes.keys().isdisjoint(passed[p].copy_chain)
            ]
        if len(roles.sizes) == 2 and "m" in "".join(roles.of) and not roles.is_matrix_vector:
            odd += [parameter for parameter, _ in roles.sizes]
        return f"it is not clear what {', '.join(x.name for x in odd)} may be" if odd else ""

    def _role_families(self) -> list[list[Roles]]:
        """A family for each reading of the matrices, holding each reading of the sizes."""
        parsed, options, candidates = self.parsed, self.options, self.parsed.role_candidates
        orders = [options.orders] if options.orders else candidates.orders()
        if options.b_order and not options.orders:
            orders = [("row", options.b_order, "row")]
        if options.roles:
            if len(options.roles) != len(parsed.parameters):
                names = ", ".join(each.name for each in parsed.parameters)
                raise ValueError(f"--roles needs one for each of {names}")
            readings = [[Roles(parsed.parameters, options.roles)]]
            axes = set("".join(role for _, role in readings[0][0].sizes))
            if "k" not in axes or len(axes) < 2:
                raise ValueError("--roles must say which parameters are m, n and k")
        else:
            may_be_vector = sum(each.is_integer for each in parsed.parameters) < 3
            vectors = [False, True] if may_be_vector else [False]
            readings = [
                self._size_readings(settled, vector)
                for vector in ([True, False] if candidates.suggests_vector else vectors)
                for settled in candidates.for_pointers(vector)
            ]
        reasons = [each[0].refusal() for each in readings if each]
        readings = [each for each in readings if each and not each[0].refusal()]
        if not readings:
            pointers = ", ".join(each.name for each in parsed.parameters if each.pointer_depth)
            unclear = f"it is not clear what its sizes are, or what {pointers} are"
            unclear += parsed.unit.missing_text
            raise _unsupported(parsed, next(filter(None, reasons), unclear))
        if self._allocates_no_vector(readings[0][0]):  # whatever the names suggest
            readings.sort(key=lambda each: each[0].is_matrix_vector)
        return [
            [replace(roles, orders=order, relu=relu) for roles in each]
            for each, order, relu in product(readings, orders, candidates.relus())
        ]

    def _allocates_no_vector(self, roles: Roles) -> bool:
        """Whether a reading as a matrix and two vectors gets three allocations of one size."""
        if not roles.is_matrix_vector:
            return False
        host = SizedLaunch(self.parsed.host, roles, 16)
        counts = {host.allocated_elements(role, host.shape_rule.fit((64, 1, 64))) for role in "abc"}
        return len(counts) == 1 and None not in counts

    def _size_readings(self, settled: dict[Parameter, str], vector: bool) -> list[Roles]:
        parsed = self.parsed
        if len(settled) == len(parsed.parameters):  # its sizes are written into it as numbers
            roles = Roles(parsed.parameters, tuple(map(settled.__getitem__, parsed.parameters)))
            sides = parsed.role_candidates.literal_sizes[:1]
            readings = [roles, *(replace(roles, literal_size=side) for side in sides)]
            return [x for x in readings if not vector and SizedLaunch(parsed.host, x).own_size][:1]
        numbers, dividing = parsed.host.scalar_numbers, parsed.host.work_parameters
        named = parsed.role_candidates.for_sizes(settled, numbers, vector, dividing)
        named = [x for x in named[: 2 * _MAX_SIZE_READINGS] if not self._leaves_out_rows(x[1])]
        weighed = [(cost + self._misfit(x), x) for cost, x in named]
        return [x for _, x in sorted(weighed, key=lambda pair: pair[0])[:_MAX_SIZE_READINGS]]

    def _leaves_out_rows(self, roles: Roles) -> bool:
        """Whether a reading's one size is not m, though both sides of the grid are made from it."""
        if [role for _, role in roles.sizes] != ["nk"] or not self.parsed.host.site:
            return False
        origins = SizedLaunch(self.parsed.host, roles).origins.keys()
        return not any(origins.isdisjoint(dependencies([x])) for x in self.parsed.host.settings[:2])

    def _misfit(self, roles: Roles) -> float:
        """How strongly the grid and the allocations speak against this reading of the sizes."""
        if not self.parsed.host.site:
            return 0
        host, rule = SizedLaunch(self.parsed.host, roles, 16), roles.shape_rule
        shape = rule.fit((256, 384, 640))
        grid, deeper = (host.settings(x)[:2] for x in (shape, rule.with_size(shape, "k", 1280)))
        misfit = 3 * ("k" not in rule.tied and grid != deeper) + 2 * (None in grid)
        return misfit + _misfit_allocations(host, shape, True) - 4 * self._fits_allocations(roles)

    def _best_launch(
        self, roles: Roles, choices: list[BlockChoice], square: bool = False
    ) -> _Trial:
        trials = []
        for choice in choices:
            kernels = self.candidates.launches(roles, choice)
            alone = self.candidates.last_footprint
            if len(choices) > 1 and alone and alone.right < _CONVINCING:  # no grid will mend that
                trials.append(_Trial(Score(0, -alone.faults), kernels[0], choice))
                continue
            for kernel in kernels:
                trials.append(_Trial(self._score(kernel, square), kernel, choice, alone))
                if trials[-1].score.passed:
                    return trials[-1]
        return max(trials, key=lambda each: each.score)

    def _target(self, kernel: UserKernel) -> CheckTarget:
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
        if self.backend.work > _MAX_WORK:
            return None, []
        try:
            with collect_faults() as faults:
                outcome = target.attempt(shape, PLAIN)
        except (CompileError, Unsupported, TooLarge) as error:
            if isinstance(error, TooLarge) and not target.is_too_large:
                return None, []
            raise _CannotRun from error
        except ValueError:
            return None, []
        self.backend.work += _MAX_WORK // 2 * isinstance(outcome, EndlessLoop)
        return (outcome, faults) if isinstance(outcome, RunResult) else (None, [])

    def _trial_shape(self, kernel: UserKernel, square: bool) -> Shape:
        target = self._target(kernel)
        m, n, k = target.tile_shape
        shapes = ((2 * m, 3 * n, k), (2 * m, 3 * n, 2 * k), (3 * m, 2 * n, k), (m, 2 * n, 3 * k))
        shape = next((each for each in shapes if len(set(each)) == 3), shapes[0])
        if square and not kernel.roles.is_matrix_vector:
            side = max(2 * m, 2 * n, k) if max(2 * m, 2 * n, k) <= 128 else max(m, n, k)
            shape = side, side, side
        elif kernel.shape_rule.tied:
            unequal = map(target.fit, ((2 * m, 2 * n, k), (3 * m, 2 * n, k), (2 * m, 3 * n, k)))
            shape = next((x for x in unequal if len(set(x)) > 1), (2 * m, 2 * n, k))
        ragged = (
            shape[0] + 1,
            shape[1] + 1,
            shape[2] + 1,
        )  # for a launch that only takes such shapes
        usable = map(target.fit, (shape, (m, n, k), ragged))
        return next((each for each in usable if not target.refusal(each)), shape)

    def _sampled_score(self, target: CheckTarget) -> Score:
        """For a kernel whose one size is too large to run whole."""
        try:
            target = replace(target, integer_data=may_sum_narrowly(target), backend=None)
            result = check_full_size(target, target.tile_shape, explain=False)
        except (CompileError, Unsupported, TooLarge) as error:
            raise _CannotRun from error
        except ValueError:
            return Score(0, -_NO_RESULT)
        return Score(0, -1) if result.finding else Score(1, 0, True, True, True)

    def _score(self, kernel: UserKernel, square: bool) -> Score:
        if (target := self._target(kernel)).is_too_large:
            return self._sampled_score(target)
        run, faults = self._run(target, self._trial_shape(kernel, square))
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
        if self.backend.work > _MAX_WORK:
            return self._footprints.get(key)
        if key not in self._footprints:
            run, faults = self._run(self._target(kernel), shape)
            self._footprints[key] = None if run else Footprint(0, 0, 0, 0, _NO_RESULT)
            if run and (written := run.result != 0).any():
                rows, cols = (int(each.max()) + 1 for each in np.nonzero(written))
                count, right = rows * cols, 1 - float(run.wrong[written].mean())
                if rows > 1 and not written[rows - 1, cols // 2 :].any():  # it ends in mid-row
                    count -= cols - int(np.flatnonzero(written[rows - 1]).max()) - 1
                extent = count == written.size, cols == written.shape[1], written.sum() <= count / 2
                self._footprints[key] = Footprint(rows, cols, count, right, len(faults), *extent)
        return self._footprints[key]


def _misfit_allocations(host: SizedLaunch, shape: Shape, trusts_unknown: bool) -> int:
    """How many of A, B and C are not allocated with the size that they have at `shape`."""
    misfits = 0
    for role in "abc":
        elements = prod(size_of(axis, shape) for axis in MATRIX_AXES[role])
        found = host.allocated_elements(role, shape)
        misfits += found != elements and not (found is None and trusts_unknown)
    return misfits


def _first_unless_beaten(trials: Iterable[_Trial]) -> tuple[int, _Trial]:
    """The first trial and its index, unless another passes or is clearly nearer the product."""
    numbered = enumerate(trials)
    best = next(numbered)
    while not best[1].score.passed and (other := next(numbered, None)):
        score = other[1].score
        if score.passed or (score.right >= _CONVINCING and score.right > best[1].score.right):
            best = other
    return best
