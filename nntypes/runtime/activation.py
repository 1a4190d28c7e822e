"""Fused activations, which are all clamps."""

import math
from functools import lru_cache

import numpy as np

from nntypes.hal.enums import Activation
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.quantization import from_real
from nntypes.validation.shapes.call import OperandFacts

_LARGEST = float(np.finfo(np.float32).max)
_BOUNDS: dict[int, tuple[float, float]] = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0, math.inf),
    Activation.RELU1: (-1, 1),
    Activation.RELU6: (0, 6),
}


def clamp(real: Array, activation: int) -> Array:
    """A fused activation of floats or plain integers. NONE returns its argument."""
    if activation == Activation.NONE:
        return real
    low, high = _BOUNDS[activation]
    # An infinite bound would turn integers into floats.
    clamped: Array = real.clip(low, None if high == math.inf and real.dtype.kind != "f" else high)
    return clamped


def clamp_finite(real: Array, activation: int) -> Array:
    """As `clamp`, in place on float32. On Android even NONE stops an infinity."""
    low, high = _BOUNDS[activation]
    real.clip(max(low, -_LARGEST), min(high, _LARGEST), out=real)
    return real


def clamp_quantized(values: Array, activation: int, output: OperandFacts) -> Array:
    """A fused activation of integers that include the zero point, saturated to `output`'s dtype."""
    clamped: Array = values.clip(*quantized_range(activation, output))
    return clamped.astype(dtype_of(output.type))


def quantized_range(activation: int, output: OperandFacts) -> tuple[int, int]:
    """The least and greatest stored value that an activation lets through."""
    return _quantized_range(activation, output.type, output.scale, output.zero_point)


@lru_cache(maxsize=1024)
def _quantized_range(activation: int, type: int, scale: float, zero_point: int) -> tuple[int, int]:
    with np.errstate(all="ignore"):
        bounds = np.array(_BOUNDS[activation], np.float32)
        low, high = from_real(bounds, OperandFacts(type, None, scale, zero_point)).tolist()
    return low, high
