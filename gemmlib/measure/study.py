"""A study: a named set of measurements that a chapter shows, live or from a recording."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any

from gemmlib.compiler import nvrtc
from gemmlib.compiler.build import finish_prebuilding
from gemmlib.core.arch import Arch, nearest_arch
from gemmlib.core.problem import DTYPES, Problem
from gemmlib.core.tiles import Tiles
from gemmlib.dispatch.planner import CallPlan, Request, plan_call
from gemmlib.gpu import cublas
from gemmlib.gpu.backend import gpu_backend
from gemmlib.gpu.device import cupy, current_device, unsupported_dtype_reason
from gemmlib.measure.fingerprint import Workload
from gemmlib.measure.speed import BASELINES, measure, prebuild
from gemmlib.progress import progress
from gemmlib.store.recordings import Recording

Row = dict[str, Any]  # one measurement, as JSON values

_BUDGET = 0.1  # seconds of GPU time for each bar of a comparison


@dataclass(frozen=True)
class Study:
    """A named set of measurements.

    Attributes:
        workload: gives what the study runs on an architecture. It needs no GPU.
        run: takes the measurements on this GPU. It may raise ToolError.
        unsupported_reason: says why an architecture cannot run the study, or gives None.
        left_out: gives the labels of the rows that `run` skips on this GPU, each with its reason.
        tools: gives the versions of the optional tools that it uses, or raises ToolError.
    """

    name: str
    title: str
    workload: Callable[[Arch], Workload]
    run: Callable[[], Iterable[Row]]
    unsupported_reason: Callable[[Arch], str | None] = lambda _: None
    left_out: Callable[[], dict[str, str]] = dict
    tools: Callable[[], dict[str, str]] = dict

    def prebuild(self) -> None:
        """Start compiling the study's kernels for this GPU, in the background."""
        backend = gpu_backend()
        for plan in self.workload(backend.arch).plans:
            backend.prebuild(plan)

    def record(self) -> Recording:
        """Run the study on this GPU."""
        self.tools()  # if a tool is missing, fail before compiling anything
        self.prebuild()
        finish_prebuilding()
        return self.recording_of(list(self.run()))

    def recording_of(self, rows: list[Row]) -> Recording:
        """Rows measured on this GPU, labelled with the GPU, the date and what was run.

        The hashes describe the workload on the architecture's example GPU, so that a machine
        with no GPU can compute them again.
        """
        device = current_device()
        arch = nearest_arch(device.arch.number)
        workload = self.workload(arch)
        return Recording(
            self.name, device.name, arch.name, date.today().isoformat(), versions() | self.tools(),
            round(device.peak_gflops), workload.launch_hash, rows, dict.fromkeys(workload.programs),
        )  # fmt: skip


def versions() -> dict[str, str]:
    """The versions of the libraries that every measurement depends on."""
    return {"NVRTC": nvrtc.version(), "cuBLAS": cublas.version(), "CuPy": cupy().__version__}


def rounded(row: Row) -> Row:
    """The row with its floats cut to five digits, which is more than any timing has."""
    return {k: float(f"{v:.5g}") if isinstance(v, float) else v for k, v in row.items()}


def is_aligned(row: Row) -> bool:
    """Whether a row's matrices have the 16-byte alignment that cuBLAS's tensor-core kernels need.

    Other rows are left out of a mean, because cuBLAS is slow on them and would flatter us.
    """
    size = DTYPES[row["dtype"]].itemsize
    return row["baseline"] == "fp32" or all(row[side] * size % 16 == 0 for side in "nk")


