"""Signatures of the operations on batches of images, which all have a layout."""

from nntypes.hal.enums import Padding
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
    REAL,
    TRAILING_NCHW,
    V1_2,
    V1_3,
    flag,
    integer,
    like_input,
    scalar_of,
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


TABLE = {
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
