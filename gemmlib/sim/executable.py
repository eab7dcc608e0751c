"""`Executable`: a linked kernel whose basic blocks are translated to Python when first run."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from gemmlib.core.plan import Dim3
from gemmlib.sim.control_flow import BasicBlock, basic_blocks, last_uses
from gemmlib.sim.faults import CallStack
from gemmlib.sim.instructions import Gate, Step, gate_of, guarded, translate, wgmma_state
from gemmlib.sim.ir import Code, Instruction
from gemmlib.sim.link import link
from gemmlib.sim.parse import parse


@dataclass(eq=False)
class Executable:
    code: Code
    blocks: list[BasicBlock]
    _steps: dict[BasicBlock, list[tuple[Step, list[int]]]] = field(default_factory=dict)
    _gates: dict[BasicBlock, Gate] = field(default_factory=dict)

    @cached_property
    def uninitialized_reads(self) -> dict[int, CallStack]:
        """The registers that some path reads before writing, each with its first reader's stack."""
        uninitialized, readers = self.blocks[0].live, dict[int, CallStack]()
        for op in reversed(self.code.instructions if uninitialized else []):
            readers |= {slot: op.stack for slot in op.read if uninitialized >> slot & 1}
        return readers

    def steps(self, block: BasicBlock) -> list[tuple[Step, list[int]]]:
        """The function that executes each instruction, and the registers that are dead after it."""
        if block not in self._steps:
            steps = map(self._step, block.body)
            self._steps[block] = list(zip(steps, last_uses(block), strict=True))
        return self._steps[block]

    def gate(self, block: BasicBlock) -> Gate:
        """The gate at which threads may have to wait before they enter the block."""
        if block not in self._gates:
            self._gates[block] = gate_of(block.body[0])
        return self._gates[block]

    @cached_property
    def _wgmma_registers(self) -> wgmma_state.WgmmaRegisters:
        return wgmma_state.find_registers(self.code)

    def _step(self, op: Instruction) -> Step:
        step = wgmma_state.with_register_checks(op, translate(op), self._wgmma_registers)
        return guarded(op, step)


@lru_cache(maxsize=16)
def load_executable(ptx: str, entry: str, cluster: Dim3 | None = None) -> Executable:
    """`cluster` is the shape of the clusters, if the launch gives it."""
    code = link(parse(ptx), entry)
    code = replace(code, cluster=cluster) if cluster else code
    return Executable(code, basic_blocks(code))
