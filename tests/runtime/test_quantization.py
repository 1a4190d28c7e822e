import numpy as np
import pytest

from nntypes.ir.constants import constant
from nntypes.runtime.quantization import (
    from_real,
    is_quantized,
    round_away,
    saturate,
    tabulated,
    tabulated_pairs,
    to_real,
)
from tests.support.operations import tensor

UNSIGNED = tensor("TENSOR_QUANT8_ASYMM", None, 0.5, 10)


def test_a_scaled_int32_is_not_quantized():
    assert is_quantized(UNSIGNED)
    assert not is_quantized(tensor("TENSOR_INT32", None, 0.5))
    assert not is_quantized(tensor("TENSOR_FLOAT16"))


def test_round_away():
    just_below_half = np.nextafter(np.float32(0.5), np.float32(0))
    values = np.array([-2.5, -0.5, just_below_half, 0.5, 2.5, 2**23 + 1, -np.inf], np.float32)
    with np.errstate(all="ignore"):
        assert round_away(values).tolist() == [-3, -1, 0, 1, 3, 2**23 + 1, -np.inf]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (UNSIGNED, [0, 10, 7, 255]),
        (tensor("TENSOR_QUANT16_SYMM", None, 1.0), [-32768, 0, 7, 32767]),
        (tensor("TENSOR_INT32"), [-(2**31), 0, 7, 2**31 - 1]),
    ],
)
def test_saturate(target, expected):
    assert saturate(np.array([-np.inf, np.nan, 7, 3e9], np.float32), target).tolist() == expected


def test_every_stored_value_survives_a_round_trip():
    stored = np.arange(256, dtype=np.uint8)
    real = to_real(stored, UNSIGNED)
    assert (real.dtype, real[0], real[-1]) == (np.float32, -5, 122.5)
    np.testing.assert_array_equal(from_real(real, UNSIGNED), stored, strict=True)


def test_from_real_rounds_before_it_adds_the_zero_point():
    assert from_real(np.array([-0.25, 0.25, -99, 999]), UNSIGNED).tolist() == [9, 11, 0, 255]


@pytest.mark.parametrize(("axis", "expected"), [(0, [[1, 2], [30, 40]]), (1, [[1, 20], [3, 40]])])
def test_scales_go_along_the_channel_dimension(axis, expected):
    value = constant(np.array([[1, 2], [3, 4]], np.int8), scale=[1, 10], channel_dim=axis)
    assert to_real(value.array(), value).tolist() == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("size", [3, 300])
def test_a_table_gives_what_its_function_does(dtype, size):
    a = np.random.default_rng(0).integers(0, 256, (size, size)).astype(dtype).T
    b = a[0, ::-1]
    assert np.array_equal(tabulated(lambda x: x / 2, a), a / 2)
    assert np.array_equal(tabulated_pairs(lambda x, y: x * 1000.0 + y, a, b), a * 1000.0 + b)
