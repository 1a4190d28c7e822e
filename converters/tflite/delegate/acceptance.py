"""Which operators the delegate accepts: one list of requirements for each.

A list is in the order in which the delegate logs its failures.
"""

from collections.abc import Sequence
from dataclasses import replace

from nntypes._plumbing.wording import series
from nntypes.converters.tflite.delegate import conditions as when
from nntypes.converters.tflite.delegate.conditions import where, where_output
from nntypes.converters.tflite.delegate.kinds import FailureType as F
from nntypes.converters.tflite.delegate.requirements import (
    NewestVersion,
    Refuses,
    Requirement,
    TakesTypes,
    advice_on_type,
)
from nntypes.converters.tflite.delegate.views import (
    BASIC_LSTM,
    COMPUTED_FLOAT16,
    EIGHT_BITS,
)
from nntypes.hal.versions import HalVersion

_V1_0, _V1_1, _V1_2, _V1_3 = HalVersion.V1_0, HalVersion.V1_1, HalVersion.V1_2, HalVersion.V1_3
_LEVEL_6, _LEVEL_7 = HalVersion.AIDL_2, HalVersion.AIDL_3

FIXED_SIZES = "Export with a fixed size for every input, the batch included."
_RANK_4 = "Keep its tensors at rank 4 or below."
AVOID = "Write it with other operators, or leave it at an end of the model."
_OWN_ACTIVATION = "Make the activation an operator of its own."
ALL_OR_NOTHING = "Quantize the activations too, or nothing."
_CONVERT_AGAIN = "Convert the model again with a current converter."


def _of(*names: str, **later: HalVersion) -> dict[str, HalVersion]:
    return dict.fromkeys(names, _V1_0) | later


_FLOAT = _of("float32")
_REAL = _of("float32", *EIGHT_BITS)
_NUMBER = _REAL | _of("int32")
_HALF = _of("float16")
_INT32 = _of("int32")


def _refuses(
    failure: F | None,
    what: str,
    test: when.Condition,
    advice: str,
    until: HalVersion | None = None,
    since: HalVersion = _V1_0,
) -> Refuses:
    return Refuses(what, test, advice, failure=failure, since=since, until=until)


def _since(release: HalVersion, failure: F | None = F.ANDROID_VERSION) -> Refuses:
    return _refuses(failure, "", lambda op: True, AVOID, release)


def _output(types: dict[str, HalVersion]) -> TakesTypes:
    return TakesTypes(types, role="output", failure=F.OUTPUT_TYPE)


def _up_to_rank_4(*positions: int, failure: F = F.OPERAND_RANK) -> Refuses:
    return _refuses(failure, "above rank 4", where(lambda t: len(t.shape) > 4, *positions), _RANK_4)


def _stored(role: str, *positions: int) -> Refuses:
    test = where(when.is_computed, *positions)
    return _refuses(F.CONSTANT_SHAPE, f"with computed {role}", test, FIXED_SIZES)


def _stored_int32(role: str, position: int) -> Refuses:
    what, test = f"whose {role} is no int32 constant", where(when.is_no_int32_constant, position)
    return _refuses(F.INPUT_TYPE, what, test, f"Give the {role} as a plain number.")


def _rank_in(ranks: Sequence[int], failure: F, until: HalVersion | None = None) -> Refuses:
    what = f"of a rank other than {series(ranks)}"
    test = where(lambda t: len(t.shape) not in ranks)
    return _refuses(failure, what, test, "Reshape its input to rank 4.", until)


def _not_hybrid(until: HalVersion | None) -> Refuses:
    what = "with 8-bit weights and a float32 input"
    return _refuses(F.HYBRID_OPERATOR, what, when.hybrid_weights, ALL_OR_NOTHING, until)


def _value(what: str, test: when.Condition, advice: str, until: HalVersion | None) -> Refuses:
    return _refuses(F.OPERAND_VALUE, what, test, advice, until)


def _quantization(what: str, test: when.Condition) -> Refuses:
    return _refuses(F.QUANTIZATION_PARAMETERS, what, test, _CONVERT_AGAIN)


