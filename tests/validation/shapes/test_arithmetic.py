import pytest

import nntypes
from tests.support.one_operation import assert_fault, counting, floats, ints, u8, u8_output
from tests.support.operations import inferred_shapes, run_operation, tensor

SIGNED = tensor("TENSOR_QUANT8_ASYMM_SIGNED", (2,), 1.0)


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("ADD", [floats(None, 1, 3), floats(4, None)], (None, 4, 3)),
        ("MUL", [floats(), floats(4)], None),
        ("LESS", [floats(2, 1, 1, 1, 1), floats(None)], (2, 1, 1, 1, None)),
        ("SELECT", [tensor("TENSOR_BOOL8"), floats(2, None), floats(None, 3)], (2, 3)),
        ("SOFTMAX", [floats(None, 3), tensor("FLOAT32", ()), tensor("INT32", ())], (None, 3)),
    ],
)
def test_inference(name, args, shape):
    assert inferred_shapes(name, *args) == [shape]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("ADD", [floats(2, 3), floats(2)], "b is [2], which does not broadcast with [2, 3]"),
        ("PRELU", [floats(3), floats(2)], "alpha is [2], which does not broadcast"),
        ("SUB", [ints(2), ints(2), "relu"], "activation is RELU; for TENSOR_INT32 it must be NONE"),
        ("DIV", [SIGNED, SIGNED], "a is TENSOR_QUANT8_ASYMM_SIGNED; Android can divide only"),
        (
            "SELECT",
            [tensor("TENSOR_BOOL8", (2,)), floats(2), floats(1)],
            "b is [1]; it must be [2]",
        ),
        ("SOFTMAX", [floats(2), 0.0], "beta is 0; it must be above 0"),
        ("SOFTMAX", [floats(2), 1.0, 1], "axis is 1; for rank 1 it must be from -1 to 0"),
        ("LOG_SOFTMAX", [floats(2), 1.0, -2], "axis is -2"),
        ("L2_NORMALIZATION", [floats(2, 2), 2], "axis is 2"),
        ("LOCAL_RESPONSE_NORMALIZATION", [floats(2), -1, 1.0, 1.0, 1.0], "radius is -1"),
    ],
)
def test_faults(name, args, message):
    assert_fault(message, name, *args)


def test_an_output_scale_that_fixed_point_cannot_reach():
    data = u8([1], 1.0)
    assert_fault("output has the scale", "HARD_SWISH", data, out=u8_output(2**-7))
    assert_fault("output has the scale", "ADD", data, data, out=u8_output(2**-19))
    assert inferred_shapes("HARD_SWISH", data, out=u8_output(2**-6)) == [(1,)]
    assert inferred_shapes("ADD", data, data, out=u8_output(2**-18)) == [(1,)]


@pytest.mark.parametrize("call", [("RELU",), ("FLOOR",), ("SOFTMAX",), ("ADD", [1.0])])
def test_a_rank_that_only_turns_out_too_high(call):
    with pytest.raises(nntypes.ExecutionError, match="it may have at most rank 4"):
        run_operation(call[0], floats(), *call[1:], inputs=[counting(1, 1, 1, 1, 2)])
