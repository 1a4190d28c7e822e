import pytest

import nntypes
from tests.support.one_operation import assert_fault, counting, floats, ints
from tests.support.operations import inferred_shapes, run_operation, tensor

LATER = tensor("INT32", ())


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("RESHAPE", [floats(2, 6), [3, -1]], (3, 4)),
        ("RESHAPE", [floats(None, 6), [4, -1]], (4, None)),
        ("RESHAPE", [floats(2, 6), ints(1)], (12,)),
        ("RESHAPE", [floats(), ints(2)], (None, None)),
        ("SQUEEZE", [floats(1, 1)], (1,)),
        ("SQUEEZE", [floats(1, None)], None),
        ("SQUEEZE", [floats(1, None, 3), [-2, 1]], (1, 3)),
        ("EXPAND_DIMS", [floats(1, 3), LATER], (1, None, None)),
        ("TRANSPOSE", [floats()], (None, None)),
        ("TRANSPOSE", [floats(), [2, 0, 1]], (None, None, None)),
        ("TRANSPOSE", [floats(2, None, 4), [2, 0, 1]], (4, 2, None)),
        ("TILE", [floats(2, None), [3, 2]], (6, None)),
        ("CONCATENATION", [[floats(None, 2), floats(3, 4)], 1], (3, 6)),
        ("CONCATENATION", [[floats(), floats(3, 4)], 1], (3, None)),
        ("CONCATENATION", [[floats(3, 2), floats(3, 4)], LATER], (3, 6)),
        ("PACK", [1, [floats(None, 2), floats(), floats(4, None)]], (4, 3, 2)),
        ("FILL", [ints(2), 1.0], (None, None)),
        ("RANK", [floats()], ()),
    ],
)
def test_inference(name, args, shape):
    assert inferred_shapes(name, *args) == [shape]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("RESHAPE", [floats(2, 3), [4]], "shape is [4], which does not fit an input of 6 elements"),
        ("RESHAPE", [floats(2, 3), [4, -1]], "shape is [4, -1], which does not fit"),
        (
            "RESHAPE",
            [floats(None, 3), [4]],
            "shape is [4], which does not fit an input of a multiple",
        ),
        (
            "RESHAPE",
            [floats(), [-1, -1]],
            "shape is [-1, -1]; its only negative size may be one -1",
        ),
        ("RESHAPE", [floats(6), [-2, -3]], "shape is [-2, -3]; its only negative"),
        ("RESHAPE", [floats(), [0, -1]], "shape is [0, -1]; beside a 0"),
        (
            "RESHAPE",
            [floats(1), [1] * 65],
            "shape gives the output rank 65; it must be from 1 to 64",
        ),
        ("SQUEEZE", [floats(1, 2), [1]], "axes has 1; there the input, [1, 2], must have size 1"),
        ("SQUEEZE", [floats(1, 2), [2]], "axes has 2; for rank 2"),
        ("EXPAND_DIMS", [floats(2), 2], "axis is 2"),
        ("EXPAND_DIMS", [floats(*[1] * 64), 0], "input gives the output rank 65"),
        ("TRANSPOSE", [floats(1, 2, 3)], "input is [1, 2, 3]; without a permutation"),
        ("TRANSPOSE", [floats(2, 2), [0]], "permutation is [1]; it must be [2]"),
        ("TRANSPOSE", [floats(2, 2), [0, -1]], "permutation is [0, -1]; it must have each axis"),
        ("TRANSPOSE", [floats(2, 2), [1, 1]], "permutation is [1, 1]; it must have each axis"),
        ("TRANSPOSE", [floats(), [0, 1, 2, 3, 4]], "permutation is for rank 5"),
        ("CHANNEL_SHUFFLE", [floats(6), 0, 0], "groups is 0"),
        ("CHANNEL_SHUFFLE", [floats(6, 2), 4, LATER], "groups is 4; it must divide"),
        (
            "SPLIT",
            [floats(5), 0, 2],
            "splits is 2; it must divide the input's size along axis 0, 5",
        ),
        ("REVERSE", [floats(2), [-1]], "axis is -1; for rank 1 it must be from 0 to 0"),
        ("REVERSE", [floats(*[1] * 9), [0]], "input is [1, 1, 1, 1, 1, 1, 1, 1, 1]; it may have"),
        ("TILE", [floats(2), [-1]], "multiples is [-1]; each must be 0 or more"),
        ("TILE", [floats(4), [2**30]], "multiples makes the output [4294967296]"),
        ("CONCATENATION", [[floats()], -1], "axis is -1; it must be 0 or more"),
        ("CONCATENATION", [[floats(2)], 1], "axis is 1"),
        ("CONCATENATION", [[floats(2, 3), floats(2, 4)], 0], "inputs include [2, 4]; to join"),
        ("CONCATENATION", [[floats(2, 3), floats(2)], 0], "inputs include [2]; to join"),
        ("PACK", [0, [floats(2), floats(3)]], "inputs include [2] and [3]"),
        ("PACK", [-1, [floats(2)]], "axis is -1"),
        ("FILL", [[2, -1], 1.0], "shape is [2, -1]; each must be 0 or more"),
        ("FILL", [[0] + [2**30] * 3, 1.0], "shape makes the output"),
    ],
)
def test_faults(name, args, message):
    assert_fault(message, name, *args)


def test_split_counts_its_outputs():
    assert inferred_shapes("SPLIT", floats(6, None), 0, LATER, out=[None] * 2) == [(3, None)] * 2
    assert_fault("splits is 3; it must be the number of", "SPLIT", floats(6), 0, 3, out=[None] * 2)
    assert_fault("outputs are missing", "SPLIT", floats(6), 0, LATER, out=[])


def test_parts_that_only_turn_out_above_rank_4():
    with pytest.raises(nntypes.ExecutionError, match="each may have at most rank 4"):
        run_operation("CONCATENATION", [floats()], 0, inputs=[counting(1, 1, 1, 1, 2)])


def test_100_000_inputs():
    parts = [floats(width, 1) for width in (1, 2)] * 50_000
    assert inferred_shapes("CONCATENATION", parts, LATER) == [(150_000, 1)]
    assert inferred_shapes("PACK", 0, parts[:1] * 100_000) == [(100_000, 1, 1)]
