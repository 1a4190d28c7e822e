"""Resampling an image, or boxes of it: the resizes, ROI_POOLING and ROI_ALIGN.

A resize works out its positions in float32, as on Android, since rounding picks the pixel.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.fixed_point import rescale
from nntypes.runtime.kernels.detection import check_boxes, check_order, checked_batches, halves
from nntypes.runtime.kernels.layout import any_layout, nhwc_output_shape
from nntypes.runtime.quantization import is_quantized, round_away, saturate
from nntypes.validation.shapes.call import ShapeError

_RESIZE_SCRATCH_BYTES = 16  # For each element of a blend, and for each position.

_WEIGHT_STEP = np.float32(1 / 255)
"""The scale of the interpolation weights for a quantized image."""
_SAMPLES_AT_ONCE = 1 << 20
# The indexes, weights and products that are held for one sample of one channel.
_BYTES_PER_SAMPLE = 32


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
    call.reserve(int(np.prod(call.output_shape())) * _RESIZE_SCRATCH_BYTES)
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
    call.reserve(count * _RESIZE_SCRATCH_BYTES)
    corner = call.flag("align_corners") and count > 1
    step = np.float32(size - corner) / np.float32(count - corner)
    offset = 0.5 if call.flag("half_pixel_centers") else 0.0
    positions: Array = (np.arange(count).astype(np.float32) + offset) * step
    return positions


def _indexes(whole: Array, size: int) -> Array:
    return np.minimum(whole.astype(np.intp), size - 1)


@kernel("ROI_POOLING")
@any_layout
def _roi_pooling(call: KernelCall, image: Array) -> Array:
    batches, boxes = checked_batches(call, len(image)), _placed_boxes(call, image)
    shape = nhwc_output_shape(call)
    top, bottom = _bins(boxes[:, 1::2], shape[1], image.shape[1])
    left, right = _bins(boxes[:, 0::2], shape[2], image.shape[2])
    output = np.full(shape, call["input"].zero_point, image.dtype)
    # Four windows whose sides are powers of two cover a bin, one from each of its corners.
    for height, rows, tall in _window_maxima(image, 1, bottom - top):
        for width, columns, maxima in _window_maxima(tall, 2, right - left):
            box, row, column = np.nonzero(rows[:, :, None] & columns[:, None, :])
            ys = top[box, row], bottom[box, row] - height
            xs = left[box, column], right[box, column] - width
            windows = [maxima[batches[box], y, x] for y, x in product(ys, xs)]
            output[box, row, column] = np.max(windows, axis=0)
    return output


def _bins(spans: Array, count: int, size: int) -> tuple[Array, Array]:
    """Where each of the `count` bins of each box starts and ends, along one axis.

    A box includes its last pixel, so a bin at the image's edge can be empty.
    """
    first, last = round_away(spans).T[..., None]
    step = ((last - first + 1) / np.float32(count)).astype(spans.dtype)
    edges = (step * np.arange(count + 1, dtype=np.float32)).astype(spans.dtype) + first
    within = np.minimum(edges.astype(np.float64), size)
    return np.floor(within[:, :-1]).astype(np.intp), np.ceil(within[:, 1:]).astype(np.intp)


def _window_maxima(image: Array, axis: int, extents: Array) -> Iterator[tuple[int, Array, Array]]:
    """Each power of two, the extents that it is the greatest to fit, and its windows' maxima."""
    maxima = image.swapaxes(0, axis)
    for level in range(int(extents.max()).bit_length()):
        if reach := (1 << level) // 2:
            maxima = np.maximum(maxima[:-reach], maxima[reach:])
        if (fitting := extents >> level == 1).any():
            yield 1 << level, fitting, maxima.swapaxes(0, axis)


