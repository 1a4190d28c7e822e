"""Convolutions: plain, grouped, depthwise and transposed."""

import math
from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nntypes.builder.arrays import Array, dtype_of
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.layout import any_layout, nhwc_output_shape, padded
from nntypes.runtime.products import Products
from nntypes.validation.shapes.windows import Slide, slides

# A band of rows has about this many outputs, so that its scratch arrays stay in the cache.
_BAND_OUTPUTS = 2**15
# A deep filter makes patches far larger than the outputs, so they have a bound of their own.
_BAND_PATCH_ELEMENTS = 2**20


@kernel("CONV_2D", "GROUPED_CONV_2D")
@any_layout
def _convolution(call: KernelCall, image: Array) -> Array:
    groups = call.integer("groups") if "groups" in call else 1
    _, height, width, group_depth = call.array("filter").shape
    depth = height * width * group_depth
    products = Products(call, "input", "filter", depth, repeat=nhwc_output_shape(call)[2])
    matrices = products.right(call.array("filter")).reshape(groups, -1, depth).swapaxes(1, 2)

    def multiply(windows: Array) -> Array:
        by_group = windows.reshape(*windows.shape[:5], groups, -1).transpose(5, 0, 1, 2, 3, 4, 6)
        sums: Array = by_group.reshape(groups, -1, depth) @ matrices
        return sums.swapaxes(0, 1)

    return _in_bands(call, _windows(call, products.left(image)), multiply, products)


@kernel("DEPTHWISE_CONV_2D")
@any_layout
def _depthwise_convolution(call: KernelCall, image: Array) -> Array:
    _, height, width, _ = call.array("filter").shape
    columns, taps = nhwc_output_shape(call)[2], call.array("filter")[0]
    products = Products(call, "input", "filter", height * width, repeat=columns)
    image = products.left(image)
    if (multiplier := call.integer("depth_multiplier")) > 1:
        call.reserve(image.nbytes * multiplier)
        image = image.repeat(multiplier, axis=3)
    # With the taps repeated for each column, the innermost loop is a whole row and not one pixel.
    call.reserve(taps.size * columns * image.itemsize)
    row_taps = np.tile(products.right(taps), columns)

    def multiply(windows: Array) -> Array:
        rows = windows.transpose(0, 1, 3, 4, 2, 5).reshape(*windows.shape[:2], *row_taps.shape)
        return cast("Array", np.einsum("bryxi,yxi->bri", rows, row_taps))

    return _in_bands(call, _windows(call, image), multiply, products)


@kernel("TRANSPOSE_CONV_2D")
@any_layout
def _transposed_convolution(call: KernelCall, image: Array) -> Array:
    products = Products(call, "input", "filter", call.array("filter")[0].size)
    image, weights = products.left(image), products.right(call.array("filter"))
    shape = nhwc_output_shape(call)
    call.reserve(math.prod(shape) * 2 * np.dtype(np.int64).itemsize)
    sums = np.zeros(shape, products.dtype)
    vertical, horizontal = _slides(call)
    across = list(_landings(horizontal, image.shape[2], shape[2]))
    for y, from_rows, to_rows in _landings(vertical, image.shape[1], shape[1]):
        for x, from_columns, to_columns in across:
            sums[:, to_rows, to_columns] += image[:, from_rows, from_columns] @ weights[:, y, x].T
    return products.finish(sums)


def _slides(call: KernelCall) -> tuple[Slide, Slide]:
    return cast("tuple[Slide, Slide]", slides(call))


def _windows(call: KernelCall, image: Array) -> Array:
    """A view of each output pixel's inputs: [batch, row, column, tap row, tap column, channel]."""
    down, across = _slides(call)
    if down.taps == across.taps == 1:
        return image[:, :: down.stride, :: across.stride, None, None]
    image = padded(call, image, (down.before, down.after), (across.before, across.after))
    spans = sliding_window_view(image, (down.span, across.span), axis=(1, 2))
    taps = spans[:, :: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation]
    return taps.transpose(0, 1, 2, 4, 5, 3)


def _in_bands(
    call: KernelCall, windows: Array, multiply: Callable[[Array], Array], products: Products
) -> Array:
    """The output, a few rows at a time. `multiply` gives the sums for a part of `windows`."""
    batch, height, width, channels = shape = nhwc_output_shape(call)
    row_outputs, row_patches = width * channels, math.prod(windows.shape[2:])
    rows = max(min(_BAND_OUTPUTS // row_outputs, _BAND_PATCH_ELEMENTS // row_patches), 1)
    images = max(rows // height, 1)
    call.reserve(min(rows, batch * height) * row_patches * windows.itemsize)
    output = np.empty((batch, height, row_outputs), dtype_of(call.outputs[0].type))
    for image in range(0, batch, images):
        for row in range(0, height, rows):
            band = np.s_[image : image + images, row : row + rows]
            target = output[band]
            target[...] = products.finish(multiply(windows[band]).reshape(target.shape))
    return output.reshape(shape)


def _landings(way: Slide, size: int, output_size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each tap of a transposed filter, the inputs that it carries into the output, and where."""
    for tap in range(way.taps):
        offset = tap - way.before
        first = max(-(offset // way.stride), 0)
        stop = min((output_size - 1 - offset) // way.stride + 1, size)
        if first < stop:
            start = first * way.stride + offset
            yield tap, slice(first, stop), slice(start, stop * way.stride + offset, way.stride)
