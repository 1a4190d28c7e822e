"""Steps of arithmetic that work alike on floats and on quantized tensors, in 1.0's operations."""

import numpy as np

from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.lowering.site import Site, constant_like, is_float, quantization, require_real
from nntypes.runtime.quantization import limits

SATURATES = "Android's ADD and MUL turn an infinity into the largest finite float."

# A power of two, so that a product with -1 is exact. MUL needs it to be below 1.
_UNIT_STEPS = 128


def scalar(number: float, like: Value) -> Value:
    """A float constant that broadcasts with any tensor."""
    return constant([number], like.type)


def mirrored(value: Value) -> Value:
    """A new value whose range is that of another, negated."""
    made = require_real(value).like()
    if not is_float(value):
        made.zero_point = sum(limits(value)) - value.zero_point
    return made


def negate(site: Site, value: Value, out: Value | None = None, activation: str = "none") -> Value:
    """A value's exact negative. A constant is negated here and now."""
    result = out or mirrored(value)
    if out is None and activation == "none" and (array := value.array()) is not None:
        return constant_like(-array if is_float(value) else np.invert(array), result)
    if is_float(value):
        minus_one = scalar(-1, value)
    else:
        lowest = limits(value)[0]
        minus_one = constant([lowest], value.type, 1 / _UNIT_STEPS, lowest + _UNIT_STEPS)
    return site.op("MUL", value, minus_one, activation, out=result)


def requantize(site: Site, value: Value, like: Value) -> Value:
    """A value with another's scale and zero point, rounded and saturated."""
    if quantization(value) == quantization(like):
        return value
    return site.op("ADD", value, constant_like([value.zero_point], value), out=like.like())