_V1, _V2, _V3 = NewestVersion(1), NewestVersion(2), NewestVersion(3)
_FROM_9, _FROM_10, _FROM_11 = _since(_V1_1), _since(_V1_2), _since(_V1_3)
_ON_FLOATS, _ON_REALS, _ON_NUMBERS = TakesTypes(_FLOAT), TakesTypes(_REAL), TakesTypes(_NUMBER)
_FLOAT_WEIGHTS = TakesTypes(_FLOAT, 1, "weights")
_EARLY_TYPES = TakesTypes(_of("float32", "uint8"), until=_V1_2)
_BOTH_UP_TO_RANK_4 = _up_to_rank_4(0, 1)
_NO_ACTIVATION = _refuses(F.ACTIVATION, "with an activation", when.has_activation, _OWN_ACTIVATION)
_PLAIN_INT32 = replace(
    _NO_ACTIVATION, what="of int32 with an activation", test=when.has_integer_activation
)
_ARITHMETIC = [
    TakesTypes(_REAL | {"int32": _V1_3}),
    replace(_PLAIN_INT32, since=_V1_3),
    _BOTH_UP_TO_RANK_4,
]
_EARLY_SCALES = _refuses(
    F.RESTRICTED_SCALE,
    "whose output scale is at most its input's times its weights'",
    when.small_output_scale,
    "Quantize with a wider range for this layer's output.",
    _V1_2,
)
_EARLY_DILATION = _value("with dilation", when.is_dilated, "Export without dilation.", _V1_2)
_PLAIN_SAMPLING = [
    _value(f"with {name}", when.has_option(name), f"Resize without {name}.", _V1_3)
    for name in ("align_corners", "half_pixel_centers")
]
_NOT_EMPTY = _value(
    "of an empty tensor", where(lambda t: 0 in t.shape), "Use a constant in its place.", None
)
_NOT_TO_SCALAR = _refuses(
    F.OUTPUT_TYPE, "to a scalar", where_output(lambda t: not t.shape), "Set keepdims."
)
_NOT_LAST_AXIS = _value(
    "along the last axis", when.is_on_last_axis, "Use RESHAPE with CONCATENATION or SPLIT.", None
)
_LSTM = [_V3, _FROM_9]

