import math

import numpy as np
import pytest

from tests.support.one_operation import f32, u8, u8_output
from tests.support.operations import run_operation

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
