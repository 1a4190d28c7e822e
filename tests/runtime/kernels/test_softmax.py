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


SHARES = np.array([0.1, 0.6, 0.3])


def draw(logits, samples, seeds=(1, -2)):
    return run_operation("RANDOM_MULTINOMIAL", f32(logits), samples, list(seeds))


def test_each_class_gets_its_share_in_no_order():
    (row,) = draw([np.log(SHARES) + 500], 1000)
    assert np.abs(np.bincount(row) - 1000 * SHARES).max() <= 1
    assert np.abs(np.bincount(row[:300]) / 300 - SHARES).max() < 0.1


def test_a_single_draw_is_fair():
    drawn = draw([np.log(SHARES)] * 5000, 1)
    assert np.abs(np.bincount(drawn[:, 0]) / 5000 - SHARES).max() < 0.03


def test_the_seeds_decide():
    assert np.array_equal(draw([[0, 0]], 64), draw([[0, 0]], 64))
    assert not np.array_equal(draw([[0, 0]], 64), draw([[0, 0]], 64, (1, 2)))


def test_only_finite_logits_are_drawn():
    rows = draw([[np.inf, 0, np.nan, -np.inf], [np.nan] * 4], 3)
    assert rows.tolist() == [[1, 1, 1], [4, 4, 4]]
