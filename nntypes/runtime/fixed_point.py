"""The integer arithmetic that quantized kernels rescale with, bit for bit.

Values are int32s held in int64 arrays, so that products fit.
"""

from functools import lru_cache

import numpy as np
import numpy.typing as npt

from nntypes.ir.arrays import Array

INT32_RANGE = np.int64(-(2**31)), np.int64(2**31 - 1)
"""As numpy's own integers, which `clip` takes far more quickly than Python's."""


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
    high: Array = (a * b + (1 << 30)) >> 31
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
