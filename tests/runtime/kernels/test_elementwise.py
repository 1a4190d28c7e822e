import math
import operator
import tracemalloc

import numpy as np
import pytest

import nntypes
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Program
from nntypes.ir.tape import Tape
from tests.support.one_operation import FLOAT_MAX, f32, floats, i32, u8, u8_output
from tests.support.operations import quantized, run_operation, tensor

FUNCTIONS = {
    "ABS": abs,
    "NEG": operator.neg,
    "FLOOR": math.floor,
    "EXP": math.exp,
    "SIN": math.sin,
    "LOG": math.log,
    "SQRT": math.sqrt,
    "RSQRT": lambda x: x**-0.5,
}
COMPARISONS = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name, dtype):
    values = [0.25, 1.5, 9] + [-2.5] * (name not in ("LOG", "SQRT", "RSQRT"))
    result = run_operation(name, np.array(values, dtype))
    assert result.dtype == dtype
    expected = list(map(FUNCTIONS[name], values))
    assert result.tolist() == pytest.approx(expected, rel=2 * float(np.finfo(dtype).eps))


def test_values_outside_a_domain_give_no_warning():
    assert np.array_equal(run_operation("LOG", f32([0, -1])), [-np.inf, np.nan], equal_nan=True)
    assert np.array_equal(run_operation("RSQRT", f32([0, -1])), [np.inf, np.nan], equal_nan=True)
    assert run_operation("EXP", np.float16([100])).tolist() == [np.inf]


def test_quantized_rsqrt_saturates_at_and_below_zero():
    result = run_operation("RSQRT", u8([0, 4, 5, 20], 0.25, 4), out=u8_output(0.125, 1))
    assert result.tolist() == [255, 255, 17, 5]


def test_pow_broadcasts():
    assert run_operation("POW", f32([[4], [16]]), f32([0.5, -1])).tolist() == [
        [2, 0.25],
        [4, 1 / 16],
    ]


@pytest.mark.parametrize("name", COMPARISONS)
def test_comparisons(name):
    expected = [COMPARISONS[name](x, 1) for x in (0, 1, 2)]
    assert run_operation(name, f32([0, 1, 2]), f32([1])).tolist() == expected
    assert run_operation(name, i32([0, 1, 2]) + 2**30, i32([2**30 + 1])).tolist() == expected
    assert run_operation(name, u8([5, 7, 9], 0.5, 5), u8([104], 0.25, 100)).tolist() == expected


def test_logic():
    a, b = np.array([[False], [True]]), np.array([False, True])
    assert run_operation("LOGICAL_AND", a, b).tolist() == [[False, False], [False, True]]
    assert run_operation("LOGICAL_OR", a, b).tolist() == [[False, True], [True, True]]
    assert run_operation("LOGICAL_NOT", b).tolist() == [True, False]


def test_choices_are_made_between_real_values():
    # These are 1, 10 and -2, and 3, 4 and 200.
    a, b = u8([6, 24, 0], 0.5, 4), u8([3, 4, 200], 1.0)
    assert run_operation("MAXIMUM", a, b, out=u8_output(0.25, 10)).tolist() == [22, 50, 255]
    assert run_operation("MINIMUM", a, b, out=u8_output(0.25, 10)).tolist() == [14, 26, 2]
    condition = np.array([True, False, False])
    assert run_operation("SELECT", condition, a, b, out=u8_output(0.25, 10)).tolist() == [
        14,
        26,
        255,
    ]
    assert run_operation("MAXIMUM", i32([2**30 + 1, -5]), i32([0])).tolist() == [2**30 + 1, 0]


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


def test_cast_truncates_and_saturates():
    values = f32([-1.9, 1.9, 300, 3e9, -np.inf, np.nan])
    as_int32 = run_operation("CAST", values, out=[tensor("TENSOR_INT32")])
    assert as_int32.tolist() == [-1, 1, 300, 2**31 - 1, -(2**31), 0]
    assert run_operation("CAST", values, out=u8_output(4.0, 9)).tolist() == [0, 1, 255, 255, 0, 0]
    assert run_operation("CAST", i32([-1, 7, 256]), out=u8_output(1.0)).tolist() == [0, 7, 255]


def test_cast_ignores_quantization():
    assert run_operation("CAST", u8([7], 0.5, 3), out=[tensor("TENSOR_FLOAT16")]).tolist() == [7]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint16])
def test_cast_to_the_same_type_copies(dtype):
    values = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    assert run_operation("CAST", quantized(np.array(values, dtype), 0.5)).tolist() == values


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_quantize_rounds_ties_away_from_zero_and_saturates(dtype):
    values = np.array([0.25, 1.25, -0.25, -1.25, 999, -np.inf, np.nan], dtype)
    result = run_operation("QUANTIZE", values, out=u8_output(0.5, 10))
    assert result.tolist() == [11, 13, 9, 7, 255, 0, 255]


def test_dequantize():
    result = run_operation("DEQUANTIZE", u8(range(256), 0.5, 10), out=[tensor("TENSOR_FLOAT16")])
    assert result.tolist() == [step / 2 - 5 for step in range(256)]
    channels = constant(np.int8([[[1, -2], [3, -4]]]), scale=[0.5, 2], channel_dim=1)
    assert run_operation("DEQUANTIZE", channels).tolist() == [[[0.5, -1], [6, -8]]]
