import pytest

from tests.support.one_operation import assert_fault, floats, ints
from tests.support.operations import inferred_shapes, tensor


@pytest.mark.parametrize(
    ("name", "args", "shapes"),
    [
        ("GATHER", [floats(2, 3, None), 1, ints(4, 5)], [(2, 4, 5, None)]),
        ("GATHER", [floats(2, 3), 1, ints()], [None]),
        ("EMBEDDING_LOOKUP", [ints(), floats(9, 3, 2)], [(None, 3, 2)]),
        ("HASHTABLE_LOOKUP", [ints(4), ints(9), floats()], [None, (4,)]),
        ("LSH_PROJECTION", [floats(4, 2), ints(3), floats(3), "dense"], [(8,)]),
        ("LSH_PROJECTION", [floats(4, 2), ints(3), None, tensor("INT32", ())], [(4,)]),
    ],
)
def test_inference(name, args, shapes):
    assert inferred_shapes(name, *args) == shapes


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("GATHER", [floats(2), 1, ints()], "axis is 1"),
        ("GATHER", [floats(*[1] * 40), 0, ints(*[1] * 40)], "indices gives the output rank 79"),
        ("EMBEDDING_LOOKUP", [ints(1, 1), floats(2, 2)], "lookups is [1, 1]; it must have rank 1"),
        ("EMBEDDING_LOOKUP", [ints(1), floats(2)], "values is [2]; it must have rank 2 or more"),
        ("HASHTABLE_LOOKUP", [ints(1), ints(2), floats(3)], "keys is [2]; it must be [3]"),
        ("LSH_PROJECTION", [floats(1, 33), ints(3), None, "sparse"], "hash is [1, 33]; a row may"),
        ("LSH_PROJECTION", [floats(1, 2), ints(3), None, "dense"], "weights has no value; DENSE"),
        ("LSH_PROJECTION", [floats(1, 2), ints(1), [1.0], "sparse"], "weights has a value; SPARSE"),
        (
            "LSH_PROJECTION",
            [floats(1, 2), ints(3), [1.0], "dense"],
            "weights is [1]; it must be [3]",
        ),
    ],
)
def test_faults(name, args, message):
    assert_fault(message, name, *args)
