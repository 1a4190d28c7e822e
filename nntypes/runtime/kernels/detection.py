"""Object detection: box transforms, non-maximum suppression and keypoints.

A box is `[x1, y1, x2, y2]` along the last axis.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nntypes.hal.enums import NmsKernel
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.kernels.layout import nhwc_input
from nntypes.runtime.quantization import from_real, to_real
from nntypes.validation.shapes.call import ShapeError
from nntypes.validation.shapes.detection import CORNERS

_Penalty = Callable[[Array, Array], tuple[Array, Array]]
"""From scores and overlaps with the box just chosen: the new scores, and which boxes stay."""

_LONGEST_SHIFT = 1.5


@kernel("AXIS_ALIGNED_BBOX_TRANSFORM")
def _bbox_transform(call: KernelCall) -> Array:
    boxes, image_sizes = call.real("boxes"), call.real("image_sizes")
    batches = checked_batches(call, len(image_sizes))
    check_order("boxes", boxes)
    deltas = call.real("deltas").reshape(len(boxes), -1, CORNERS)
    result = _transform(boxes[:, None], deltas, image_sizes[batches, None])
    return from_real(result.reshape(call.output_shape()), call.outputs[0])


def halves(boxes: Array) -> tuple[Array, Array]:
    """The first two and the last two of each four numbers: for a box, its corners."""
    return boxes[..., :2], boxes[..., 2:]


def _around(centers: Array, extents: Array) -> Array:
    """The boxes that have these centers and extents."""
    return np.concatenate([centers - extents / 2, centers + extents / 2], axis=-1)


def _transform(boxes: Array, deltas: Array, image_sizes: Array) -> Array:
    """Boxes moved by `[dx, dy, log dw, log dh]`, and cut to images of `[height, width]`."""
    (low, high), (shifts, growth) = halves(boxes), halves(deltas)
    extents = high - low
    moved = _around((low + high) / 2 + shifts * extents, np.exp(growth) * extents)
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


class _Detections(NamedTuple):
    rows: Array
    classes: Array
    scores: Array

    def take(self, positions: Array) -> "_Detections":
        return _Detections(*(field[positions] for field in self))

    @staticmethod
    def join(parts: "list[_Detections]") -> "_Detections":
        return _Detections(*map(np.concatenate, zip(*parts, strict=True)))


@kernel("BOX_WITH_NMS_LIMIT")
def _box_with_nms_limit(call: KernelCall) -> list[Array]:
    scores, batches = call.real("scores"), call.array("batches")
    boxes = call.real("boxes").reshape(*scores.shape, CORNERS)
    limit, penalty = call.integer("max_detections"), _soft_nms(call)
    # Each run of equal indexes is one image.
    starts = np.flatnonzero(batches[1:] != batches[:-1]) + 1
    parts = []
    for start, end in pairwise([0, *starts.tolist(), len(batches)]):
        # Android checks only as many of an image's boxes as it has rows.
        check_order("boxes", boxes[start:end].reshape(-1, CORNERS)[: end - start])
        found = _each_class(call, boxes[start:end], scores[start:end], penalty, limit)
        found = found.take(_best(found.scores, limit))
        found = found.take(np.argsort(found.classes, kind="stable"))
        parts.append(found._replace(rows=found.rows + start))
    rows, classes, kept_scores = _Detections.join(parts)
    kept_boxes = call.array("boxes").reshape(boxes.shape)[rows, classes]
    return [from_real(kept_scores, call.outputs[0]), kept_boxes, classes, batches[rows]]


@kernel("GENERATE_PROPOSALS")
def _generate_proposals(call: KernelCall) -> list[Array]:
    all_scores = to_real(nhwc_input(call, "scores"), call["scores"])
    all_deltas = to_real(nhwc_input(call, "deltas"), call["deltas"])
    anchors = _spread_anchors(call, *all_scores.shape[1:3])
    check_order("anchors", anchors)
    before, after = call.integer("pre_nms_limit"), call.integer("post_nms_limit")
    parts = []
    for batch, image_size in enumerate(call.real("image_sizes")):
        scores, deltas = all_scores[batch].ravel(), all_deltas[batch].reshape(-1, CORNERS)
        best = _best(scores, before if before > 0 else -1)
        boxes = _transform(anchors[best], deltas[best], image_size)
        low, high = halves(boxes)
        extents = high - low
        fit = (extents > call.number("min_size")) & (low + extents / 2 < image_size[::-1])
        kept, kept_scores = _suppress(boxes, scores[best], fit.all(axis=1), _hard_nms(call), after)
        parts.append((kept_scores, boxes[kept], np.full(len(kept), batch)))
    scores, boxes, batches = map(np.concatenate, zip(*parts, strict=True))
    return [from_real(scores, call.outputs[0]), from_real(boxes, call.outputs[1]), batches]


@kernel("DETECTION_POSTPROCESSING")
def _detection_postprocessing(call: KernelCall) -> list[Array]:
    all_boxes = _decode(call)
    choose = _regular_nms if call.flag("regular_nms") else _fast_nms
    first_label = 0 if call.flag("background_in_labels") else 1
    scores, boxes = (np.zeros(call.output_shape(i), call.array("scores").dtype) for i in (0, 1))
    labels, counts = (np.zeros(call.output_shape(i), np.int32) for i in (2, 3))
    for batch, image_scores in enumerate(call.real("scores")):
        found = choose(call, all_boxes[batch], image_scores)
        counts[batch] = count = len(found.rows)
        scores[batch, :count] = found.scores
        boxes[batch, :count] = all_boxes[batch, found.rows]
        labels[batch, :count] = found.classes - first_label
    return [scores, boxes, labels, counts]


def _suppress(
    boxes: Array, scores: Array, eligible: Array, penalty: _Penalty, limit: int
) -> tuple[Array, Array]:
    """The indexes and final scores of up to `limit` boxes, or of any number if it is negative.

    The best box that is left is chosen, the first of equals, and the others pay for overlapping it.
    """
    left = np.flatnonzero(eligible)
    scores, boxes = scores[left], boxes[left]
    chosen: list[int] = []
    final_scores = []
    while left.size and len(chosen) != limit:
        best = scores.argmax()
        chosen.append(left[best])
        final_scores.append(scores[best])
        scores, stays = penalty(scores, _overlaps(boxes, boxes[best]))
        stays[best] = False
        left, scores, boxes = left[stays], scores[stays], boxes[stays]
    return np.array(chosen, np.intp), np.array(final_scores, np.float32)


def _overlaps(boxes: Array, box: Array) -> Array:
    """Each box's intersection with one box, over their union."""
    (lows, highs), (low, high) = halves(boxes), halves(box)
    shared = _area(np.maximum(np.minimum(highs, high) - np.maximum(lows, low), 0))
    ratios: Array = shared / (_area(highs - lows) + _area(high - low) - shared)
    return ratios


