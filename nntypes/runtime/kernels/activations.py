"""Fused activations, which are all clamps, and the activations that are operations."""

import math
from functools import lru_cache

import numpy as np

from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.call import KernelCall, kernel, map_real
from nntypes.runtime.fixed_point import (
    FRACTION_BITS16,
    ONE16,
    multiply16,
    rescale,
    saturate16,
    shift_right,
    split_multiplier,
)
from nntypes.runtime.quantization import (
    centered,
    from_real,
    is_quantized,
    saturate,
    scale_ratio,
    tabulated,
    tabulated_pairs,
)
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


@kernel("RELU", "RELU1", "RELU6")
def _relu(call: KernelCall) -> Array:
    activation = Activation[OperationType(call.type).name]
    if is_quantized(call["input"]):
        return clamp_quantized(call.array("input"), activation, call.outputs[0])
    return clamp_finite(call.array("input").astype(np.float32), activation)


@kernel("TANH")
def _tanh(call: KernelCall) -> Array:
    return map_real(call, np.tanh)


@kernel("LOGISTIC")
def _logistic(call: KernelCall) -> Array:
    return map_real(call, sigmoid)


def sigmoid(real: Array) -> Array:
    """The logistic function."""
    result = -real
    np.exp(result, out=result)
    result += 1
    np.reciprocal(result, out=result)
    return result


@kernel("ELU")
def _elu(call: KernelCall) -> Array:
    real = call.real("input")
    result: Array = np.expm1(real)
    result *= call.number("alpha")
    np.fmin(result, 0, out=result)
    np.add(result, real, out=result, where=~(real < 0))
    return result


@kernel("PRELU")
def _prelu(call: KernelCall) -> Array:
    source, alpha, output = call["input"], call["alpha"], call.outputs[0]
    if not is_quantized(source):
        result: Array = np.multiply(source.array, alpha.array, dtype=np.float32)
        np.copyto(result, source.array, where=source.array >= 0)
        return result

    def prelu(stored: Array, slopes: Array) -> Array:
        steps = centered(stored, source)
        kept = rescale(steps, scale_ratio(output, source))
        sloped = rescale(steps * centered(slopes, alpha), scale_ratio(output, source, alpha))
        return saturate(np.where(steps >= 0, kept, sloped) + output.zero_point, output)

    return tabulated_pairs(prelu, source.array, alpha.array)


@kernel("HARD_SWISH")
def _hard_swish(call: KernelCall) -> Array:
    source, output = call["input"], call.outputs[0]
    if is_quantized(source):
        return tabulated(lambda stored: _hard_swish_16(stored, source, output), source.array)
    real = call.real("input")
    result: Array = real + 3
    result.clip(0, 6, out=result)
    result *= real
    result /= 6
    return result


def _hard_swish_16(stored: Array, source: OperandFacts, output: OperandFacts) -> Array:
    """The input times a gate that rises from 0 at -3 to 1 at 3, in 16-bit fixed point."""
    fine = centered(stored, source) << 7
    fraction, exponent = _split_multiplier_16(float(np.float32(source.scale / 3)) * 2**8)
    # The last doubling comes after the product, so that only a result beyond 3 saturates.
    ramp = multiply16(saturate16(fine << min(max(exponent - 1, 0), 16)), fraction)
    ramp = saturate16(ramp * 2) if exponent > 0 else shift_right(ramp, -exponent)
    gate = (ramp + ONE16 + 1) >> 1

    fraction, exponent = _split_multiplier_16(scale_ratio(output, source) / 2**7)
    gated = gate * multiply16(fine, fraction)
    truncated = np.sign(gated) * (np.abs(gated) >> FRACTION_BITS16)
    return saturate(shift_right(truncated, max(-exponent, 0)) + output.zero_point, output)


def _split_multiplier_16(real: float) -> tuple[int, int]:
    fraction, exponent = map(int, split_multiplier(real))
    return min((fraction + ONE16 + 1) >> 16, ONE16), exponent
