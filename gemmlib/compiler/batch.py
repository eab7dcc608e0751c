"""Compiling many programs into the disk cache, in processes of their own.

NVRTC lets only one thread of a process into its parser and its assembler at a time, so threads
alone keep about four cores busy. Each process runs this module, with its share on standard input.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Collection

from gemmlib.compiler import build
from gemmlib.core.arch import Arch
from gemmlib.core.plan import Program

_FEWEST_CORES = 8  # with fewer, starting Python again costs more than it gains
_FEWEST_PER_PROCESS = 4


def prebuild(programs: Collection[Program], arch: Arch, chip: int | None = None) -> None:
    """Like `build.prebuild`. A program that is needed before it is ready gets compiled twice."""
    due = [program for program in programs if not build.is_cached(program, arch, chip)]
    cores = os.cpu_count() or 1
    processes = min(cores // 2, len(due) // _FEWEST_PER_PROCESS)
    if cores < _FEWEST_CORES or processes < 2:
        build.prebuild(due, arch, chip)
        return
    for first in range(processes):
        build.in_background(_compile_in_a_process, tuple(due[first::processes]), arch, chip)


def _compile_in_a_process(programs: tuple[Program, ...], arch: Arch, chip: int | None) -> None:
    subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps((programs, arch, chip)),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        check=True,
    )


if __name__ == "__main__":
    build.prebuild(*pickle.load(sys.stdin.buffer))
    build.finish_prebuilding()
