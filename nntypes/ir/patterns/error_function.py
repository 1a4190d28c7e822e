"""The error function and the exact GELU, to float32's rounding, from operations of 1.0."""

import math

from nntypes.hal.enums import Activation
from nntypes.ir.core import Value
from nntypes.ir.tape import Tape

_SATURATION = 4.0
"""From here on, erf is 1 in float32."""

_COEFFICIENTS = (
    4.51351698,
    6.57727343,
    -0.200123907,
    -10.0700186,
    22.1411807,
    -19.942471,
    1.48715141,
    6.10886731,
)
"""Of u, u^3, ... in erf(4u) = tanh(polynomial), fitted for the least relative error on [0, 1]."""


def erf(tape: Tape, x: Value, factor: float = 1.0) -> Value:
    """erf(factor * x) of floats, within 3e-7 of its value."""
    u = tape.op("MUL", x, [factor / _SATURATION], Activation.RELU1)
    square = tape.op("MUL", u, u)
    polynomial = tape.op("MUL", square, [_COEFFICIENTS[-1]])
    for coefficient in _COEFFICIENTS[-2:0:-1]:
        polynomial = tape.op("MUL", tape.op("ADD", polynomial, [coefficient]), square)
    return tape.op("TANH", tape.op("MUL", tape.op("ADD", polynomial, [_COEFFICIENTS[0]]), u))


def exact_gelu(tape: Tape, x: Value) -> Value:
    """x * (1 + erf(x / sqrt(2))) / 2 of floats."""
    gate = tape.op("ADD", erf(tape, x, math.sqrt(0.5)), [1.0])
    return tape.op("MUL", tape.op("MUL", x, [0.5]), gate)
