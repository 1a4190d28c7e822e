import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.runtime.kernels.images import run_as_nchw
from tests.support.one_operation import f32, u8
from tests.support.operations import run_operation


def test_l2_normalization_leaves_zeros_alone():
    data, expected = f32([[3, -4], [0, 0]]), f32([[0.6, -0.8], [0, 0]])
    assert np.allclose(run_operation("L2_NORMALIZATION", data), expected)
    assert np.allclose(run_operation("L2_NORMALIZATION", data.T, 0), expected.T)


def test_quantized_l2_normalization():
    data = u8([[13, 6], [10, 10], [11, 10], [10, 0]], 0.7, 10)
    expected = [[205, 26], [128, 128], [255, 128], [128, 0]]
    assert run_operation("L2_NORMALIZATION", data).tolist() == expected


@pytest.mark.parametrize("radius", [0, 1, 2, 3, 5, 6, 12, 2**31 - 1])
@pytest.mark.parametrize("axis", [0, -1])
def test_local_response_normalization_against_loops(radius, axis):
    data = np.random.default_rng(0).normal(size=(13, 9)).astype(np.float32)
    data[0, 0] = 1e12
    rows = np.moveaxis(data, axis, 1).tolist()
    expected = [
        [
            x * (2 + 0.5 * sum(y * y for y in row[max(i - radius, 0) : i + radius + 1])) ** -0.75
            for i, x in enumerate(row)
        ]
        for row in rows
    ]
    result = run_operation("LOCAL_RESPONSE_NORMALIZATION", data, radius, 2.0, 0.5, 0.75, axis)
    assert np.allclose(np.moveaxis(result, axis, 1), expected, rtol=1e-5, atol=0)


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
