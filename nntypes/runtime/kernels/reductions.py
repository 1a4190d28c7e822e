"""The operations that reduce or rank a tensor along axes."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.fixed_point import high_product, shift_right
from nntypes.runtime.quantization import is_quantized, saturate

_UFUNCS: dict[int, np.ufunc] = {
    OperationType.REDUCE_MAX: np.maximum,
    OperationType.REDUCE_MIN: np.minimum,
    OperationType.REDUCE_ALL: np.logical_and,
    OperationType.REDUCE_ANY: np.logical_or,
}


def _reduce(call: KernelCall, ufunc: np.ufunc, dtype: type[np.generic] | None = None) -> Array:
    array = call.array("input")
    axes = tuple({axis % array.ndim for axis in call.integers("axes")})
    result: Array = ufunc.reduce(array, axes, dtype, keepdims=True)
    return result.reshape(call.output_shape())


@kernel("REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY")
def _reduce_exactly(call: KernelCall) -> Array:
    return _reduce(call, _UFUNCS[call.type])


@kernel("REDUCE_SUM")
def _sum(call: KernelCall) -> Array:
    return _reduce(call, np.add, np.float32)


@kernel("REDUCE_PROD")
def _product(call: KernelCall) -> Array:
    # On Android a factor of 0 wins, even after the others have overflowed.
    return np.where(_reduce(call, np.logical_and), _reduce(call, np.multiply, np.float32), 0)


@kernel("MEAN")
def _mean(call: KernelCall) -> Array:
    source = call["input"]
    totals = _reduce(call, np.add, np.int64 if is_quantized(source) else np.float32)
    count = source.array.size // totals.size
    if not is_quantized(source):
        totals /= count
        return totals
    if count == 1:
        return totals
    # This is LiteRT's rounding. Android's CPU truncates, which can be a step away.
    bits = count.bit_length() - 2
    scaled = high_product(totals - source.zero_point * count, (1 << (31 + bits)) // count)
    return saturate(shift_right(scaled, bits) + source.zero_point, source)


@kernel("ARGMAX", "ARGMIN")
def _arg_extreme(call: KernelCall) -> Array:
    array, axis = call.array("input"), call.integer("axis")
    find = array.argmax if call.type == OperationType.ARGMAX else array.argmin
    return np.reshape(find(axis), call.output_shape())


@kernel("TOPK_V2")
def _top_k(call: KernelCall) -> list[Array]:
    """Of equal values the later comes first, as on Android and unlike in TensorFlow."""
    array = call.array("input")
    call.reserve(array.size * np.dtype(np.intp).itemsize)
    indices = array.argsort(kind="stable")[..., : -call.integer("k") - 1 : -1]
    rows = array.reshape(-1, array.shape[-1])
    values = np.take_along_axis(rows, indices.reshape(len(rows), -1), 1)
    return [values.reshape(indices.shape), indices]