def _area(extents: Array) -> Array:
    area: Array = extents[..., 0] * extents[..., 1]
    return area


def _hard_nms(call: KernelCall) -> _Penalty:
    """Drop a box that overlaps too much. Two empty boxes, whose overlap is NaN, don't."""
    threshold = call.number("iou_threshold")
    return lambda scores, overlaps: (scores, ~(overlaps >= threshold))


def _soft_nms(call: KernelCall) -> _Penalty:
    """Lower a box's score, and drop it once that is too low. Even HARD only makes it 0."""
    kind, sigma = call.integer("kernel"), call.number("sigma")
    threshold, floor = call.number("iou_threshold"), call.number("nms_score_threshold")

    def penalty(scores: Array, overlaps: Array) -> tuple[Array, Array]:
        if kind == NmsKernel.GAUSSIAN:
            lowered = scores * np.exp(-overlaps * overlaps / sigma)
        else:
            factors = 1 - overlaps if kind == NmsKernel.LINEAR else 0
            lowered = np.where(overlaps < threshold, scores, scores * factors)
        return lowered, ~(lowered < floor)

    return penalty


def _each_class(
    call: KernelCall, boxes: Array, scores: Array, penalty: _Penalty, limit: int
) -> _Detections:
    """Suppression within each class but the background, where a box is `boxes[row, class]`."""
    eligible = scores > call.number("score_threshold")
    parts = []
    for label in range(1, scores.shape[1]):
        rows, kept = _suppress(
            boxes[:, label], scores[:, label], eligible[:, label], penalty, limit
        )
        parts.append(_Detections(rows, np.full(len(rows), label), kept))
    return _Detections.join(parts)


def _regular_nms(call: KernelCall, boxes: Array, scores: Array) -> _Detections:
    shared = np.broadcast_to(boxes[:, None], (*scores.shape, CORNERS))
    found = _each_class(
        call, shared, scores, _hard_nms(call), call.integer("max_detections_per_class")
    )
    return found.take(_best(found.scores, call.integer("max_detections")))


def _fast_nms(call: KernelCall, boxes: Array, scores: Array) -> _Detections:
    """One suppression by each box's best score, and then the best classes of each box kept."""
    best = scores[:, 1:].max(axis=1)
    eligible = best > call.number("score_threshold")
    kept, _ = _suppress(boxes, best, eligible, _hard_nms(call), call.integer("max_detections"))
    ranked = _best(scores[kept, 1:], call.integer("max_classes_per_detection")) + 1
    rows, classes = kept.repeat(ranked.shape[1]), ranked.ravel()
    return _Detections(rows, classes, scores[rows, classes])


def _best(scores: Array, limit: int) -> Array:
    """Where the `limit` highest scores are along the last axis, best first. Negative means all."""
    return np.argsort(-scores, kind="stable")[..., : None if limit < 0 else limit]


def _spread_anchors(call: KernelCall, height: int, width: int) -> Array:
    """Every anchor at every place of the feature map, in the order of NHWC scores."""
    rows, columns = np.indices((height, width, 1), np.float32)[:2]
    x, y = columns * call.number("width_stride"), rows * call.number("height_stride")
    spread: Array = np.stack([x, y, x, y], axis=-1) + call.real("anchors")
    return spread.reshape(-1, CORNERS)


def _decode(call: KernelCall) -> Array:
    """Each image's boxes as `[y1, x1, y2, x2]`, from anchors that are `[y, x, height, width]`."""
    centers, extents = halves(call.real("anchors"))
    shifts, growth = halves(call.real("deltas")[..., :CORNERS])
    scales = [call.number(f"scale_{name}") for name in ("y", "x", "height", "width")]
    shift_scales, growth_scales = halves(np.array(scales, np.float32))
    return _around(
        centers + extents * shifts / shift_scales, extents * np.exp(growth / growth_scales)
    )


@kernel("HEATMAP_MAX_KEYPOINT")
def _heatmap_max_keypoint(call: KernelCall) -> list[Array]:
    """The peak of each heatmap, refined by a quadratic fit."""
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
