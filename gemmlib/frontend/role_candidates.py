"""The roles that a kernel's names and code suggest for its parameters, the likeliest first.

Trial runs choose among them. A reading that would excuse a classic mistake, such as a transposed B,
is offered only if the source declares it.
"""

import re
from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from itertools import permutations

from gemmlib.frontend.parsing import source_text, syntax
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.signature import Parameter
from gemmlib.frontend.parsing.source_text import name_parts
from gemmlib.frontend.parsing.syntax import field, text
from gemmlib.frontend.roles import FACTOR_ROLES, MATRIX_AXES, ROW_MAJOR, SIZE_ROLES, Orders, Roles

_MAX_CANDIDATES = 200  # kept while sizes are assigned
_LARGEST_SETTING = 32  # of a constant that may be something else than a size

_OUTPUT = {"c", "out", "output", "result", "res", "p", "dst", "dest", "product", "prod", "o", "3"}
_FIRST, _SECOND = {"a", "1", "m", "left", "lhs", "first"}, {"b", "2", "n", "right", "rhs", "second"}
_ROWS = {"row", "rows", "nrows", "nrow", "height", "h", "r"}
_COLUMNS = {"col", "cols", "ncols", "ncol", "column", "columns", "width", "w"}
_DEPTH = {"inner", "common", "depth", "shared", "mid", "middle"}
TILE_NAME = re.compile(r"(?i)tile|block|blk|thread|warp|mma|pad|stage|coars|offset|^[btw][mnksw]$")
_INDEX = re.compile(r"(?i)(idx?|index)$")
_SWITCH_NAME = re.compile(r"(?i)mode|flag|accum|debug|verbose")
_VECTOR = re.compile(r"(?i)gemv|vec|matv|mv(\b|_)|(\b|_)mv")
# Any mention of another layout, and a name that declares one.
_LAYOUT_WORD = r"(?i:transpos|col(umn)?[ _-]?(major|wise)|fortran|idx2c)"
_LAYOUT_MENTION = re.compile(rf"{_LAYOUT_WORD}|\^ ?T\b|\.T\b|\b[ABW](_t|_?T|t)\b")
_LAYOUT_NAME = re.compile(
    rf"{_LAYOUT_WORD}|(?i:trans(\b|_|[ab]\b)|backward|grad_|linear|weight)|(\b|_)[ABWabw](_t|_?T)\b"
    r"|\b[ABW]t\b|(_|gemm)(?i:nt|tn|tt|at|bt)(\b|_)|(AB[Tt]|A[Tt]B)(?![a-z])"
)
# A comment that states a layout, such as "B is stored transposed" or "C = A * B^T".
_LAYOUT_STATEMENT = re.compile(
    r"(^|[/*.,;(]|matrix|and)\s*[ABCW]\s*(is|are|:)\s+(stored\s+)?(in\s+|as\s+)?"
    r"(transposed|col(umn)?[ -]major)|C\s*=\s*A\s*[*@x]?\s*B(\^T|\.T)\b"
)
_NEGATION = re.compile(r"(?i)\b(no|not|nothing|never|without|wrong|bug|mistake|as if|fixme|todo)\b")
_OTHER_ORDERS: tuple[Orders, ...] = (
    ("row", "col", "row"), ("col", "col", "col"), ("col", "row", "row"),
    ("col", "col", "row"), ("row", "col", "col"), ("col", "row", "col"),
)  # fmt: skip


