import pytest

from tests.support.one_operation import assert_fault, floats, ints
from tests.support.operations import inferred_shapes, tensor

LATER = tensor("INT32", ())


@pytest.mark.parametrize(
    ("name", "args", "shapes"),
    [
        ("MEAN", [floats(2, None, 3), [1, -2]], [(2, 3)]),
        ("MEAN", [floats(2, 3), [0, 1], -1], [(1,)]),
        ("MEAN", [floats(2, 1), ints(None), 1], [(None, 1)]),
        ("MEAN", [floats(2, 3), [0], LATER], [None]),
        ("REDUCE_SUM", [floats(2, 2, 3), ints(1)], [(2, None)]),
        ("REDUCE_SUM", [floats(2, 2, 3), ints(2)], [None]),
        ("ARGMAX", [floats(None), 0], [(1,)]),
        ("ARGMIN", [floats(4, 4, 5), LATER], [(4, None)]),
        ("TOPK_V2", [floats(2, None), 3], [(2, 3), (2, 3)]),
        ("RANDOM_MULTINOMIAL", [floats(), 5, [1, 2]], [(None, 5)]),
    ],
)
def test_inference(name, args, shapes):
    assert inferred_shapes(name, *args) == shapes


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("MEAN", [floats(2, 3), [0, 2]], "axes has 2; for rank 2 each must be from -2 to 1"),
        ("REDUCE_MAX", [floats(2, 3), [-3, 0]], "axes has -3"),
        ("REDUCE_MAX", [floats(2, 3), [[0]]], "axes is [1, 1]; it must have rank 1"),
        ("REDUCE_MIN", [floats(2, 0), [1]], "input is [2, 0]; it must not be empty along axis 1"),
        ("REDUCE_SUM", [floats(2), ints(0)], "axes is [0]; it must have no size of 0"),
        ("ARGMAX", [floats(2), 1], "axis is 1"),
        ("ARGMAX", [floats(0), LATER], "input is [0]; it must not be empty"),
        ("TOPK_V2", [floats(), 0], "k is 0; it must be 1 or more"),
        ("TOPK_V2", [floats(5, 2), 3], "k is 3; it must be at most the input's last size, 2"),
        ("RANDOM_MULTINOMIAL", [floats(2), 1, [1, 2]], "input is [2]; it must have rank 2"),
        ("RANDOM_MULTINOMIAL", [floats(2, 2), -1, [1, 2]], "samples is -1"),
        ("RANDOM_MULTINOMIAL", [floats(2, 2), 1, [1]], "seeds is [1]; it must be [2]"),
    ],
)
def test_faults(name, args, message):
    assert_fault(message, name, *args)
