import re

import numpy as np
import pytest

import nntypes
from tests.support import rule_checks
from tests.support.operations import inferred_shapes, tensor

HEATMAP, TRANSFORM = "HEATMAP_MAX_KEYPOINT", "AXIS_ALIGNED_BBOX_TRANSFORM"
NMS, PROPOSALS, POSTPROCESS = "BOX_WITH_NMS_LIMIT", "GENERATE_PROPOSALS", "DETECTION_POSTPROCESSING"


def floats(*shape):
    return tensor("TENSOR_FLOAT32", shape)


def ones(*shape):
    return np.ones(shape, np.float32)


def unsigned(bits, scale, *shape):
    return tensor(f"TENSOR_QUANT{bits}_ASYMM", shape, scale)


STRIDES = {"height_stride": 1, "width_stride": 1}
BOXES = {"boxes": ones(3, 4), "batches": [0, 0, 0]}
REGIONS = {"input": ones(2, 5, 6, 7), "output_height": 8, "output_width": 9} | BOXES | STRIDES
THRESHOLDS = {"score_threshold": 0, "iou_threshold": 0.5, "max_detections": 5}
ARGUMENTS = {
    "ROI_POOLING": REGIONS,
    "ROI_ALIGN": REGIONS | {"nchw": True},
    HEATMAP: {"heatmap": ones(3, 5, 5, 7), "boxes": ones(3, 4)},
    TRANSFORM: BOXES | {"deltas": ones(3, 8), "image_sizes": ones(1, 2)},
    NMS: BOXES
    | THRESHOLDS
    | {"scores": ones(3, 2), "boxes": ones(3, 8), "sigma": 1, "nms_score_threshold": 0},
    PROPOSALS: STRIDES
    | {"scores": ones(1, 5, 6, 2), "deltas": ones(1, 5, 6, 8), "anchors": ones(2, 4)}
    | {"image_sizes": ones(1, 2), "pre_nms_limit": 0, "post_nms_limit": 3}
    | {"iou_threshold": 0.5, "min_size": 0},
    POSTPROCESS: THRESHOLDS
    | {"scores": ones(2, 6, 3), "deltas": ones(2, 6, 4), "anchors": ones(6, 4)}
    | {f"scale_{name}": 1 for name in ("y", "x", "height", "width")}
    | {"max_classes_per_detection": 2, "max_detections_per_class": 0},
}
SHAPES = {
    "ROI_POOLING": [(3, 8, 9, 7)],
    "ROI_ALIGN": [(3, 5, 8, 9)],
    HEATMAP: [(3, 7), (3, 7, 2)],
    TRANSFORM: [(3, 8)],
    NMS: [(None,), (None, 4), (None,), (None,)],
    PROPOSALS: [(None,), (None, 4), (None,)],
    POSTPROCESS: [(2, 10), (2, 10, 4), (2, 10), (2,)],
}
EITHER = tensor("BOOL", ())


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(name):
    assert inferred_shapes(name, **ARGUMENTS[name]) == SHAPES[name]
    rule_checks.assert_knowing_less_is_no_fault(name, ARGUMENTS[name])
    rule_checks.assert_no_shape_crashes_the_kernel(name, ARGUMENTS[name])


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        (
            "ROI_POOLING",
            {"input": tensor("TENSOR_FLOAT32"), "boxes": floats(None, 4)},
            (3, 8, 9, None),
        ),
        ("ROI_POOLING", {"output_width": tensor("INT32", ())}, (3, 8, None, 7)),
        ("ROI_ALIGN", {"nchw": EITHER, "output_width": 8}, (3, None, 8, None)),
        (HEATMAP, {"nchw": EITHER}, (3, 7)),
        (POSTPROCESS, {"regular_nms": True, "max_detections_per_class": 9}, (2, 5)),
        (POSTPROCESS, {"regular_nms": EITHER}, (2, None)),
        (POSTPROCESS, {"regular_nms": EITHER, "max_classes_per_detection": 1}, (2, 5)),
    ],
)
def test_the_first_output(name, changes, expected):
    assert inferred_shapes(name, **ARGUMENTS[name] | changes)[0] == expected


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("ROI_POOLING", {"input": floats(5, 6, 7)}, "is [5, 6, 7]; it must be [?, ?, ?, ?]"),
        ("ROI_POOLING", {"boxes": floats(3, 5)}, "boxes is [3, 5]; it must be [?, 4]"),
        ("ROI_POOLING", {"batches": [0]}, "batches is [1]; it must be [3]"),
        ("ROI_POOLING", {"output_height": 0}, "output_height is 0; it must be 1 or more"),
        ("ROI_ALIGN", {"width_stride": 0}, "width_stride is 0; it must be above 0"),
        ("ROI_ALIGN", {"height_stride": float("nan")}, "height_stride is nan"),
        ("ROI_ALIGN", {"width_samples": -1}, "width_samples is -1; it must be 0 or more"),
        (
            "ROI_ALIGN",
            {"input": unsigned(8, 1, 2, 5, 6, 7), "boxes": unsigned(16, 0.25, 3, 4)},
            "boxes has the scale 0.25 and zero point 0; it must have 0.125 and 0",
        ),
        (HEATMAP, {"nchw": True}, "heatmap is [3, 5, 5, 7]; it must be [3, 5, 5, 5]"),
        (HEATMAP, {"heatmap": floats(3, 4, 5, 6), "nchw": EITHER}, "it must be [3, 4, 4, 6]"),
        (HEATMAP, {"heatmap": floats(3, 1, 1, 7)}, "its height and width must be 2 or more"),
        (HEATMAP, {"boxes": floats(2, 4)}, "it must be [3, 4]"),
        (TRANSFORM, {"deltas": floats(3, 6)}, "it must have 4 numbers for each class"),
        (TRANSFORM, {"deltas": floats(2, 8)}, "it must be [3, ?]"),
        (TRANSFORM, {"image_sizes": floats(1, 3)}, "it must be [?, 2]"),
        (
            NMS,
            {"scores": floats(3, 1)},
            "number of classes, with the background, must be 2 or more",
        ),
        (NMS, {"boxes": floats(3, 4)}, "it must be [3, 8]"),
        (NMS, {"scores": floats(3, None), "boxes": floats(3, 4)}, "and 8 or more in all"),
        (NMS, {"kernel": 3}, "kernel is 3"),
        (PROPOSALS, {"deltas": floats(1, 5, 6, 4)}, "it must be [1, 5, 6, 8]"),
        (PROPOSALS, {"nchw": True}, "anchors is [2, 4]; it must be [5, 4]"),
        (PROPOSALS, {"image_sizes": floats(2, 2)}, "it must be [1, 2]"),
        (POSTPROCESS, {"deltas": floats(2, 6, 3)}, "its last size must be 4 or more"),
        (POSTPROCESS, {"anchors": floats(5, 4)}, "it must be [6, 4]"),
        (POSTPROCESS, {"scale_x": 0}, "scale_x is 0; it must be above 0"),
        (POSTPROCESS, {"iou_threshold": -1}, "iou_threshold is -1; it must be 0 or more"),
        (POSTPROCESS, {"max_detections": 0}, "max_detections is 0"),
        (POSTPROCESS, {"max_classes_per_detection": 0}, "max_classes_per_detection is 0"),
        (POSTPROCESS, {"regular_nms": True}, "max_detections_per_class is 0"),
    ],
)
def test_faults(name, changes, message):
    with pytest.raises(nntypes.BuildError, match=re.escape(message)):
        inferred_shapes(name, **ARGUMENTS[name] | changes)
