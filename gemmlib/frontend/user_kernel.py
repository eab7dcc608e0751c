"""A reader's kernel, and the plan that makes it compute what `gemm` promises."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from math import gcd, prod
from typing import Any

import numpy as np

from gemmlib.core.kernel import Shape
from gemmlib.core.plan import (
    Argument,
    Clear,
    Launch,
    Plan,
    Pointer,
    Program,
    Scalar,
    Struct,
    TensorMapSpec,
    ceil_div,
)
from gemmlib.core.problem import (
    DTYPES,
    RESULT_TYPES,
    Layout,
    LayoutRequirement,
    Problem,
    is_integer,
)
from gemmlib.core.source import Source, read_source
from gemmlib.frontend.hopper_features import HopperFeatures, hopper_features
from gemmlib.frontend.host.launch_values import SizedLaunch
from gemmlib.frontend.host.statements import LaunchSite
from gemmlib.frontend.host.values import Value, dependencies
from gemmlib.frontend.launch_config import (
    LARGEST_TILE,
    EmptyGrid,
    LaunchConfig,
    Launcher,
    NoLaunch,
    Tiles,
    grid_period,
)
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.signature import Parameter, numpy_type, signature_assertion
from gemmlib.frontend.parsing.source_text import IDENTIFIER, identifiers, mask_comments
from gemmlib.frontend.roles import (
    ADDEND_AXES,
    FACTOR_ROLES,
    MATRIX_AXES,
    SIZE_ROLES,
    STRIDE_ROLES,
    Roles,
)
from gemmlib.frontend.shape_rule import ShapeRule, size_of
from gemmlib.frontend.tensor_maps import encoded_map
from gemmlib.sim.tensor_maps import encoding_error

_HELPER_THREADS = 256
_MAP_ALIGNMENT = 16  # bytes
_PADDING = 32  # elements between the lines of a matrix, for a kernel with leading dimensions

Field = Pointer | Scalar | np.generic


@dataclass(frozen=True)
class Provenance:
    """What a kernel's verdict rests on, in words for its report.

    Attributes:
        read: sentences on what was read from the file or the flags.
        assumed: sentences on what was assumed, or found by trial.
        guessed: what was guessed, such as "the launch", for the report's first line.
        caveats: what could not be checked, as clauses.
        doubt: why a failure might be due to a guess and not to the kernel. Empty if none could.
        unread_launch: why the kernel cannot pass: the file has a launch that was not understood.
        summed_by: the kernel that may add up partial sums which this one writes (split-K).
    """

    read: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    guessed: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    doubt: str = ""
    unread_launch: str = ""
    summed_by: str = ""


@dataclass(frozen=True, eq=False)
class UserKernel:
    """A reader's kernel, with its parameters' roles and its launch.

    Attributes:
        function: as C++ names it, without template arguments.
        instance: its template arguments. Text may name tiles, and values come from `host`.
        launch_is_read: `launcher` is the file's own launch, or is derived from it.
        checks_host: the file's host code is part of the verdict. Flags that give a launch end that.
        extra_lines: lines of C++ to compile after the reader's file.
    """

    code: DeviceCode
    function: str
    instance: tuple[str | Value, ...] | None
    roles: Roles
    launcher: Launcher
    host: SizedLaunch | None = None
    shape_rule: ShapeRule = field(default_factory=ShapeRule)
    launch_is_read: bool = False
    checks_host: bool = False
    provenance: Provenance = Provenance()
    extra_lines: tuple[str, ...] = ()
    _sources: dict[Any, Source] = field(default_factory=dict, init=False, repr=False)

    def noting(self, **additions: str) -> "UserKernel":
        """A copy with one more entry in each of these fields of its provenance."""
        old = vars(self.provenance)
        new: dict[str, Any] = {
            x: text if isinstance(old[x], str) else (*old[x], text) for x, text in additions.items()
        }
        return replace(self, provenance=Provenance(**old | new))

    @property
    def partial_sums_caveat(self) -> str:
        """What stays unchecked if another kernel may add up this one's output."""
        return f"the values in `{self.roles['c'].name}`, which may hold partial sums"

    def with_batch(self, count: int) -> "UserKernel":
        """A copy that is launched for a batch of `count` products."""
        assert self.host
        host = replace(self.host, batch=count)

        def launcher(shape: Shape, tiles: Tiles) -> LaunchConfig:
            if self.launch_is_read and (written := host.config(shape)):
                return written
            single = self.launcher(shape, tiles)
            return single._replace(grid=(*single.grid[:2], count))

        return replace(self, host=host, launcher=launcher)

    @property
    def own_size(self) -> Shape | None:
        return self.host.own_size if self.host else None

    @property
    def only_shape(self) -> Shape | None:
        return self.shape_rule.only_shape

    @property
    def site(self) -> LaunchSite | None:
        """The launch in the file, unless flags replace it."""
        return self.host.host.site if self.host and self.checks_host else None

    @property
    def has_fixed_sizes(self) -> bool:
        """Whether its sizes are all set when it is compiled."""
        return all(parameter.place != "argument" for parameter, _ in self.roles.sizes)

    @property
    def ignores_output(self) -> bool:
        """Whether its body never names C, as in an exercise that has not been started."""
        unit, kernel = self.code.unit, self.code.kernel
        body = mask_comments(unit.files[kernel.file][kernel.start : kernel.end]).partition("{")[2]
        has_name = self.roles["c"].name.partition(".")[0] in unit.through_macros(identifiers(body))
        return not has_name and "#" not in body  # an #if may hide the code

    @property
    def is_scaled(self) -> bool:
        return "alpha" in self.roles and "beta" in self.roles

    def tile(self, tiles: Tiles) -> tuple[int | None, int | None]:
        """The rows and columns of C after which the grid grows; None where it never does."""
        rule, large = self.shape_rule, (4 * LARGEST_TILE,) * 3

        def along(axis: str) -> int | None:
            return grid_period(lambda x: self.launcher(rule.with_size(large, axis, x), tiles).grid)

        return along("m"), along("n")

    def refusal(self, shape: Shape) -> str | None:
        """Why the program would not launch it at `shape`."""
        if self.shape_rule.fit(shape) != shape:
            return f"it takes only shapes with {self.shape_rule}"
        if self.host and self.site:
            for axis, _, multiple in self.host.padded_sizes:
                if size_of(axis, shape) % multiple:
                    return f"the file pads {axis} to a multiple of {multiple}"
            for each in self.host.preconditions:
                if self.host.is_broken(each, shape):
                    return f"the file launches it only if {each.label}"
        maps = [(parameter, role) for parameter, role in self.roles.pairs if parameter.is_map]
        if not maps:
            return None
        p = self.problem(shape, self.roles.dtypes[0])
        return next(filter(None, (encoding_error(self._map(p, *x, {}), 0) for x in maps)), None)

    def problem(
        self, shape: Shape, dtype: str, precision: str = "ieee", pad: bool = False
    ) -> Problem:
        """With the matrices laid out as the kernel wants them. `pad` leaves gaps, if it may."""
        c_dtype = self.roles.dtype_of("c", dtype)
        results = RESULT_TYPES.get(dtype, ("uint32" if dtype == "uint32" else "int32",))
        alike = c_dtype in results and is_integer(c_dtype) == is_integer(dtype)
        out = c_dtype if alike else results[0]
        operands = []
        for role, order, kind in zip("abc", self.roles.orders, (dtype, dtype, out), strict=True):
            rows, cols = (size_of(axis, shape) for axis in MATRIX_AXES[role])
            fresh = Layout.fresh(
                rows, cols, order, DTYPES[kind].itemsize, self._row_alignment(role)
            )
            operands.append(replace(fresh, ld=fresh.ld + _PADDING * (pad and self._has_ld(role))))
        a, b, c = operands
        return Problem(*shape, dtype, out, a, b, c, precision)

    def layout_requirements(
        self, p: Problem
    ) -> tuple[LayoutRequirement, LayoutRequirement, LayoutRequirement]:
        """Aligned as cudaMalloc's memory is, wherever a line's length lets a kernel count on it."""
        found = []
        for role, order in zip("abc", self.roles.orders, strict=True):
            width = size_of(MATRIX_AXES[role][order == "row"], (p.m, p.n, p.k))
            itemsize = DTYPES[p.out_dtype if role == "c" else p.dtype].itemsize
            align = gcd(16, max(width, 1) * itemsize)
            packed = not self._has_ld(role) and self._row_alignment(role) == 1
            found.append(LayoutRequirement((order,), packed, max(align, self._row_alignment(role))))
        return found[0], found[1], found[2]

    def _row_alignment(self, role: str) -> int:
        """The bytes to which an operand's rows are padded, as a two-dimensional map needs."""
        return _MAP_ALIGNMENT if role != "c" and len(self.roles[role].box) == 2 else 1

    @cached_property
    def hopper(self) -> HopperFeatures:
        return hopper_features(self.code)

    def _has_ld(self, role: str) -> bool:
        """Whether it uses a leading dimension. C is always packed, as the helper kernels need."""
        if role == "c" or f"ld{role}" not in self.roles:
            return False
        is_like_c = role == ("b" if self.roles.orders[2] == "row" else "a")
        if is_like_c and "ldc" not in self.roles:  # it may use this one for C too
            return False
        return (
            IDENTIFIER.findall(self.code.functions).count(
                self.roles[f"ld{role}"].name.split(".")[-1]
            )
            > 1
        )

    def _counts_bytes(self, stride: Parameter) -> bool:
        """Whether a leading dimension is used as cudaMallocPitch gives it, in bytes."""
        name = rf"\b{stride.member or stride.name}\b"
        uses = rf"{name}[ )]*/ *sizeof|char *\* *[)>][^;]*{name}"
        return bool(re.search(uses, self.code.functions))

    def entry(self, shape: Shape | None, tiles: Tiles) -> str:
        if self.instance is None:
            return self.function
        sizes = {p.position: role for p, role in self.roles.sizes if p.place == "template"}
        listed = []
        for position, each in enumerate(self.instance):
            if shape and position in sizes:
                listed.append(str(size_of(sizes[position], shape)))
            elif isinstance(each, str):
                listed.append(IDENTIFIER.sub(lambda word: str(tiles.get(word[0], word[0])), each))
            else:
                listed.append(str(int((self.host and self.host.numbers(shape)[each]) or 0)))
        return f"{self.function}<{', '.join(listed)}>"

    def _constants(self, shape: Shape | None) -> dict[str, int]:
        """New values for the constants that are its sizes, or that those are copied from.

        A constant that merely has the value of a size argument is never changed.
        """
        if not self.host or not shape:
            return {}
        given, passed = self.host.substitutions(shape), self.host.host.passed
        sizes = (passed[p] for p, _ in self.roles.sizes if p.place == "constant")
        return {
            value.constant: int(size)
            for each in sizes
            for value in each.copy_chain
            if value.constant in self.code.words and (size := given[value])
        }

    @cached_property
    def is_recompiled(self) -> bool:
        """Whether each shape has code of its own."""
        values = [each for each in self.instance or () if isinstance(each, Value)]
        origins = self.host.origins.keys() if self.host else set()
        is_constant = any(parameter.place != "argument" for parameter, _ in self.roles.sizes)
        return self.has_fixed_sizes or is_constant or bool(origins & set(dependencies(values)))

    def program(self, shape: Shape | None, tiles: Tiles) -> Program:
        entry, constants = self.entry(shape, tiles), self._constants(shape)
        if (key := (entry, *constants.items())) not in self._sources:
            types = signature_assertion(self.roles.parameters, entry, self.code.kernel.function)
            self._sources[key] = self.code.compilable_source([types, *self.extra_lines], constants)
        defines = tuple((name, tiles[name]) for name in self.code.overridden if name in tiles)
        return Program(self._sources[key], entry, defines, self.hopper.only_hopper)

    def launches(self, plan: Plan) -> list[Launch]:
        """Those of a plan's launches that are the reader's."""
        return [launch for launch in plan.launches if launch.program.source.name == self.code.name]

    def plan(self, p: Problem, tiles: Tiles, checking: bool = False, clear: bool = True) -> Plan:
        """The reader's launch, and the steps around it that apply alpha and beta if it does not.

        Args:
            checking: the kernel gets every factor that it takes, even as an int, and the buffer
                "bias" in place of a bias of zeros.
            clear: set C to zero first, unless beta needs its values.
        """
        c_dtype = self.roles.dtype_of("c", p.dtype)
        scale = "float64" if p.out_dtype in ("float64", "int32", "uint32") else "float32"
        alpha, beta, c = Scalar("alpha", scale), Scalar("beta", scale), Pointer("c")
        # The product is cleared, since many kernels add to it, and with k = 0 none is launched.
        product, nbytes = Pointer("workspace"), p.m * p.n * DTYPES[c_dtype].itemsize
        zeros = Pointer("workspace", ceil_div(nbytes, 256) * 256)
        buffers = {"c": product, "old": zeros} | dict.fromkeys(ADDEND_AXES, zeros)
        if checking:
            buffers |= dict.fromkeys(ADDEND_AXES, Pointer("bias"))
        factors = [role for role in FACTOR_ROLES if role in self.roles]
        is_general = "alpha" in factors and all(self.roles[role].is_float for role in factors)
        factors = factors if c_dtype == p.out_dtype and p.k and (is_general or checking) else []
        before: list[Launch | Clear] = []
        if "beta" in factors:
            buffers["old" if "old" in self.roles else "c"] = c
            before.append(_helper(p, f"clear_unless_read<{c_dtype}, {scale}>", beta, c))
        if any(buffers.get(role) == zeros for role in self.roles.of):
            nbytes = zeros.offset + 8 * p.m * p.n
        elif buffers["c"] == c:
            nbytes = 0
        before += [Clear(product, nbytes)] if nbytes else []
        before = before if clear else []
        multiply = [self.launch(p, tiles, buffers, factors)] if p.k else []
        if buffers["c"] == c:
            return Plan((*before, *multiply), nbytes)
        spelled = "long long" if c_dtype == "int64" else c_dtype
        finish = _helper(
            p, f"scale<{spelled}, {p.acc_dtype}, {p.out_dtype}, {scale}>",
            numpy_type(scale).type(1) if "alpha" in factors else alpha, product,
            numpy_type(scale).type(0) if "beta" in factors else beta, c,
        )  # fmt: skip
        return Plan((*before, *multiply, finish), nbytes)

    def launch(
        self, p: Problem, tiles: Tiles, buffers: dict[str, Pointer], factors: list[str]
    ) -> Launch:
        """`factors` are those of alpha and beta that it is to apply."""
        shape = p.m, p.n, p.k
        if reason := self.refusal(shape):
            raise NoLaunch(f"{self.function} cannot multiply {p.m} × {p.n} × {p.k}: {reason}")
        grid, block, shared = self.launcher(shape, tiles)
        if not all(grid):
            raise EmptyGrid(
                f"the grid for m = {p.m} and n = {p.n} is {grid[:2]}, which has no blocks: round "
                "up, as in (n + 15) / 16 for n / 16"
            )

        def value(parameter: Parameter, role: str) -> Field:
            if parameter.pointer_depth:
                return buffers.get(role, Pointer(role))
            if role in factors:
                return Scalar(role, parameter.dtype)
            number: float = role in ("alpha", "one")
            if role in SIZE_ROLES:
                number = size_of(role, shape)
            elif role.startswith("ld"):
                itemsize = numpy_type(self.roles[role[2]].dtype).itemsize
                number = getattr(p, role[2]).ld * (itemsize if self._counts_bytes(parameter) else 1)
            elif role == "batch":
                number = self.host.batch if self.host else 1
            elif role in STRIDE_ROLES:
                elements = prod(size_of(axis, shape) for axis in MATRIX_AXES[role[-1]])
                number = self._passed_number(parameter, shape, elements)
            elif role == "given":
                side = block[0] if block[1] > 1 else prod(block)  # a guess, if nothing is passed
                number = self._passed_number(parameter, shape, side * parameter.is_integer)
            return np.array(number).astype(numpy_type(parameter.dtype))[()]  # type: ignore[return-value]

        args: list[Argument] = []
        passed = (pair for pair in self.roles.pairs if pair[0].place == "argument")
        for _, grouped in groupby(passed, lambda pair: pair[0].position):
            if (group := list(grouped))[0][0].is_map:
                args.append(self._map(p, *group[0], buffers))
                continue
            fields = [(parameter.member, value(parameter, role)) for parameter, role in group]
            args.append(Struct(tuple(fields)) if fields[0][0] else fields[0][1])
        return Launch(self.program(shape, tiles), grid, block, tuple(args), shared)

    def _map(
        self, p: Problem, parameter: Parameter, role: str, buffers: dict[str, Pointer]
    ) -> TensorMapSpec:
        """The map as the file encodes it, or else as one of the whole matrix."""
        role, problem_shape = "a" if role == "null" else role, (p.m, p.n, p.k)
        operand, itemsize = getattr(p, role), numpy_type(parameter.dtype).itemsize
        sides = tuple(size_of(axis, problem_shape) for axis in MATRIX_AXES[role])
        sides = sides[::-1] if operand.order == "row" else sides
        base, strides = buffers.get(role, Pointer(role)), (operand.ld * itemsize,)
        spec = encoded_map(self.host, parameter, base, problem_shape) if self.host else None
        if not spec:
            box = parameter.box[::-1]
            return TensorMapSpec(base, itemsize, sides, strides, box, parameter.swizzle)
        # gemmlib pads the rows, so it replaces the stride of a matrix that is packed.
        return replace(spec, strides=strides) if spec.strides == (sides[0] * itemsize,) else spec

    def _passed_number(self, parameter: Parameter, shape: Shape, default: float) -> float:
        value = self.host and self.host.host.passed.get(parameter)
        number = self.host.numbers(shape)[value] if self.host and value else None
        return default if number is None else number


def _helper(p: Problem, entry: str, *args: Field) -> Launch:
    """A kernel of `scale.cu`, with one thread for each element of C."""
    if p.m * p.n >= 2**32:
        raise ValueError(f"C is {p.m} × {p.n}, and a kernel of yours may have under 2³² outputs")
    grid = max(ceil_div(p.m * p.n, _HELPER_THREADS), 1), 1, 1
    program = Program(read_source("support/scale.cu"), entry)
    return Launch(program, grid, (_HELPER_THREADS, 1, 1), (np.uint32(p.m * p.n), *args))
