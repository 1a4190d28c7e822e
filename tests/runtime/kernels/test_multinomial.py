import numpy as np

from tests.support.one_operation import f32
from tests.support.operations import run_operation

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
