"""Short forms for the tests of arithmetic and movement operations."""

import re

import numpy as np
import pytest

import nntypes
from tests.support.operations import inferred_shapes, quantized, tensor

FLOAT_MAX = float(np.finfo(np.float32).max)


def floats(*shape):
    """A float input of unknown contents. With no sizes, its rank is unknown too."""
    return tensor("TENSOR_FLOAT32", shape or None)


def ints(*shape):
    return tensor("TENSOR_INT32", shape or None)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def u8(values, scale, zero_point=0):
    return quantized(np.array(values, np.uint8), scale, zero_point)


def u8_output(scale, zero_point=0):
    return [tensor("TENSOR_QUANT8_ASYMM", None, scale, zero_point)]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_fault(message, name, *args, **named):
    with pytest.raises(nntypes.BuildError, match=re.escape(f"{name}'s {message}")):
        inferred_shapes(name, *args, **named)