@kernel("ROI_ALIGN")
@any_layout
def _roi_align(call: KernelCall, image: Array) -> Array:
    batches = checked_batches(call, len(image))
    low, high = halves(_placed_boxes(call, image).astype(np.float32))
    shape = nhwc_output_shape(call)
    # From here on, pairs are (y, x).
    starts = low[:, ::-1]
    steps = np.maximum(high - low, 1)[:, ::-1] / np.array(shape[1:3], np.float32)
    given = np.array([call.integer("height_samples"), call.integer("width_samples")])
    samples = np.where(given > 0, given, np.ceil(steps).astype(np.int64))
    output = np.empty(shape, image.dtype)
    for grid in np.unique(samples, axis=0).tolist():
        alike = np.flatnonzero((samples == grid).all(axis=1))
        per_box = math.prod([*shape[1:], *grid])
        at_once = min(max(_SAMPLES_AT_ONCE // per_box, 1), len(alike))
        call.reserve(at_once * per_box * _BYTES_PER_SAMPLE)
        for part in np.split(alike, range(at_once, len(alike), at_once)):
            rows, columns = (
                _sample_places(starts[part, axis], steps[part, axis], shape[1 + axis], grid[axis])
                for axis in (0, 1)
            )
            output[part] = _average(call, image, batches[part], rows, columns)
    return output


def _sample_places(starts: Array, steps: Array, bins: int, samples: int) -> Array:
    """The coordinates of evenly spread samples along one axis, as `[box, bin, sample]`."""
    starts, steps = starts[:, None, None], steps[:, None, None]
    gaps = steps / np.float32(samples)
    bin_starts = steps * np.arange(bins, dtype=np.float32)[:, None] + starts
    places: Array = bin_starts + gaps / 2 + gaps * np.arange(samples, dtype=np.float32)
    return places


def _average(call: KernelCall, image: Array, batches: Array, rows: Array, columns: Array) -> Array:
    """The mean of each bin's bilinear samples."""
    source, quantized = call["input"], is_quantized(call["input"])
    # The axes are box, row, column, and then the row's sample and the column's.
    ys = _neighbors(rows[:, :, None, :, None], image.shape[1])
    xs = _neighbors(columns[:, None, :, None, :], image.shape[2])
    sums = []
    for (y, y_weight), (x, x_weight) in product(ys, xs):
        pixels, weights = image[batches.reshape(-1, 1, 1, 1, 1), y, x], y_weight * x_weight
        if quantized:
            pixels = pixels.astype(np.int16) - source.zero_point
            weights = round_away(weights / _WEIGHT_STEP).astype(np.int64)
        sums.append((pixels * weights[..., None]).sum(axis=(3, 4)))
    total: Array = np.sum(sums, axis=0)
    count = rows.shape[2] * columns.shape[2]
    return _requantized(call, total, count) if quantized else total / count


def _neighbors(places: Array, size: int) -> list[tuple[Array, Array]]:
    """The pixel on each side of a coordinate, with its weight. Past the last, that one alone."""
    places = np.minimum(places, size - 1)
    whole = np.floor(places)
    before, fraction = np.minimum(whole.astype(np.intp), size - 1), places - whole
    return [(before, 1 - fraction), (np.minimum(before + 1, size - 1), fraction)]


def _requantized(call: KernelCall, total: Array, count: int) -> Array:
    source, output = call["input"], call.outputs[0]
    factor = np.float32(source.scale) * _WEIGHT_STEP / np.float32(output.scale) / np.float32(count)
    if not factor < 1:
        least = source.scale * _WEIGHT_STEP / count
        clause = f"has the scale {output.scale:g}; it must be above {least:g} for these samples"
        raise ShapeError("output", clause, is_output=True)
    return saturate(rescale(total, factor) + output.zero_point, output)


def _placed_boxes(call: KernelCall, image: Array) -> Array:
    """The boxes in the image's own pixels. Float16 ones are scaled in float16, as on Android."""
    boxes = call.real("boxes") if is_quantized(call["boxes"]) else call.array("boxes")
    _, height, width, _ = image.shape
    strides = np.array([call.number("width_stride"), call.number("height_stride")] * 2, np.float32)
    placed: Array = boxes * (1 / strides).astype(boxes.dtype)
    inside = (boxes >= 0) & (placed <= [width, height] * 2)
    right, bottom = (strides[:2] * [width, height]).tolist()
    check_boxes("boxes", boxes, inside, f"it must lie within [0, 0, {right:g}, {bottom:g}]")
    check_order("boxes", boxes)
    return placed
