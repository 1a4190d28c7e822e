"""The operations on logits: SOFTMAX, LOG_SOFTMAX and RANDOM_MULTINOMIAL.

A quantized SOFTMAX follows gemmlowp's fixed point, in which "Qn" is an int32 with n fraction bits.
"""

from functools import lru_cache

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime import fixed_point
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.fixed_point import high_product, rescale, shift_right, split_multiplier
from nntypes.runtime.quantization import is_quantized, saturate

_ONE_Q31 = 2**31 - 1
_QUARTER_Q26 = 1 << 24


@kernel("SOFTMAX")
def _softmax(call: KernelCall) -> Array:
    if is_quantized(call["input"]):
        return _quantized_softmax(call)
    result = _logits(call)
    np.exp(result, out=result)
    result /= result.sum(call.integer("axis"), keepdims=True)
    return result


@kernel("LOG_SOFTMAX")
def _log_softmax(call: KernelCall) -> Array:
    result = _logits(call)
    result -= np.log(np.exp(result).sum(call.integer("axis"), keepdims=True))
    return result


def _logits(call: KernelCall) -> Array:
    real = call.real("input")
    logits: Array = real - real.max(call.integer("axis"), keepdims=True)
    logits *= call.number("beta")
    return logits


def _quantized_softmax(call: KernelCall) -> Array:
    source, output, axis = call["input"], call.outputs[0], call.integer("axis")
    call.reserve(source.array.size * 32)
    gaps = (source.array.max(axis, keepdims=True) - source.array).view(np.uint8)
    table = _exponentials(call.number("beta") * source.scale)
    totals = shift_right(table, 12)[gaps].sum(axis, keepdims=True)
    mantissas, exponents = np.frexp(totals)
    inverses = fixed_point.reciprocal(np.ldexp(mantissas, 31).astype(np.int64), 31)
    inverses = np.minimum(inverses << 1, _ONE_Q31)
    # A total is in Q19, and an output in Q8.
    shares = shift_right(high_product(table[gaps], inverses), exponents.astype(np.int64) + 3)
    return saturate(shares + output.zero_point, output)


@lru_cache(maxsize=64)
def _exponentials(step: float) -> Array:
    """exp(-step * gap) in Q31 for each gap from 0 to 255, or 0 where Q26 can't hold the power."""
    factor = min(step * 2**26, _ONE_Q31)
    gaps = np.arange(256)
    powers = rescale(-gaps, factor)
    quarters, rest = np.divmod(-powers - 1, _QUARTER_Q26)
    table = fixed_point.decay(quarters, (rest + 1) << 5, integer_bits=5, bits=31)
    widest = (31 << 26) >> max(int(split_multiplier(factor)[1]), 0)
    return np.where(gaps > widest, 0, np.where(powers == 0, _ONE_Q31, table))


@kernel("RANDOM_MULTINOMIAL")
def _random_multinomial(call: KernelCall) -> Array:
    """Evenly spaced draws from a random offset, shuffled: each is fair, and shares vary least.

    As on Android, a logit that is not finite is never drawn, and a row with no finite one gives
    the number of classes.
    """
    call.reserve(call.array("input").size * 64)
    logits, samples = call.array("input").astype(np.float64), call.integer("samples")
    batches, classes = logits.shape
    generator = np.random.default_rng(call.array("seeds").view(np.uint32).tolist())
    logits[~np.isfinite(logits)] = -np.inf
    running = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
    shares = np.nan_to_num(running / running[:, -1:])
    # How many of the points offset, offset + 1, ... lie below each class's upper edge.
    whole, part = np.divmod(shares * samples, 1)
    below = whole.astype(np.int64) + (generator.random((batches, 1)) < part)
    counts = np.diff(below, prepend=0, append=samples)
    labels = np.tile(np.arange(classes + 1, dtype=np.int32), batches)
    drawn = labels.repeat(counts.ravel()).reshape(batches, samples)
    generator.permuted(drawn, axis=1, out=drawn)
    return drawn
