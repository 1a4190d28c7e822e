import numpy as np

from nntypes.ir.patterns.standardizing import standardize
from tests.support.spelling import spell


def test_a_large_mean_does_not_swamp_the_variance():
    x = (np.random.default_rng(0).standard_normal((2, 4, 8)) + 1000).astype(np.float32)
    result, _ = spell(lambda tape, v: standardize(tape, v, [1, 2], 0.25).result, x)
    centred = x - x.mean((1, 2), np.float64, keepdims=True)
    expected = centred / np.sqrt(centred.var((1, 2), keepdims=True) + 0.25)
    np.testing.assert_allclose(result, expected, atol=5e-4)
