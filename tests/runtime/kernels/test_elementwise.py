import math
import operator

import numpy as np
import pytest

from tests.support.one_operation import f32, i32, u8, u8_output
from tests.support.operations import run_operation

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
