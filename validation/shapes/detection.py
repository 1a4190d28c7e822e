"""Shape rules of the object-detection operations."""

from collections.abc import Sequence

from nntypes.hal.enums import OperandType
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes, shape_rule
from nntypes.validation.shapes.layout import any_layout, from_nhwc
from nntypes.validation.shapes.sizes import (
    NamedSizes,
    at_least,
    describe,
    not_empty,
    not_negative,
    positive,
    product,
    quantized_as,
)
from nntypes.validation.signatures.images import PIXEL_EIGHTHS

CORNERS = 4
"""How many numbers describe a box, or a change to one."""


@shape_rule("ROI_POOLING")
@any_layout
def _roi_pooling(call: AnyCall, nchw: bool) -> Sequence[Sizes]:
    not_empty(call)
    return [_regions(call, nchw)]


@shape_rule("ROI_ALIGN")
@any_layout
def _roi_align(call: AnyCall, nchw: bool) -> Sequence[Sizes]:
    not_empty(call, "input")
    at_least(call, "height_samples", 0)
    at_least(call, "width_samples", 0)
    return [_regions(call, nchw)]


@shape_rule("HEATMAP_MAX_KEYPOINT")
@any_layout
def _heatmap_max_keypoint(call: AnyCall, nchw: bool) -> Sequence[Sizes]:
    not_empty(call)
    sizes = NamedSizes(call)
    sizes.fit("heatmap", *from_nhwc(["boxes", "side", "side", "keypoints"], nchw))
    _large_enough(call, "heatmap", "height and width", sizes["side"], 2)
    sizes.fit("boxes", "boxes", CORNERS)
    _in_eighths(call, "boxes")
    return [sizes.shape("boxes", "keypoints"), sizes.shape("boxes", "keypoints", 2)]


@shape_rule("AXIS_ALIGNED_BBOX_TRANSFORM")
def _bbox_transform(call: AnyCall) -> Sequence[Shape]:
    sizes = NamedSizes(call)
    sizes.fit("boxes", "boxes", CORNERS)
    sizes.fit("deltas", "boxes", "columns")
    _groups(call, "deltas", sizes["columns"], "class", least=1)
    sizes.fit("batches", "boxes")
    sizes.fit("image_sizes", None, 2)
    not_empty(call, "image_sizes")
    _in_eighths(call, "boxes", "image_sizes")
    return [sizes.shape("boxes", "columns")]


@shape_rule("BOX_WITH_NMS_LIMIT")
def _box_with_nms_limit(call: AnyCall) -> Sequence[Shape]:
    sizes = NamedSizes(call)
    sizes.fit("scores", "boxes", "classes")
    _has_foreground(sizes)
    sizes["columns"] = product([CORNERS, sizes["classes"]])
    sizes.fit("boxes", "boxes", "columns")
    _groups(call, "boxes", sizes["columns"], "class", least=2)
    sizes.fit("batches", "boxes")
    _in_eighths(call, "boxes")
    kept = 0 if sizes["boxes"] == 0 else None
    return [(kept,), (kept, CORNERS), (kept,), (kept,)]


@shape_rule("GENERATE_PROPOSALS")
@any_layout
def _generate_proposals(call: AnyCall, nchw: bool) -> Sequence[Sizes]:
    not_empty(call)
    sizes = NamedSizes(call)
    sizes.fit("scores", *from_nhwc(["batch", "height", "width", "anchors"], nchw))
    sizes.fit("anchors", "anchors", CORNERS)
    sizes["depth"] = product([CORNERS, sizes["anchors"]])
    sizes.fit("deltas", *from_nhwc(["batch", "height", "width", "depth"], nchw))
    _groups(call, "deltas", sizes["depth"], "anchor", least=1)
    sizes.fit("image_sizes", "batch", 2)
    # Beside signed scores Android takes coordinates of any scale.
    if call["scores"].type == OperandType.TENSOR_QUANT8_ASYMM:
        _in_eighths(call, "anchors", "image_sizes")
    return [(None,), (None, CORNERS), (None,)]


@shape_rule("DETECTION_POSTPROCESSING")
def _detection_postprocessing(call: AnyCall) -> Sequence[Shape]:
    not_empty(call)
    sizes = NamedSizes(call)
    sizes.fit("scores", "batch", "anchors", "classes")
    _has_foreground(sizes)
    sizes.fit("deltas", "batch", "anchors", "encoding")
    _large_enough(call, "deltas", "last size", sizes["encoding"], CORNERS)
    sizes.fit("anchors", "anchors", CORNERS)
    positive(call, "scale_y", "scale_x", "scale_height", "scale_width")
    not_negative(call, "score_threshold", "iou_threshold")
    if regular := call.flag("regular_nms"):
        at_least(call, "max_detections_per_class", 1)
        labels: Size = 1
    elif regular is None:
        labels = 1 if call.integer("max_classes_per_detection") == 1 else None
    else:
        labels = at_least(call, "max_classes_per_detection", 1)
    found = sizes.shape("batch", product([at_least(call, "max_detections", 1), labels]))
    return [found, (*found, CORNERS), found, sizes.shape("batch")]


def _regions(call: AnyCall, nchw: bool) -> Sizes:
    sizes = NamedSizes(call)
    sizes.fit("input", *from_nhwc([None, None, None, "channels"], nchw))
    sizes.fit("boxes", "boxes", CORNERS)
    sizes.fit("batches", "boxes")
    _in_eighths(call, "boxes")
    positive(call, "height_stride", "width_stride")
    height, width = at_least(call, "output_height", 1), at_least(call, "output_width", 1)
    return from_nhwc(sizes.shape("boxes", height, width, "channels"), nchw)


def _in_eighths(call: AnyCall, *names: str) -> None:
    for name in names:
        if call[name].type not in (OperandType.TENSOR_FLOAT32, OperandType.TENSOR_FLOAT16):
            quantized_as(call, name, *PIXEL_EIGHTHS)


def _has_foreground(sizes: NamedSizes) -> None:
    what = "number of classes, with the background,"
    _large_enough(sizes.call, "scores", what, sizes["classes"], 2)


def _large_enough(call: AnyCall, name: str, what: str, size: Size, least: int) -> None:
    if size is not None and size < least:
        raise ShapeError(
            name, f"is {describe(call.shape(name))}; its {what} must be {least} or more"
        )


def _groups(call: AnyCall, name: str, size: Size, owner: str, *, least: int) -> None:
    """A size must hold a box's numbers for each class or anchor."""
    if size is not None and (size % CORNERS or size < least * CORNERS):
        raise ShapeError(
            name,
            f"is {describe(call.shape(name))}; it must have {CORNERS} numbers for each {owner}, "
            f"and {least * CORNERS} or more in all",
        )
