import tracemalloc

import numpy as np
import pytest

import nntypes
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Program
from nntypes.ir.tape import Tape
from tests.support.one_operation import FLOAT_MAX, f32, floats, i32, u8, u8_output
from tests.support.operations import run_operation


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("name", "activation", "expected"),
    [
        ("ADD", "none", [[5, -1], [12, 6]]),
        ("ADD", "relu6", [[5, 0], [6, 6]]),
        ("SUB", "relu", [[0, 3], [4, 10]]),
        ("MUL", "relu1", [[1, -1], [1, -1]]),
        ("DIV", "none", [[0.25, -0.5], [2, -4]]),
    ],
)
def test_floats_broadcast_and_clamp(name, activation, expected, dtype):
    result = run_operation(name, np.array([[1], [8]], dtype), np.array([4, -2], dtype), activation)
    assert (result.tolist(), result.dtype) == (expected, dtype)


def test_a_float_quotient_stops_at_the_largest_float32():
    result = run_operation("DIV", f32([1, -1, 0]), f32([0]))
    assert np.array_equal(result, [FLOAT_MAX, -FLOAT_MAX, np.nan], equal_nan=True)
    assert run_operation("DIV", np.float16([1]), np.float16([0])).tolist() == [np.inf]


def test_an_integer_quotient_is_floored_and_is_0_for_a_divisor_of_0():
    result = run_operation("DIV", i32([7, -7, 7, -7, 7, -(2**31)]), i32([2, 2, -2, -2, 0, -1]))
    assert result.tolist() == [3, -4, -4, 3, 0, -(2**31)]


def test_integers_are_exact_and_wrap():
    assert run_operation("ADD", i32([2**24, 2**31 - 1]), i32([1])).tolist() == [2**24 + 1, -(2**31)]


@pytest.mark.parametrize(
    ("name", "expected"), [("ADD", [102, 98, 224]), ("SUB", [99, 95, 221]), ("MUL", [101, 95, 255])]
)
def test_quantized_ties_go_away_from_zero(name, expected):
    # These are 0.5, -3 and 122.5, and 1.5.
    a, b = u8([11, 4, 255], 0.5, 10), u8([6], 0.25)
    assert run_operation(name, a, b, out=u8_output(1.0, 100)).tolist() == expected


def test_an_empty_batch_stays_empty():
    result = run_operation("ADD", floats(None, 2), f32([1, 2]), inputs=[np.zeros((0, 2), "f")])
    assert result.shape == (0, 2)


@pytest.mark.parametrize(
    "call", [("RELU",), ("ADD", [1.0], "relu6"), ("LOGISTIC",), ("HARD_SWISH",), ("SOFTMAX",)]
)
def test_a_chain_peaks_near_two_tensors(call):
    data, tape = np.ones(1 << 18, np.float32), Tape()
    value = first = floats(data.size)
    for _ in range(20):
        value = tape.op(call[0], value, *call[1:])
    prepared = nntypes.prepare(assemble(Program(Block([first], tape.nodes, [value]))))
    tracemalloc.start()
    try:
        prepared.run([data])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert data.nbytes < peak < 2.2 * data.nbytes
