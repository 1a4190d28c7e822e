import math

import numpy as np
import pytest

from nntypes.hal.enums import Activation
from nntypes.runtime.kernels.activations import clamp, clamp_quantized
from tests.support.one_operation import f32, u8, u8_output
from tests.support.operations import run_operation, tensor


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


FUNCTIONS = {
    "RELU": lambda x: max(x, 0),
    "RELU1": lambda x: min(max(x, -1), 1),
    "RELU6": lambda x: min(max(x, 0), 6),
    "TANH": math.tanh,
    "LOGISTIC": lambda x: 1 / (1 + math.exp(-x)),
    "HARD_SWISH": lambda x: x * min(max(x + 3, 0), 6) / 6,
}
VALUES = [-200, -4, -2.5, -0.5, 0, 0.75, 2, 7, 200]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_floats(name, dtype):
    expected = list(map(FUNCTIONS[name], VALUES))
    tolerance = 2 * float(np.finfo(dtype).eps)
    assert run_operation(name, np.array(VALUES, dtype)).tolist() == pytest.approx(
        expected, tolerance
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_quantized_value_is_the_nearest_step(name):
    scale, zero = {"TANH": (1 / 128, 128), "LOGISTIC": (1 / 256, 0)}.get(name, (1 / 16, 100))
    result = run_operation(name, u8(range(256), 1 / 16, 100))
    exact = [min(FUNCTIONS[name]((q - 100) / 16) / scale + zero, 255) for q in range(256)]
    assert np.abs(result - np.array(exact)).max() <= 0.51


def test_elu():
    expected = [x if x > 0 else 0.5 * math.expm1(x) for x in VALUES]
    assert run_operation("ELU", f32(VALUES), 0.5).tolist() == pytest.approx(expected)
    assert run_operation("ELU", f32([200, -1]), 0.0).tolist() == [200, 0]


def test_prelu_broadcasts_both_ways():
    assert run_operation("PRELU", f32([[-2], [3]]), f32([0.5, -4])).tolist() == [[-1, 8], [3, 3]]
    result = run_operation(
        "PRELU", u8([[6], [16]], 0.5, 10), u8([18, 0], 0.25, 16), out=u8_output(0.25, 50)
    )
    assert result.tolist() == [[46, 82], [62, 62]]
