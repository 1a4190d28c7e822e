"""The fixed-point arithmetic of Android's quantized kernels, bit for bit.

Values are int32s held in int64 arrays, so that products fit.

The names that end in 16 are for 16-bit numbers. An argument of `logistic16` or `tanh16` has some
integer bits, and a result has none: it counts in units of 2**-15. Android's results are several
units off the true ones, and a cell state would accumulate the difference, so these round at each
step as it does.
"""

import math
from functools import cache, lru_cache, partial

import numpy as np
import numpy.typing as npt

from nntypes.ir.arrays import Array

INT32_RANGE = np.int64(-(2**31)), np.int64(2**31 - 1)
"""As numpy's own integers, which `clip` takes far more quickly than Python's."""

FRACTION_BITS16 = 15
ONE16 = 2**FRACTION_BITS16 - 1
"""As near to 1 as a result gets."""


def split_multiplier(real: npt.ArrayLike) -> tuple[Array, Array]:
    """Real factors as a 31-bit fraction and a power of two: `fraction * 2**(exponent - 31)`."""
    mantissa, exponent = np.frexp(np.asarray(real, np.float64))
    fraction = np.floor(mantissa * 2**31 + 0.5).astype(np.int64)
    carried = fraction == 2**31
    fraction, exponent = np.where(carried, 2**30, fraction), exponent.astype(np.int64) + carried
    vanishes = exponent < -31
    return np.where(vanishes, 0, fraction), np.where(vanishes, 0, exponent)


def fixed(real: float, bits: int) -> int:
    """A real number with so many fraction bits."""
    return round(math.ldexp(real, bits))


def high_product(a: Array, b: Array | int, bits: int = 31) -> Array:
    """`a * b / 2**bits`, with ties rounded up."""
    high: Array = (a * b + (1 << (bits - 1))) >> bits
    return high


def shift_right(values: Array, bits: Array | int) -> Array:
    """`values / 2**bits`, with ties rounded away from zero."""
    half = (np.int64(1) << bits) >> 1
    shifted: Array = (values + half - ((values < 0) & (half > 0))) >> bits
    return shifted


class Rescaler:
    """`high_product` and then `shift_right` by some real factors, set up once for many arrays."""

    def __init__(self, real: npt.ArrayLike, repeat: int = 1) -> None:
        """`real` is one factor, or several, which go `repeat` times along the last axis."""
        fraction, exponent = split_multiplier(real)
        if fraction.size > 1:
            fraction, exponent = np.tile(fraction, repeat), np.tile(exponent, repeat)
        right = np.maximum(-exponent, 0)
        self._left = np.clip(exponent, 0, 31) if exponent.max() > 0 else None
        self._fraction = fraction
        # Two roundings down in a row are one, so both halves can be added before a single shift.
        self._halves = (1 << 30) + ((1 << right) >> 1 << 31)
        self._tie_break = np.minimum(right, 1) << 31 if right.any() else None
        self._right = right + 31

    def apply(self, wide: Array, *, negatives: bool = True) -> Array:
        """Rescale an int64 array in place.

        Without `negatives` it is quicker, and a result below zero may be 1 too high.
        """
        if self._left is not None:
            wide.clip(*INT32_RANGE, out=wide)
            wide <<= self._left
            wide.clip(*INT32_RANGE, out=wide)
        wide *= self._fraction
        if negatives and self._tie_break is not None:
            signs = wide >> 63
            signs &= self._tie_break
            wide -= signs
        wide += self._halves
        wide >>= self._right
        return wide


def rescale(values: Array, real: npt.ArrayLike) -> Array:
    """Integers times a real factor, or one for each index of the last axis, rounded twice."""
    rescaler = _uniform_rescaler(real) if isinstance(real, float) else Rescaler(real)
    return rescaler.apply(np.array(values, np.int64))


_uniform_rescaler = lru_cache(maxsize=1024)(Rescaler)


def saturate16(values: Array) -> Array:
    """Integers clamped to int16's range, in the dtype that they have."""
    return values.clip(-ONE16 - 1, ONE16)


def multiply16(a: Array, b: Array | int) -> Array:
    """A fixed-point product, with ties rounded up. The factors' integer bits add."""
    return high_product(a, b, FRACTION_BITS16)


def logistic16(values: Array, integer_bits: int) -> Array:
    """`1 / (1 + exp(-x))`."""
    of_magnitude = _logistic_table(integer_bits)[np.abs(values)]
    mirrored: Array = np.where(values < 0, ONE16 - of_magnitude, of_magnitude)
    return mirrored


def tanh16(values: Array, integer_bits: int) -> Array:
    """The hyperbolic tangent."""
    signed: Array = np.sign(values) * _tanh_table(integer_bits)[np.abs(values)]
    return signed


@cache
def _logistic_table(integer_bits: int) -> Array:
    table = saturate16(_two_over_one_plus(_decay_table(integer_bits)) << 1)
    table[0] = fixed(0.5, FRACTION_BITS16)
    return table


@cache
def _tanh_table(integer_bits: int) -> Array:
    # tanh(x) is 2 / (1 + exp(-2x)) - 1, and one more integer bit doubles x.
    return saturate16((_two_over_one_plus(_decay_table(integer_bits + 1)) << 2) - (ONE16 + 1))


def _decay_table(integer_bits: int) -> Array:
    """`exp(-x)` for every magnitude x that an int16 can have, apart from 0."""
    quarter = fixed(0.25, FRACTION_BITS16 - integer_bits)
    quarters, rest = np.divmod(np.arange(-1, ONE16 + 1, dtype=np.int64), quarter)
    return decay(quarters, (rest + 1) << integer_bits, integer_bits, FRACTION_BITS16)


def _two_over_one_plus(values: Array) -> Array:
    """`2 / (1 + x)` for x in [0, 1], with two integer bits."""
    return reciprocal(shift_right(values + ONE16, 1), FRACTION_BITS16)


def decay(quarters: Array, rest: Array, integer_bits: int, bits: int) -> Array:
    """`exp(-quarters / 4 - rest)`, where `rest` and the result have `bits` fraction bits."""
    times = partial(high_product, bits=bits)
    # What is left after whole quarters is in (0, 1/4], so a Taylor series about 1/8 serves.
    t = fixed(1 / 8, bits) - rest
    square = times(t, t)
    high_terms = times(square, t) + shift_right(times(square, square), 2)
    series = t + shift_right(square + times(high_terms, fixed(1 / 3, bits)), 1)
    center = fixed(math.exp(-1 / 8), bits)
    result: Array = np.minimum(center + times(series, center), 2**bits - 1)
    for bit in range(integer_bits + 2):
        factor = fixed(math.exp(-(2**bit) / 4), bits)
        result = np.where(quarters >> bit & 1, times(result, factor), result)
    return result


def reciprocal(divisor: Array, bits: int) -> Array:
    """`1 / x` for x in [1/2, 1], with two fraction bits fewer, by three of Newton's steps."""
    one, times = 1 << (bits - 2), partial(high_product, bits=bits)
    estimate: Array = fixed(48 / 17, bits - 2) + times(divisor, fixed(-32 / 17, bits - 2))
    for _ in range(3):
        estimate += times(estimate, one - times(divisor, estimate)) << 2
    return estimate
