import numpy as np
import pytest

from nntypes.ir.constants import constant
from tests.support.one_operation import f32, i32, u8, u8_output
from tests.support.operations import quantized, run_operation, tensor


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
