"""What the tests of image kernels share: random images, and slow but plain arithmetic."""

import math
from fractions import Fraction

import numpy as np

from tests.support.operations import run_operation

ACTIVATIONS = {"none": (-np.inf, np.inf), "relu": (0, np.inf), "relu1": (-1, 1), "relu6": (0, 6)}


def whole_floats(rng, *shape):
    """Small whole numbers, whose sums of products are exact in any order."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def any_values(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def as_signed(unsigned):
    return (unsigned.astype(np.int16) - 128).astype(np.int8)


def run_as_nchw(name, image, *args, **named):
    """An operation on an NHWC image, with an NHWC result, that runs as NCHW."""
    result = run_operation(name, image.transpose(0, 3, 1, 2), *args, nchw=True, **named)
    return result.transpose(0, 2, 3, 1)


def nearest(number):
    """A fraction rounded to a whole number, with ties away from zero."""
    return math.floor(abs(number) + Fraction(1, 2)) * (-1 if number < 0 else 1)


def rescaled(value, factor):
    """An integer times a factor as TFLite rounds it, in exact fractions."""
    mantissa, exponent = math.frexp(factor)
    fraction = Fraction(nearest(Fraction(mantissa) * 2**31), 2**31)
    high = math.floor(int(value) * 2 ** max(exponent, 0) * fraction + Fraction(1, 2))
    return nearest(Fraction(high, 2 ** max(-exponent, 0)))
