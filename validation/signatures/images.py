"""Signatures of the operations on batches of images, and of object detection."""

from nntypes.hal.enums import NmsKernel, Padding
from nntypes.validation.signatures import constraints as must
from nntypes.validation.signatures.shorthand import (
    ACTIVATION,
    BIAS,
    F16,
    F32,
    FLOAT,
    FLOAT_SCALAR,
    INTS,
    NCHW,
    Q8,
    Q8_CHANNEL,
    Q8_SIGNED,
    Q16,
    Q16_SYMM,
    REAL,
    REAL_SCALAR,
    TRAILING_NCHW,
    V1_2,
    V1_3,
    flag,
    integer,
    like_input,
    scalar_of,
    when_quantized,
)
from nntypes.validation.signatures.terms import ANY_RANK, Arg, OneOf, Signature, Trailing, Types

_FILTER = REAL.then({Q8: (Q8, Q8_CHANNEL), Q8_SIGNED: (Q8_SIGNED, Q8_CHANNEL)})
_SCHEME = integer("padding", Padding.VALID, Padding)
_EDGES = [integer(f"pad_{edge}", 0) for edge in ("left", "right", "top", "bottom")]
_PADDING = OneOf(implicit=[_SCHEME], explicit=_EDGES)
_STRIDES = [integer("stride_width", 1), integer("stride_height", 1)]
_DILATION = Trailing(integer("dilation_width", 1), integer("dilation_height", 1), since=V1_2)
_OUTPUT = [Arg("output", REAL)]


def _convolved(ranks: range = ANY_RANK) -> list[Arg]:
    return [Arg("input", REAL, ranks=ranks), Arg("filter", _FILTER, ranks=ranks), Arg("bias", BIAS)]


def _pooling(types: Types) -> Signature:
    window = [integer("filter_width"), integer("filter_height")]
    return Signature(
        [Arg("input", types), _PADDING, *_STRIDES, *window, ACTIVATION, TRAILING_NCHW],
        [like_input(types)],
        must.image_rank,
    )


def _resize(types: Types, layout: Arg | Trailing) -> Signature:
    factor = scalar_of(types)
    target = OneOf(
        size=[integer("output_width"), integer("output_height")],
        scale=[Arg("width_scale", factor, since=V1_2), Arg("height_scale", factor, since=V1_2)],
    )
    sampling = [
        Trailing(flag(name), since=V1_3) for name in ("align_corners", "half_pixel_centers")
    ]
    return Signature([Arg("input", types), target, layout, *sampling], [like_input(types)])


IMAGES = {
    "CONV_2D": Signature(
        [*_convolved(range(4, 5)), _PADDING, *_STRIDES, ACTIVATION, TRAILING_NCHW, _DILATION],
        _OUTPUT,
        must.filter_channels,
        must.early_filter_scale,
    ),
    "DEPTHWISE_CONV_2D": Signature(
        [
            *_convolved(),
            _PADDING,
            *_STRIDES,
            integer("depth_multiplier", 1),
            ACTIVATION,
            TRAILING_NCHW,
            _DILATION,
        ],
        _OUTPUT,
        must.filter_channels,
        must.early_filter_scale,
    ),
    "GROUPED_CONV_2D": Signature(
        [*_convolved(), _PADDING, *_STRIDES, integer("groups"), ACTIVATION, NCHW],
        _OUTPUT,
        must.filter_channels,
    ),
    "TRANSPOSE_CONV_2D": Signature(
        [
            *_convolved(),
            OneOf(implicit=[Arg("output_shape", INTS), _SCHEME], explicit=_EDGES),
            *_STRIDES,
            ACTIVATION,
            NCHW,
        ],
        _OUTPUT,
        must.filter_channels,
    ),
    "AVERAGE_POOL_2D MAX_POOL_2D": _pooling(REAL),
    "L2_POOL_2D": _pooling(FLOAT),
    "RESIZE_BILINEAR": _resize(Types(F32, F16, Q8_SIGNED, later={Q8: V1_2}), TRAILING_NCHW),
    "RESIZE_NEAREST_NEIGHBOR": _resize(REAL, NCHW),
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": Signature(
        [Arg("input", REAL), integer("block_size"), TRAILING_NCHW], [like_input(REAL)]
    ),
    "BATCH_TO_SPACE_ND": Signature(
        [Arg("input", REAL), Arg("block_shape", INTS), TRAILING_NCHW], [like_input(REAL)]
    ),
    "SPACE_TO_BATCH_ND": Signature(
        [Arg("input", REAL), Arg("block_shape", INTS), Arg("paddings", INTS), TRAILING_NCHW],
        [like_input(REAL)],
        must.early_zero_point,
    ),
    "INSTANCE_NORMALIZATION": Signature(
        [
            Arg("input", FLOAT),
            Arg("gamma", FLOAT_SCALAR, 1.0),
            Arg("beta", FLOAT_SCALAR, 0.0),
            Arg("epsilon", FLOAT_SCALAR),
            NCHW,
        ],
        [Arg("output", FLOAT)],
    ),
}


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

DETECTION = {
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
