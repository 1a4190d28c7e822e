"""The operations that reshape, reorder, cut, pad or join tensors. Most give views."""

from collections.abc import Sequence

import numpy as np

from nntypes.hal.enums import MirrorMode
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, LiveTensor, kernel
from nntypes.runtime.kernels.layout import any_layout, nhwc_output_shape, padded
from nntypes.runtime.quantization import limits, round_away, same_quantization, saturate, tabulated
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
    parts = [_concatenation_part(tensor, call.outputs[0]) for tensor in call.many("inputs")]
    return np.concatenate(parts, call.integer("axis"))


def _concatenation_part(source: LiveTensor, output: LiveTensor) -> Array:
    """A part in the output's steps. Ties fall as in TFLite's float32 formula for uint8."""
    if same_quantization(source, output):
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


@kernel("DEPTH_TO_SPACE")
@any_layout
def _depth_to_space(call: KernelCall, image: Array) -> Array:
    block = call.integer("block_size")
    blocks = image.reshape(*image.shape[:3], block, block, -1)
    return blocks.swapaxes(2, 3).reshape(nhwc_output_shape(call))


@kernel("SPACE_TO_DEPTH")
@any_layout
def _space_to_depth(call: KernelCall, image: Array) -> Array:
    block = call.integer("block_size")
    batch, height, width, _ = shape = nhwc_output_shape(call)
    return image.reshape(batch, height, block, width, block, -1).swapaxes(2, 3).reshape(shape)


@kernel("BATCH_TO_SPACE_ND")
@any_layout
def _batch_to_space(call: KernelCall, image: Array) -> Array:
    blocks = image.reshape(*call.integers("block_shape"), -1, *image.shape[1:])
    return blocks.transpose(2, 3, 0, 4, 1, 5).reshape(nhwc_output_shape(call))


@kernel("SPACE_TO_BATCH_ND")
@any_layout
def _space_to_batch(call: KernelCall, image: Array) -> Array:
    rows, columns = call.integers("block_shape")
    top, bottom, left, right = call.integers("paddings")
    image = padded(call, image, (top, bottom), (left, right), call["input"].zero_point)
    _, height, width, channels = shape = nhwc_output_shape(call)
    blocks = image.reshape(-1, height, rows, width, columns, channels)
    return blocks.transpose(2, 4, 0, 1, 3, 5).reshape(shape)
