import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.runtime.kernels.images import run_as_nchw
from tests.support.operations import quantized, run_operation

IMAGE = np.arange(2 * 4 * 6 * 3, dtype=np.float32).reshape(2, 4, 6, 3)


@pytest.mark.parametrize("run", [run_operation, run_as_nchw])
def test_space_to_depth_and_back(run):
    deep = np.concatenate([IMAGE[:, y::2, x::2] for y, x in np.ndindex(2, 2)], axis=3)
    assert_array_equal(run("SPACE_TO_DEPTH", IMAGE, 2), deep)
    assert_array_equal(run("DEPTH_TO_SPACE", deep, 2), IMAGE)


@pytest.mark.parametrize("run", [run_operation, run_as_nchw])
def test_space_to_batch_and_back(run):
    padded = np.pad(IMAGE, [(0, 0), (2, 0), (1, 2), (0, 0)])
    batches = np.concatenate([padded[:, y::2, x::3] for y, x in np.ndindex(2, 3)])
    assert_array_equal(run("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[2, 0], [1, 2]]), batches)
    assert_array_equal(run("BATCH_TO_SPACE_ND", batches, [2, 3]), padded)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 200), (np.int8, -9)])
def test_quantized_padding_is_the_zero_point(dtype, zero_point):
    pixel = quantized(np.full((1, 1, 1, 1), 7, dtype), 0.5, zero_point)
    result = run_operation("SPACE_TO_BATCH_ND", pixel, [1, 2], [[0, 0], [1, 0]])
    assert result.ravel().tolist() == [zero_point, 7]
