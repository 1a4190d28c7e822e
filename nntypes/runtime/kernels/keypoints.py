"""HEATMAP_MAX_KEYPOINT: the peak of each heatmap, refined by a quadratic fit."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.boxes import check_order, halves
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.layout import nhwc_input
from nntypes.runtime.quantization import from_real, to_real

_LONGEST_SHIFT = 1.5


@kernel("HEATMAP_MAX_KEYPOINT")
def _heatmap_max_keypoint(call: KernelCall) -> list[Array]:
    stored, boxes = nhwc_input(call, "heatmap"), call.real("boxes")
    check_order("boxes", boxes)
    heatmaps = to_real(stored, call["heatmap"])
    count, side, _, keypoints = heatmaps.shape
    # fmax keeps a NaN from being taken for the peak.
    peaks = np.fmax(heatmaps, -np.inf).reshape(count, -1, keypoints).argmax(axis=1)
    y, x = np.divmod(peaks, side)
    mirrored = np.pad(np.arange(side), 1, "reflect")
    dy, dx = np.indices((3, 3, 1, 1), sparse=True)[:2]
    box, keypoint = np.indices(peaks.shape, sparse=True)
    patches = heatmaps[box, mirrored[y + dy], mirrored[x + dx], keypoint]
    shifts, scores = _refine(patches, 1e-3 if stored.dtype == np.float16 else 1e-5)
    shares = (np.stack([x, y], axis=-1, dtype=np.float32) + shifts + 0.5) / side
    low, high = halves(boxes[:, None])
    places = shares * (high - low) + low
    return [from_real(scores, call.outputs[0]), from_real(places, call.outputs[1])]


def _refine(patches: Array, tolerance: float) -> tuple[Array, Array]:
    """One Newton step from the middle of each `patches[y, x]`: its (x, y), and the value there.

    There is no step where the Hessian's determinant is within `tolerance` of 0.
    """
    (up_left, up, up_right), (left, middle, right), (down_left, down, down_right) = patches
    fx, fy = (right - left) / 2, (down - up) / 2
    fxx, fyy = left - 2 * middle + right, up - 2 * middle + down
    fxy = (down_right - down_left - up_right + up_left) / 4
    determinant = fxx * fyy - fxy * fxy
    flat = np.abs(determinant) < tolerance + tolerance * (fxx * fyy)
    shifts = np.stack([fxy * fy - fyy * fx, fxy * fx - fxx * fy]) / determinant
    shifts = np.where(flat, 0, shifts)
    shifts *= np.minimum(_LONGEST_SHIFT / np.abs(shifts).max(axis=0), 1)
    x, y = shifts
    value = middle + fx * x + fy * y + ((fxx * x + fxy * y) * x + (fxy * x + fyy * y) * y) / 2
    return np.stack([x, y], axis=-1), np.where(flat, middle, value)