@dataclass(frozen=True)
class BenchmarkCase:
    """A kernel and a problem to time: one bar of a comparison."""

    label: str
    kernel: str
    problem: Problem
    tiles: Tiles = field(default_factory=dict)
    baseline: str | None = None  # cuBLAS's mode, if not that of the problem's type
    substitute: "BenchmarkCase | None" = None  # is timed instead on a GPU that cannot run this case
    too_slow: bool = False  # on the GPU that the case was made for
    cold: bool = False  # B is read from DRAM, and not from the L2 cache

    def unsupported_here(self) -> str | None:
        """Why this machine's GPU or its CuPy cannot run the case, or None if they can."""
        baseline_dtype = BASELINES[self.baseline][0] if self.baseline else self.problem.dtype
        dtypes = self.problem.dtype, self.problem.out_dtype, baseline_dtype
        reasons = (
            self.unsupported_reason(current_device().arch),
            *map(unsupported_dtype_reason, dtypes),
        )
        return next(filter(None, reasons), None)

    def unsupported_reason(self, arch: Arch) -> str | None:
        """Why an architecture cannot run the case, or None if it can."""
        if self.too_slow:
            return "it would take too long"
        try:
            self.call_plan(arch)
            if self.baseline in ("tf32", "bf16") and arch.number < 80:
                return f"{self.baseline.upper()} needs sm_80 or later"
        except ValueError as reason:
            return str(reason)
        return None

    def arguments(self, arch: Arch) -> tuple[str, Problem, Tiles]:
        """The first arguments of `measure`. The tiles are complete, so no stored tuning applies."""
        if self.kernel == "auto":
            return self.kernel, self.problem, {}
        call = self.call_plan(arch)
        return call.kernel.name, self.problem, call.tiles

    def call_plan(self, arch: Arch) -> CallPlan:
        """What the case launches on an architecture, whatever has been tuned on this machine."""
        return plan_call(Request.of_problem(self.kernel, self.tiles, self.problem), arch)


def runnable(cases: Iterable[BenchmarkCase], arch: Arch | None = None) -> list[BenchmarkCase]:
    """The cases, or their substitutes, that `arch` can run. With no `arch`, that this GPU can."""

    def runs(case: BenchmarkCase) -> bool:
        return not (case.unsupported_reason(arch) if arch else case.unsupported_here())

    found = (next(filter(runs, filter(None, (c, c.substitute))), None) for c in cases)
    return list(filter(None, found))


def left_out(cases: Iterable[BenchmarkCase]) -> dict[str, str]:
    """The labels of the cases that this machine cannot run, each with its reason."""
    return {case.label: why for case in cases if (why := case.unsupported_here())}


def workload_of(cases: Iterable[BenchmarkCase], arch: Arch, settings: Any = None) -> Workload:
    """The workload of those cases that an architecture can run."""
    chosen = runnable(cases, arch)
    timed_as = [(case.label, case.baseline, case.cold) for case in chosen]
    return Workload.of_calls((case.call_plan(arch) for case in chosen), [settings, timed_as])


def large_side(arch: Arch) -> int:
    """The side of a large square problem, smaller on GPUs where 4096 would take too long."""
    return 4096 if arch.number in (80, 90, 100, 120) else 2048


def comparison(
    name: str, title: str, cases: Callable[[int], Sequence[BenchmarkCase]], budget: float = _BUDGET
) -> Study:
    """A study that times some cases. Each row has a case's `label` and a `Measurement`'s fields.

    `cases` receives the GPU's `large_side`. Cases that a GPU cannot run are left out and named.
    """

    def cases_for(arch: Arch) -> Sequence[BenchmarkCase]:
        return cases(large_side(arch))

    def run() -> Iterator[Row]:
        """Compiles only a few cases ahead, so that a reader who stops early waits no longer."""
        arch, cores = current_device().arch, os.cpu_count() or 1
        chosen = runnable(cases_for(arch))
        for index, case in enumerate(progress(chosen, name)):
            if index % cores == 0:
                for ahead in chosen[index : index + cores]:
                    prebuild(*ahead.arguments(arch))
                finish_prebuilding()
            result = measure(*case.arguments(arch), case.baseline, budget, case.cold)
            yield rounded({"label": case.label} | asdict(result))

    def unsupported_reason(arch: Arch) -> str | None:
        reasons = (case.unsupported_reason(arch) for case in cases_for(arch))
        return None if runnable(cases_for(arch), arch) else next(reasons)

    return Study(
        name,
        title,
        lambda arch: workload_of(cases_for(arch), arch),
        run,
        unsupported_reason,
        lambda: left_out(cases_for(current_device().arch)),
    )
