"""Quantized values as counts of steps, and from one tensor's steps to another's."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.quantization import is_quantized, round_away, saturate, to_real
from nntypes.runtime.tabulation import tabulated
from nntypes.validation.shapes.call import OperandFacts


def centered(array: Array, tensor: OperandFacts) -> Array:
    """Stored values less the zero point, as int64."""
    steps: Array = np.subtract(array, tensor.zero_point, dtype=np.int64)
    return steps


def scale_ratio(output: OperandFacts, *factors: OperandFacts) -> float:
    """The product of one or two scales over the output's, rounded where Android rounds it.

    Its first operation is in float32, and a second in float64.
    """
    first, *others = [np.float32(tensor.scale) for tensor in factors]
    ratio = float(first * others[0]) / output.scale if others else float(first / output.scale)
    # No larger ratio gives another result, and an infinite one has no fixed-point form.
    return min(ratio, 2.0**31)


def same_steps(a: OperandFacts, b: OperandFacts) -> bool:
    """Whether two tensors of one type store each value alike."""
    return (a.scale, a.zero_point) == (b.scale, b.zero_point) or not is_quantized(a)


def restated(array: Array, source: OperandFacts, output: OperandFacts) -> Array:
    """A tensor's values as an output of the same type stores them."""
    if same_steps(source, output):
        return array

    def convert(stored: Array) -> Array:
        steps = to_real(stored, source).astype(np.float64) / output.scale
        return saturate(round_away(steps + output.zero_point), output)

    return tabulated(convert, array)
