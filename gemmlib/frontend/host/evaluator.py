"""Evaluates host expressions by compiling them as a one-thread kernel for the simulator.

They therefore round, wrap and convert exactly as C++ does. No other host code is compiled.
"""

from collections.abc import Mapping, Sequence
from math import isfinite

import numpy as np

from gemmlib.core.arch import Arch
from gemmlib.core.plan import Launch, Plan, Pointer, Program
from gemmlib.core.source import Source
from gemmlib.frontend.host.values import CONDITIONAL, Value, dependencies
from gemmlib.sim.backend import sim_backend

_MAX_VALUES = 1000
# One false operand decides an &&, and one true operand an ||. These prefixes test for that operand.
_SHORT_CIRCUIT_TESTS = {"{0} && {1}": "!", "{0} || {1}": ""}


class Evaluator:
    """Computes `outputs`, with given numbers in place of some of the values that they depend on.

    Raises ValueError if there are too many expressions, and CompileError if they are invalid.
    """

    def __init__(self, outputs: Sequence[Value], arch: Arch) -> None:
        self.outputs, self._backend = list(dict.fromkeys(outputs)), sim_backend(arch)
        self._values = dependencies(self.outputs)
        if len(self._values) > _MAX_VALUES:
            raise ValueError(f"the launch is worked out from over {_MAX_VALUES} values")
        self._plans: dict[tuple[Value, ...], Plan] = {}
        self._results: dict[object, dict[Value, float | None]] = {}

    def __call__(self, given: Mapping[Value, float | None]) -> dict[Value, float | None]:
        """The number of each output. In `given` and in the result, None means unknown."""
        if not self.outputs:
            return {}
        inputs = tuple(each for each in self._values if each in given)
        numbers = tuple(given[each] for each in inputs)
        if (inputs, numbers) not in self._results:
            if inputs not in self._plans:
                program = Program(Source("launch.cu", self._source(inputs)), "calculate")
                launch = Launch(program, (1, 1, 1), (1, 1, 1), (Pointer("a"), Pointer("c")))
                self._plans[inputs] = Plan((launch,))
            a = np.array([[*numbers, 0]], float)  # None becomes NaN
            arrays = {"a": a, "b": a.T.copy(), "c": np.zeros((1, len(self.outputs)))}
            run = self._backend.simulate(self._plans[inputs], arrays, {}, hazards=False)
            run.buffers["c"].copy_to(arrays["c"])
            results = zip(self.outputs, arrays["c"][0].tolist(), strict=True)
            self._results[inputs, numbers] = {x: y if isfinite(y) else None for x, y in results}
        return self._results[inputs, numbers]

    def _source(self, inputs: tuple[Value, ...]) -> str:
        """The kernel. Its variable v3 holds value number 3, and k3 says whether v3 is known."""
        numbers = {each: number for number, each in enumerate(self._values)}
        lines = ["__global__ void calculate(const double* in, double* out) {"]
        for each, i in numbers.items():
            operands = [numbers[operand] for operand in each.inputs]
            code = each.code.format(*(f"v{j}" for j in operands)) or "1ll"
            known = " && ".join(f"k{j}" for j in operands) or str(int(bool(each.code)))
            if each.code == CONDITIONAL:
                condition, yes, no = operands
                lines.append(f"bool first{i} = k{condition} ? bool(v{condition}) : !k{no};")
                code, known = f"first{i} ? v{yes} : v{no}", f"first{i} ? k{yes} : k{no}"
            elif each.code in _SHORT_CIRCUIT_TESTS:  # the other operand may then be unknown
                settles = (f"(k{j} && {_SHORT_CIRCUIT_TESTS[each.code]}v{j})" for j in operands)
                known = " || ".join([f"({known})", *settles])
            lines.append(f"auto v{i} = {code}; bool k{i} = {known};")
            if each in inputs:
                x = f"in[{inputs.index(each)}]"
                lines.append(f"k{i} = {x} >= 0; v{i} = k{i} ? {x} : 1;")
        for at, each in enumerate(self.outputs):
            i = numbers[each]
            lines.append(f"out[{at}] = k{i} ? double(v{i}) : __longlong_as_double(-1);")
        return "\n".join([*lines, "}\n"])
