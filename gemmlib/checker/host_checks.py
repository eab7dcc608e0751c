"""Checks what a file's host code passes to a kernel: its pointers, copies and launch settings.

A fault is reported only if everything that could excuse it was followed. What could not be followed
becomes a caveat, which the report's first lines show.
"""

import re
from collections.abc import Iterator
from itertools import islice, product
from math import prod

from gemmlib.checker import source_lines
from gemmlib.checker.finding import Finding, shape_text
from gemmlib.checker.target import CheckTarget
from gemmlib.compiler import build
from gemmlib.core.arch import MAX_GRID, STATIC_SHARED_BYTES
from gemmlib.core.plan import Pointer
from gemmlib.frontend.host.values import Use, Value, dependencies
from gemmlib.frontend.parsed_kernel import MATRIX_PRODUCT
from gemmlib.frontend.parsing.signature import numpy_type
from gemmlib.frontend.parsing.source_text import name_parts
from gemmlib.frontend.roles import MATRIX_AXES, ROW_MAJOR
from gemmlib.frontend.shape_rule import size_of
from gemmlib.frontend.tensor_maps import encoded_map
from gemmlib.sim.executable import load_executable
from gemmlib.sim.tensor_maps import encoding_error

# Sizes to put in where the program has none of its own. The cube serves one that passes one number.
_PROBES = (768, 1280, 512), (768, 768, 768)
_MAX_NAME_CHOICES = 1000
_PREPARES = re.compile(r"(?i)init|zero|clear|set|fill|prep")  # as a kernel `gemm_init` does


