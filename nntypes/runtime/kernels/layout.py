"""NCHW support and padding, for the kernels that are written for NHWC images."""

from collections.abc import Callable
from functools import wraps
from typing import cast

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import Kernel, KernelCall
from nntypes.validation.shapes.layout import from_nhwc, to_nhwc
from nntypes.validation.shapes.windows import Slide, slides

_AXES = range(4)


def nhwc_input(call: KernelCall, name: str = "input") -> Array:
    """A view of an image argument as NHWC."""
    image = call.array(name)
    return image.transpose(to_nhwc(_AXES, True)) if call.cached(_is_nchw) else image


def nhwc_output_shape(call: KernelCall) -> tuple[int, int, int, int]:
    """The first output's batch, height, width and channels."""
    return to_nhwc(call.output_shape(), call.cached(_is_nchw))


def in_layout(call: KernelCall, image: Array) -> Array:
    """A view of an NHWC result in the operation's layout."""
    return image.transpose(from_nhwc(_AXES, True)) if call.cached(_is_nchw) else image


def any_layout(function: Callable[[KernelCall, Array], Array]) -> Kernel:
    """A kernel, from a function that takes `input` as NHWC and gives its result as NHWC."""

    @wraps(function)
    def in_any_layout(call: KernelCall) -> Array:
        return in_layout(call, function(call, nhwc_input(call)))

    return in_any_layout


def known_slides(call: KernelCall) -> tuple[Slide, Slide]:
    """How the operation's window moves down and across its image."""
    return cast("tuple[Slide, Slide]", slides(call))


def padded(
    call: KernelCall, image: Array, rows: tuple[int, int], columns: tuple[int, int], fill: int = 0
) -> Array:
    """An NHWC image with some rows and columns of `fill` before and after it."""
    if not any(rows + columns):
        return image
    batch, height, width, channels = image.shape
    shape = batch, height + sum(rows), width + sum(columns), channels
    call.reserve(batch * shape[1] * shape[2] * channels * image.itemsize)
    result = np.full(shape, fill, image.dtype)
    result[:, rows[0] : rows[0] + height, columns[0] : columns[0] + width] = image
    return result


def _is_nchw(call: KernelCall) -> bool:
    return call.flag("nchw")
