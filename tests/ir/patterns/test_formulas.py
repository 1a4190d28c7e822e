import math

import numpy as np

from nntypes.ir.patterns.formulas import erf, exact_gelu, standardize
from tests.support.spelling import spell

X = np.concatenate([np.linspace(-6, 6, 20_001), np.geomspace(1e-30, 1e30, 200)]).astype(np.float32)


def test_erf_is_within_float32_rounding():
    expected = [math.erf(x) for x in X.tolist()]
    np.testing.assert_allclose(spell(erf, X)[0], expected, rtol=3e-7)


def test_erf_saturates_and_keeps_nan():
    x = np.array([-np.inf, -4, 4, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(spell(erf, x)[0], [-1, -1, 1, 1, np.nan])


def test_gelu_is_the_exact_form_and_zero_far_below_zero():
    x = np.concatenate([X, -X])
    expected = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()]
    np.testing.assert_allclose(spell(exact_gelu, x)[0], expected, rtol=3e-7, atol=5e-7)


def test_a_large_mean_does_not_swamp_the_variance():
    x = (np.random.default_rng(0).standard_normal((2, 4, 8)) + 1000).astype(np.float32)
    result, _ = spell(lambda tape, v: standardize(tape, v, [1, 2], 0.25)[0], x)
    centred = x - x.mean((1, 2), np.float64, keepdims=True)
    expected = centred / np.sqrt(centred.var((1, 2), keepdims=True) + 0.25)
    np.testing.assert_allclose(result, expected, atol=5e-4)
