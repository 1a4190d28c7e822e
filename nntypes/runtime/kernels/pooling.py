"""Pooling. Padding takes no part in a result: a window is cut down to the image."""

from typing import NamedTuple, cast

import numpy as np

from nntypes.builder.arrays import Array
from nntypes.runtime.activation import clamp, clamp_quantized
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.layout import any_layout, nhwc_output_shape
from nntypes.validation.shapes.windows import Slide, slides

_SCRATCH_BYTES = 24  # Three arrays of int64 at once.


class _Runs(NamedTuple):
    """The part of one axis that the window covers at each of its places."""

    starts: Array
    lengths: Array


@kernel("MAX_POOL_2D")
@any_layout
def _max_pool(call: KernelCall, image: Array) -> Array:
    return _activated(call, _pool(np.maximum, image, _runs(call, image)))


@kernel("AVERAGE_POOL_2D")
@any_layout
def _average_pool(call: KernelCall, image: Array) -> Array:
    if image.dtype.kind == "f":
        return _activated(call, _mean(call, image.astype(np.float32, copy=False)))
    runs = _runs(call, image)
    sums, areas = _pool(np.add, image.astype(np.int64), runs), _areas(runs)
    # Stored values are rounded away from zero, so signed and unsigned differ on some ties.
    return _activated(call, np.sign(sums) * ((np.abs(sums) + areas // 2) // areas))


@kernel("L2_POOL_2D")
@any_layout
def _l2_pool(call: KernelCall, image: Array) -> Array:
    return _activated(call, np.sqrt(_mean(call, np.square(image, dtype=np.float32))))


def _activated(call: KernelCall, values: Array) -> Array:
    if values.dtype.kind == "f":
        return clamp(values, call.integer("activation"))
    return clamp_quantized(values, call.integer("activation"), call.outputs[0])


def _mean(call: KernelCall, real: Array) -> Array:
    runs = _runs(call, real)
    mean: Array = _pool(np.add, real, runs) / _areas(runs).astype(np.float32)
    return mean


def _runs(call: KernelCall, image: Array) -> list[_Runs]:
    batch, height, width, channels = nhwc_output_shape(call)
    call.reserve(batch * height * max(width, image.shape[2]) * channels * _SCRATCH_BYTES)
    runs = []
    for way, size in zip(cast("tuple[Slide, Slide]", slides(call)), image.shape[1:3], strict=True):
        origins = np.arange(way.places(size), dtype=np.int64) * way.stride - way.before
        starts = np.maximum(origins, 0)
        runs.append(_Runs(starts, np.minimum(origins + way.taps, size) - starts))
    return runs


def _areas(runs: list[_Runs]) -> Array:
    return np.outer(runs[0].lengths, runs[1].lengths)[:, :, None]


def _pool(combine: np.ufunc, image: Array, runs: list[_Runs]) -> Array:
    for axis, along in enumerate(runs, 1):
        image = _pool_axis(combine, image, axis, along)
    return image


def _pool_axis(combine: np.ufunc, image: Array, axis: int, runs: _Runs) -> Array:
    """Reduce each run of one axis, looping over the runs or along them, whichever is shorter."""
    leading = (slice(None),) * axis
    longest = int(runs.lengths.max())
    if len(runs.starts) <= longest:
        parts = (image[*leading, at : at + length] for at, length in zip(*runs, strict=True))
        return np.stack([combine.reduce(part, axis) for part in parts], axis)
    pooled = image.take(runs.starts, axis)
    for step in range(1, longest):
        # Only runs at the two ends are cut short, so those that reach this far are adjacent.
        reaching = np.flatnonzero(runs.lengths > step)
        part = pooled[*leading, reaching[0] : reaching[-1] + 1]
        combine(part, image.take(runs.starts[reaching] + step, axis), out=part)
    return pooled
