"""Running a model and its lowered form side by side."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nntypes._plumbing.wording import count
from nntypes.converters.lowering.lowered import Lowered
from nntypes.errors import ExecutionError
from nntypes.hal.base import ModelBase
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.assembly import assemble, disassemble

if TYPE_CHECKING:
    from nntypes.runtime.prepared import PreparedModel

_TRIED_SIZES = (2, 32)
"""For the sizes that a model's inputs leave unknown, before 1."""

# The bounds. A float's is a share of the output's largest finite magnitude, or of 1 if greater.
FLOAT32_SHARE = 1e-4
FLOAT16_SHARE = 10 * 2**-10
"""For each float output of a model that has any float16 operand."""
QUANTIZED_STEPS = 2
"""Also for a float that is dequantized straight from a quantized tensor."""
INTEGER_DIFFERENCE = 1
LOSSY_SHARE = 0.05
"""After a lossy rewrite: of a float's magnitude, and of an 8-bit type's 255 steps."""


class Difference(NamedTuple):
    """How far one output of the lowered model was from the source's."""

    position: int
    largest: float
    """Infinite where the shapes differ, or where only one of the two is finite."""
    bound: float
    in_steps: bool
    """Whether both figures count steps of a quantized type."""

    @property
    def ok(self) -> bool:
        """Whether the difference is within its bound."""
        return self.largest <= self.bound

    def __str__(self) -> str:
        unit = f" step{'s' * (self.largest != 1)}" if self.in_steps else ""
        return (
            f"output {self.position}: the largest difference is {self.largest:.3g}{unit}, "
            f"{'within' if self.ok else 'beyond'} the bound of {self.bound:.3g}"
        )


@dataclass(frozen=True)
class Verification:
    """For each output, the run that came closest to its bound or went furthest beyond it."""

    differences: list[Difference]
    runs: int

    @property
    def ok(self) -> bool:
        """Whether every output stayed within its bound."""
        return all(difference.ok for difference in self.differences)

    def __str__(self) -> str:
        verdict = "matches" if self.ok else "does not match"
        title = f"the lowered model {verdict} its source in {count(self.runs, 'seeded run')}"
        return "\n  ".join([title, *map(str, self.differences)])


def verify(source: ModelBase, lowered: Lowered, *, seed: int = 0, runs: int = 3) -> Verification:
    """Run both models on seeded inputs and compare. Raises `ExecutionError` if either can't run."""
    from nntypes.runtime.prepared import prepare

    if runs < 1:
        raise ExecutionError(f"runs is {runs}; it must be 1 or more")
    before, after = prepare(source), prepare(lowered.model)
    bounds = _Bounds(source, any(rewrite.lossy for rewrite in lowered.rewrites))
    results = []
    for run in range(runs):
        inputs, expected = _sample(before, seed + run)
        actual = lowered.convert_outputs(after.run(lowered.convert_inputs(inputs)))
        results.append(list(map(bounds.compare, range(len(expected)), expected, actual)))
    worst = [max(tries, key=_severity) for tries in zip(*results, strict=True)]
    return Verification(worst, runs)


def _sample(source: "PreparedModel", seed: int) -> tuple[list[Array], list[Array]]:
    """Inputs on which the source runs, and its outputs. A window may need sizes above 1."""
    from nntypes.runtime.sampling import random_inputs

    main = source.model.main
    is_open = any(0 in main.operands[index].dimensions for index in main.input_indexes)
    for size in _TRIED_SIZES if is_open else ():
        inputs = random_inputs(_with_input_sizes(source.model, size), seed)
        with suppress(ExecutionError):
            return inputs, source.run(inputs)
    inputs = random_inputs(source.model, seed)
    return inputs, source.run(inputs)


def _with_input_sizes(model: ModelBase, size: int) -> ModelBase:
    program, _ = disassemble(model)
    for value in program.main.inputs:
        value.shape = value.shape and tuple(known or size for known in value.shape)
    return assemble(program)


def _severity(difference: Difference) -> float:
    return difference.largest / (difference.bound or 1)


class _Bounds:
    def __init__(self, source: ModelBase, lossy: bool) -> None:
        self._main = main = source.main
        types = {operand.type for _, graph in source.subgraphs() for operand in graph.operands}
        coarse = OperandType.TENSOR_FLOAT16 in types
        self._share = LOSSY_SHARE if lossy else FLOAT16_SHARE if coarse else FLOAT32_SHARE
        self._steps = round(LOSSY_SHARE * 255) if lossy else QUANTIZED_STEPS
        self._step_sizes = {
            operation.outputs[0]: main.operands[operation.inputs[0]].scale
            for operation in main.operations
            if operation.type == OperationType.DEQUANTIZE
        }

    def compare(self, position: int, expected: Array, actual: Array) -> Difference:
        index, kind = self._main.output_indexes[position], expected.dtype.kind
        in_steps = kind != "f" and self._main.operands[index].scale > 0
        if kind == "f":
            magnitude = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
            bound = self._share * magnitude + self._steps * self._step_sizes.get(index, 0)
        else:
            bound = 0 if kind == "b" else self._steps if in_steps else INTEGER_DIFFERENCE
        return Difference(position, _largest_difference(expected, actual), bound, in_steps)


def _largest_difference(expected: Array, actual: Array) -> float:
    if expected.shape != actual.shape:
        return np.inf
    a, b = expected.astype(np.float64), actual.astype(np.float64)
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    gaps = np.abs(a[differs] - b[differs])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
