"""The NNAPI operations that the delegate writes for each operator that it accepts."""

from collections.abc import Callable, Sequence

from nntypes.backends.tflite import cell_recipes, composite_recipes, layer_recipes
from nntypes.backends.tflite.handed import (
    OPERAND_TYPES,
    Handed,
    Style,
    absent,
    boolean,
    integer,
    real,
    vector,
)
from nntypes.backends.tflite.handover import Handover, Unbuildable
from nntypes.backends.tflite.requirement_kinds import advice_on_type
from nntypes.backends.tflite.views import BASIC_LSTM, COMPUTED_FLOAT16, EIGHT_BITS
from nntypes.errors import Cause
from nntypes.hal.enums import LshType, MirrorMode, OperandType
from nntypes.hal.enums import OperationType as Op
from nntypes.rules import ErrorKind
from nntypes.validation.signatures.shorthand import F32, Q8, Q8_SIGNED

Recipe = Callable[[Handover], None]
_Arguments = Callable[[Handover], Sequence[Handed]]

_RENAMED = {
    **{"ARG_MAX": Op.ARGMAX, "ARG_MIN": Op.ARGMIN, "RELU_N1_TO_1": Op.RELU1, "SUM": Op.REDUCE_SUM},
    **{"REVERSE_V2": Op.REVERSE, "LEAKY_RELU": Op.PRELU},
}

HALF_PAD_VALUE = Cause(
    "half-pad-value",
    "the delegate takes the bits of a float16 pad value for the number itself",
    advice_on_type("float16"),
)
UNSHIFTED_SCALAR = Cause(
    "unshifted-scalar",
    "the delegate shifts an int8 scalar to uint8 and forgets its zero point",
    "Give the constant the shape [1].",
)


def _namesake(arguments: _Arguments) -> Recipe:
    """The recipe for an operator that becomes one operation of the same meaning."""
    return lambda h: h.emit(_RENAMED.get(h.op.name) or Op[h.op.name], arguments(h))


def _with_options(encode: Callable[[float], Handed], *names: str) -> Recipe:
    """All inputs, and then some options of one type."""
    return _namesake(lambda h: [*h.inputs(), *[encode(h.op.record.options[n]) for n in names]])


def _integer(number: float) -> Handed:
    return integer(int(number))


def _single(h: Handover, position: int) -> Handed:
    """An input of one element as a scalar, whether it is stored or computed."""
    tensor = h.op.input(position)
    is_real = tensor.type.startswith("float")
    if not tensor.is_constant:
        return h.computed_scalar(position, OperandType.FLOAT32 if is_real else OperandType.INT32)
    number = h.op.element(position)
    if tensor.type == "float16" and number:
        h.distorts.append((HALF_PAD_VALUE, tensor))
    shift = 128 * (tensor.type == "int8" and Style.SHIFTED in h.style)
    return real(number) if is_real else integer(int(number) + shift)


def _pad(h: Handover) -> None:
    data = [h.input(0), h.input(1)]
    if not h.op.has(2):
        h.emit(Op.PAD, data)
    elif (value := h.op.input(2)).type in ("float32", "float16", *EIGHT_BITS):
        h.emit(Op.PAD_V2, [*data, _single(h, 2)])
    else:
        raise h.cannot_build(value)


def _extremum_operand(h: Handover, position: int) -> Handed:
    tensor = h.op.input(position)
    if tensor.shape:
        return h.input(position)
    if tensor.type not in ("float32", "int32", *EIGHT_BITS):
        summary = f"the delegate accepts {h.op.name} with a {tensor.type} scalar, and can't copy it"
        raise Unbuildable(
            Cause(ErrorKind.BUILD, summary, "Give the constant the shape [1]."), tensor
        )
    type, scale = OPERAND_TYPES[tensor.type], tensor.scale
    if tensor.type == "int8":
        type, scale = (Q8_SIGNED if Style.SIGNED in h.style else Q8), scale or 1.0
        if type == Q8:
            # A zero point below 0 is out of uint8's range, which Android notices.
            (h.garbles if tensor.zero_point < 0 else h.distorts).append((UNSHIFTED_SCALAR, tensor))
    zero_point = max(tensor.zero_point, 0) if type == Q8 else tensor.zero_point
    return Handed(type, [1], scale, zero_point, is_stored=True)


def _slope(h: Handover) -> Handed:
    """LEAKY_RELU's alpha as PRELU takes it. A quantized one is 1, with alpha for its scale."""
    type = h.op.input(0).type
    if type == "float32":
        return Handed(F32, [1], is_stored=True)
    is_signed = type == "int8" and Style.SIGNED in h.style
    return Handed(Q8_SIGNED if is_signed else Q8, [1], h.op.number("alpha"), is_stored=True)


def _sampling(h: Handover) -> list[Handed]:
    flags = [h.op.option("align_corners"), h.op.option("half_pixel_centers")]
    is_long = any(flags) or h.op.name == "RESIZE_NEAREST_NEIGHBOR"
    return [boolean(flag) for flag in [False] * is_long + flags * any(flags)]


def _resize(h: Handover) -> list[Handed]:
    width, height = (h.op.size(h.op.output(), axis) for axis in (2, 1))
    return [h.input(0), integer(width), integer(height), *_sampling(h)]


def _projection(h: Handover) -> list[Handed]:
    kind = h.op.option("type")
    if kind == "SPARSE":
        return [*h.inputs(), absent(F32), integer(LshType.SPARSE)]
    return [*h.inputs(), integer(LshType.DENSE if kind == "DENSE" else 0)]


