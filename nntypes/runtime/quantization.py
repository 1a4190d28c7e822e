"""Between real numbers and their quantized forms."""

import numpy as np

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.ir.arrays import Array, dtype_of
from nntypes.validation.shapes.call import OperandFacts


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
