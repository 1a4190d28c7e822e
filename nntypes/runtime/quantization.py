"""Quantizing, dequantizing and requantizing arrays, and lookup tables for 8-bit functions."""

import math
from collections.abc import Callable

import numpy as np

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.ir.arrays import Array, dtype_of
from nntypes.validation.shapes.call import OperandFacts

_BYTES = np.arange(256, dtype=np.uint8)


def is_quantized(tensor: OperandFacts) -> bool:
    """Whether a tensor's integers stand for real numbers. TENSOR_INT32 does not count."""
    return tensor.channel_quant is not None or TYPE_FACTS[tensor.type].scale == "positive"


def limits(tensor: OperandFacts) -> tuple[int, int]:
    """The least and greatest element of an integer type."""
    info = np.iinfo(dtype_of(tensor.type).str)
    return int(info.min), int(info.max)


def round_away(values: Array) -> Array:
    """Round as C's `round` does: ties go away from zero."""
    whole = np.trunc(values)
    rounded: Array = whole + np.trunc((values - whole) * 2)
    return np.where(np.isinf(values), values, rounded)


def saturate(values: Array, tensor: OperandFacts) -> Array:
    """Whole numbers clamped into an integer tensor's dtype. NaN becomes the zero point."""
    if values.dtype.kind == "f":
        # float32 can't hold the limits of int32.
        wide = values.astype(np.float64) if dtype_of(tensor.type).itemsize > 2 else values
        values = np.where(np.isnan(wide), tensor.zero_point, wide)
    clamped: Array = np.clip(values, *limits(tensor))
    return clamped.astype(dtype_of(tensor.type))


def to_real(array: Array, tensor: OperandFacts) -> Array:
    """A tensor's values as float32. Float32 values are not copied."""
    real = array.astype(np.float32, copy=False)
    if params := tensor.channel_quant:
        trailing = (1,) * (array.ndim - params.channel_dim - 1)
        return real * np.array(params.scales, np.float32).reshape(-1, *trailing)
    if is_quantized(tensor):
        return (real - np.float32(tensor.zero_point)) * np.float32(tensor.scale)
    return real


def from_real(real: Array, tensor: OperandFacts) -> Array:
    """Real values as a tensor stores them: quantized, rounded and saturated if need be."""
    if not is_quantized(tensor):
        return real.astype(dtype_of(tensor.type), copy=False)
    return saturate(round_away(real / np.float32(tensor.scale)) + tensor.zero_point, tensor)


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


def same_quantization(a: OperandFacts, b: OperandFacts) -> bool:
    """Whether two tensors of one type have the same scale and zero point, if they have any."""
    return (a.scale, a.zero_point) == (b.scale, b.zero_point) or not is_quantized(a)


def requantize(array: Array, source: OperandFacts, output: OperandFacts) -> Array:
    """A tensor's values as an output of the same type stores them."""
    if same_quantization(source, output):
        return array

    def convert(stored: Array) -> Array:
        steps = to_real(stored, source).astype(np.float64) / output.scale
        return saturate(round_away(steps + output.zero_point), output)

    return tabulated(convert, array)


def tabulated(function: Callable[[Array], Array], array: Array) -> Array:
    """An element-wise function of 8-bit values, by a lookup table where that is quicker."""
    if array.size <= _BYTES.size:
        return function(array)
    result: Array = function(_BYTES.view(array.dtype)).take(array.view(np.uint8))
    return result


def tabulated_pairs(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """As `tabulated`, for two 8-bit arrays that broadcast."""
    rank = max(a.ndim, b.ndim)
    shapes = [(1,) * (rank - array.ndim) + array.shape for array in (a, b)]
    if math.prod(map(max, *shapes)) <= _BYTES.size**2:
        return function(a, b)
    table = function(_BYTES.view(a.dtype)[:, None], _BYTES.view(b.dtype)).ravel()
    result: Array = table[(a.view(np.uint8).astype(np.uint16) << 8) | b.view(np.uint8)]
    return result
