"""Convolutions: plain, grouped, depthwise and transposed."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.kernels.layout import any_layout, known_slides, nhwc_output_shape, padded
from nntypes.runtime.kernels.matrices import Products
from nntypes.validation.shapes.windows import Slide

# A band of rows has about this many outputs, so that its scratch arrays stay in the cache.
_BAND_OUTPUTS = 2**15
# A deep filter makes patches far larger than the outputs, so they have a bound of their own.
_BAND_PATCH_ELEMENTS = 2**20
# Numpy's loops are at full speed on a last axis of about this length.
_LONG_AXIS = 2**10


class _Layer(NamedTuple):
    """A convolution's setup, from its arguments and shapes. `shape` is the output's, as NHWC."""

    down: Slide
    across: Slide
    shape: tuple[int, int, int, int]
    products: Products

    @classmethod
    def of(cls, call: KernelCall) -> "_Layer":
        down, across = known_slides(call)
        _, _, width, channels = shape = nhwc_output_shape(call)
        most = min(max(_LONG_AXIS // channels, 1), width)
        repeat = next(pixels for pixels in range(most, 0, -1) if width % pixels == 0)
        depth = call.array("filter").size // channels
        by_matmul = call.type in (OperationType.CONV_2D, OperationType.GROUPED_CONV_2D)
        return cls(down, across, shape, Products(call, depth, repeat, by_matmul=by_matmul))


@kernel("CONV_2D", "GROUPED_CONV_2D")
@any_layout
def _convolution(call: KernelCall, image: Array) -> Array:
    layer = call.cached(_Layer.of)
    weights = layer.products.right(call.array("filter"))
    groups, depth = image.shape[3] // weights.shape[3], weights[0].size
    matrices = weights.reshape(groups, -1, depth).swapaxes(1, 2)

    def multiply(windows: Array) -> Array:
        by_group = windows.reshape(*windows.shape[:5], groups, -1).transpose(5, 0, 1, 2, 3, 4, 6)
        return layer.products.matmul(by_group.reshape(groups, -1, depth), matrices).swapaxes(0, 1)

    return _in_bands(call, layer, layer.products.left(image), multiply)


@kernel("DEPTHWISE_CONV_2D")
@any_layout
def _depthwise_convolution(call: KernelCall, image: Array) -> Array:
    layer = call.cached(_Layer.of)
    _, _, width, channels = layer.shape
    image, taps = layer.products.left(image), layer.products.right(call.array("filter")[0])
    if (multiplier := channels // image.shape[3]) > 1:
        call.reserve(image.nbytes * multiplier)
        image = image.repeat(multiplier, axis=3)
    # With the taps repeated for each column, the innermost loop is a whole row and not one pixel.
    call.reserve(taps.nbytes * width)
    row_taps = taps[:, :, None].repeat(width, axis=2).reshape(*taps.shape[:2], -1)

    def multiply(windows: Array) -> Array:
        rows = windows.transpose(0, 1, 3, 4, 2, 5).reshape(*windows.shape[:2], *row_taps.shape)
        return cast("Array", np.einsum("bryxi,yxi->bri", rows, row_taps))

    return _in_bands(call, layer, image, multiply)


@kernel("TRANSPOSE_CONV_2D")
@any_layout
def _transposed_convolution(call: KernelCall, image: Array) -> Array:
    down, across, shape, products = call.cached(_Layer.of)
    image, weights = products.left(image), products.right(call.array("filter"))
    call.reserve(math.prod(shape) * products.bytes_per_sum)
    sums = np.zeros(shape, products.dtype)
    column_landings = list(_landings(across, image.shape[2], shape[2]))
    for y, from_rows, to_rows in _landings(down, image.shape[1], shape[1]):
        for x, from_columns, to_columns in column_landings:
            sums[:, to_rows, to_columns] += image[:, from_rows, from_columns] @ weights[:, y, x].T
    bias = products.bias(call)
    return products.finish(sums.reshape(-1, bias.size), bias).reshape(shape)


def _in_bands(
    call: KernelCall, layer: _Layer, image: Array, multiply: Callable[[Array], Array]
) -> Array:
    """The output, a few rows at a time. `multiply` gives the sums for a part of `_windows`."""
    batch, height, width, channels = layer.shape
    products, windows = layer.products, _windows(call, layer, image)
    row_outputs, row_patches = width * channels, math.prod(windows.shape[2:])
    rows = max(min(_BAND_OUTPUTS // row_outputs, _BAND_PATCH_ELEMENTS // row_patches), 1)
    images = max(rows // height, 1)
    row_bytes = row_patches * windows.itemsize + row_outputs * products.bytes_per_sum
    call.reserve(min(rows, batch * height) * row_bytes)
    bias = products.bias(call)
    output = np.empty(layer.shape, dtype_of(call.outputs[0].type))
    for first in range(0, batch, images):
        for row in range(0, height, rows):
            band = slice(first, first + images), slice(row, row + rows)
            sums = multiply(windows[band]).reshape(-1, bias.size)
            output[band] = products.finish(sums, bias).reshape(output[band].shape)
    return output


def _windows(call: KernelCall, layer: _Layer, image: Array) -> Array:
    """A view of each output pixel's inputs: [batch, row, column, tap row, tap column, channel]."""
    down, across = layer.down, layer.across
    image = padded(call, image, (down.before, down.after), (across.before, across.after))
    batch, row, column, channel = image.strides
    places = row * down.stride, column * across.stride
    taps = row * down.dilation, column * across.dilation
    shape = *layer.shape[:3], down.taps, across.taps, image.shape[3]
    return np.ndarray(shape, image.dtype, image, strides=(batch, *places, *taps, channel))


def _landings(way: Slide, size: int, output_size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each tap of a transposed filter, the inputs that it carries into the output, and where."""
    for tap in range(way.taps):
        offset = tap - way.before
        first = max(-(offset // way.stride), 0)
        stop = min((output_size - 1 - offset) // way.stride + 1, size)
        if first < stop:
            start = first * way.stride + offset
            yield tap, slice(first, stop), slice(start, stop * way.stride + offset, way.stride)
