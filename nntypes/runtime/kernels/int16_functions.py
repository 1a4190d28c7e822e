"""The logistic function and tanh on 16-bit fixed-point numbers, rounded at each step as on Android.

An argument has some integer bits, and a result has none: it counts in units of 2**-15. Android's
results are several units off the true ones, and a cell state would accumulate the difference.
"""

import math
from functools import cache

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.fixed_point import shift_right

FRACTION_BITS = 15
ONE = 2**FRACTION_BITS - 1
"""As near to 1 as a result gets."""


def saturate16(values: Array) -> Array:
    """Integers clamped to int16's range, in the dtype that they have."""
    return values.clip(-ONE - 1, ONE)


def multiply(a: Array, b: Array | int) -> Array:
    """A fixed-point product, with ties rounded up. The factors' integer bits add."""
    product: Array = (a * b + 2 ** (FRACTION_BITS - 1)) >> FRACTION_BITS
    return product


def logistic(values: Array, integer_bits: int) -> Array:
    """`1 / (1 + exp(-x))`."""
    of_magnitude = _logistic_table(integer_bits)[np.abs(values)]
    mirrored: Array = np.where(values < 0, ONE - of_magnitude, of_magnitude)
    return mirrored


def tanh(values: Array, integer_bits: int) -> Array:
    """The hyperbolic tangent."""
    signed: Array = np.sign(values) * _tanh_table(integer_bits)[np.abs(values)]
    return signed


@cache
def _logistic_table(integer_bits: int) -> Array:
    table = saturate16(_two_over_one_plus(_decay_table(integer_bits)) << 1)
    table[0] = _fixed(0.5)
    return table


@cache
def _tanh_table(integer_bits: int) -> Array:
    # tanh(x) is 2 / (1 + exp(-2x)) - 1, and one more integer bit doubles x.
    return saturate16((_two_over_one_plus(_decay_table(integer_bits + 1)) - _fixed(1, 2)) << 2)


def _decay_table(integer_bits: int) -> Array:
    """`exp(-x)` for every magnitude x that an int16 can have, apart from 0."""
    quarter = _fixed(0.25, integer_bits)
    quarters, rest = np.divmod(np.arange(-1, ONE + 1, dtype=np.int64), quarter)
    # What is left after whole quarters is in (0, 1/4], so a Taylor series about 1/8 serves.
    t = _fixed(1 / 8) - ((rest + 1) << integer_bits)
    square = multiply(t, t)
    high_terms = multiply(square, t) + shift_right(multiply(square, square), 2)
    series = t + shift_right(square + multiply(high_terms, _fixed(1 / 3)), 1)
    center = _fixed(math.exp(-1 / 8))
    decay = saturate16(center + multiply(series, center))
    for bit in range(integer_bits + 2):
        factor = _fixed(math.exp(-(2**bit) / 4))
        decay = np.where(quarters >> bit & 1, multiply(decay, factor), decay)
    return decay


def _two_over_one_plus(values: Array) -> Array:
    """`2 / (1 + x)` for x in [0, 1], with two integer bits, by three of Newton's steps."""
    divisor = shift_right(values + ONE, 1)
    estimate: Array = _fixed(48 / 17, 2) + multiply(divisor, _fixed(-32 / 17, 2))
    for _ in range(3):
        estimate += multiply(estimate, _fixed(1, 2) - multiply(divisor, estimate)) << 2
    return estimate


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, FRACTION_BITS - integer_bits))
