import numpy as np
import pytest

from nntypes.runtime.fixed_point import (
    Rescaler,
    high_product,
    logistic16,
    multiply16,
    rescale,
    shift_right,
    split_multiplier,
    tanh16,
)
from tests.runtime.kernels.images import rescaled


@pytest.mark.parametrize(
    ("real", "fraction", "exponent"),
    [
        (0.5, 2**30, 0),
        (0.75, 3 * 2**29, 0),
        (3.0, 3 * 2**29, 2),
        (1 - 2**-40, 2**30, 1),
        (2.0**-32, 2**30, -31),
        (2.0**-33, 0, 0),
        (0.0, 0, 0),
    ],
)
def test_split_multiplier(real, fraction, exponent):
    assert split_multiplier(real) == (fraction, exponent)


def test_high_product_rounds_ties_up():
    assert high_product(np.array([-3, -1, 1, 3]), 2**30).tolist() == [-1, 0, 1, 2]


def test_shift_right_rounds_ties_away_from_zero():
    values = np.array([-6, -5, -2, -1, 1, 2, 5, 6])
    assert shift_right(values, 2).tolist() == [-2, -1, -1, 0, 0, 1, 1, 2]
    assert shift_right(values, 0).tolist() == values.tolist()


def test_rescale_rounds_twice():
    # 5 / 4 is 1.25, but 2.5 rounds to 3, and then 1.5 to 2.
    assert rescale(np.array([5, -5, -6]), 0.25).tolist() == [2, -1, -2]


def test_rescale_equals_exact_arithmetic():
    rng = np.random.default_rng(0)
    factors = np.array([*2.0 ** rng.uniform(-31, 3, 30), *2.0 ** np.arange(-8, 3)])
    values = np.array([*range(-70, 70), *rng.integers(-(2**27), 2**27, 60)])
    table = np.repeat(values[:, None], len(factors), 1)
    expected = [[rescaled(value, factor) for factor in factors] for value in values]
    assert rescale(table, factors).tolist() == expected
    assert (table == values[:, None]).all()


def test_rescale_takes_the_ends_of_int32_and_saturates_a_left_shift():
    ends = np.array([-(2**31), 2**31 - 1], np.int32)
    assert rescale(ends, 2.0**-31).tolist() == [-1, 1]
    assert rescale(ends, 2.0**100).tolist() == [-(2**30), 2**30]


def test_without_negatives_only_results_below_zero_differ():
    values, rescaler = np.arange(-200, 200), Rescaler(0.0625)
    quick, exact = rescaler.apply(values.copy(), negatives=False), rescaler.apply(values.copy())
    assert np.maximum(quick, 0).tolist() == np.maximum(exact, 0).tolist()
    assert set(quick - exact) == {0, 1}


def test_factors_repeat_along_the_last_axis():
    assert Rescaler([0.5, 2], repeat=2).apply(np.full(4, 8, np.int64)).tolist() == [4, 16, 4, 16]


EVERY = np.arange(-(2**15), 2**15)
SOME = np.array([-32768, -4096, -1, 0, 1, 1000, 4096, 32767])


def test_logistic_is_near_the_true_function():
    assert np.abs(logistic16(EVERY, 3) - 2**15 / (1 + np.exp(-EVERY / 2**12))).max() < 7


@pytest.mark.parametrize("bits", range(7))
def test_tanh_is_near_the_true_function(bits):
    assert np.abs(tanh16(EVERY, bits) - 2**15 * np.tanh(EVERY / 2 ** (15 - bits))).max() < 13


def test_results_are_those_of_androids_compiled_functions():
    assert logistic16(SOME, 3).tolist() == [11, 8815, 16383, 16384, 16384, 18376, 23952, 32756]
    assert tanh16(SOME, 0).tolist() == [-24964, -4076, 8, 0, -8, 1000, 4076, 24964]
    assert tanh16(SOME, 3).tolist() == [-32767, -24964, -8, 0, 8, 7840, 24964, 32767]
    assert tanh16(SOME, 6).tolist() == [-32767, -32767, -64, 0, 64, 31476, 32767, 32767]


def test_a_product_rounds_ties_up():
    assert multiply16(np.array([-3, -1, 1, 3]), 2**14).tolist() == [-1, 0, 1, 2]
