"""Programs compiled on demand, and cached on disk by source, flags and compiler version."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from threading import Lock

from gemmlib.compiler import cache, nvrtc
from gemmlib.core.arch import Arch
from gemmlib.core.plan import Program

_LOCKS: dict[str, Lock] = {}  # so that two threads never compile the same thing
_POOL = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="nvrtc")
_STARTED: dict[Hashable, Future[object]] = {}


@dataclass(frozen=True)
class Binary:
    """Machine code, and what the assembler reported about it."""

    code: bytes = field(repr=False)  # a cubin
    symbol: str
    registers: int  # per thread
    shared_bytes: int  # static, per block
    spill_bytes: int  # stored to local memory for want of registers, per thread
    local_bytes: int  # per thread: spills, and arrays that are not in registers


@dataclass(frozen=True)
class Ptx:
    text: str  # with `.loc` lines that lead back to the source
    symbol: str


def binary(program: Program, arch: Arch, chip: int | None = None) -> Binary:
    """Machine code that takes `arch`'s code paths, for the GPU sm_`chip` (by default `arch`)."""
    output = _compile(program, arch, _binary_flags(program, chip or arch.number), "CUBIN")
    report = output.log.partition(f"Function properties for {output.symbol}")[2]
    report = report.split("Compiling entry")[0]

    def number(pattern: str) -> int:
        found = re.search(pattern, report)
        return int(found[1]) if found else 0

    return Binary(
        output.code,
        output.symbol,
        registers=number(r"Used (\d+) registers"),
        shared_bytes=number(r"(\d+) bytes smem"),
        spill_bytes=number(r"(\d+) bytes spill stores"),
        local_bytes=number(r"(\d+) bytes stack frame"),
    )


def ptx(program: Program, arch: Arch, chip: int | None = None) -> Ptx:
    """PTX that takes `arch`'s code paths, in the dialect of sm_`chip` (by default `arch`)."""
    flags = (f"-arch=compute_{_target(program, chip or arch.number)}", "-lineinfo")
    output = _compile(program, arch, flags, "PTX")
    return Ptx(output.code.decode().rstrip("\0"), output.symbol)


def is_cached(program: Program, arch: Arch, chip: int | None = None) -> bool:
    """Whether `binary` would have nothing to compile."""
    options = _options(program, arch, _binary_flags(program, chip or arch.number))
    return cache.load(_cache_name(program, options)) is not None


def prebuild(programs: Iterable[Program], arch: Arch, chip: int | None = None) -> None:
    """Start compiling on every core. A failure surfaces later, when `binary` is asked."""
    for program in programs:
        nvrtc.version()  # loads it now: CuPy may compile in this thread while a worker starts
        in_background(binary, program, arch, chip)


def in_background(function: Callable[..., object], *arguments: Hashable) -> None:
    """Start a job of compiling, once. A second worker would only wait at the first one's lock."""
    if (job := (function, *arguments)) not in _STARTED:
        _STARTED[job] = _POOL.submit(function, *arguments)


def finish_prebuilding() -> None:
    """Wait for all compiling. While the host is busy, gaps in the GPU's queue spoil timings."""
    wait(list(_STARTED.values()))


def _target(program: Program, chip: int) -> str:
    return f"{chip}a" if program.arch_specific else str(nvrtc.target_for(chip))


def _binary_flags(program: Program, chip: int) -> tuple[str, ...]:
    flags = f"-arch=sm_{_target(program, chip)}", "--ptxas-options=-v"
    return flags + ("-lineinfo",) * program.lines


def _options(program: Program, arch: Arch, flags: tuple[str, ...]) -> list[str]:
    # Kernels test GEMM_ARCH, never __CUDA_ARCH__, so that a new GPU can run an old one's paths.
    defines = (("GEMM_ARCH", arch.number), *program.defines)
    options = ["-std=c++17", *flags, *(f"-D{n}={value}" for n, value in defines)]
    if tuple(map(int, nvrtc.version().split("."))) >= (12, 9):
        options.append("--no-cache")  # a hit in NVRTC's own cache comes with no resource report
    return options


def _cache_name(program: Program, options: list[str]) -> str:
    identity = json.dumps([nvrtc.version(), program.source.files, program.entry, options])
    return f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.compiled"


def _compile(program: Program, arch: Arch, flags: tuple[str, ...], product: str) -> nvrtc.Output:
    options = _options(program, arch, flags)
    name = _cache_name(program, options)
    with _LOCKS.setdefault(name, Lock()):
        if not (output := cache.load(name)):
            # These are not part of the entry's name, so that environments share the cache.
            options += [f"-I{folder}" for folder in nvrtc.include_dirs()]
            output = nvrtc.run(program.source, program.entry, options, product)
            cache.save(name, output)
    return output