# fmt: off
_TABLE: dict[str, list[Requirement]] = {
    "ADD": [_V2, *_ARITHMETIC],
    "MUL": [NewestVersion(2, {3: _V1_2}), *_ARITHMETIC],
    "SUB": [
        _V3, TakesTypes(_of(float32=_V1_1, uint8=_V1_2, int8=_V1_2, int32=_V1_3)), _PLAIN_INT32,
        _BOTH_UP_TO_RANK_4,
    ],
    "DIV": [_V1, _FROM_9, _ON_FLOATS, _BOTH_UP_TO_RANK_4],
    "SQUARED_DIFFERENCE": [
        _V2, _FROM_9, TakesTypes(_of("float32", uint8=_V1_2, int8=_V1_3, int32=_V1_3)),
        _BOTH_UP_TO_RANK_4,
    ],
    "MAXIMUM MINIMUM": [
        _V3, _FROM_10, _ON_NUMBERS,
        *(
            _refuses(
                F.INPUT_TYPE, f"whose {ordinal} operand is a computed scalar",
                where(lambda t: not t.shape and not t.is_constant, position),
                "Give it the shape [1].",
            )
            for position, ordinal in enumerate(("first", "second"))
        ),
    ],
    "ABS COS EXP LOG LOG_SOFTMAX POW SIN SQRT": [_V1, _FROM_10, _ON_FLOATS],
    "RSQRT": [_V2, _FROM_10, TakesTypes(_of("float32", uint8=_LEVEL_7, int8=_LEVEL_7))],
    "NEG": [_V2, _FROM_10, TakesTypes(_FLOAT | _INT32)],
    "FLOOR LOCAL_RESPONSE_NORMALIZATION": [_V1],
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR": [_V1, _FROM_10, TakesTypes(_of("bool"))],
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": [
        _V2, _FROM_10, TakesTypes(_NUMBER | _of("bool")),
    ],
    "SELECT": [
        _V2, _FROM_10, TakesTypes(_NUMBER, 1, "values"),
        _value(
            "that broadcasts", lambda op: op.input(0).shape != op.input(1).shape and op.input(0),
            "Broadcast the condition beforehand.", None,
        ),
    ],

    "LOGISTIC MAX_POOL_2D RELU RELU6 RELU_N1_TO_1 SPACE_TO_DEPTH": [_V2, _ON_REALS],
    "DEPTH_TO_SPACE HARD_SWISH": [_ON_REALS],
    "TANH": [_V2, TakesTypes(_of("float32", uint8=_V1_2, int8=_V1_2))],
    "LEAKY_RELU PRELU": [_V1, _FROM_10, _ON_REALS],
    "ELU": [_V1, _FROM_11, _ON_FLOATS],
    "SOFTMAX": [
        _V2, _ON_REALS, _output(_REAL), _up_to_rank_4(), _rank_in((2, 4), F.OPERAND_RANK, _V1_2),
    ],
    "L2_NORMALIZATION": [
        _V2, replace(_ON_FLOATS, until=_V1_2), _rank_in((4,), F.OPERATOR_VARIANT, _V1_2),
        _NO_ACTIVATION,
    ],

    "CONV_2D": [
        NewestVersion(5), _not_hybrid(_V1_2), _EARLY_TYPES,
        _refuses(
            F.QUANTIZATION_TYPE, "with per-channel scales", where(lambda t: len(t.scales) > 1, 1),
            "Quantize per tensor.", _V1_2,
        ),
        _EARLY_SCALES,
        _refuses(F.MISSING_OPERAND, "without a bias", when.input_count_not(3), "Give it a bias."),
        _EARLY_DILATION,
        _value("with groups", when.grouped_filter, "Use a convolution for each group.", _V1_2),
    ],
    "DEPTHWISE_CONV_2D": [_V3, _EARLY_TYPES, _EARLY_SCALES, _EARLY_DILATION],
    "TRANSPOSE_CONV": [NewestVersion(4), _FROM_10, _stored("output shape or weights", 0, 1)],
    "FULLY_CONNECTED": [
        NewestVersion(5),
        _refuses(
            F.OUTPUT_TYPE, "with int16 output", where_output(lambda t: t.type == "int16"),
            advice_on_type("int16"),
        ),
        _not_hybrid(_V1_2), _EARLY_TYPES, _EARLY_SCALES,
        _refuses(
            F.ANDROID_VERSION, "with keep_num_dims", when.has_option("keep_num_dims"),
            "Flatten the layer's input to rank 2.", _V1_3,
        ),
    ],
    "BATCH_MATMUL": [
        _V2, _since(_LEVEL_6), TakesTypes(_of("float32", "int8", "int32")),
        _refuses(
            F.HYBRID_OPERATOR, "of two types",
            lambda op: op.input(0).type != op.input(1).type and op.input(1),
            "Give both operands one type.",
        ),
        _rank_in((2, 3, 4), F.OPERAND_RANK),
        _refuses(
            F.INPUT_TYPE, "that broadcasts", when.broadcast_matrices,
            "Use a dense layer, or give both operands the same batch sizes.",
        ),
    ],
    "AVERAGE_POOL_2D": [
        _V2, _ON_REALS,
        # From Android 10 the default options count as naming an accelerator, which lifts this.
        _refuses(
            F.OPERAND_SIZE, f"of 8 bits over more than {when.MOST_POOLED} elements",
            when.has_large_window, "Pool in two stages.", _V1_2,
        ),
    ],
    "L2_POOL_2D": [_V1, _ON_FLOATS, replace(_NO_ACTIVATION, failure=F.OPERAND_VALUE, until=_V1_2)],
    "RESIZE_BILINEAR": [
        _V3, _ON_REALS, _stored("size", 1),
        _value(
            "to a size that is not square", where_output(lambda t: t.shape[1:2] != t.shape[2:3]),
            "Resize to a square.", _V1_2,
        ),
        *_PLAIN_SAMPLING, replace(_ON_FLOATS, until=_V1_2),
    ],
    "RESIZE_NEAREST_NEIGHBOR": [_V3, _FROM_10, _ON_REALS, _stored("size", 1), *_PLAIN_SAMPLING],

    "MEAN": [
        _V2, _FROM_9, TakesTypes(_of("float32", uint8=_V1_2, int8=_V1_2)), _NOT_TO_SCALAR,
        _up_to_rank_4(failure=F.OPERAND_VALUE),
    ],
    "REDUCE_PROD SUM": [_V1, _FROM_10, _NOT_TO_SCALAR, _ON_FLOATS],
    "REDUCE_ANY": [_V2, _FROM_10, _NOT_TO_SCALAR],
    "REDUCE_MAX REDUCE_MIN": [
        _V2, _FROM_10, _ON_REALS,
        _refuses(F.OUTPUT_TYPE, "of a scalar", where(lambda t: not t.shape), "Remove it."),
    ],
    "ARG_MAX ARG_MIN": [
        _V2, _FROM_10, TakesTypes(_NUMBER | _HALF),
        _refuses(
            F.INPUT_TYPE, "whose axis can't be made int32", where(when.is_unusable_axis, 1),
            "Give the axis as a plain number.",
        ),
        _output(_INT32),
    ],
    "TOPK_V2": [_V2, _FROM_10, _ON_NUMBERS, _stored_int32("k", 1)],

    "RESHAPE": [
        _V1, TakesTypes(_REAL | {"int32": _LEVEL_6}), _up_to_rank_4(),
        _refuses(
            F.OPERAND_RANK, "to a rank above 4", where_output(lambda t: len(t.shape) > 4), _RANK_4
        ),
        _refuses(
            F.CONSTANT_SHAPE, "with computed shape",
            lambda op: len(op.inputs) > 1 and where(when.is_computed, 1)(op), FIXED_SIZES,
        ),
        _refuses(
            F.OPERAND_RANK, "to a scalar", when.reshapes_by_option_to_scalar, "Reshape to [1]."
        ),
    ],
    "SQUEEZE": [
        _V1, _FROM_9,
        _refuses(
            F.OPERAND_VALUE, "without axes", lambda op: not op.integers("squeeze_dims"),
            "Name the axes to squeeze.", since=_V1_1, until=_V1_2,
        ),
    ],
    "EXPAND_DIMS": [_V1, _FROM_10, TakesTypes(_NUMBER | _HALF), _stored_int32("axis", 1)],
    "TRANSPOSE": [_V2, _FROM_9, _stored("permutation", 1)],
    "SPACE_TO_BATCH_ND": [_V2, _FROM_9],
    "BATCH_TO_SPACE_ND": [
        _V2, _FROM_9,
        _value("with crops or of rank 3", when.crops, "Use rank 4, and crop with a slice.", None),
    ],
    "PAD PADV2": [
        _V2, _ON_REALS, _FROM_9, _NOT_EMPTY,
        _refuses(
            F.OPERATOR_VARIANT, "with a pad value", lambda op: len(op.inputs) == 3,
            "Pad with zeros.", _V1_2,
        ),
        _refuses(
            F.INPUT_TYPE, "of a type other than float32",
            lambda op: len(op.inputs) != 3 and op.input(0).type != "float32" and op.input(0),
            "Fold the padding into the next convolution, or keep it in float32.", _V1_2,
        ),
    ],
    "MIRROR_PAD": [
        _V2, _since(_LEVEL_7), _ON_NUMBERS,
        _value("without a known mode", when.has_unknown_mode, _CONVERT_AGAIN, None), _NOT_EMPTY,
    ],
    "REVERSE_V2": [_V3, _since(_LEVEL_7), _ON_NUMBERS],
    "TILE": [_V1, _FROM_10, _ON_NUMBERS, TakesTypes(_INT32, 1, "multiples")],
    "SLICE": [
        _V2, _FROM_10, _ON_NUMBERS, TakesTypes(_INT32, 1, "begin"), TakesTypes(_INT32, 2, "size"),
    ],
    "STRIDED_SLICE": [_V2, _ON_REALS, _FROM_9],
    "GATHER": [
        _V2, _FROM_10, TakesTypes(_NUMBER | _HALF), TakesTypes(_INT32, 1, "indices"),
        _refuses(
            F.OPERAND_RANK, "with a scalar index", where(lambda t: not t.shape, 1),
            "Give it the shape [1].",
        ),
    ],
    "CONCATENATION": [
        _V2, _NO_ACTIVATION, _up_to_rank_4(), TakesTypes(_REAL | _HALF),
        _value(
            "of differing scales", when.other_quantization,
            "Quantize its inputs with one range.", _V1_2,
        ),
    ],
    "SPLIT": [
        _V3, _FROM_10, TakesTypes(_NUMBER | {"int8": _V1_3}, 1), _stored_int32("axis", 0),
    ],
    "SPLIT_V": [
        _V2, _FROM_11, _ON_NUMBERS,
        _refuses(
            F.INPUT_TYPE, "whose sizes are no constant int32 vector",
            where(when.is_bad_split_table, 1), "Give the sizes as plain numbers.",
        ),
        _stored_int32("axis", 2),
        _refuses(F.INPUT_TYPE, "with a size of 0", when.stated_empty_split, "Drop that part."),
        _refuses(F.INPUT_TYPE, "with an empty rest", when.implied_empty_split, "Drop that part."),
    ],
    "PACK": [
        _V2, _FROM_11, TakesTypes(_of("float32", "int8", uint8=_LEVEL_6, int32=_LEVEL_6)),
        replace(_NOT_LAST_AXIS, until=_LEVEL_6),
    ],
    "UNPACK": [
        _V2, _FROM_11, _ON_REALS,
        _value("of a vector", where(lambda t: len(t.shape) < 2), "Use SPLIT.", None),
        _up_to_rank_4(failure=F.OPERAND_VALUE), _NOT_LAST_AXIS,
    ],
    "FILL": [
        _V1, _FROM_11, replace(_stored("shape", 0), failure=F.INPUT_TYPE),
        _value(
            "of a scalar", where(lambda t: t.is_constant and t.shape[:1] == (0,)),
            "Use the value itself.", None,
        ),
        TakesTypes(_of("float32", "int32", "int64"), 1, "value"),
        _refuses(
            F.INPUT_TYPE, "with a value beyond int32", where(when.exceeds_int32, 1),
            advice_on_type("int64"),
        ),
    ],

    "CAST": [
        _V1, _FROM_10, TakesTypes(_NUMBER | {"int8": _V1_3}), _output(_NUMBER | {"int8": _V1_3}),
    ],
    "QUANTIZE": [
        _V2, _FROM_10, _ON_REALS,
        _quantization(
            "of an 8-bit tensor without one scale",
            where(lambda t: t.type in EIGHT_BITS and when.is_unscaled(t)),
        ),
        _output(_of("uint8", int8=_V1_3)),
        _quantization("to a tensor without one scale", where_output(when.is_unscaled)),
    ],
    "DEQUANTIZE": [
        _V2, TakesTypes(_of("uint8", int8=_V1_2)),
        _refuses(
            F.INPUT_TYPE, "of int8 with a zero point",
            where(lambda t: t.type == "int8" and t.zero_point),
            "Leave the output in int8, and dequantize it in the app.", since=_V1_2, until=_V1_3,
        ),
    ],
    COMPUTED_FLOAT16: [
        replace(_V2, until=_V1_3), TakesTypes(_of(float16=_V1_3)),
    ],
    "DENSIFY": [
        replace(_since(_V1_3, None), advice="Export without the sparsity optimization."),
        _refuses(None, "of a computed tensor", where(when.is_computed), _CONVERT_AGAIN),
    ],

    "EMBEDDING_LOOKUP": [_V1, TakesTypes(_FLOAT, 1, "table")],
    "HASHTABLE_LOOKUP": [_V1, _output(_FLOAT)],
    "LSH_PROJECTION": [
        _V1, _refuses(F.INPUT_TYPE, "of the sparse kind", when.is_sparse_projection, AVOID, _V1_2),
        _refuses(
            F.OPERATOR_VARIANT, "of the sparse kind with weights",
            lambda op: when.is_sparse_projection(op) and len(op.inputs) != 2, "Drop the weights.",
        ),
    ],

    "RNN": [_V1, _FLOAT_WEIGHTS],
    # The delegate asks twice about SVDF's weights.
    "SVDF": [_V1, _FLOAT_WEIGHTS, _since(_V1_1, F.OPERAND_RANK), _FLOAT_WEIGHTS],
    "BIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN": [_V1, _FROM_10, _not_hybrid(None)],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [_V2, _FROM_10, _not_hybrid(None)],
    "LSTM": [
        *_LSTM, _not_hybrid(_V1_2),
        _refuses(
            F.ANDROID_VERSION, "with inputs for layer normalization",
            lambda op: len(op.inputs) == 24, AVOID, _V1_2,
        ),
        TakesTypes(_of("float32", "uint8", int8=_V1_3), 4, "weights"),
    ],
    BASIC_LSTM: [
        *_LSTM, TakesTypes(_of("uint8"), 2, "weights"),
        _quantization("whose input does not span -1 to 1", where(when.is_not_signed_unit)),
        _quantization("whose output does not span -1 to 1", where_output(when.is_not_signed_unit)),
        _quantization(
            "whose cell state has a zero point and a scale other than 1/2048",
            where_output(lambda t: t.scale != 1 / 2048 and t.zero_point != 0, 1),
        ),
        replace(_stored("weights", 2), advice="Freeze the weights."),
        replace(_stored("biases", 3), advice="Freeze the biases."),
    ],
}
# fmt: on

REQUIREMENTS = {name: rows for names, rows in _TABLE.items() for name in names.split()}
"""By `OperatorView.variant`. The delegate has no mapping for any other operator."""