class RoleCandidates:
    def __init__(self, code: DeviceCode, parameters: tuple[Parameter, ...]) -> None:
        self.code, self.parameters = code, parameters
        self.body = code.kernel.code.partition("{")[2]
        self.pointers = [each for each in parameters if each.pointer_depth]

    def is_used(self, parameter: Parameter) -> bool:
        if parameter.member:
            return parameter.member in source_text.identifiers(self.code.functions)
        return parameter.name in self.code.unit.through_macros(source_text.identifiers(self.body))

    @property
    def has_one_input_index(self) -> bool:
        """Whether all inputs are read at one index, as by `a[i] * b[i]` in a dot product."""
        others = sorted(self.pointers, key=self._like_an_output)[:-1]
        inputs = [re.escape(each.name) for each in others if each.name not in self._stored]
        uses = re.findall(rf"\b(?:{'|'.join(inputs)})\b(\s*\[[^;\]]*)?", self.body)
        return bool(inputs) and all(uses) and len({"".join(x.split()) for x in uses}) == 1

    def for_pointers(self, vector: bool) -> Iterator[dict[Parameter, str]]:
        """The roles of the matrices and of the numbers that are no sizes."""
        factors = self._factors()
        outputs = sorted(self.pointers, key=self._like_an_output, reverse=True)
        is_clear = outputs[0].name in self._stored or _OUTPUT & set(name_parts(outputs[0].name))
        for output in outputs[: 1 if is_clear else 2]:
            others = [each for each in self.pointers if each != output]
            others.sort(key=lambda each: (not self.is_used(each), "bias" in each.name.lower()))
            inputs, extras = others[:2], others[2:]
            for a, b in _operand_orders(inputs[0], inputs[1], vector):
                found = {output: "c", a: "a", b: "b"} | factors
                found |= {each: "null" for each in extras if not self.is_used(each)}
                extra = [each for each in extras if each not in found]
                if not extra:
                    yield found
                elif len(extra) == 1:
                    is_old = "beta" in factors.values() and "bias" not in extra[0].name.lower()
                    roles = ("old",) if is_old else ("bias", "row_bias", "addend")
                    yield from (found | {extra[0]: role} for role in roles)

    def orders(self) -> list[Orders]:
        return [ROW_MAJOR, *_OTHER_ORDERS] if self._declares_layout else [ROW_MAJOR]

    def relus(self) -> list[bool]:
        return [True, False] if "relu" in self.code.kernel.function.lower() else [False]

    @cached_property
    def _comments(self) -> list[str]:
        """The lines of the comments that are not in or above other kernels, and deny nothing."""
        unit, kernel = self.code.unit, self.code.kernel
        source, found, last = unit.files[kernel.file], [], 0
        for each in (each for each in unit.declarations if each.file == kernel.file):
            if each is kernel or each not in unit.kernels:
                found += _comments_without_negation(source[last : each.end])
            last = each.end
        return found

    @cached_property
    def _declares_layout(self) -> bool:
        """Whether the kernel states that it takes some other layout than row-major.

        Leading dimensions, tensor maps and tensor-core instructions all name their layouts.
        """
        names = " ".join([self.code.kernel.function, *(each.name for each in self.parameters)])
        return bool(
            any(each.is_map for each in self.parameters)
            or re.search(r"\b(ld[abc]|LD[ABC]|IDX2C|col_major)\b|mma\.sync|wgmma\.", self.code.text)
            or _LAYOUT_NAME.search(names)
            or any(map(_LAYOUT_STATEMENT.search, self._comments))
        )

    @property
    def mentions_layout(self) -> bool:
        """Whether anything in the file hints at another layout, which is not enough to pass it."""
        unit = self.code.unit
        comments = _comments_without_negation(unit.files[self.code.kernel.file])
        return any(map(_LAYOUT_MENTION.search, (*(x.code for x in unit.declarations), *comments)))

    @property
    def suggests_vector(self) -> bool:
        """Whether the names are those of a matrix-vector product."""
        names = {each.name.lower() for each in self.pointers}
        named = (self.code.kernel.function.lower().replace("vectoriz", ""), *names)
        two_sizes = sum(each.is_integer for each in self.parameters) < 3
        return "gemv" in named[0] or (
            two_sizes and (names > {"x", "y"} or any(map(_VECTOR.search, named)))
        )

    def for_sizes(
        self,
        settled: dict[Parameter, str],
        values: Mapping[Parameter, float | None],
        vector: bool,
        dividing: Set[Parameter],
    ) -> list[tuple[float, Roles]]:
        """Each way to give the remaining parameters roles, with a cost for how unlikely it is.

        `values` are the numbers that the launch passes. With `vector`, B and C are vectors.
        `dividing` are the parameters that the launch shows to divide the work.
        """
        open_ = [each for each in self.parameters if each not in settled]
        ways: list[tuple[float, tuple[str, ...]]] = [(0, ())]
        for place, parameter in enumerate(open_):
            is_small = (values.get(parameter) or 0) <= _LARGEST_SETTING
            may_stand = parameter in values and (is_small or parameter.place == "argument")
            costs = self._costs(parameter, settled, len(open_), may_stand)
            if parameter in dividing and len(open_) > len(dividing) and costs.keys() & {*"mnk"}:
                costs = {role: cost + 3 for role, cost in costs.items()} | {"given": 0}
            if "batch" in costs and (values.get(parameter) == 0 or _INDEX.search(parameter.name)):
                costs = {"given": 0}  # it says which product of a batch, and not how many
            if is_switched_off(parameter, values.get(parameter)):
                costs = {"given": 0}
            ways = [
                # Of equals, the first has its sizes in the order m, n, k.
                (cost + more + 0.01 * (role != "mnk"[place % 3]), (*roles, role))
                for cost, roles in ways
                for role, more in costs.items()
                if not (vector and role in SIZE_ROLES and "n" in role)
                if _agrees(role, values.get(parameter), roles, [values.get(x) for x in open_])
            ]
            ways = sorted(ways)[:_MAX_CANDIDATES]
        found, are_widths = [], all(_COLUMNS & set(name_parts(each.name)) for each in open_)
        are_widths |= self._has_only_strides
        for cost, roles in ways:
            sizes = [role for role in roles if role in SIZE_ROLES]
            covered = set("".join(sizes))
            if covered >= set("mk" if vector else "nk") and (
                len(sizes) < 3 or max(map(len, sizes)) == 1
            ):
                of = settled | dict(zip(open_, roles, strict=True))
                complete = Roles(self.parameters, tuple(map(of.__getitem__, self.parameters)))
                # With widths and no more, the grid alone says how many rows there are.
                if "m" in covered or (sizes == list(roles) and (len(roles) == 2 or are_widths)):
                    found.append((cost + 0.5 * ("m" not in covered), complete))
        return sorted(found, key=lambda pair: pair[0])

    @property
    def _has_only_strides(self) -> bool:
        return all(re.fullmatch("(?i)ld_?[abc]", x.name) for x in self.parameters if x.is_integer)

    def _factors(self) -> dict[Parameter, str]:
        named = {p: x for p in self.parameters for x in FACTOR_ROLES if x in p.name.lower()}
        left = [role for role in FACTOR_ROLES if role not in named.values()]
        floats = [each for each in self.parameters if each.is_float and each not in named]
        found = {each: role for each, role in named.items() if not each.pointer_depth}
        found |= dict(zip(floats, left, strict=False))
        others = (p for p in self.parameters if not (p.pointer_depth or p.is_integer or p in found))
        return found | dict.fromkeys(others, "given")

    @cached_property
    def _stored(self) -> set[str]:
        """What the kernel's own body stores through."""
        found = set()
        for node in syntax.outermost(syntax.parse(self.code.kernel.code), "assignment_expression"):
            target = field(node, "left")
            if target and target.type in ("subscript_expression", "pointer_expression"):
                names = syntax.outermost(target, "identifier", "field_expression")
                found.add(text(next(names, None)))
        return found

    def _like_an_output(self, each: Parameter) -> tuple[bool, bool, bool, bool, int]:
        parts = set(name_parts(each.name))
        named = bool(parts & _OUTPUT) or (name_parts(each.name)[-1:] == ["d"] and len(parts) == 1)
        stored = each.name in self._stored
        return not each.const, stored, self.is_used(each), named, self.pointers.index(each)

    def _costs(
        self, parameter: Parameter, settled: dict[Parameter, str], count: int, launched: bool
    ) -> dict[str, float]:
        """How unlikely each role is for an integer."""
        name = parameter.member or parameter.name
        parts, matrix = set(name_parts(name)), self._matrix_of(parameter, settled)
        if "batch" in name.lower() and "stride" not in name.lower() and not matrix:
            return {"batch": 0 if count > 3 else 1, "m": 0.5}
        has_batch = "blockIdx.z" in self.body or any(
            "batch" in p.name.lower() for p in self.parameters
        )
        if has_batch and "stride" in name.lower() and matrix:
            return {f"stride_{matrix}": 0, f"ld{matrix}": 1}
        if re.match(r"(?i)ld|.*(stride|pitch|leading)", name) and "batch" not in name.lower():
            letter = matrix or name[-1].lower()
            if letter in tuple("abc") and self._has_only_strides:  # so the rows have no gaps
                return {MATRIX_AXES[letter][1]: 0, f"ld{letter}": 1}
            return {f"ld{letter}": 0} if letter in tuple("abc") else {"k": 1, "n": 1, "given": 2}
        if count > 1 and (TILE_NAME.search(name) or "batch" in name.lower()):
            return {"given": 0}
        side = 0 if parts & _ROWS else 1 if parts & _COLUMNS else None
        costs = dict.fromkeys("mnk", 1.0)
        if matrix and side is not None:
            costs = dict.fromkeys("mnk", 3.0) | {MATRIX_AXES[matrix][side]: 0}
        elif letter := next(
            (x for x in "mnk" if x in parts and not parts & (_ROWS | _COLUMNS)), ""
        ):
            costs[letter] = 0
        elif side is not None or parts & _DEPTH:
            costs["k" if parts & _DEPTH else "mn"[side or 0]] = 0.5
        if self._loop_limits & {x.name for x in self.parameters} == {parameter.name}:
            costs["k"] -= 2.5
        if count < 3 or parameter.place != "argument":
            costs |= {role: min(costs[x] for x in role) + 1 for role in SIZE_ROLES if len(role) > 1}
        return costs | ({"given": 3 if self.is_used(parameter) else 1.5} if launched else {})

    def _matrix_of(self, parameter: Parameter, settled: dict[Parameter, str]) -> str:
        """The matrix that a name such as rowsA or A.width speaks of."""
        matrices = {each: role for each, role in settled.items() if role in ("a", "b", "c")}
        if parameter.member:
            siblings = [r for p, r in matrices.items() if p.position == parameter.position]
            if len(siblings) == 1:
                return siblings[0]
        parts = set(name_parts(parameter.member or parameter.name))
        shared = set.intersection(*(set(name_parts(each.name)) for each in matrices))
        named = [r for p, r in matrices.items() if parts & set(name_parts(p.name)) - shared]
        named = named or [role for role, marks in zip("abc", "123") if parts & {role, marks}]  # noqa: B905
        return named[0] if len(named) == 1 and len(parts) > 1 else ""

    @property
    def literal_sizes(self) -> list[int]:
        """The numbers that are both a loop's limit and a row's length, the largest first."""
        limits = re.findall(r"\bfor\s*\([^;]*;[^;<]*<\s*(\d{1,5})\s*;", self.body)
        lengths = re.findall(r"\[ *(?:\w+ *\* *(\d+)|(\d+) *\* *\w+) *\+", self.body)
        return sorted(map(int, {*limits} & {x or y for x, y in lengths}), reverse=True)

    @cached_property
    def _loop_limits(self) -> set[str]:
        """Of the loops that start at 0. One over a thread's rows or columns seldom does."""
        loops = re.findall(r"\bfor\s*\([^;]*=\s*0\s*;([^;&]*)", self.body)
        return source_text.identifiers(" ".join(loops))


