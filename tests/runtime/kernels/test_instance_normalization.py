import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.runtime.kernels.images import run_as_nchw
from tests.support.operations import run_operation

NAME = "INSTANCE_NORMALIZATION"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gamma_beta_and_epsilon(dtype):
    # The mean is 4 and the variance 9, so the divisor is the root of 9 + 16.
    image = np.array([1, 7], dtype).reshape(1, 2, 1, 1)
    assert run_operation(NAME, image, 10.0, 1.0, 16.0).ravel().tolist() == [-5, 7]


@pytest.mark.parametrize("run", [run_operation, run_as_nchw])
def test_each_channel_of_each_image_stands_alone(run):
    rng = np.random.default_rng(0)
    image = rng.normal(size=(2, 5, 4, 3)) * rng.uniform(1, 9, (2, 1, 1, 3)) + np.arange(3)
    result = run(NAME, image, epsilon=0.0)
    assert_allclose(result.mean((1, 2)), 0, atol=1e-6)
    assert_allclose(result.std((1, 2)), 1, atol=1e-6)


def test_the_mean_of_a_large_image_does_not_drift():
    assert not run_operation(NAME, np.full((1, 512, 512, 2), 0.1), epsilon=1e-9).any()
