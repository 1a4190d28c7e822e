import numpy as np
import pytest

from tests.support.one_operation import counting, f32, i32, u8
from tests.support.operations import run_operation


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("REDUCE_SUM", [14, 22]),
        ("REDUCE_PROD", [60, 672]),
        ("REDUCE_MAX", [6, 8]),
        ("REDUCE_MIN", [1, 3]),
        ("MEAN", [3.5, 5.5]),
    ],
)
def test_axes_may_repeat_and_count_from_the_end(name, expected):
    data = counting(2, 2, 2) + 1
    assert run_operation(name, data, [0, -1, 2]).tolist() == expected
    kept = run_operation(name, data.astype(np.float16), [2, 0], 1)
    assert kept.tolist() == [[[value] for value in expected]]


def test_logical_reductions():
    data = np.array([[True, False], [True, True], [False, False]])
    assert run_operation("REDUCE_ALL", data, [1]).tolist() == [False, True, False]
    assert run_operation("REDUCE_ANY", data, [1]).tolist() == [True, True, False]
    assert run_operation("REDUCE_ANY", data, [0, 1]).tolist() == [True]


def test_float16_sums_in_float32():
    assert run_operation("MEAN", np.full((4000, 2), 100, np.float16), [0]).tolist() == [100, 100]


def test_a_zero_factor_wins_over_an_overflow():
    assert run_operation("REDUCE_PROD", f32([1e30, 1e30, 0]), [0]).tolist() == [0]


def test_a_quantized_mean_is_the_nearest_step():
    data = u8([[255, 255, 255, 254], [0, 1, 1, 1], [0, 0, 0, 1]], 0.5, 100)
    assert run_operation("MEAN", data, [1]).tolist() == [255, 1, 0]
    assert run_operation("MEAN", u8([[3], [200]], 0.5, 100), [1]).tolist() == [3, 200]


def test_the_first_extreme_is_found():
    data = i32([[1, 5, 5], [4, 0, 0]])
    assert run_operation("ARGMAX", data, -1).tolist() == [1, 0]
    assert run_operation("ARGMIN", data, 1).tolist() == [0, 1]
    assert run_operation("ARGMIN", data, 0).tolist() == [0, 1, 1]
    assert run_operation("ARGMAX", data[0], 0).tolist() == [1]


@pytest.mark.parametrize("k", [1, 3, 40])
def test_top_k_puts_the_later_of_equals_first(k):
    data = np.random.default_rng(0).integers(0, 6, (3, 40), np.uint8)
    values, indices = run_operation("TOPK_V2", u8(data, 1.0), k)
    for row, found, places in zip(data.tolist(), values, indices, strict=True):
        pairs = sorted(zip(row, range(40), strict=True), reverse=True)
        assert list(zip(found, places, strict=True)) == pairs[:k]
