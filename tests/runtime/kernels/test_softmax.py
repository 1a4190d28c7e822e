import math

import numpy as np
import pytest

from tests.support.one_operation import f32, u8
from tests.support.operations import run_operation


def test_large_logits_do_not_overflow():
    data, beta = f32([[1000, 0], [1001, 0]]), math.log(3)
    expected = [[0.25, 0.5], [0.75, 0.5]]
    assert np.allclose(run_operation("SOFTMAX", data, beta, 0), expected)
    assert np.allclose(run_operation("LOG_SOFTMAX", data, beta, 0), np.log(expected))
    assert run_operation("LOG_SOFTMAX", f32([0, -500])).tolist() == [0, -500]


@pytest.mark.parametrize("scale", [1e-30, 0.001, 0.1, 3.0, 1e30])
@pytest.mark.parametrize("classes", [1, 5, 5000])
def test_quantized_shares_are_the_nearest_steps(scale, classes):
    stored = np.random.default_rng(0).integers(0, 256, (classes, 20))
    weights = np.exp((stored - stored.max(0)) * scale * 0.5)
    exact = np.minimum(256 * weights / weights.sum(0), 255)
    assert np.abs(run_operation("SOFTMAX", u8(stored, scale, 7), 0.5, 0) - exact).max() < 0.51
