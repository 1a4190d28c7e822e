"""Copying and transposing, and the errors that patterns raise."""

import itertools

import numpy as np
import pytest

from nntypes.errors import BuildError
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.budget import Budget, OverBudget
from nntypes.ir.core import Value
from nntypes.ir.deferred import deferred
from nntypes.ir.patterns import failures
from nntypes.ir.patterns.failures import SeveralDynamicSizes
from nntypes.ir.patterns.movement import broadcast, copy, reshape, strided_slice, transpose
from nntypes.ir.patterns.tape import PatternTape, full, shallow_copy
from nntypes.validation.signatures.shorthand import B8, F32, I32, Q8
from tests.support.spelling import spell

HIGH = (1, 2, 1, 2, 2)


def floats(*shape):
    return Value(F32, shape)


@pytest.mark.parametrize(
    ("x", "operation"),
    [
        (floats(None, 3), "RESHAPE"),
        (Value(Q8, (None, None), 0.5, 3), "CONCATENATION"),
        (Value(F32), "CAST"),
        (floats(*HIGH), "CAST"),
        (Value(I32, (2,)), "CAST"),
        (Value(B8, (2,)), "LOGICAL_OR"),
    ],
)
def test_a_copy_is_one_operation_of_the_oldest_kind(x, operation):
    tape, out = PatternTape(Budget(0)), x.like()
    assert copy(tape, x, out) is out
    assert ([node.type.name for node in tape.nodes], out.shape) == ([operation], x.shape)


@pytest.mark.parametrize(
    ("error", "pattern"),
    [
        (failures.UnknownRank, lambda tape: broadcast(tape, Value(F32), (2,))),
        (failures.DynamicShape, lambda tape: broadcast(tape, floats(1), (None,))),
        (
            failures.SeveralDynamicSizes,
            lambda tape: reshape(tape, floats(None, 4), (None, None, 2)),
        ),
        (failures.NoElements, lambda tape: strided_slice(tape, floats(4), [slice(3, 1)])),
        (failures.ShapeMismatch, lambda tape: broadcast(tape, floats(3), (2,))),
        (failures.RankTooHigh, lambda tape: tape.op("RELU", floats(*HIGH))),
        (failures.RankTooHigh, lambda tape: tape.op("ADD", floats(*HIGH), floats(2))),
        (failures.Rejected, lambda tape: tape.op("MAXIMUM", floats(*HIGH), floats(3))),
        (failures.Rejected, lambda tape: copy(tape, Value(OperandType.INT32, ()))),
        (OverBudget, lambda tape: full(tape, floats(), [17], 0)),
    ],
)
def test_an_error_s_class_says_what_is_at_fault(error, pattern):
    with pytest.raises(BuildError) as caught:
        pattern(PatternTape(Budget(64)))
    assert type(caught.value) is error


def test_deferred_bytes_are_made_once_and_only_when_read():
    calls = []
    view = first = deferred(floats(2), lambda: calls.append(1) or [1, 2])
    for _ in range(5000):
        view = shallow_copy(view)
    assert view.is_constant
    assert not calls
    np.testing.assert_array_equal(view.array(), [1, 2])
    assert view.data is first.data
    assert len(calls) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_any_order_of_five_axes_is_reached_at_rank_4(dtype):
    shape = (2, 3, 2, 4, 5)
    x = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 999, 240).astype(dtype)
    for order in list(itertools.permutations(range(5)))[:: 1 if dtype is np.float32 else 11]:
        if order != tuple(range(5)):
            result, nodes = spell(lambda tape, v, order=order: transpose(tape, v, shape, order), x)
            assert np.array_equal(result.ravel(), x.reshape(shape).transpose(order).ravel())
            assert max(len(value.shape) for node in nodes for value in node.outputs) <= 4


def test_a_channel_shuffle_takes_one_transpose():
    x = np.arange(96, dtype=np.float32).reshape(1, 6, 4, 4)
    result, nodes = spell(lambda tape, v: transpose(tape, v, (1, 2, 3, 4, 4), (0, 2, 1, 3, 4)), x)
    assert [node.type for node in nodes] == [OperationType.RESHAPE, OperationType.TRANSPOSE]
    assert np.array_equal(result.ravel(), x.reshape(2, 3, 16).transpose(1, 0, 2).ravel())


def test_two_dynamic_sizes_are_not_guessed_at():
    x, shape = np.zeros((2, 6, 4), np.float32), (None, 2, 3, None, 2)
    with pytest.raises(SeveralDynamicSizes):
        spell(lambda tape, v: transpose(tape, v, shape, (0, 2, 1, 3, 4)), x, (None, 6, None))
