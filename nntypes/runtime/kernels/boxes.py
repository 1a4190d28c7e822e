"""Boxes as `[x1, y1, x2, y2]` along the last axis: checking them, and moving them."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.quantization import from_real
from nntypes.validation.shapes.call import ShapeError
from nntypes.validation.shapes.detection import CORNERS


@kernel("AXIS_ALIGNED_BBOX_TRANSFORM")
def _bbox_transform(call: KernelCall) -> Array:
    boxes, image_sizes = call.real("boxes"), call.real("image_sizes")
    batches = checked_batches(call, len(image_sizes))
    check_order("boxes", boxes)
    deltas = call.real("deltas").reshape(len(boxes), -1, CORNERS)
    result = transform(boxes[:, None], deltas, image_sizes[batches, None])
    return from_real(result.reshape(call.output_shape()), call.outputs[0])


def halves(boxes: Array) -> tuple[Array, Array]:
    """The first two and the last two of each four numbers: for a box, its corners."""
    return boxes[..., :2], boxes[..., 2:]


def around(centers: Array, extents: Array) -> Array:
    """The boxes that have these centers and extents."""
    return np.concatenate([centers - extents / 2, centers + extents / 2], axis=-1)


def transform(boxes: Array, deltas: Array, image_sizes: Array) -> Array:
    """Boxes moved by `[dx, dy, log dw, log dh]`, and cut to images of `[height, width]`."""
    (low, high), (shifts, growth) = halves(boxes), halves(deltas)
    extents = high - low
    moved = around((low + high) / 2 + shifts * extents, np.exp(growth) * extents)
    within: Array = np.minimum(np.maximum(moved, 0), np.tile(image_sizes[..., ::-1], 2))
    return within


def check_boxes(name: str, boxes: Array, passes: Array, requirement: str) -> None:
    """Fail at the first box that does not pass in every coordinate."""
    if not passes.all():
        box = ", ".join(f"{value:g}" for value in boxes[passes.all(axis=1).argmin()].tolist())
        raise ShapeError(name, f"holds the box [{box}]; {requirement}")


def check_order(name: str, boxes: Array) -> None:
    """Fail if a box is inverted."""
    low, high = halves(boxes)
    check_boxes(name, boxes, low <= high, "[x1, y1, x2, y2] must have x1 <= x2 and y1 <= y2")


def checked_batches(call: KernelCall, images: int) -> Array:
    """The index of each box's image, which must be in range."""
    batches = call.array("batches")
    if (wrong := batches[(batches < 0) | (batches >= images)]).size:
        raise ShapeError("batches", f"holds {wrong[0]}; an index must be from 0 to {images - 1}")
    return batches
