"""Copying, and the errors that idioms raise."""

import numpy as np
import pytest

from nntypes.errors import BuildError
from nntypes.hal.enums import OperandType
from nntypes.ir.budget import Budget, OverBudget
from nntypes.ir.core import Value
from nntypes.ir.deferred import deferred
from nntypes.ir.patterns import failures
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.literals import full, twin
from nntypes.ir.patterns.moves import broadcast, copy, reshape
from nntypes.ir.patterns.pieces import cut
from nntypes.validation.signatures.shorthand import B8, F32, I32, Q8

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
    ("error", "idiom"),
    [
        (failures.UnknownRank, lambda tape: broadcast(tape, Value(F32), (2,))),
        (failures.OpenSizes, lambda tape: broadcast(tape, floats(1), (None,))),
        (failures.SeveralOpenSizes, lambda tape: reshape(tape, floats(None, 4), (None, None, 2))),
        (failures.NoElements, lambda tape: cut(tape, floats(4), [slice(3, 1)])),
        (failures.ShapeMismatch, lambda tape: broadcast(tape, floats(3), (2,))),
        (failures.RankTooHigh, lambda tape: tape.op("RELU", floats(*HIGH))),
        (failures.RankTooHigh, lambda tape: tape.op("ADD", floats(*HIGH), floats(2))),
        (failures.Rejected, lambda tape: tape.op("MAXIMUM", floats(*HIGH), floats(3))),
        (failures.Rejected, lambda tape: copy(tape, Value(OperandType.INT32, ()))),
        (OverBudget, lambda tape: full(tape, floats(), [17], 0)),
    ],
)
def test_an_error_s_class_says_what_is_at_fault(error, idiom):
    with pytest.raises(BuildError) as caught:
        idiom(PatternTape(Budget(64)))
    assert type(caught.value) is error


def test_deferred_bytes_are_made_once_and_only_when_read():
    calls = []
    view = first = deferred(floats(2), lambda: calls.append(1) or [1, 2])
    for _ in range(5000):
        view = twin(view)
    assert view.is_constant
    assert not calls
    np.testing.assert_array_equal(view.array(), [1, 2])
    assert view.data is first.data
    assert len(calls) == 1
