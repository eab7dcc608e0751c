"""Hashes of what a study runs, which tell later whether its recording still describes the code.

The launch hash covers grids, blocks, arguments and the study's own settings. Each compiled program
has two more: one of its source, which is quick to compute, and one of its machine code, which
needs the compiler but ignores names. docs/measuring.md says how they are used.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from gemmlib.compiler import build
from gemmlib.compiler.cubin import elf_sections
from gemmlib.core.arch import Arch
from gemmlib.core.plan import Argument, Clear, CublasCall, Launch, Plan, Program, Struct
from gemmlib.core.source import strip_comments
from gemmlib.dispatch.planner import CallPlan

# Instructions and the constants that they read. Two banks are left out: bank 0 holds the arguments,
# and bank 4 is room for the addresses of variables, which grows with any unused static member.
_CODE_SECTIONS = (b".text.", *(b".nv.constant%d" % bank for bank in (1, 2, 3, 5, 6, 7, 8, 9)))


@dataclass(frozen=True)
class Workload:
    """Everything that a study's figures depend on, except the GPU."""

    plans: tuple[Plan, ...]
    settings: Any = None  # whatever else matters, such as labels or input data, as JSON values

    @classmethod
    def of_calls(cls, calls: Iterable[CallPlan], settings: Any = None) -> "Workload":
        """The workload of some calls of `gemm`, including the copies of their operands."""
        pieces = [piece for call in calls for piece in call.pieces]
        plans = tuple(Plan((*piece.copies.values(), *piece.plan.steps)) for piece in pieces)
        copies = [[astuple(layout) for layout in piece.staged.values()] for piece in pieces]
        return cls(plans, [settings, copies])

    @cached_property
    def programs(self) -> dict[str, Program]:
        """The distinct programs by their source hashes, in the order of their first launches."""
        launches = (launch for plan in self.plans for launch in plan.launches)
        return {source_hash(launch.program): launch.program for launch in launches}

    @cached_property
    def launch_hash(self) -> str:
        """A hash of the launches and settings. A program counts only by its place in `programs`."""
        places = {key: place for place, key in enumerate(self.programs)}

        def describe(step: Launch | Clear | CublasCall) -> Any:
            if isinstance(step, Clear):
                return step.start.offset, step.nbytes
            if isinstance(step, CublasCall):
                p = step.problem
                return p.matrices, p.m, p.n, p.k, p.dtype, p.out_dtype, p.precision, p.orders
            place, arguments = places[source_hash(step.program)], list(map(_value_of, step.args))
            shapes = step.grid, step.block, *filter(None, [step.cluster])
            return place, *shapes, step.shared_bytes, step.dependent, arguments

        steps = [[describe(step) for step in plan.steps] for plan in self.plans]
        return _digest(json.dumps([steps, self.settings]).encode(), digits=16)


def _value_of(argument: Argument) -> Any:
    """A kernel argument without the names of its fields, and without options that are unset."""
    if isinstance(argument, np.generic):
        return argument.item()
    if isinstance(argument, Struct):
        return [_value_of(leaf) for _, leaf in argument.leaves]
    return [value for value in astuple(argument) if value]


@cache
def source_hash(program: Program) -> str:
    """A hash of all that the compiler is given, except comments and spacing."""
    texts = map(_without_comments, program.source.files.values())
    return _digest(json.dumps([*texts, program.entry, program.defines]).encode())


@cache
def _without_comments(text: str) -> str:
    return " ".join(strip_comments(text).split())


def machine_code_hash(program: Program, arch: Arch) -> str:
    """Compile a program, and hash its instructions, its constants and the resources it takes."""
    binary = build.binary(program, arch)
    code = (body for name, body in elf_sections(binary.code) if name.startswith(_CODE_SECTIONS))
    resources = f"{binary.registers} {binary.shared_bytes}".encode()
    return _digest(b"".join(sorted(code)) + resources)


def _digest(content: bytes, digits: int = 10) -> str:
    return hashlib.sha256(content).hexdigest()[:digits]
