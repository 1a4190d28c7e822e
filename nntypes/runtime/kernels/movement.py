"""The operations that reshape, reorder, cut, pad or join tensors. Most give views."""

from collections.abc import Sequence

import numpy as np

from nntypes.hal.enums import MirrorMode
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, LiveTensor
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.quantization import limits, round_away, saturate
from nntypes.runtime.rescaling import same_steps
from nntypes.runtime.tabulation import tabulated
from nntypes.validation.shapes.slicing import strided_window


@kernel("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def _reshape(call: KernelCall) -> Array:
    return call.array("input").reshape(call.output_shape())


@kernel("TRANSPOSE")
def _transpose(call: KernelCall) -> Array:
    return call.array("input").transpose(call.integers("permutation"))


@kernel("CHANNEL_SHUFFLE")
def _channel_shuffle(call: KernelCall) -> Array:
    array, axis = call.array("input"), call.integer("axis")
    order = np.arange(array.shape[axis]).reshape(call.integer("groups"), -1).T
    return array.take(order.ravel(), axis)


@kernel("REVERSE")
def _reverse(call: KernelCall) -> Array:
    return np.flip(call.array("input"), call.integers("axis")[0])


@kernel("TILE")
def _tile(call: KernelCall) -> Array:
    return np.tile(call.array("input"), call.integers("multiples"))


@kernel("SLICE")
def _slice(call: KernelCall) -> Array:
    return call.array("input")[_box(call.integers("begin"), call.output_shape())]


def _box(corner: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple([slice(start, start + size) for start, size in zip(corner, shape, strict=True)])


@kernel("STRIDED_SLICE")
def _strided_slice(call: KernelCall) -> Array:
    array = call.array("input")
    windows = tuple([strided_window(call, axis) for axis in range(array.ndim)])
    return array[windows].reshape(call.output_shape())


@kernel("SPLIT")
def _split(call: KernelCall) -> list[Array]:
    return np.split(call.array("input"), len(call.outputs), call.integer("axis"))


@kernel("PAD", "PAD_V2")
def _pad(call: KernelCall) -> Array:
    array = call.array("input")
    value = call.array("value") if "value" in call else np.array(call["input"].zero_point)
    # Of an INT32 for an 8-bit tensor, Android too reads only the low byte.
    result = np.full(call.output_shape(), value.astype(array.dtype))
    result[_box(call.integers("paddings")[::2], array.shape)] = array
    return result


@kernel("MIRROR_PAD")
def _mirror_pad(call: KernelCall) -> Array:
    reflects = call.integer("mode") == MirrorMode.REFLECT
    paddings = call.array("paddings").astype(np.intp)
    return np.pad(call.array("input"), paddings, "reflect" if reflects else "symmetric")


@kernel("CONCATENATION")
def _concatenation(call: KernelCall) -> Array:
    parts = [_joinable(tensor, call.outputs[0]) for tensor in call.many("inputs")]
    return np.concatenate(parts, call.integer("axis"))


def _joinable(source: LiveTensor, output: LiveTensor) -> Array:
    """A part in the output's steps. Ties fall as in TFLite's float32 formula for uint8."""
    if same_steps(source, output):
        return source.array
    lowest = limits(source)[0]
    ratio = np.float32(source.scale) * (1 / np.float32(output.scale))

    def convert(stored: Array) -> Array:
        steps = (stored.astype(np.float32) - lowest) * ratio - (source.zero_point - lowest) * ratio
        return saturate(round_away(steps) + output.zero_point, output)

    return tabulated(convert, source.array)


@kernel("PACK")
def _pack(call: KernelCall) -> Array:
    return np.stack([tensor.array for tensor in call.many("inputs")], call.integer("axis"))


@kernel("FILL")
def _fill(call: KernelCall) -> Array:
    return np.full(call.output_shape(), call.array("value"))


@kernel("RANK")
def _rank(call: KernelCall) -> Array:
    return np.array(call.array("input").ndim)
