"""The reasons why a kernel's failure may be due to what gemmlib guessed, and not to the kernel."""

import re

from gemmlib.checker.inference.launch_candidates import GUESSED_LAUNCH, LAUNCH_FLAGS
from gemmlib.checker.inference.readings import ROLES_FLAG, Readings
from gemmlib.checker.inference.trials import CONVINCING, Trial, Trials
from gemmlib.compiler import build
from gemmlib.frontend.host.launch_values import SizedLaunch
from gemmlib.frontend.host.values import dependencies
from gemmlib.frontend.parsed_kernel import MATRIX_PRODUCT
from gemmlib.frontend.parsing.signature import Parameter
from gemmlib.frontend.parsing.source_text import identifiers
from gemmlib.frontend.roles import FACTOR_ROLES
from gemmlib.frontend.user_kernel import UserKernel

_SIZE_NAME = re.compile(
    r"(?i)row|col|width|height|^[whrc]_?[abc123]$|^[abc123]?_?[mnkwhrc]_?[abc123]?$"
)
_FUSED_MATH = re.compile(r"(?i)\b_*h?(exp|tanh|erf|log|sqrt)f?\b|\w*(gelu|silu|sigmoid|softmax)\w*")


class Doubts:
    """Each `*_doubt` method gives a reason not to blame the kernel, or "" if it has none."""

    def __init__(self, readings: Readings, trials: Trials) -> None:
        self.parsed, self.options = readings.parsed, readings.options
        self.readings, self.trials = readings, trials

    def is_guess_confirmed(self, best: Trial, kernel: UserKernel) -> bool:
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
        if kernel.launch_is_read and self.trials.candidates.takes_any_flat_block:
            return True
        block = best.kernel.launcher(kernel.shape_rule.fit((64, 64, 64)), {}).block
        implied = self.trials.candidates.block_is_implied(block)
        alone = best.first_block
        if alone and alone.has_gaps and alone.right >= CONVINCING:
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
        ptx = build.ptx(kernel.program(None, {}), self.trials.backend.arch).text
        return not re.search(r"\b(mul|fma|mad)[.\w]*\.b?f\d|mma|call", ptx)

    def may_fit_by_chance(self, best: Trial) -> bool:
        """Whether a guessed launch may have passed only because of the size that it was tried at.

        The real block may be as wide as C, or the real grid may follow from C in another way.
        """
        kernel = best.kernel
        if kernel.site or GUESSED_LAUNCH not in kernel.provenance.guessed:
            return False
        shapes = [self.trials.trial_shape(kernel, square) for square in (False, True)]
        is_as_wide = any(kernel.launcher(each, {}).block[0] in each[:2] for each in shapes)
        return bool(best.first_block and (is_as_wide or best.first_block.has_gaps))

    def guess_doubt(self, kernel: UserKernel) -> str:
        guessed, flags = kernel.provenance.guessed, LAUNCH_FLAGS
        if self.parsed.assumed_instance:
            flags = f'Name the instance that you mean, as in --name "{kernel.entry(None, {})}".'
            flags += f" {LAUNCH_FLAGS}" * (GUESSED_LAUNCH in guessed)
        if macros := ", ".join(self.parsed.code.switchable_macros):
            flags += f" If its build defines {macros}, give that with -D."
        return f"gemmlib had to guess {' and '.join(guessed)}, and no guess gave A · B. {flags}"

    def role_doubt(self, kernel: UserKernel, is_lost: bool) -> str:
        """Why a kernel that fails may be right, and compute something other than A · B."""
        roles, code = kernel.roles, self.parsed.code
        if self.options.roles:
            return ""
        if (is_lost or "given" in roles) and (unclear := self.readings.unclear_parameters(roles)):
            return f"{unclear}, and no reading gave A · B. {ROLES_FLAG}"
        factors = (x for x in code.words if x.lower() in FACTOR_ROLES and x.lower() not in roles)
        fused = _FUSED_MATH.search(code.functions)
        if name := min(factors, default="") or (fused and fused[0]):
            return (
                f"it uses `{name}`, so it may not be meant to give A · B. gemmlib.launch runs it."
            )
        for role in "ab" if is_lost else "":
            other = self.other_kernel_on(roles[role])
            if other and other != self.other_kernel_on(roles["c"]):  # or it is a product too
                return f"{other} prepares `{roles[role].name}`, in a layout that is not known."
        if (output := self.parsed.host.passed.get(roles["c"])) and output.is_offset:
            return (
                f"the launch gives it `{output.label}`, so it may be meant for a part of C alone."
            )
        return ""

    def other_kernel_on(self, parameter: Parameter) -> str:
        """Another kernel that gets this parameter's buffer, if nothing is copied into it."""
        passed = self.parsed.host.passed.get(parameter)
        uses = passed.buffer.uses if passed and passed.buffer else []
        own = self.parsed.unit.host_name(self.parsed.kernel, self.parsed.kernel.function)
        others = {use.argument[0] for use in uses if use.argument} - {own}
        return min(others, default="") * all(use.kind != "copy in" for use in uses)

    def size_doubt(self, kernel: UserKernel, passed: bool) -> str:
        """Why the sizes may have been misread, which a run at one shape does not rule out."""
        roles, host = kernel.roles, kernel.host
        if self.options.roles or not host or self.readings.fits_allocations(roles):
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
        return f"{unclear} {ROLES_FLAG}" * is_unclear

    @staticmethod
    def _allocates_by_other_size(host: SizedLaunch) -> bool:
        """Whether an allocation grows with a number from outside that the kernel does not get."""
        computed = [each for each in host.host.allocations.values() if each.code]
        needed = dependencies(computed, host.origins)
        return any(not each.code and each not in host.origins for each in needed)
