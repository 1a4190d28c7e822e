"""Signatures of the object-detection operations."""

from nntypes.hal.enums import NmsKernel
from nntypes.validation.signatures.shorthand import (
    F16,
    F32,
    FLOAT,
    FLOAT_SCALAR,
    INTS,
    NCHW,
    Q8,
    Q8_SIGNED,
    Q16,
    Q16_SYMM,
    REAL,
    REAL_SCALAR,
    flag,
    integer,
    like_input,
    when_quantized,
)
from nntypes.validation.signatures.terms import Arg, Signature, Types

# Quantized coordinates count eighths of a pixel.
PIXEL_EIGHTHS = (0.125, 0)

_BOXES = when_quantized(REAL, Q16)
_BARE_BOXES = Types(F32, F16, Q16)
_BATCHES = Arg("batches", INTS)
_OUTPUT_BATCHES = Arg("output_batches", INTS)
_OUTPUT_SCORES = Arg("output_scores", REAL)
_OUTPUT_BOXES = Arg("output_boxes", _BOXES, quantization=PIXEL_EIGHTHS)


def _reals(*names: str, types: Types = REAL_SCALAR) -> list[Arg]:
    return [Arg(name, types) for name in names]


_REGIONS = [
    Arg("input", REAL),
    Arg("boxes", _BOXES),
    _BATCHES,
    integer("output_height"),
    integer("output_width"),
    *_reals("height_stride", "width_stride"),
]

TABLE = {
    "ROI_POOLING": Signature([*_REGIONS, NCHW], [like_input(REAL)]),
    "ROI_ALIGN": Signature(
        [*_REGIONS, integer("height_samples", 0), integer("width_samples", 0), NCHW],
        [Arg("output", REAL)],
    ),
    "HEATMAP_MAX_KEYPOINT": Signature(
        [Arg("heatmap", REAL), Arg("boxes", _BOXES), NCHW],
        [_OUTPUT_SCORES, _OUTPUT_BOXES._replace(name="output_keypoints")],
    ),
    "AXIS_ALIGNED_BBOX_TRANSFORM": Signature(
        [
            Arg("boxes", _BARE_BOXES),
            Arg("deltas", _BARE_BOXES.then({Q16: (Q8, Q8_SIGNED)})),
            _BATCHES,
            Arg("image_sizes", _BARE_BOXES),
        ],
        [_OUTPUT_BOXES._replace(types=_BARE_BOXES)],
    ),
    "BOX_WITH_NMS_LIMIT": Signature(
        [
            Arg("scores", REAL),
            Arg("boxes", _BOXES),
            _BATCHES,
            *_reals("score_threshold"),
            integer("max_detections"),
            integer("kernel", NmsKernel.HARD, NmsKernel),
            *_reals("iou_threshold", "sigma", "nms_score_threshold"),
        ],
        [
            like_input(REAL, "output_scores"),
            _OUTPUT_BOXES,
            Arg("output_classes", INTS),
            _OUTPUT_BATCHES,
        ],
    ),
    "GENERATE_PROPOSALS": Signature(
        [
            Arg("scores", REAL),
            Arg("deltas", REAL),
            Arg("anchors", when_quantized(REAL, Q16_SYMM)),
            Arg("image_sizes", _BOXES),
            *_reals("height_stride", "width_stride"),
            integer("pre_nms_limit"),
            integer("post_nms_limit"),
            *_reals("iou_threshold", "min_size"),
            NCHW,
        ],
        [like_input(REAL, "output_scores"), _OUTPUT_BOXES, _OUTPUT_BATCHES],
    ),
    "DETECTION_POSTPROCESSING": Signature(
        [
            *_reals("scores", "deltas", "anchors", types=FLOAT),
            *_reals("scale_y", "scale_x", "scale_height", "scale_width", types=FLOAT_SCALAR),
            flag("regular_nms"),
            integer("max_detections"),
            integer("max_classes_per_detection"),
            integer("max_detections_per_class"),
            *_reals("score_threshold", "iou_threshold", types=FLOAT_SCALAR),
            flag("background_in_labels"),
        ],
        [
            *_reals("output_scores", "output_boxes", types=FLOAT),
            Arg("output_classes", INTS),
            Arg("output_counts", INTS),
        ],
    ),
}
