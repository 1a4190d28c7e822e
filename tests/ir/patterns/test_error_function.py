import math

import numpy as np

from nntypes.ir.patterns.error_function import erf, exact_gelu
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
