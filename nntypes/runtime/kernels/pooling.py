"""Pooling. Padding takes no part in a result: a window is cut down to the image."""

from typing import NamedTuple

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.kernels.activations import clamp_finite, clamp_quantized
from nntypes.runtime.kernels.layout import any_layout, known_slides, nhwc_input, nhwc_output_shape
from nntypes.validation.shapes.windows import Slide

_SCRATCH_BYTES = 24  # Three arrays of int64 at once.


class _Runs(NamedTuple):
    """The part of one axis that the window covers at each of its places."""

    starts: Array
    lengths: Array


class _Windows(NamedTuple):
    """Where the windows lie."""

    rows: _Runs
    columns: _Runs

    @classmethod
    def of(cls, call: KernelCall) -> "_Windows":
        batch, height, width, channels = nhwc_output_shape(call)
        sizes = nhwc_input(call).shape[1:3]
        call.reserve(batch * height * max(width, sizes[1]) * channels * _SCRATCH_BYTES)
        return cls(*map(_runs, known_slides(call), sizes))

    def areas(self) -> Array:
        areas: Array = self.rows.lengths[:, None, None] * self.columns.lengths[:, None]
        return areas

    def reduce(self, combine: np.ufunc, image: Array) -> Array:
        return _pool_axis(combine, _pool_axis(combine, image, 1, self.rows), 2, self.columns)

    def mean(self, real: Array) -> Array:
        mean: Array = self.reduce(np.add, real) / self.areas().astype(np.float32)
        return mean


@kernel("MAX_POOL_2D")
@any_layout
def _max_pool(call: KernelCall, image: Array) -> Array:
    return _activated(call, call.cached(_Windows.of).reduce(np.maximum, image))


@kernel("AVERAGE_POOL_2D")
@any_layout
def _average_pool(call: KernelCall, image: Array) -> Array:
    windows = call.cached(_Windows.of)
    if image.dtype.kind == "f":
        return _activated(call, windows.mean(image.astype(np.float32, copy=False)))
    sums, areas = windows.reduce(np.add, image.astype(np.int64)), windows.areas()
    # Stored values are rounded away from zero, so signed and unsigned differ on some ties.
    return _activated(call, np.sign(sums) * ((np.abs(sums) + areas // 2) // areas))


@kernel("L2_POOL_2D")
@any_layout
def _l2_pool(call: KernelCall, image: Array) -> Array:
    squares = np.square(image, dtype=np.float32)
    return _activated(call, np.sqrt(call.cached(_Windows.of).mean(squares)))


def _activated(call: KernelCall, values: Array) -> Array:
    if values.dtype.kind == "f":
        return clamp_finite(values.astype(np.float32, copy=False), call.integer("activation"))
    return clamp_quantized(values, call.integer("activation"), call.outputs[0])


def _runs(way: Slide, size: int) -> _Runs:
    origins = np.arange(way.places(size), dtype=np.int64) * way.stride - way.before
    starts = np.maximum(origins, 0)
    return _Runs(starts, np.minimum(origins + way.taps, size) - starts)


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
