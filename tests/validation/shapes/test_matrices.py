import re

import numpy as np
import pytest

from nntypes import BuildError
from tests.support.operations import inferred_shapes, quantized, tensor


def floats(*shapes):
    return [tensor("TENSOR_FLOAT32", shape) for shape in shapes]


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([(2, 3, 4), (5, 6), (5,)], (4, 5)),
        ([(None, 6), (5, 6), None], (None, 5)),
        ([(0, 6), (5, None), None], (0, 5)),
        ([None, None, (5,)], (None, 5)),
    ],
)
def test_fully_connected(shapes, expected):
    assert inferred_shapes("FULLY_CONNECTED", *floats(*shapes)) == [expected]


@pytest.mark.parametrize(
    ("shapes", "adjoints", "expected"),
    [
        ([(7, 2, 3), (7, 3, 4)], [False, False], (7, 2, 4)),
        ([(7, 3, 2), (1, 4, 3)], [True, True], (7, 2, 4)),
        ([None, (7, 1, 3, 4)], [False, False], (7, None, None, 4)),
        ([(3, 3), (3, 4)], [tensor("BOOL", ()), tensor("BOOL", ())], (3, None)),
        ([None, None], [False, False], None),
    ],
)
def test_batch_matmul(shapes, adjoints, expected):
    assert inferred_shapes("BATCH_MATMUL", *floats(*shapes), *adjoints) == [expected]


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("FULLY_CONNECTED", [(6,), None, None], "input is [6]; it must have rank 2, 3 or 4"),
        ("FULLY_CONNECTED", [None, (6,), None], "weights is [6]; it must have rank 2"),
        ("FULLY_CONNECTED", [(2, 5), (3, 4), None], "must divide into the weights' rows of 4"),
        ("FULLY_CONNECTED", [None, (3, 4), (4,)], "bias is [4]; it must be [3]"),
        ("FULLY_CONNECTED", [None, (3, 0), None], "weights is [3, 0]; it must have no size of 0"),
        ("BATCH_MATMUL", [(3,), None], "a is [3]; it must have rank 2, 3 or 4"),
        ("BATCH_MATMUL", [(1, 2, 3), (3, 4)], "b is [3, 4]; it must have rank 3"),
        ("BATCH_MATMUL", [(2, 3), (4, 5)], "as long as the rows that a gives, 3"),
        ("BATCH_MATMUL", [(1, 2, 3), (2, 3, 4)], "each batch size must be 1 or as in a"),
        ("BATCH_MATMUL", [(0, 2, 3), None], "a is [0, 2, 3]; it must have no size of 0"),
    ],
)
def test_faults(name, shapes, message):
    with pytest.raises(BuildError, match=re.escape(message)):
        inferred_shapes(name, *floats(*shapes))


def test_a_bias_scale_may_be_off_by_a_millionth():
    def infer(scale):
        data = quantized(np.ones((1, 1), np.uint8), 0.5)
        return inferred_shapes("FULLY_CONNECTED", data, data, tensor("TENSOR_INT32", (1,), scale))

    assert infer(0.2500002) == [(1, 1)]
    with pytest.raises(BuildError, match=r"bias has the scale 0\.250001; .* weights, 0\.25$"):
        infer(0.250001)
