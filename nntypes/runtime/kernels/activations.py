"""Activation functions that are operations of their own."""

import numpy as np

from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.arrays import Array
from nntypes.runtime.activation import clamp_finite, clamp_quantized
from nntypes.runtime.call import KernelCall
from nntypes.runtime.fixed_point import rescale, shift_right, split_multiplier
from nntypes.runtime.kernels.int16_functions import FRACTION_BITS, ONE, multiply, saturate16
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.quantization import is_quantized, saturate
from nntypes.runtime.rescaling import centered, scale_ratio
from nntypes.runtime.tabulation import map_real, tabulated, tabulated_pairs
from nntypes.validation.shapes.call import OperandFacts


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
    def logistic(real: Array) -> Array:
        result = -real
        np.exp(result, out=result)
        result += 1
        np.reciprocal(result, out=result)
        return result

    return map_real(call, logistic)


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
    ramp = multiply(saturate16(fine << min(max(exponent - 1, 0), 16)), fraction)
    ramp = saturate16(ramp * 2) if exponent > 0 else shift_right(ramp, -exponent)
    gate = (ramp + ONE + 1) >> 1

    fraction, exponent = _split_multiplier_16(scale_ratio(output, source) / 2**7)
    gated = gate * multiply(fine, fraction)
    truncated = np.sign(gated) * (np.abs(gated) >> FRACTION_BITS)
    return saturate(shift_right(truncated, max(-exponent, 0)) + output.zero_point, output)


def _split_multiplier_16(real: float) -> tuple[int, int]:
    fraction, exponent = map(int, split_multiplier(real))
    return min((fraction + ONE + 1) >> 16, ONE), exponent
