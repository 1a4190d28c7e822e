"""Functions of 8-bit tensors, worked out once for each possible value and then looked up."""

import math
from collections.abc import Callable

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.quantization import from_real, is_quantized, to_real

_BYTES = np.arange(256, dtype=np.uint8)


def tabulated(function: Callable[[Array], Array], array: Array) -> Array:
    """An element-wise function of 8-bit values."""
    if array.size <= _BYTES.size:
        return function(array)
    result: Array = function(_BYTES.view(array.dtype)).take(array.view(np.uint8))
    return result


def tabulated_pairs(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """An element-wise function of two 8-bit arrays that broadcast."""
    rank = max(a.ndim, b.ndim)
    shapes = [(1,) * (rank - array.ndim) + array.shape for array in (a, b)]
    if math.prod(map(max, *shapes)) <= _BYTES.size**2:
        return function(a, b)
    table = function(_BYTES.view(a.dtype)[:, None], _BYTES.view(b.dtype)).ravel()
    result: Array = table[(a.view(np.uint8).astype(np.uint16) << 8) | b.view(np.uint8)]
    return result


def map_real(call: KernelCall, function: Callable[[Array], Array]) -> Array:
    """An element-wise function of float32, applied to a float or a quantized input."""
    source, output = call["input"], call.outputs[0]
    if not is_quantized(source):
        return function(call.real("input"))
    return tabulated(lambda q: from_real(function(to_real(q, source)), output), source.array)
