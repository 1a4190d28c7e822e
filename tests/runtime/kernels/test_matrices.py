import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.runtime.kernels.images import any_values, rescaled, whole_floats
from tests.support.operations import quantized, run_operation, tensor


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_fully_connected_cuts_its_input_into_rows(dtype):
    data, weights = np.array([[[1, 2, 3, 4]]], dtype), np.array([[1, 10], [-1, 0]], dtype)
    result = run_operation("FULLY_CONNECTED", data, weights, np.array([5, 2], dtype), "relu")
    assert_array_equal(result, np.array([[26, 1], [48, 0]], dtype), strict=True)


def test_sums_too_large_for_float32_stay_exact():
    data = quantized(np.full((1, 1001), 255, np.uint8), 1.0)
    bias = np.array([7 - 1001 * 255 * 255], np.int32)
    assert run_operation("FULLY_CONNECTED", data, data, bias).item() == 7


@pytest.mark.parametrize(("weight", "expected"), [(127, 127), (-128, -128)])
def test_sums_past_int32_saturate(weight, expected):
    data = quantized(np.full((1, 200_000), 127, np.int8), 1.0, -128)
    weights = quantized(np.full((1, 200_000), weight, np.int8), 0.99)
    assert run_operation("FULLY_CONNECTED", data, weights, [0]).item() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize("adjoint_a", [False, True])
@pytest.mark.parametrize("adjoint_b", [False, True])
def test_batch_matmul(dtype, adjoint_a, adjoint_b):
    rng = np.random.default_rng(0)
    a, b = whole_floats(rng, 2, 3, 4, 5).astype(dtype), whole_floats(rng, 2, 1, 5, 6).astype(dtype)
    expected = (a[..., None] * b[:, :, None]).sum(axis=3).astype(dtype)
    a, b = a.mT if adjoint_a else a, b.mT if adjoint_b else b
    result = run_operation("BATCH_MATMUL", a, b, adjoint_a, adjoint_b)
    assert_array_equal(result, expected, strict=True)


def test_int32_products_are_exact():
    a, b = np.array([[2**24 + 1, 1]], np.int32), np.array([[3], [2]], np.int32)
    assert run_operation("BATCH_MATMUL", a, b).item() == 3 * 2**24 + 5


def test_quantized_batch_matmul():
    rng = np.random.default_rng(0)
    a, b = any_values(rng, np.int8, 2, 4, 5), any_values(rng, np.int8, 2, 5, 3)
    sums = (a.astype(np.int64) - 3) @ (b.astype(np.int64) + 7)
    expected = (np.vectorize(rescaled)(sums, 0.125 / 24) - 9).clip(-128, 127)
    out = [tensor("TENSOR_QUANT8_ASYMM_SIGNED", None, 24, -9)]
    result = run_operation("BATCH_MATMUL", quantized(a, 0.5, 3), quantized(b, 0.25, -7), out=out)
    assert_array_equal(result, expected)