def is_switched_off(parameter: Parameter, passed: float | None) -> bool:
    """Whether a parameter is named like a Boolean option, and the launch passes 0 for it."""
    return passed == 0 and bool(_SWITCH_NAME.search(parameter.name))


def _comments_without_negation(source: str) -> list[str]:
    """The comment lines in `source`, except those with a negation, such as "not transposed"."""
    lines = (line for each in source_text.comments(source) for line in each.split("\n"))
    return [line for line in lines if not _NEGATION.search(line)]


def side_of_product(name: str) -> str:
    """The "m" or "n" that a name such as `c.rows` or `b.width()` stands for, or else ""."""
    owner, _, member = name.rpartition(".")
    owners, parts = set(name_parts(owner)), set(name_parts(member))
    if parts & _ROWS and owners & {*_OUTPUT, *_FIRST, "this"}:
        return "m"
    return "n" if parts & _COLUMNS and owners & {*_OUTPUT, *_SECOND, "other"} else ""


def _operand_orders(one: Parameter, other: Parameter, vector: bool) -> list[tuple[Parameter, ...]]:
    """Which input may be A and which B. Both ways are tried unless names and order agree."""
    parts = {each: set(name_parts(each.name)) for each in (one, other)}
    for a, b in permutations((one, other)):
        if (parts[a] - parts[b]) & _FIRST and (parts[b] - parts[a]) & _SECOND:
            return [(a, b)] if a == one else [(a, b), (b, a)]
    is_vector = vector and parts[one] & {"x", "v", "vec", "vector"}
    return [(other, one), (one, other)] if is_vector else [(one, other), (other, one)]


def _agrees(
    role: str, value: float | None, earlier: tuple[str, ...], values: list[float | None]
) -> bool:
    """Whether two parameters that stand for one size stand for just the same, and are equal."""
    return role not in SIZE_ROLES or all(
        other == role and (value is None or theirs in (None, value))
        for other, theirs in zip(earlier, values, strict=False)
        if other in SIZE_ROLES and set(other) & set(role)
    )
