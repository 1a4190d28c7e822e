"""Resizing. Positions are worked out in float32, as on Android, since rounding picks the pixel."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.layout import any_layout, nhwc_output_shape
from nntypes.runtime.quantization import round_away

_SCRATCH_BYTES = 16  # For each element of a blend, and for each position.


@kernel("RESIZE_NEAREST_NEIGHBOR")
@any_layout
def _nearest_neighbor(call: KernelCall, image: Array) -> Array:
    snap = round_away if call.flag("align_corners") else np.floor
    for axis in _shrinking_first(call, image):
        size = image.shape[axis]
        image = image.take(_indexes(snap(_positions(call, axis, size)), size), axis)
    return image


@kernel("RESIZE_BILINEAR")
@any_layout
def _bilinear(call: KernelCall, image: Array) -> Array:
    call.reserve(int(np.prod(call.output_shape())) * _SCRATCH_BYTES)
    real = image.astype(np.float32, copy=False)
    for axis in _shrinking_first(call, image):
        size = image.shape[axis]
        positions = _positions(call, axis, size)
        if call.flag("half_pixel_centers"):
            positions = np.maximum(positions - 0.5, 0)
        below = np.floor(positions)
        share = (positions - below).reshape(-1, *[1] * (3 - axis))
        near, far = (real.take(_indexes(at, size), axis) for at in (below, np.ceil(positions)))
        real = near * (1 - share) + far * share
    return real if image.dtype.kind == "f" else round_away(real)


def _shrinking_first(call: KernelCall, image: Array) -> tuple[int, int]:
    """The two axes, in an order in which no step is larger than both the input and the output."""
    _, height, width, _ = nhwc_output_shape(call)
    return (1, 2) if height * image.shape[2] < image.shape[1] * width else (2, 1)


def _positions(call: KernelCall, axis: int, size: int) -> Array:
    """Where each output index of an axis falls in the input, which has `size` there."""
    count = nhwc_output_shape(call)[axis]
    call.reserve(count * _SCRATCH_BYTES)
    corner = call.flag("align_corners") and count > 1
    step = np.float32(size - corner) / np.float32(count - corner)
    offset = 0.5 if call.flag("half_pixel_centers") else 0.0
    positions: Array = (np.arange(count).astype(np.float32) + offset) * step
    return positions


def _indexes(whole: Array, size: int) -> Array:
    return np.minimum(whole.astype(np.intp), size - 1)
