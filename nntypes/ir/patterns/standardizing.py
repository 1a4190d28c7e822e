"""The core of layer, instance and group normalization."""

from collections.abc import Sequence
from typing import NamedTuple

from nntypes.ir.core import Value
from nntypes.ir.tape import Tape


class Standardized(NamedTuple):
    """A standardized tensor and its statistics, which have size 1 along the axes that they span."""

    result: Value
    mean: Value
    inverse_deviation: Value


def standardize(tape: Tape, x: Value, axes: Sequence[int], epsilon: float) -> Standardized:
    """(x - mean) / sqrt(variance + epsilon) of floats, over some axes.

    The variance is that of the centred elements, which stays accurate where the mean is large.
    """
    mean = tape.op("MEAN", x, list(axes), 1)
    centred = tape.op("SUB", x, mean)
    variance = tape.op("MEAN", tape.op("MUL", centred, centred), list(axes), 1)
    inverse = tape.op("RSQRT", tape.op("ADD", variance, [epsilon]))
    return Standardized(tape.op("MUL", centred, inverse), mean, inverse)
