import numpy as np
import pytest

from nntypes.hal.enums import Activation
from nntypes.runtime.activation import clamp, clamp_quantized
from tests.support.operations import tensor


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize(
    ("name", "expected"),
    [("NONE", [-9, 3, 9]), ("RELU", [0, 3, 9]), ("RELU1", [-1, 1, 1]), ("RELU6", [0, 3, 6])],
)
def test_clamp_keeps_the_dtype(name, expected, dtype):
    clamped = clamp(np.array([-9, 3, 9], dtype), Activation[name])
    np.testing.assert_array_equal(clamped, np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("name", "scale", "expected"),
    [
        ("NONE", 0.5, [-128, 127]),
        ("RELU", 0.5, [-20, 127]),
        ("RELU1", 2.0, [-21, -19]),
        ("RELU6", 0.5, [-20, -8]),
        ("RELU1", 1e-44, [-128, 127]),
    ],
)
def test_clamp_quantized(name, scale, expected):
    output = tensor("TENSOR_QUANT8_ASYMM_SIGNED", None, scale, -20)
    clamped = clamp_quantized(np.array([-999, 999]), Activation[name], output)
    np.testing.assert_array_equal(clamped, np.array(expected, np.int8), strict=True)
