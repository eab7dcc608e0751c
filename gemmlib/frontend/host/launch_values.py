"""The numbers in a kernel's launch: its arguments, its configuration and the program's size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from math import sqrt

from gemmlib.core.arch import Arch
from gemmlib.core.kernel import Shape
from gemmlib.core.plan import ceil_div
from gemmlib.frontend.host.evaluator import Evaluator
from gemmlib.frontend.host.statements import LaunchSite
from gemmlib.frontend.host.values import Value, dependencies, equalities
from gemmlib.frontend.launch_config import LaunchConfig
from gemmlib.frontend.parsing.signature import Parameter, numpy_type
from gemmlib.frontend.role_candidates import side_of_product
from gemmlib.frontend.roles import Roles
from gemmlib.frontend.shape_rule import ShapeRule, size_of

Numbers = Mapping[Value, float | None]

_ARITHMETIC = {f"{{0}} {sign} {{1}}" for sign in "+-*/"}


@dataclass(frozen=True, eq=False)
class HostLaunch:
    """What the host code says about one launch of a kernel, whatever its parameters' roles.

    Attributes:
        site: None if the file has no launch of the kernel.
        passed: the value of each parameter.
        others: template arguments and constants, whose numbers are needed too.
    """

    site: LaunchSite | None
    passed: Mapping[Parameter, Value]
    others: tuple[Value, ...]
    arch: Arch

    @cached_property
    def settings(self) -> list[Value]:
        """The three sides of the grid, those of the block, and the shared bytes."""
        return [*self.site.grid, *self.site.block, self.site.shared_bytes] if self.site else []

    @property
    def conditions(self) -> tuple[Value, ...]:
        return self.site.conditions if self.site else ()

    @cached_property
    def equalities(self) -> list[tuple[Value, ...]]:
        """The pairs of values that must be equal for the launch to happen."""
        return [pair for condition in self.conditions for pair in equalities(condition)]

    @cached_property
    def allocations(self) -> dict[Parameter, Value]:
        """The bytes that were allocated for each pointer."""
        return {p: value.member("bytes") for p, value in self.passed.items() if p.pointer_depth}

    @cached_property
    def scalars(self) -> dict[Parameter, Value]:
        return {p: value for p, value in self.passed.items() if not p.pointer_depth}

    @cached_property
    def evaluate(self) -> Evaluator:
        outputs = [*self.settings, *self.scalars.values(), *self.allocations.values()]
        return Evaluator([*outputs, *self.others, *self.conditions], self.arch)

    @property
    def compared_numbers(self) -> tuple[int, ...]:
        """Numbers such as the 16 of a `case 16:` or an `if (tile == 16)` around the launch."""
        codes = (right.code for _, right in self.equalities)
        return tuple(int(code) for code in codes if code.isdecimal() and int(code) > 3)

    @property
    def scalar_numbers(self) -> dict[Parameter, float | None]:
        """The number that the program passes for each scalar parameter."""
        numbers = self.evaluate({})
        return {p: numbers[value] for p, value in self.scalars.items()}

    @cached_property
    def work_parameters(self) -> set[Parameter]:
        """The numbers that say how the work is divided, going by what the launch passes for them.

        Such a number is a side of the block, or is computed from the grid or the block, or from two
        other numbers that are passed.
        """
        block = {x for side in self.settings[3:6] for x in side.copy_chain}
        sides = {x for side in self.settings[:6] for x in list(side.copy_chain)[:2]}
        found = set()
        for parameter, value in self.scalars.items():
            *_, root = chain = list(value.copy_chain)
            needed = set(dependencies(root.inputs))
            others = [x for x in self.scalars.values() if not needed.isdisjoint(x.copy_chain)]
            is_computed = root.code in _ARITHMETIC and (len(others) > 1 or needed & sides)
            if is_computed or (block & set(chain) and self._is_never_allocated(value)):
                found.add(parameter)
        return {each for each in found if each.place == "argument"}

    def _is_never_allocated(self, value: Value) -> bool:
        needed = dependencies(self.allocations.values())
        return any(each.code for each in needed) and set(value.copy_chain).isdisjoint(needed)

    @property
    def is_reached(self) -> bool:
        """False if the program, run with no arguments, certainly does not get to the launch."""
        numbers = self.evaluate({})
        return all(numbers[each] != 0 for each in self.conditions)


@dataclass(frozen=True, eq=False)
class SizedLaunch:
    """A launch with other sizes put in, at the places where the kernel's sizes come from.

    A `shape` of None means the program's own size.

    Attributes:
        guess: the number that stands for whatever else the program reads from outside.
        shared_bytes: replaces the launch's dynamic shared memory.
        batch: the number of products, for a kernel that multiplies a batch.
    """

    host: HostLaunch
    roles: Roles
    guess: int | None = None
    shared_bytes: int | None = None
    batch: int = 1
    _numbers: dict[Shape | None, Numbers] = field(default_factory=dict, init=False, repr=False)
    _evaluators: dict[tuple[Value, ...], Evaluator] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def _passed_origins(self) -> dict[Value, set[str]]:
        found: dict[Value, set[str]] = {}
        for parameter, role in self.roles.sizes:
            for each in value.copy_chain if (value := self.host.passed.get(parameter)) else ():
                found.setdefault(each, set()).add(role)
        if {role for _, role in self.roles.sizes} == {"n", "k"}:  # only C's allocation shows m
            factors = _other_factors(self.host.allocations.get(self.roles["c"], Value()), found)
            outside = [x for x in factors if any(not each.code for each in dependencies([x]))]
            in_grid = {*dependencies(self.host.settings[:2])} - {
                *dependencies(self.host.settings[3:])
            }
            rows = outside or [x for x in factors if not in_grid.isdisjoint(x.copy_chain)]
            if len(factors) == 2 and len(rows) == 1:  # the other is an element's bytes
                found |= {each: {"m"} for each in rows[0].copy_chain}
        return found

    def _roles_of(self, value: Value) -> set[str]:
        return set().union(*(self._passed_origins.get(each, ()) for each in value.copy_chain))

    @cached_property
    def origins(self) -> dict[Value, set[str]]:
        """Each value that a size is copied from or must equal, and the sizes that it becomes."""
        return self._linked_origins | self.padded_inputs | self.named_sides

    def _unknowns_in(self, values: list[Value]) -> list[Value]:
        """What `values` are computed from that is neither a number nor linked to a size."""
        linked = self._linked_origins
        return [x for x in dependencies(values, linked) if not x.code and x not in linked]

    @cached_property
    def padded_inputs(self) -> dict[Value, set[str]]:
        """An input that the grid is made from, while the kernel gets it rounded up to a multiple.

        Where it is a multiple already, the two are equal.
        """
        found, in_grid = {}, self._unknowns_in(self.host.settings[:2])
        for value, roles in self._linked_origins.items() if in_grid else ():
            inputs = [each for each in dependencies([value]) if not each.code]
            if value.code == "{0} * {1}" and len(inputs) == 1 and inputs[0] in in_grid:
                evaluate = Evaluator([value], self.host.arch)
                if all(evaluate({inputs[0]: size})[value] == size for size in (1024, 3072)):
                    found[inputs[0]] = roles
        return found

    @cached_property
    def named_sides(self) -> dict[Value, set[str]]:
        """Members such as `result.width` that the grid is made from and the kernel does not get.

        A matrix class sets them in code that is not followed, so only their names can tell.
        """
        unknown = self._unknowns_in(self.host.settings[:2])
        axes = {each: side_of_product(each.label) for each in unknown}
        return {x: {y} for x, y in axes.items()} if sorted(axes.values()) == ["m", "n"] else {}

    @cached_property
    def _linked_origins(self) -> dict[Value, set[str]]:
        found = dict(self._passed_origins)
        for _ in range(2):  # for a chain such as m == n && n == k
            for pair in self.host.equalities:
                for size, other in (pair, pair[::-1]):
                    roles = set().union(*(found.get(each, ()) for each in size.copy_chain))
                    is_free = found.keys().isdisjoint(other.copy_chain)
                    if roles and is_free and not other.code.isdecimal():
                        found |= dict.fromkeys(other.copy_chain, roles)
        # As in a block of `2 * d` threads, for a size that is passed as `2 * d`.
        formulas = {x.formula: roles for x, roles in found.items() if x.is_computed}
        for each in dependencies([*self.host.settings, *self.host.allocations.values()]):
            if each.formula in formulas:
                found.setdefault(each, formulas[each.formula])
        return found | self._twins(found)

    def _twins(self, origins: Mapping[Value, set[str]]) -> dict[Value, set[str]]:
        """The variables that the grid and the allocations use for a size that is passed as another.

        With `int m = 256, k = 256`, a program may pass m alone and still make its grid from both.
        """
        host = self.host
        shared = set(dependencies(host.settings[:2], origins)) - {*dependencies(host.settings[3:])}
        shared &= set(dependencies(host.allocations.values(), origins))
        free = [x for x in shared if origins.keys().isdisjoint(dependencies([x]))]
        free = sorted((x for x in free if x.label.isidentifier()), key=lambda each: each.serial)
        numbers, passed = Evaluator(free, host.arch)({}), host.scalar_numbers
        found = {}
        for each in filter(numbers.get, free):
            if (
                len(roles := {x for p, x in self.roles.sizes if passed.get(p) == numbers[each]})
                == 1
            ):
                found[each] = roles
        return found

    @cached_property
    def shape_rule(self) -> ShapeRule:
        """The roles' own rule, and what conditions such as `m == n` or `k == 32` add to it."""
        rule = self.roles.shape_rule
        tied, pinned = set(rule.tied), dict(zip("mnk", rule.pinned, strict=True))
        for left, right in self.host.equalities:
            one, other = (set("".join(self._roles_of(side))) for side in (left, right))
            if one and other and one != other:
                tied |= one | other
            elif right.code.isdecimal():
                pinned |= dict.fromkeys(one, int(right.code))
        return ShapeRule("".join(axis for axis in "mnk" if axis in tied), tuple(pinned.values()))

    @cached_property
    def preconditions(self) -> list[Value]:
        """The conditions around the launch that depend on the sizes."""
        return [x for x in self.host.conditions if self.origins.keys() & set(dependencies([x]))]

    def is_broken(self, condition: Value, shape: Shape) -> bool:
        """Whether a precondition fails. One on a number used for several sizes applies to each."""
        if (holds := self.numbers(shape)[condition]) is not None:
            return not holds
        roles = (role for x in dependencies([condition]) for role in self.origins.get(x, ()))
        sides = {size_of(role, shape) for role in roles}
        return any(self.numbers((side, side, side))[condition] == 0 for side in sides)

    @cached_property
    def padded_sizes(self) -> list[tuple[str, Value, int]]:
        """For each size such as `n = blocks * 16`: its axis, the count and the multiple."""
        found = []
        for value, roles in self.origins.items():
            for count, factor in permutations(value.inputs) if value.code == "{0} * {1}" else ():
                number, multiple = self.evaluate((count, factor), None)
                if (
                    multiple
                    and multiple > 0
                    and (number is None or multiple in self._divisors(count))
                ):
                    found += [(axis, count, int(multiple)) for axis in "".join(sorted(roles))]
                    break
        return found

    def _divisors(self, value: Value) -> list[float | None]:
        """The numbers that are divided by on the way to `value`, as 16 is in `(n + 15) / 16`."""
        divisions = (x for x in dependencies([value]) if x.code.endswith("/ {1}"))
        return self.evaluate(tuple(each.inputs[1] for each in divisions), None)

    @cached_property
    def unknowns(self) -> dict[Value, str]:
        """The values from outside that the launch needs, apart from the sizes, with their names."""
        host = self.host
        given = [host.passed.get(p) for p, role in self.roles.pairs if role == "given"]
        numbers = host.evaluate(dict.fromkeys((*self.origins, *self._batch_counts), 64.0))
        templates = host.site.template_arguments if host.site else ()
        wanted = [
            *host.settings[2:6],
            *filter(None, given),
            *(x for x in templates if x in numbers),
        ]
        waiting, found = [each for each in wanted if numbers[each] is None], {}
        while waiting:  # find `side` in `side * side`, however that was computed
            *_, root = chain = list(waiting.pop().copy_chain)
            if root.code in _ARITHMETIC:
                waiting += [each for each in root.inputs if self._comes_from_outside(each)]
            else:
                names = [each.label for each in chain if each.label.isidentifier()]
                found[root] = names[-1] if names else root.label
        return found

    @property
    def has_grid_from_outside(self) -> bool:
        """Whether the program takes its grid as it is given, and so has no rule for it to check."""
        known, settings = self.settings(self.shape_rule.fit((64, 64, 64))), self.host.settings
        unknown = [x for x, number in zip(settings[:6], known, strict=False) if number is None]
        is_given = bool(unknown) and all(each.is_input for each in unknown)
        uses_sizes = not self.origins.keys().isdisjoint(dependencies(settings[:3]))
        return is_given and not uses_sizes and (known[6] is not None or settings[6].is_input)

    @property
    def has_unlinked_side(self) -> bool:
        """Whether one side of the grid is computed from a number that only happens to equal a size.

        That is so if the kernel gets `a.rows` and the grid uses `c.rows`, and both are numbers.
        The grid's other side must be computed from a size that the kernel does get.
        """
        sides = [dependencies([each]) for each in self.host.settings[:2]]
        fixed = [each for each in sides if self.origins.keys().isdisjoint(each)]
        if len(fixed) != 1 or not self.own_size:
            return False
        in_block = set(dependencies(self.host.settings[3:6]))
        numbers = self.evaluate(tuple(x for x in fixed[0] if x not in in_block), None)
        return any(size > 1 and size in numbers for size in self.own_size[:2])

    def _comes_from_outside(self, value: Value) -> bool:
        needed = dependencies([value], self.origins)
        return any(not each.code and each not in self.origins for each in needed)

    @cached_property
    def _batch_counts(self) -> list[Value]:
        counts = [self.host.passed.get(p) for p, x in self.roles.pairs if x in ("one", "batch")]
        counts += self.host.settings[2:3] if self.roles.batch_in_grid else []
        return [each for count in counts if count for each in count.copy_chain]

    def substitutions(self, shape: Shape | None) -> Numbers:
        """The numbers that are put in. A value that feeds two different sizes is unknown."""
        found: dict[Value, float | None] = (
            dict.fromkeys(self.unknowns, self.guess) if self.guess else {}
        )
        if shape:
            found |= dict.fromkeys(self._batch_counts, self.batch)
            counts: dict[Value, set[int]] = {}
            for axis, count, multiple in self.padded_sizes:
                counts.setdefault(count, set()).add(ceil_div(size_of(axis, shape), multiple))
            wanted = {x: {size_of(role, shape) for role in y} for x, y in self.origins.items()}
            for value, sizes in (counts | wanted).items():
                found[value] = sizes.pop() if len(sizes) == 1 else None
        return found

    def numbers(self, shape: Shape | None) -> Numbers:
        """The launch's settings, scalar arguments, allocations and conditions."""
        if shape not in self._numbers:
            self._numbers[shape] = self.host.evaluate(self.substitutions(shape))
        return self._numbers[shape]

    def evaluate(self, values: tuple[Value, ...], shape: Shape | None) -> list[float | None]:
        """Any other values of the host code."""
        if values not in self._evaluators:
            self._evaluators[values] = Evaluator(values, self.host.arch)
        numbers = self._evaluators[values](self.substitutions(shape))
        return [numbers[each] for each in values]

    def settings(self, shape: Shape | None) -> list[int | None]:
        found = [self.numbers(shape)[each] for each in self.host.settings]
        if found and self.shared_bytes is not None:
            found[6] = self.shared_bytes
        return [None if each is None else max(int(each), 0) for each in found]

    def config(self, shape: Shape | None) -> LaunchConfig | None:
        """None unless every setting is known."""
        x = [each for each in self.settings(shape) if each is not None]
        return LaunchConfig((x[0], x[1], x[2]), (x[3], x[4], x[5]), x[6]) if len(x) == 7 else None

    def allocated_elements(self, role: str, shape: Shape | None) -> float | None:
        parameter = self.roles[role]
        value = self.host.allocations.get(parameter)
        nbytes = self.numbers(shape)[value] if value else None
        return nbytes and nbytes / numpy_type(parameter.dtype).itemsize

    @cached_property
    def own_size(self) -> Shape | None:
        """The (m, n, k) with which the program runs, if its source fixes that."""
        if side := self.roles.literal_size:
            return side, side, side
        numbers = self.numbers(None)
        sizes: dict[str, float] = {"n": 1} if self.roles.is_matrix_vector else {}
        for parameter, role in self.roles.sizes:
            if parameter in self.host.passed and (size := numbers[self.host.passed[parameter]]):
                sizes |= dict.fromkeys(role, size)
        if sizes.keys() == {"n", "k"} and (count := self.allocated_elements("c", None)):
            sizes["m"] = count // sizes["n"]
        a, b, c = (self.allocated_elements(role, None) or 0 for role in "abc")
        if not self.roles.sizes and a > 0 and b > 0 and c > 0:
            sizes = {"m": sqrt(a * c / b), "n": sqrt(b * c / a), "k": sqrt(a * b / c)}
            sizes = {axis: size for axis, size in sizes.items() if size.is_integer()}
        if len(sizes) < 3 or not all(1 <= size < 2**31 for size in sizes.values()):
            return None
        return int(sizes["m"]), int(sizes["n"]), int(sizes["k"])


def _other_factors(product: Value, sizes: Mapping[Value, object]) -> list[Value]:
    """The factors of a product that are none of `sizes`. A variable free of them is one factor."""
    *_, root = chain = list(product.copy_chain)
    if any(each in sizes for each in chain):
        return []
    has_size = any(each in sizes for each in dependencies([product]))
    if root.code == "{0} * {1}" and (has_size or root is product):
        return [factor for each in root.inputs for factor in _other_factors(each, sizes)]
    return [product]
