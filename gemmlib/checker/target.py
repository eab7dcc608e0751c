"""One run of a kernel on the simulator, judged against float64."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, copysign, lcm, prod
from typing import Any

import ml_dtypes
import numpy as np

from gemmlib import accuracy
from gemmlib.analysis.assembly.assemble import assembly_of
from gemmlib.analysis.assembly.report import Assembly
from gemmlib.checker.time_limit import require_time_left
from gemmlib.core.arch import Arch
from gemmlib.core.kernel import Kernel, Shape
from gemmlib.core.problem import DTYPES, Problem
from gemmlib.dispatch.buffers import scratch_matrix
from gemmlib.dispatch.call import multiply
from gemmlib.dispatch.quantized import quantize
from gemmlib.errors import GemmlibError
from gemmlib.frontend.launch_config import NoLaunch
from gemmlib.frontend.roles import FACTOR_ROLES, MATRIX_AXES, WIDE_INTEGERS
from gemmlib.frontend.shape_rule import ShapeRule, size_of
from gemmlib.frontend.tile_shape import launch_refusal, whole_tile_shape
from gemmlib.frontend.user_kernel import UserKernel
from gemmlib.sim.backend import SimBackend, sim_backend
from gemmlib.sim.faults import EndlessLoop, KernelAbort, KernelFault, TooLarge
from gemmlib.sim.plan_state import mute_printf

Scalars = tuple[float, float]  # (alpha, beta)
PLAIN, SCALED, ADDED = (1.0, 0.0), (-1.5, 0.5), (2.0, 1.0)
NEGATIVE_BETA, ZERO_BETA = (0.75, -2.0), (-2.5, 0.0)

SMALL_VOLUME = 2**22  # m · n · k, up to which a program's own size is simulated whole
_GROWTH = (
    (1, 1),
    (1, 2),
    (2, 1),
    (2, 2),
    (1, 4),
    (4, 1),
    (4, 4),
    (8, 1),
    (16, 1),
)  # of m and n; of k


@dataclass(frozen=True, eq=False)
class RunResult:
    """The operands and the result of a run that ended. The arrays are float64."""

    a: Any
    b: Any
    old: Any  # what C held; zeros if beta is 0
    scalars: Scalars
    result: Any
    exact: Any
    bound: Any

    @cached_property
    def wrong(self) -> Any:
        return accuracy.wrong_elements(self.result, self.exact, self.bound)


Failure = KernelFault | KernelAbort | EndlessLoop | NoLaunch | RunResult


@dataclass(frozen=True)
class CheckTarget:
    """A kernel to check, with everything about its launch fixed but the shape and the scalars.

    Attributes:
        expected: the kernel's own epilogue, as a function of alpha · A · B + beta · C.
        prologue: what the kernel does to the rows of A before it multiplies them.
        backend: an experiment's simulator, which edits or watches the launches.
        integer_data: draw small integers, whose sums even a 16-bit accumulator holds exactly.
        clears_c: whether gemmlib zeroes C for a reader's kernel when beta is 0. If it does not, C
            holds NaN, and a kernel that reads it fails.
        multiple_of: the kernel need only be right where m, n and k are multiples of these.
        asserts_refuse: a failed `assert` in the kernel refuses the shape, and is no fault.
    """

    kernel: Kernel
    dtype: str
    precision: str
    arch: Arch
    tiles: tuple[tuple[str, Any], ...] = ()
    expected: Callable[[Any], Any] | None = None
    prologue: Callable[[Any], Any] | None = None
    backend: SimBackend | None = None
    integer_data: bool = False
    clears_c: bool = True
    multiple_of: Shape = (1, 1, 1)
    asserts_refuse: bool = False

    @classmethod
    def of(cls, kernel: Kernel, p: Problem, tiles: Mapping[str, Any], arch: Arch) -> "CheckTarget":
        """For the types of `p`. Raises for types or tiles that the kernel does not take."""
        kernel.require(p, arch)
        if not kernel.sources:
            raise ValueError(f"{kernel.name} has no source for the simulator to run")
        resolved = kernel.resolve(p, tiles, arch)
        chosen = resolved if kernel.user_kernel else kernel.validated(tiles)
        return cls(kernel, p.dtype, p.precision, arch, tuple(chosen.items()))

    @property
    def user_kernel(self) -> UserKernel | None:
        return self.kernel.user_kernel if isinstance(self.kernel.user_kernel, UserKernel) else None

    @property
    def shape_rule(self) -> ShapeRule:
        return self.user_kernel.shape_rule if self.user_kernel else ShapeRule()

    @property
    def size_names(self) -> tuple[str, ...]:
        """m, n and k as a report names them, such as "wA = hB" if two parameters give one."""
        if not self.user_kernel:
            return "m", "n", "k"
        roles = self.user_kernel.roles
        return tuple(
            " = ".join(p.name for p, role in roles.sizes if axis in role and not p.member) or first
            for axis, first in zip("mnk", roles.size_names, strict=True)
        )

    def name_in_prose(self, role: str) -> str:
        """`name_of` for a sentence, in which a lone "a" would read as a word."""
        name = self.name_of(role)
        return role.upper() if name.lower() == role else f"`{name}`"

    def name_of(self, role: str) -> str:
        """The kernel's own name for the matrix "a", "b" or "c"."""
        return self.user_kernel.roles[role].name if self.user_kernel else role.upper()

    @property
    def is_too_large(self) -> bool:
        """Whether it takes one shape alone, of which only a few blocks can be simulated."""
        return bool(
            self.user_kernel
            and self.user_kernel.only_shape
            and prod(self.user_kernel.only_shape) > SMALL_VOLUME
        )

    def fit(self, shape: Shape) -> Shape:
        return self.shape_rule.fit(shape)

    def refusal(self, shape: Shape) -> str | None:
        """Why the kernel's program would not launch it at `shape`, or a GPU not take the launch."""
        if any(size % step for size, step in zip(shape, self.multiple_of, strict=True)):
            return f"m, n and k must be multiples of {self.multiple_of}"
        if not self.user_kernel:
            return None
        return launch_refusal(self.user_kernel, shape, dict(self.tiles), self.arch)

    def problem(self, shape: Shape) -> Problem:
        if self.user_kernel:
            return self.user_kernel.problem(shape, self.dtype, self.precision, pad=True)
        return replace(self.kernel.dense_problem(*shape, self.dtype), precision=self.precision)

    @cached_property
    def _one_tile(self) -> Shape:
        if self.user_kernel:
            shape = whole_tile_shape(self.user_kernel, dict(self.tiles), self.dtype, self.arch)
        else:
            t = self.kernel.resolve(self.problem((256, 256, 256)), dict(self.tiles), self.arch)
            bm: int = t.get("bm", 64)
            shape = bm, int(t.get("bn", bm)), 2 * int(t.get("bk", bm) * t.get("splits", 1))
        m, n, k = map(lcm, shape, self.multiple_of)
        return self.fit((m, n, k))

    @property
    def asserts_multiples(self) -> bool:
        """Whether the kernel asserts that its sizes are multiples of more than one tile."""
        return self.tile_shape != self._one_tile

    @cached_property
    def tile_shape(self) -> Shape:
        """A small shape of whole tiles, as far as can be told, at which its asserts hold."""
        m, n, k = shape = self._one_tile
        if not self.user_kernel or "assert" not in self.user_kernel.code.words or self.is_too_large:
            return shape
        strict = replace(self, asserts_refuse=False, backend=None)
        larger = (self.fit((i * m, i * n, j * k)) for i, j in _GROWTH)
        with suppress(GemmlibError, ValueError):
            for each in dict.fromkeys(x for x in larger if prod(x) <= 2 * SMALL_VOLUME):
                if not isinstance(strict.attempt(each, PLAIN), KernelAbort | NoLaunch):
                    return each
        return shape

    def assembly(self, shape: Shape, ptx: bool = False) -> Assembly:
        """The kernel's machine code, or its PTX, when it is compiled for `shape`."""
        return assembly_of(self.kernel, self.problem(shape), dict(self.tiles), self.arch, ptx)

    def run(self, shape: Shape, scalars: Scalars = SCALED) -> Failure | None:
        """The failure of one run at `fit(shape)`, or None if it is right.

        Raises CompileError, or Unsupported or TooLarge if the simulator cannot tell.
        """
        if (shape, scalars) in self._passed:
            return None
        outcome = self.attempt(shape, scalars)
        if not isinstance(outcome, RunResult) or outcome.wrong.any():
            return outcome
        self._passed.add((shape, scalars))
        return None

    @cached_property
    def _passed(self) -> set[tuple[Shape, Scalars]]:
        return set()

    def _scalars_taken(self, scalars: Scalars, p: Problem) -> Scalars:
        """`scalars`, without a factor that the kernel lacks, and whole where they must be."""
        (alpha, beta), types = scalars, [p.acc_dtype]
        if roles := self.user_kernel and self.user_kernel.roles:
            alpha, beta = alpha if "alpha" in roles else 1.0, beta if "beta" in roles else 0.0
            types += [roles[factor].dtype for factor in FACTOR_ROLES if factor in roles]
        if all("float" in dtype for dtype in types):
            return alpha, beta
        is_signed = not any(dtype.startswith("u") for dtype in types)
        return ceil(abs(alpha)), int(copysign(ceil(abs(beta)), beta if is_signed else 1))

    def attempt(self, shape: Shape, scalars: Scalars) -> Failure:
        """Like `run`, but it returns a right result too."""
        require_time_left()
        shape, user_kernel = self.fit(shape), self.user_kernel
        if reason := self.refusal(shape):
            return NoLaunch(reason)
        if self.is_too_large:
            raise TooLarge(f"{self.kernel.name} takes only a size that is too large to simulate")
        p = self.problem(shape)
        alpha, beta = scalars = self._scalars_taken(scalars, p)
        random = np.random.default_rng(shape)
        arrays = {
            "a": self.draw(random, (p.m, p.k), p.dtype, p.k),
            "b": self.draw(random, (p.k, p.n), p.dtype, p.k),
            "c": self.draw(random, (p.m, p.n), p.out_dtype),
        }
        if user_kernel and user_kernel.roles.is_self_product:
            arrays["b"] = arrays["a"].T if p.a.order == "col" else arrays["a"]
        a, b = (arrays[name].astype("float64") for name in "ab")
        if p.quantization:
            arrays["b"] = quantize(b)
            b = arrays["b"].dequantize().astype("float64")
        old = arrays["c"].astype("float64") if beta else np.zeros((p.m, p.n))
        if not beta:
            arrays["c"].view("uint8")[...] = 0xFF  # NaN in each float type
        added = beta * old
        if user_kernel and (role := user_kernel.roles.addend):
            sides = [size_of(axis, shape) if axis in MATRIX_AXES[role] else 1 for axis in "mn"]
            arrays["bias"] = self.draw(random, sides, user_kernel.roles.dtype_of(role, p.dtype))
            added = added + arrays["bias"].astype("float64")
        try:
            with mute_printf():  # a kernel's printf, from dozens of runs
                result = self._multiply(p, arrays, alpha, beta)
        except (KernelFault, KernelAbort, EndlessLoop, NoLaunch) as failure:
            if isinstance(failure, KernelAbort) and self.asserts_refuse:
                return NoLaunch(failure.message)
            return failure.with_traceback(None)
        a = self.prologue(a) if self.prologue else a
        product = alpha * (a @ b)
        exact = product + added
        bound = self.bound(p, product, exact, abs(alpha) * (abs(a) @ abs(b)) + abs(added))
        if self.expected:
            exact = self.expected(exact)
        elif user_kernel and user_kernel.roles.relu:
            exact = np.maximum(exact, 0)
        return RunResult(a, b, old, scalars, result.astype("float64"), exact, bound)

    def _multiply(self, p: Problem, arrays: dict[str, Any], alpha: float, beta: float) -> Any:
        backend = self.backend or sim_backend(self.arch)
        if not self.user_kernel:
            return multiply(
                backend, arrays["a"], arrays["b"], arrays["c"], alpha=alpha, beta=beta,
                kernel=self.kernel, precision=p.precision, out_dtype=p.out_dtype,
                tiles=dict(self.tiles),
            )  # fmt: skip
        plan = self.user_kernel.plan(p, dict(self.tiles), checking=True, clear=self.clears_c)
        laid_out = dict(arrays)
        for name in "abc":
            given = arrays[name]
            laid_out[name] = scratch_matrix(backend, getattr(p, name), given.shape, given.dtype)
            laid_out[name][...] = given
        if plan.workspace_bytes:
            laid_out["workspace"] = backend.scratch(plan.workspace_bytes)
        backend.load(plan)(laid_out, {"alpha": alpha, "beta": beta})
        return laid_out["c"]

    def bound(self, p: Problem, product: Any, exact: Any, magnitude: Any) -> Any:
        """The error allowed in each output. A reader's kernel may round the product to C's type."""
        bound = accuracy.allowed_error(p, exact, magnitude)
        stored = self.user_kernel.roles.dtype_of("c", p.dtype) if self.user_kernel else p.acc_dtype
        if stored != p.acc_dtype and "float" in stored:
            info = ml_dtypes.finfo(DTYPES[stored])
            bound = bound + float(info.eps) * (abs(product) + abs(exact - product) + 1e-4)
        return bound

    def draw(self, random: np.random.Generator, sides: Any, dtype: str, depth: int = 0) -> Any:
        """Random elements. `depth` is how many products of them will be summed."""
        signed = DTYPES[dtype].kind != "u"
        if self.integer_data:
            choices = (-1, 0, 1) if depth > 256 else (-2, -1, 1, 2)
            return random.choice(choices if signed else (1, 2, 3), sides).astype(DTYPES[dtype])
        if DTYPES[dtype].kind in "iu":
            span = 16 if self.dtype in WIDE_INTEGERS else 256  # ints are often summed in a float
            return (random.integers(0, span, sides) - signed * span // 2).astype(dtype)
        return random.standard_normal(sides).astype(DTYPES[dtype])
