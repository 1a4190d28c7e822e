import numpy as np
import pytest

from nntypes.runtime.kernels.int16_functions import logistic, multiply, tanh

EVERY = np.arange(-(2**15), 2**15)
SOME = np.array([-32768, -4096, -1, 0, 1, 1000, 4096, 32767])


def test_logistic_is_near_the_true_function():
    assert np.abs(logistic(EVERY, 3) - 2**15 / (1 + np.exp(-EVERY / 2**12))).max() < 7


@pytest.mark.parametrize("bits", range(7))
def test_tanh_is_near_the_true_function(bits):
    assert np.abs(tanh(EVERY, bits) - 2**15 * np.tanh(EVERY / 2 ** (15 - bits))).max() < 13


def test_results_are_those_of_androids_compiled_functions():
    assert logistic(SOME, 3).tolist() == [11, 8815, 16383, 16384, 16384, 18376, 23952, 32756]
    assert tanh(SOME, 0).tolist() == [-24964, -4076, 8, 0, -8, 1000, 4076, 24964]
    assert tanh(SOME, 3).tolist() == [-32767, -24964, -8, 0, 8, 7840, 24964, 32767]
    assert tanh(SOME, 6).tolist() == [-32767, -32767, -64, 0, 64, 31476, 32767, 32767]


def test_a_product_rounds_ties_up():
    assert multiply(np.array([-3, -1, 1, 3]), 2**14).tolist() == [-1, 0, 1, 2]