class HostChecks:
    """For a kernel whose launch was found in its file. `caveats` grows as the checks run."""

    def __init__(self, target: CheckTarget) -> None:
        kernel = target.user_kernel
        assert kernel and kernel.host and kernel.site
        self.target, self.kernel, self.host, self.site = target, kernel, kernel.host, kernel.site
        self.roles, self.caveats = kernel.roles, list[str]()
        probes = [kernel.shape_rule.fit(each) for each in _PROBES]
        probe = next(filter(self.host.config, probes), probes[0])
        self.shape = kernel.own_size or probe
        self._substituted = None if kernel.own_size else probe
        self.pointers: dict[str, Value] = {}
        for role in "abc":
            passed = self.host.host.passed.get(self.roles[role], Value())
            self.pointers[role] = passed.member("base") if self.roles[role].is_map else passed
        if self.roles.is_self_product:
            self.pointers["b"] = self.pointers["a"]

    def launch_error(self) -> Finding | None:
        """Why a GPU would refuse the launch, so that the kernel never starts."""
        shape = self.kernel.own_size or self.target.tile_shape
        config = self.host.config(None if self.kernel.own_size else shape)
        reason = config and config.broken_limit(self.target.arch)
        if config and any(x > most for x, most in zip(config.grid, MAX_GRID, strict=True)):
            reason = (
                f"a grid has at most {shape_text(MAX_GRID)} blocks, not {shape_text(config.grid)}"
            )
        if config and not config.grid[2]:
            reason = "its grid has a z of 0, and so no blocks"
        if config and not reason and prod(config.block) > (most := self._launch_bounds()):
            reason = (
                f"its __launch_bounds__ allow {most} threads, and a block has {prod(config.block)}"
            )
        for parameter in (each for each in self.roles.parameters if each.is_map):
            if spec := encoded_map(self.host, parameter, Pointer("a"), self.shape):
                rule = encoding_error(spec, 0)
                reason = reason or (rule and f"`{parameter.name}` is an {rule}")
            else:
                self.caveats.append(f"the sides and strides of the map `{parameter.name}`")
        if config and config.shared_bytes and not reason and not self.target.refusal(shape):
            reason = self._missing_opt_in(config.shared_bytes)
        return (
            self._finding("invalid_launch", f"The kernel never starts: {reason}.")
            if reason
            else None
        )

    def findings(self) -> list[Finding]:
        """The faults in its pointers and their memory. One for each is enough."""
        self._note_loops()
        if first := next(self._wrong_pointers(), None):
            return [first]
        faults = *self._short_allocations(), *self._unset_inputs(), *self._bad_readback()
        return [*faults, *self._short_leading_dimensions()][:1]

    def uncleared_output(self) -> Finding | None:
        """For a kernel that adds to C: the fault, if the program never sets C."""
        buffer = self.pointers["c"].buffer
        if not buffer or buffer.space == "caller" or not self._writes("a"):
            return None
        writes = self._writes("c")
        if kinds := {use.kind for use in writes if not self._is_other_product(use)}:
            if kinds.isdisjoint({"memset", "copy in"}):
                self.caveats.append(f"that the program clears {self._name('c')} first")
            return None
        never = "clears" if writes else "sets"
        message = f"The kernel adds to {self._name('c')}, which the program never {never}."
        cause = "newly allocated memory may hold anything. Clear it with cudaMemset first."
        return self._finding("uninitialized", message, cause)

    def mislabelled_copy(self) -> str | None:
        """The name of an operand with a cudaMemcpy whose direction does not fit its pointers."""
        for role, pointer in self.pointers.items():
            if pointer.buffer and any(use.is_mislabelled for use in pointer.buffer.uses):
                return self._name(role)
        return None

    def padded_operand(self) -> str | None:
        """The name of an operand for which the program allocates more than its matrix needs."""
        for role in "" if self.roles.has_batch else "abc":
            if (self.host.allocated_elements(role, self._ragged) or 0) > self._elements(
                role, self._ragged
            ):
                return self._name(role)
        return None

    @property
    def _ragged(self) -> tuple[int, int, int] | None:
        m, n, k = self.shape
        return self._substituted and self.kernel.shape_rule.fit((m + 1, n + 1, k + 1))

    def _launch_bounds(self) -> int:
        """The most threads that the kernel is compiled for."""
        program = self.kernel.program(self.kernel.own_size, dict(self.target.tiles))
        ptx = build.ptx(program, self.target.arch)
        return load_executable(ptx.text, ptx.symbol).code.max_threads

    def _missing_opt_in(self, dynamic: int) -> str | None:
        program = source_lines.main_launch(self.target, self.target.tile_shape).program
        allowed = STATIC_SHARED_BYTES - build.binary(program, self.target.arch).shared_bytes
        opt_ins = self.host.evaluate(self.site.shared_opt_ins, self._substituted or self.shape)
        if opt_ins and opt_ins[-1] is not None:
            allowed = int(opt_ins[-1])
        if dynamic <= allowed:
            return None
        text = "".join(each.code for each in self.kernel.code.unit.declarations)
        written = len(re.findall(r"MaxDynamicSharedMemorySize|MAX_DYNAMIC_SHARED", text))
        if None in opt_ins or (not opt_ins and written > self.site.opt_ins_followed):
            self.caveats.append("that cudaFuncSetAttribute allows its dynamic shared memory")
            return None
        return (
            f"it asks for {dynamic:,} bytes of dynamic shared memory, and may have {allowed:,}. "
            "For more, call cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize"
        )

    def _note_loops(self) -> None:
        given = (self.host.host.passed.get(p) for p, role in self.roles.pairs if role == "given")
        settings = [*self.site.block, *self.site.template_arguments, *self.pointers.values()]
        settings += [*filter(None, given), *(self.site.grid if self.kernel.only_shape else ())]
        if any(
            each.varies
            for each in dependencies(settings, self.host.origins)
            if each not in self.host.origins
        ):
            self.caveats.append("any pass but the first of the loop around the launch")

    def _wrong_pointers(self) -> Iterator[Finding]:
        a, b, c = buffers = [self.pointers[role].buffer for role in "abc"]
        for role, buffer in zip("abc", buffers, strict=True):
            is_integer = re.fullmatch(r"\((unsigned|int|.*long)\)\{0\}", self.pointers[role].code)
            if is_integer and not buffer and "float" in self.roles[role].dtype:
                message = f"The launch passes the number {self._name(role)} for a matrix."
                yield self._finding("invalid_launch", message)
            if buffer and buffer.space == "host":
                message = f"The launch passes {self._name(role)}, which points to host memory."
                cause = "a kernel needs memory from cudaMalloc, to which the data has been copied."
                yield self._finding("invalid_launch", message, cause)
        if unknown := [
            self._name(x) for x, buffer in zip("abc", buffers, strict=True) if not buffer
        ]:
            self.caveats.append(f"the memory behind {', '.join(unknown)}")
        if c and c in (a, b):
            message = f"The launch passes {self._name('c')} both as an input and as the result."
            yield self._finding("race", message)
        forgotten = [
            each.name
            for each in self.site.buffers
            if each.space != "host" and all(use.kind in ("copy in", "memset") for use in each.uses)
            if each.uses
            or {"a", "b"} & set(name_parts(each.name)) - set(name_parts(self._name("a")))
        ]
        if a and a is b and forgotten and not self.roles.is_self_product:
            message = f"The launch passes {self._name('a')} twice, and never `{forgotten[0]}`."
            yield self._finding("wrong_result", message)
        yield from self._wrong_order()

    def _wrong_order(self) -> Iterator[Finding]:
        """Arguments with names such as d_B, d_A and d_C, for parameters named A, B and C."""
        declared = [[self.roles[role].name] for role in "abc"]
        names = [self._labels(self.pointers[role]) for role in "abc"]
        count = 3 if _marks(declared) and _marks(names) else 2  # the result may be named otherwise
        wanted, passed = _marks(declared[:count]), _marks(names[:count])
        if passed in (wanted, "".join(sorted(wanted))) or sorted(passed) != sorted(wanted):
            return
        for buffer in filter(None, (each.buffer for each in self.pointers.values())):
            if (
                len(
                    {
                        x.argument
                        for x in buffer.uses
                        if x.argument and x.argument[0] == self.site.kernel
                    }
                )
                > 1
            ):
                return  # one product feeds another, so the names say nothing of the order
        if passed[2:] == wanted[2:]:  # with m and n exchanged too, it suits column-major data
            pairs = (pair for axis in "mn" for pair in self.roles.sizes if pair[1] == axis)
            sizes = [self._labels(self.host.host.passed.get(p, Value())) for p, _ in pairs]
            if _marks(sizes) == "nm":
                return
            if self.roles.orders != ROW_MAJOR and self.kernel.shape_rule.tied:
                self.caveats.append("whether its first two matrices are meant to be exchanged")
                return
        given = ", ".join(map(self._name, "abc"))
        parameters = ", ".join(f"`{self.roles[role].name}`" for role in "abc")
        message = f"The launch passes {given} for the kernel's {parameters}."
        yield self._finding("wrong_result", message, "the arguments are in the wrong order.")

    def _short_allocations(self) -> Iterator[Finding]:
        for role in "abc":
            buffer, itemsize = self.pointers[role].buffer, self._itemsize(role)
            nbytes = self._bytes(self.pointers[role].member("bytes"))
            if nbytes is None and buffer and buffer.space != "caller":
                self.caveats.append(f"the size of {self._name(role)}")
            elif nbytes is not None and nbytes < self._elements(role) * itemsize:
                message = f"{self._name(role)} has room for {nbytes:,.0f} bytes"
                yield self._short("out_of_bounds", message, role, nbytes)

    def _unset_inputs(self) -> Iterator[Finding]:
        output = self.pointers["c"].buffer
        is_read_back = output and any(use.kind == "copy out" for use in output.uses)
        uses_data = is_read_back or any(map(self._writes, "ab"))
        unknown = []
        for role in "a" if self.roles.is_self_product else "ab":
            buffer, writes = self.pointers[role].buffer, self._writes(role)
            if not buffer or buffer.space == "caller":
                continue
            sizes = [self._bytes(use.nbytes) if use.nbytes else None for use in writes]
            most = max(filter(None, sizes), default=0)
            if most >= self._elements(role) * self._itemsize(role):
                continue
            if None in sizes:
                unknown.append(self._name(role))
            elif writes:
                message = f"Only {most:,.0f} bytes are copied to {self._name(role)}"
                yield self._short("uninitialized", message, role, most)
            elif uses_data:
                message = f"The kernel reads {self._name(role)}, and nothing is copied to it first."
                yield self._finding("uninitialized", message)
            else:
                self.caveats.append("its inputs, which the program never sets")
        self.caveats += [f"how the program fills {' and '.join(unknown)}"] * bool(unknown)

    def _bad_readback(self) -> Iterator[Finding]:
        a, b, c = (self.pointers[role].buffer for role in "abc")
        if not c or c.space != "device":
            return
        if "unknown" in (kinds := {use.kind for use in c.uses}):
            self.caveats += [f"how the program reads {self._name('c')}"] * ("copy out" not in kinds)
            return
        sizes = {self._bytes(x.nbytes) for x in c.uses if x.kind == "copy out" and x.nbytes}
        if sizes == {self._elements("c")} and self._itemsize("c") > 1:
            message = f"Only {self._elements('c'):,} bytes are copied back from {self._name('c')}"
            yield self._short("wrong_result", message, "c", self._elements("c"))
        last = c.uses[-1]
        if not sizes and last.kind == "copy in" and last.direction == "DeviceToHost":
            message = f"After the launch, the program copies to {self._name('c')}, and not from it."
            cause = "cudaMemcpy takes the destination first. Exchange its two pointers."
            yield self._finding("wrong_result", message, cause)
        is_passed_on = len({use.argument for use in c.uses if use.argument}) > 1
        for role, each in (("a", a), ("b", b)):
            if each and each.uses[-1].kind == "copy out" and not sizes and not is_passed_on:
                message = f"The program copies back {self._name(role)}, an input, and never "
                yield self._finding("wrong_result", f"{message}the result {self._name('c')}.")

    def _short_leading_dimensions(self) -> Iterator[Finding]:
        for role, order in zip("abc", self.roles.orders, strict=True):
            value = f"ld{role}" in self.roles and self.host.host.passed.get(self.roles[f"ld{role}"])
            width = size_of(MATRIX_AXES[role][order == "row"], self.shape)
            if value and (passed := self._bytes(value)) is not None and passed < width:
                message = (
                    f"The launch passes {passed:,.0f} for `{self.roles[f'ld{role}'].name}`, and a "
                    f"{'row' if order == 'row' else 'column'} of that matrix has {width:,}."
                )
                yield self._finding("wrong_result", message)

    def _writes(self, role: str) -> list[Use]:
        """What may set a buffer before the kernel's last launch on it."""
        uses = buffer.uses if (buffer := self.pointers[role].buffer) else []
        own = {
            (self.site.kernel, self.roles[each].position)
            for each in ("abc" if role == "c" else "ab")
        }
        last = max((at for at, use in enumerate(uses) if use.argument in own), default=len(uses))
        earlier = (use for use in uses[:last] if use.argument not in own)
        return [use for use in earlier if use.kind != "copy out"]

    def _is_other_product(self, use: Use) -> bool:
        """Whether a use of C is another product of the same A and B, which does not clear it."""
        name = use.argument[0] if use.argument else ""
        return bool(MATRIX_PRODUCT.search(name) and not _PREPARES.search(name)) and all(
            buffer and any(x.argument and x.argument[0] == name for x in buffer.uses)
            for buffer in (self.pointers[role].buffer for role in "ab")
        )

    def _bytes(self, value: Value) -> float | None:
        """None also for a constant where the program has no size, since it may then be enough."""
        if self._substituted and self.host.origins.keys().isdisjoint(dependencies([value])):
            return None
        return self.host.evaluate((value,), self._substituted)[0]

    def _elements(self, role: str, shape: tuple[int, int, int] | None = None) -> int:
        return prod(size_of(axis, shape or self.shape) for axis in MATRIX_AXES[role])

    def _itemsize(self, role: str) -> int:
        return numpy_type(self.roles[role].dtype).itemsize

    def _labels(self, value: Value) -> list[str]:
        """The variables that a value has been in, the earliest first."""
        labels = [each.label for each in value.copy_chain if each.label.isidentifier()]
        labels += [value.buffer.name] if value.buffer and value.buffer.name else []
        return list(dict.fromkeys(reversed(labels)))

    def _name(self, role: str) -> str:
        """The host code's earliest name for an operand that no other buffer has had too."""
        own = self.pointers[role]
        others = (x for x in self.pointers.values() if x.buffer is not own.buffer)
        taken = {label for each in others for label in self._labels(each)}
        return f"`{next((x for x in self._labels(own) if x not in taken), self.roles[role].name)}`"

    def _short(self, kind: str, message: str, role: str, nbytes: float) -> Finding:
        rows, cols = (size_of(axis, self.shape) for axis in MATRIX_AXES[role])
        message += (
            f", and a {rows} × {cols} matrix takes {rows * cols * self._itemsize(role):,} bytes."
        )
        cause = (
            "the size counts elements, and must count bytes: multiply it by the element's sizeof."
        )
        return self._finding(kind, message, cause * (nbytes == rows * cols))

    def _finding(self, kind: str, message: str, cause: str = "") -> Finding:
        place = source_lines.launch_line(self.target)
        assert place
        return source_lines.finding_at(self.target, place, kind, message, cause, self.shape)


def _marks(names: list[list[str]]) -> str:
    """The one character in which some names differ, as "bac" for d_B, d_A and d_C. Or else "".

    Each item of `names` lists the names that one thing has had. The earliest that fit count.
    """
    for choice in islice(product(*names), _MAX_NAME_CHOICES):
        if len(set(map(len, choice))) == 1:
            columns = zip(*(name.lower() for name in choice), strict=True)
            differing = [column for column in columns if len(set(column)) > 1]
            if len(differing) == 1 and len(set(differing[0])) == len(choice):
                return "".join(differing[0])
    return ""