def _concatenation(h: Handover) -> list[Handed]:
    axis = h.op.integer("axis")
    return [*h.inputs(), integer(axis + len(h.op.input(0).shape) * (axis < 0))]


def _fill_shape(h: Handover) -> Handed:
    shape = h.op.input(0)
    return vector(shape.integers()) if shape.type == "int64" else h.input(0)


def _widen(h: Handover) -> None:
    """Stored float16 weights become a float32 constant. A computed tensor is silently skipped."""
    if h.op.widens_weights:
        h.input(0, Style.WIDENED | Style.LIFTED)


def _quantize(h: Handover) -> None:
    source = h.input(0)
    if h.op.input(0).type in EIGHT_BITS:
        source = layer_recipes.dequantized(h, source)
    h.emit(Op.QUANTIZE, [source])


_TABLE: dict[str, Recipe] = {
    "ABS CAST DEQUANTIZE EMBEDDING_LOOKUP EQUAL EXP FLOOR GREATER GREATER_EQUAL HASHTABLE_LOOKUP "
    "L2_NORMALIZATION LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC NEG "
    "NOT_EQUAL POW PRELU RELU RELU6 RELU_N1_TO_1 REVERSE_V2 RSQRT SELECT SIN SLICE "
    "SPACE_TO_BATCH_ND SQRT TANH TILE TRANSPOSE": _namesake(Handover.inputs),
    "ADD DIV MUL SUB": _namesake(lambda h: [*h.inputs(), integer(h.op.activation)]),
    "MAXIMUM MINIMUM": _namesake(lambda h: [_extremum_operand(h, 0), _extremum_operand(h, 1)]),
    "LEAKY_RELU": _namesake(lambda h: [h.input(0), _slope(h)]),
    "ELU": _namesake(lambda h: [h.input(0), real(1)]),
    "SOFTMAX": _with_options(real, "beta"),
    "LOG_SOFTMAX": _namesake(lambda h: [h.input(0), real(1), integer(-1)]),
    "LOCAL_RESPONSE_NORMALIZATION": _namesake(
        lambda h: [
            h.input(0),
            integer(h.op.integer("radius")),
            *[real(h.op.number(name)) for name in ("bias", "alpha", "beta")],
        ]
    ),
    "BATCH_MATMUL": _with_options(boolean, "adj_x", "adj_y"),
    "REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM": _namesake(
        lambda h: [h.input(0), composite_recipes.axes(h), boolean(h.op.option("keep_dims"))]
    ),
    "ARG_MAX ARG_MIN EXPAND_DIMS TOPK_V2": _namesake(lambda h: [h.input(0), _single(h, 1)]),
    "RESHAPE": _namesake(
        lambda h: [h.input(0), h.input(1) if h.op.has(1) else vector(h.op.integers("new_shape"))]
    ),
    "SQUEEZE": _namesake(lambda h: [h.input(0), vector(h.op.integers("squeeze_dims"))]),
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": _with_options(_integer, "block_size"),
    "BATCH_TO_SPACE_ND": _namesake(lambda h: [h.input(0), h.input(1)]),
    "STRIDED_SLICE": _with_options(_integer, "begin_mask", "end_mask", "shrink_axis_mask"),
    "GATHER": _namesake(
        lambda h: [h.input(0), integer(h.op.integer("axis")), h.input(1, Style.PLAIN)]
    ),
    "SPLIT": _namesake(lambda h: [h.input(1), _single(h, 0), integer(h.op.integer("num_splits"))]),
    "CONCATENATION": _namesake(_concatenation),
    "PAD PADV2": _pad,
    "MIRROR_PAD": _namesake(
        lambda h: [*h.inputs(), integer(MirrorMode(h.op.option("mode") == "SYMMETRIC"))]
    ),
    "FILL": _namesake(lambda h: [_fill_shape(h), _single(h, 1)]),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": _namesake(_resize),
    "LSH_PROJECTION": _namesake(_projection),
    "QUANTIZE": _quantize,
    COMPUTED_FLOAT16: _widen,
    "DENSIFY": lambda h: None,
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": _namesake(layer_recipes.pooling_arguments),
    "CONV_2D": layer_recipes.convolution,
    "DEPTHWISE_CONV_2D": layer_recipes.depthwise_convolution,
    "TRANSPOSE_CONV": layer_recipes.transposed_convolution,
    "FULLY_CONNECTED": layer_recipes.fully_connected,
    "COS": composite_recipes.cosine,
    "HARD_SWISH": composite_recipes.hard_swish,
    "MEAN": composite_recipes.mean,
    "PACK": composite_recipes.pack,
    "SPLIT_V": composite_recipes.uneven_split,
    "SQUARED_DIFFERENCE": composite_recipes.squared_difference,
    "UNPACK": composite_recipes.unpack,
    "RNN SVDF": cell_recipes.simple_cell,
    "UNIDIRECTIONAL_SEQUENCE_RNN": cell_recipes.sequence_rnn,
    "LSTM": cell_recipes.lstm,
    BASIC_LSTM: cell_recipes.basic_lstm,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": cell_recipes.sequence_lstm,
    "BIDIRECTIONAL_SEQUENCE_LSTM": cell_recipes.two_way_lstm,
}

RECIPES = {name: recipe for names, recipe in _TABLE.items() for name in names.split()}
"""By `SeenOperator.variant`."""
