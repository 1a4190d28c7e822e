"""The integer arithmetic that quantized kernels rescale with, bit for bit.

Values are int32s held in int64 arrays, so that products fit.
"""

import numpy as np
import numpy.typing as npt

from nntypes.builder.arrays import Array


def split_multiplier(real: npt.ArrayLike) -> tuple[Array, Array]:
    """Real factors as a 31-bit fraction and a power of two: `fraction * 2**(exponent - 31)`."""
    mantissa, exponent = np.frexp(np.asarray(real, np.float64))
    fraction = np.floor(mantissa * 2**31 + 0.5).astype(np.int64)
    carried = fraction == 2**31
    fraction, exponent = np.where(carried, 2**30, fraction), exponent.astype(np.int64) + carried
    vanishes = exponent < -31
    return np.where(vanishes, 0, fraction), np.where(vanishes, 0, exponent)


def high_product(a: Array, b: Array | int) -> Array:
    """`a * b / 2**31`, with ties rounded up."""
    product: Array = a * b
    return (product + (1 << 30)) >> 31


def shift_right(values: Array, bits: Array | int) -> Array:
    """`values / 2**bits`, with ties rounded away from zero."""
    half = (np.int64(1) << bits) >> 1
    shifted: Array = (values + half - ((values < 0) & (half > 0))) >> bits
    return shifted


def rescale(values: Array, real: npt.ArrayLike) -> Array:
    """Integers times a real factor, or one for each index of the last axis, rounded twice."""
    fraction, exponent = split_multiplier(real)
    wide = values.astype(np.int64, copy=False)
    if (exponent > 0).any():
        wide = np.clip(wide << np.clip(exponent, 0, 31), -(2**31), 2**31 - 1)
    return shift_right(high_product(wide, fraction), np.maximum(-exponent, 0))
