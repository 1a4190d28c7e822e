import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nntypes
from tests.support.operations import quantized, run_operation, tensor

NAME = "AXIS_ALIGNED_BBOX_TRANSFORM"
BOXES = np.float32([[2, 4, 6, 12], [0, 0, 10, 10]])
DELTAS = np.float32([[0, 0, 0, 0, 0.5, -0.25, math.log(2), 0], [-1, 1, 0, 0, 0, 0, 3, 3]])
IMAGE_SIZES = np.float32([[15, 30], [100, 9]])
MOVED = [[2, 4, 6, 12, 2, 2, 9, 10], [0, 10, 0, 15, 0, 0, 30, 15]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_boxes_move_and_are_cut_to_their_image(dtype):
    boxes, deltas, sizes = (array.astype(dtype) for array in (BOXES, DELTAS, IMAGE_SIZES))
    assert_allclose(run_operation(NAME, boxes, deltas, [1, 0], sizes), MOVED, atol=5e-3)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 128), (np.int8, 0)])
def test_quantized_boxes_count_eighths(dtype, zero_point):
    boxes, sizes = (quantized((a * 8).astype(np.uint16), 0.125) for a in (BOXES, IMAGE_SIZES))
    deltas = quantized((np.rint(DELTAS * 32) + zero_point).astype(dtype), 1 / 32, zero_point)
    assert (run_operation(NAME, boxes, deltas, [1, 0], sizes) / 8).tolist() == MOVED


def test_no_boxes():
    unknown = [tensor(name) for name in ("TENSOR_FLOAT32", "TENSOR_FLOAT32", "TENSOR_INT32")]
    inputs = [BOXES[:0], DELTAS[:0], np.zeros(0, np.int32)]
    assert run_operation(NAME, *unknown, IMAGE_SIZES, inputs=inputs).shape == (0, 8)


@pytest.mark.parametrize(
    ("boxes", "batches", "message"),
    [
        (BOXES, [0, 2], "batches holds 2; an index must be from 0 to 1"),
        (BOXES, [-1, 0], "batches holds -1"),
        ([[0, 0, 1, 1], [0, 2, 1, 1.5]], [0, 0], r"boxes holds the box \[0, 2, 1, 1.5\]"),
        ([[math.nan, 0, 1, 1]] * 2, [0, 0], r"boxes holds the box \[nan, 0, 1, 1\]"),
    ],
)
def test_faults_in_the_data(boxes, batches, message):
    with pytest.raises(nntypes.ExecutionError, match=message):
        run_operation(NAME, boxes, DELTAS, batches, IMAGE_SIZES)
