"""The readings of a kernel's parameters, in the order that its names and its launch suggest."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product
from math import prod

from gemmlib.checker.inference.options import Options
from gemmlib.core.kernel import Shape
from gemmlib.frontend.host.launch_values import SizedLaunch
from gemmlib.frontend.host.values import dependencies
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.parsing.signature import Parameter
from gemmlib.frontend.role_candidates import is_switched_off
from gemmlib.frontend.roles import MATRIX_AXES, ROW_MAJOR, Orders, Roles
from gemmlib.frontend.shape_rule import size_of

_MAX_SIZE_READINGS = 8
ROLES_FLAG = "Say what its parameters are, as in --roles a,b,c,m,n,k."


def unsupported(parsed: ParsedKernel, reason: str, remedy: str = f" {ROLES_FLAG}") -> ValueError:
    kernel = parsed.kernel
    return ValueError(
        f"gemmlib cannot run {kernel.function} (line {kernel.line}) as a matrix product, though it "
        f"may be right: {reason}.{remedy} gemmlib.launch runs any kernel under the same checks."
    )


class Readings:
    """The candidate assignments of roles, such as A, B, C, m, n and k, to a kernel's parameters."""

    def __init__(self, parsed: ParsedKernel, options: Options) -> None:
        self.parsed, self.options = parsed, options

    def role_families(self) -> list[list[Roles]]:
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
            raise unsupported(parsed, next(filter(None, reasons), unclear))
        if self._allocates_no_vector(readings[0][0]):  # whatever the names suggest
            readings.sort(key=lambda each: each[0].is_matrix_vector)
        return [
            [replace(roles, orders=order, relu=relu) for roles in each]
            for each, order, relu in product(readings, orders, candidates.relus())
        ]

    def self_products(self) -> Iterator[Roles]:
        """The readings of a kernel with one input that its host code allocates for.

        With one size, that is A · A. With two it is Aᵀ · A, since a k × n input and an n × n
        result cannot be meant for a plain product.
        """
        arguments = self.parsed.arguments
        matrices = [each for each in arguments if each.pointer_depth == 1 and each.dtype]
        sizes = [each for each in arguments if each.is_integer]
        if len(matrices) != 2 or len(sizes) not in (1, 2) or len(sizes) + 2 != len(arguments):
            return
        axes = ("mnk",) if len(sizes) == 1 else ("mn", "k")
        orders: Orders = ROW_MAJOR if len(sizes) == 1 else ("col", "row", "row")
        for (a, c), in_order in product(permutations(matrices), permutations(sizes)):
            parameters = *arguments, replace(a, place="alias")
            of = {a: "a", c: "c", parameters[-1]: "b"} | dict(zip(in_order, axes, strict=True))
            roles = Roles(parameters, tuple(map(of.__getitem__, parameters)), orders)
            m, n, k = shape = roles.shape_rule.fit((96, 96, 80))
            host = SizedLaunch(self.parsed.host, roles)
            allocated = [host.allocated_elements(role, shape) for role in "ac"]
            if allocated == [m * k, m * n] and not roles.refusal():
                yield roles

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
        return misfit + _misfit_allocations(host, shape, True) - 4 * self.fits_allocations(roles)

    def fits_allocations(self, roles: Roles) -> bool:
        """Whether the three allocations are just those of A, B and C, at three different sizes."""
        host, shape = SizedLaunch(self.parsed.host, roles, 16), (256, 384, 640)
        return roles.shape_rule.fit(shape) == shape and not _misfit_allocations(host, shape, False)

    def unclear_parameters(self, roles: Roles) -> str:
        if self.options.roles:
            return ""
        numbers = self.parsed.host.scalar_numbers
        odd = [p for p, role in roles.pairs if role in ("given", roles.addend)]
        # A tile's side that the launch passes is no mystery.
        odd = [p for p in odd if not (numbers.get(p) and re.search(r"(?i)tile|block|^tw$", p.name))]
        odd = [p for p in odd if not is_switched_off(p, numbers.get(p))]
        odd = [p for p in odd if self.parsed.role_candidates.is_used(p)]
        odd = [p for p in odd if p not in self.parsed.host.work_parameters]
        if odd and self.fits_allocations(roles):  # nor is another copy of a size that is known
            sizes, passed = SizedLaunch(self.parsed.host, roles).origins, self.parsed.host.passed
            odd = [
                p for p in odd if p not in passed or sizes.keys().isdisjoint(passed[p].copy_chain)
            ]
        if len(roles.sizes) == 2 and "m" in "".join(roles.of) and not roles.is_matrix_vector:
            odd += [parameter for parameter, _ in roles.sizes]
        return f"it is not clear what {', '.join(x.name for x in odd)} may be" if odd else ""


def _misfit_allocations(host: SizedLaunch, shape: Shape, trusts_unknown: bool) -> int:
    """How many of A, B and C are not allocated with the size that they have at `shape`."""
    misfits = 0
    for role in "abc":
        elements = prod(size_of(axis, shape) for axis in MATRIX_AXES[role])
        found = host.allocated_elements(role, shape)
        misfits += found != elements and not (found is None and trusts_unknown)
    return misfits
