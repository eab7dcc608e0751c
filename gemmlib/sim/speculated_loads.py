"""Finds the shared-memory loads that the compiler has moved out of a branch.

For `if (t == 0) sum += tile[0];` it may let every thread load, and then choose with `selp` between
the new sum and the old one. The other threads drop what they read, so their loads are no race.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from gemmlib.sim.ir import Code, Instruction, Register

_ARITHMETIC = {"add", "sub", "mul", "fma", "mad", "neg", "abs", "min", "max", "mov", "cvt"}


@lru_cache(maxsize=16)
def speculated_loads(code: Code) -> Mapping[Instruction, Register]:
    """Each such load, with the predicate that holds in the threads which keep its value."""
    instructions, found = code.instructions, {}
    reads = Counter(slot for op in instructions for slot in op.read)
    writers = defaultdict(list)
    for at, op in enumerate(instructions):
        for slot in op.written:
            writers[slot].append(at)

    def loads_only_for(slot: int, reader: int) -> Iterator[int]:
        """The places of the loads whose values go nowhere but into this use of a register."""
        waiting, private = [(slot, reader)], set()
        while waiting:
            slot, reader = waiting.pop()
            if reads[slot] != 1 or len(writers[slot]) != 1 or (at := writers[slot][0]) >= reader:
                continue
            private.add(slot)
            op = instructions[at]
            if any(reads[each] and each not in private for each in op.written):
                continue
            if op.name in _ARITHMETIC:
                waiting += [(each, at) for each in op.read]
            elif op.name == "ld" and op.modifiers[:1] == ["shared"]:
                yield at

    for at, op in enumerate(instructions):
        if op.name != "selp" or not isinstance(predicate := op.operands[3], Register):
            continue
        conditions = predicate, predicate._replace(negated=not predicate.negated)
        for side, condition in zip(op.operands[1:3], conditions, strict=True):
            for load in loads_only_for(side.slot, at) if isinstance(side, Register) else ():
                if not any(load < each < at for each in writers[predicate.slot]):
                    found[instructions[load]] = condition
    return found
