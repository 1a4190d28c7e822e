"""Dequantizing tensors and constants, and requantizing from one scale to another."""

import math

import numpy as np

from nntypes.hal.enums import Activation
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.deferred import Conversion, along_axis, converted
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.ir.patterns.movement import is_movable_in_1_1
from nntypes.ir.patterns.tape import PatternTape, constant_like
from nntypes.validation.signatures.shorthand import F32, I32, Q8


def same_quantization(a: Value, b: Value) -> bool:
    """Whether the same element stands for the same number in two values."""
    if a.type == b.type == I32:
        return True
    return (a.type, a.scale, a.zero_point) == (b.type, b.scale, b.zero_point)


def dequantize(tape: PatternTape, x: Value) -> Value:
    """A value as float32 if it is quantized, and otherwise as it is."""
    if not is_8_bit(x) and x.channel_quant is None:
        return x
    return (
        dequantize_constant(tape, x) if x.is_constant else tape.op("DEQUANTIZE", x, out=Value(F32))
    )


def dequantize_constant(tape: PatternTape, constant: Value) -> Value:
    """A quantized or float16 constant as float32, computed only when it is read."""
    if constant not in tape.dequantized:
        tape.budget.spend(4 * math.prod(fixed(ranked(constant))))
        result = converted(
            constant,
            Value(F32, constant.shape),
            dequantizer(constant),
            is_uniform=not constant.channel_quant,
        )
        result.name, tape.dequantized[constant] = constant.name, result
    return tape.dequantized[constant]


def dequantizer(constant: Value) -> Conversion:
    """The function with which `converted` takes a quantized or float16 constant to float32."""
    shape, params = fixed(ranked(constant)), constant.channel_quant
    scale, zero_point = np.float32(constant.scale), np.float32(constant.zero_point)
    scales = np.array(params.scales if params else (), np.float32)

    def convert(elements: Array, start: int) -> Array:
        numbers = elements.astype(np.float32)
        if params:
            numbers *= along_axis(scales, shape, params.channel_dim, start, len(numbers))
        elif scale:
            numbers -= zero_point
            numbers *= scale
        return numbers

    return convert


def requantize(tape: PatternTape, x: Value, out: Value, activation: int = Activation.NONE) -> Value:
    """Convert a quantized value to the scale, zero point and 8-bit type of `out`."""
    shift = max(math.frexp(x.scale / out.scale)[1], 0) if out.scale else 0
    if is_8_bit(x) and x.type == out.type and is_movable_in_1_1(x) and shift < 8:
        # A product with 1 rounds as TFLite does. MUL demands that the scales' product be small.
        zero_point = 0 if x.type == Q8 else -128
        one = constant_like(Value(x.type, None, 2.0**-shift, zero_point), 2**shift + zero_point)
        return tape.op("MUL", x, one, activation, out=out)
    numbers = dequantize(tape, x)
    if activation:
        numbers = tape.op(Activation(activation).name, numbers)
    return tape.op("QUANTIZE", numbers, out=out)
