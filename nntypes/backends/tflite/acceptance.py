"""Which operators the delegate accepts: one list of requirements for each.

A list is in the order in which the delegate logs its failures.
"""

from dataclasses import replace

from nntypes.backends.tflite import offences as when
from nntypes.backends.tflite.common_requirements import (
    ANDROID_9,
    ANDROID_10,
    ANDROID_11,
    ARITHMETIC,
    AVOID,
    BOTH_UP_TO_RANK_4,
    CONVERT_AGAIN,
    EARLY_DILATION,
    EARLY_SCALES,
    EARLY_TYPES,
    FIXED_SIZES,
    FLOAT,
    FLOAT_WEIGHTS,
    FROM_9,
    FROM_10,
    FROM_11,
    HALF,
    INT32,
    LEVEL_6,
    LEVEL_7,
    NO_ACTIVATION,
    NOT_EMPTY,
    NOT_LAST_AXIS,
    NOT_TO_SCALAR,
    NUMBER,
    ON_FLOATS,
    ON_NUMBERS,
    ON_REALS,
    PLAIN_INT32,
    PLAIN_SAMPLING,
    RANK_4,
    REAL,
    VERSION_1,
    VERSION_2,
    VERSION_3,
    bad_quantization,
    bad_value,
    not_hybrid,
    only_from,
    output_in,
    rank_in,
    refuses,
    stored,
    stored_int32,
    types,
    up_to_rank_4,
)
from nntypes.backends.tflite.offences import where, where_output
from nntypes.backends.tflite.requirement_kinds import (
    NewestVersion,
    Requirement,
    TakesTypes,
    advice_on_type,
)
from nntypes.backends.tflite.views import BASIC_LSTM, COMPUTED_FLOAT16, EIGHT_BITS
from nntypes.rules import FailureType as F

# fmt: off
_TABLE: dict[str, list[Requirement]] = {
    "ADD": [VERSION_2, *ARITHMETIC],
    "MUL": [NewestVersion(2, {3: ANDROID_10}), *ARITHMETIC],
    "SUB": [
        VERSION_3,
        TakesTypes(types(float32=ANDROID_9, uint8=ANDROID_10, int8=ANDROID_10, int32=ANDROID_11)),
        PLAIN_INT32,
        BOTH_UP_TO_RANK_4,
    ],
    "DIV": [VERSION_1, FROM_9, ON_FLOATS, BOTH_UP_TO_RANK_4],
    "SQUARED_DIFFERENCE": [
        VERSION_2, FROM_9,
        TakesTypes(types("float32", uint8=ANDROID_10, int8=ANDROID_11, int32=ANDROID_11)),
        BOTH_UP_TO_RANK_4,
    ],
    "MAXIMUM MINIMUM": [
        VERSION_3, FROM_10, ON_NUMBERS,
        *(
            refuses(
                F.INPUT_TYPE, f"whose {ordinal} operand is a computed scalar",
                where(lambda t: not t.shape and not t.is_constant, position),
                "Give it the shape [1].",
            )
            for position, ordinal in enumerate(("first", "second"))
        ),
    ],
    "ABS COS EXP LOG LOG_SOFTMAX POW SIN SQRT": [VERSION_1, FROM_10, ON_FLOATS],
    "RSQRT": [VERSION_2, FROM_10, TakesTypes(types("float32", uint8=LEVEL_7, int8=LEVEL_7))],
    "NEG": [VERSION_2, FROM_10, TakesTypes(FLOAT | INT32)],
    "FLOOR LOCAL_RESPONSE_NORMALIZATION": [VERSION_1],
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR": [VERSION_1, FROM_10, TakesTypes(types("bool"))],
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": [
        VERSION_2, FROM_10, TakesTypes(NUMBER | types("bool")),
    ],
    "SELECT": [
        VERSION_2, FROM_10, TakesTypes(NUMBER, 1, "values"),
        bad_value(
            "that broadcasts", lambda op: op.input(0).shape != op.input(1).shape and op.input(0),
            "Broadcast the condition beforehand.", None,
        ),
    ],

    "LOGISTIC MAX_POOL_2D RELU RELU6 RELU_N1_TO_1 SPACE_TO_DEPTH": [VERSION_2, ON_REALS],
    "DEPTH_TO_SPACE HARD_SWISH": [ON_REALS],
    "TANH": [VERSION_2, TakesTypes(types("float32", uint8=ANDROID_10, int8=ANDROID_10))],
    "LEAKY_RELU PRELU": [VERSION_1, FROM_10, ON_REALS],
    "ELU": [VERSION_1, FROM_11, ON_FLOATS],
    "SOFTMAX": [
        VERSION_2, ON_REALS, output_in(REAL), up_to_rank_4(),
        rank_in((2, 4), F.OPERAND_RANK, ANDROID_10),
    ],
    "L2_NORMALIZATION": [
        VERSION_2, replace(ON_FLOATS, until=ANDROID_10),
        rank_in((4,), F.OPERATOR_VARIANT, ANDROID_10),
        NO_ACTIVATION,
    ],

    "CONV_2D": [
        NewestVersion(5), not_hybrid(ANDROID_10), EARLY_TYPES,
        refuses(
            F.QUANTIZATION_TYPE, "with per-channel scales", where(lambda t: len(t.scales) > 1, 1),
            "Quantize per tensor.", ANDROID_10,
        ),
        EARLY_SCALES,
        refuses(F.MISSING_OPERAND, "without a bias", when.input_count_not(3), "Give it a bias."),
        EARLY_DILATION,
        bad_value(
            "with groups", when.grouped_filter, "Use a convolution for each group.", ANDROID_10,
        ),
    ],
    "DEPTHWISE_CONV_2D": [VERSION_3, EARLY_TYPES, EARLY_SCALES, EARLY_DILATION],
    "TRANSPOSE_CONV": [NewestVersion(4), FROM_10, stored("output shape or weights", 0, 1)],
    "FULLY_CONNECTED": [
        NewestVersion(5),
        refuses(
            F.OUTPUT_TYPE, "with int16 output", where_output(lambda t: t.type == "int16"),
            advice_on_type("int16"),
        ),
        not_hybrid(ANDROID_10), EARLY_TYPES, EARLY_SCALES,
        refuses(
            F.ANDROID_VERSION, "with keep_num_dims", when.has_option("keep_num_dims"),
            "Flatten the layer's input to rank 2.", ANDROID_11,
        ),
    ],
    "BATCH_MATMUL": [
        VERSION_2, only_from(LEVEL_6), TakesTypes(types("float32", "int8", "int32")),
        refuses(
            F.HYBRID_OPERATOR, "of two types",
            lambda op: op.input(0).type != op.input(1).type and op.input(1),
            "Give both operands one type.",
        ),
        rank_in((2, 3, 4), F.OPERAND_RANK),
        refuses(
            F.INPUT_TYPE, "that broadcasts", when.broadcast_matrices,
            "Use a dense layer, or give both operands the same batch sizes.",
        ),
    ],
    "AVERAGE_POOL_2D": [
        VERSION_2, ON_REALS,
        # From Android 10 the default options count as naming an accelerator, which lifts this.
        refuses(
            F.OPERAND_SIZE, f"of 8 bits over more than {when.MOST_POOLED} elements",
            when.has_large_window, "Pool in two stages.", ANDROID_10,
        ),
    ],
    "L2_POOL_2D": [
        VERSION_1, ON_FLOATS, replace(NO_ACTIVATION, failure=F.OPERAND_VALUE, until=ANDROID_10),
    ],
    "RESIZE_BILINEAR": [
        VERSION_3, ON_REALS, stored("size", 1),
        bad_value(
            "to a size that is not square", where_output(lambda t: t.shape[1:2] != t.shape[2:3]),
            "Resize to a square.", ANDROID_10,
        ),
        *PLAIN_SAMPLING, replace(ON_FLOATS, until=ANDROID_10),
    ],
    "RESIZE_NEAREST_NEIGHBOR": [VERSION_3, FROM_10, ON_REALS, stored("size", 1), *PLAIN_SAMPLING],

    "MEAN": [
        VERSION_2, FROM_9, TakesTypes(types("float32", uint8=ANDROID_10, int8=ANDROID_10)),
        NOT_TO_SCALAR,
        up_to_rank_4(failure=F.OPERAND_VALUE),
    ],
    "REDUCE_PROD SUM": [VERSION_1, FROM_10, NOT_TO_SCALAR, ON_FLOATS],
    "REDUCE_ANY": [VERSION_2, FROM_10, NOT_TO_SCALAR],
    "REDUCE_MAX REDUCE_MIN": [
        VERSION_2, FROM_10, ON_REALS,
        refuses(F.OUTPUT_TYPE, "of a scalar", where(lambda t: not t.shape), "Remove it."),
    ],
    "ARG_MAX ARG_MIN": [
        VERSION_2, FROM_10, TakesTypes(NUMBER | HALF),
        refuses(
            F.INPUT_TYPE, "whose axis can't be made int32", where(when.is_unusable_axis, 1),
            "Give the axis as a plain number.",
        ),
        output_in(INT32),
    ],
    "TOPK_V2": [VERSION_2, FROM_10, ON_NUMBERS, stored_int32("k", 1)],

    "RESHAPE": [
        VERSION_1, TakesTypes(REAL | {"int32": LEVEL_6}), up_to_rank_4(),
        refuses(
            F.OPERAND_RANK, "to a rank above 4", where_output(lambda t: len(t.shape) > 4), RANK_4
        ),
        refuses(
            F.CONSTANT_SHAPE, "with computed shape",
            lambda op: len(op.inputs) > 1 and where(when.is_computed, 1)(op), FIXED_SIZES,
        ),
        refuses(
            F.OPERAND_RANK, "to a scalar", when.reshapes_by_option_to_scalar, "Reshape to [1]."
        ),
    ],
    "SQUEEZE": [
        VERSION_1, FROM_9,
        refuses(
            F.OPERAND_VALUE, "without axes", lambda op: not op.integers("squeeze_dims"),
            "Name the axes to squeeze.", since=ANDROID_9, until=ANDROID_10,
        ),
    ],
    "EXPAND_DIMS": [VERSION_1, FROM_10, TakesTypes(NUMBER | HALF), stored_int32("axis", 1)],
    "TRANSPOSE": [VERSION_2, FROM_9, stored("permutation", 1)],
    "SPACE_TO_BATCH_ND": [VERSION_2, FROM_9],
    "BATCH_TO_SPACE_ND": [
        VERSION_2, FROM_9,
        bad_value(
            "with crops or of rank 3", when.crops, "Use rank 4, and crop with a slice.", None,
        ),
    ],
    "PAD PADV2": [
        VERSION_2, ON_REALS, FROM_9, NOT_EMPTY,
        refuses(
            F.OPERATOR_VARIANT, "with a pad value", lambda op: len(op.inputs) == 3,
            "Pad with zeros.", ANDROID_10,
        ),
        refuses(
            F.INPUT_TYPE, "of a type other than float32",
            lambda op: len(op.inputs) != 3 and op.input(0).type != "float32" and op.input(0),
            "Fold the padding into the next convolution, or keep it in float32.", ANDROID_10,
        ),
    ],
    "MIRROR_PAD": [
        VERSION_2, only_from(LEVEL_7), ON_NUMBERS,
        bad_value("without a known mode", when.has_unknown_mode, CONVERT_AGAIN, None), NOT_EMPTY,
    ],
    "REVERSE_V2": [VERSION_3, only_from(LEVEL_7), ON_NUMBERS],
    "TILE": [VERSION_1, FROM_10, ON_NUMBERS, TakesTypes(INT32, 1, "multiples")],
    "SLICE": [
        VERSION_2, FROM_10, ON_NUMBERS, TakesTypes(INT32, 1, "begin"), TakesTypes(INT32, 2, "size"),
    ],
    "STRIDED_SLICE": [VERSION_2, ON_REALS, FROM_9],
    "GATHER": [
        VERSION_2, FROM_10, TakesTypes(NUMBER | HALF), TakesTypes(INT32, 1, "indices"),
        refuses(
            F.OPERAND_RANK, "with a scalar index", where(lambda t: not t.shape, 1),
            "Give it the shape [1].",
        ),
    ],
    "CONCATENATION": [
        VERSION_2, NO_ACTIVATION, up_to_rank_4(), TakesTypes(REAL | HALF),
        bad_value(
            "of differing scales", when.other_quantization,
            "Quantize its inputs with one range.", ANDROID_10,
        ),
    ],
    "SPLIT": [
        VERSION_3, FROM_10, TakesTypes(NUMBER | {"int8": ANDROID_11}, 1), stored_int32("axis", 0),
    ],
    "SPLIT_V": [
        VERSION_2, FROM_11, ON_NUMBERS,
        refuses(
            F.INPUT_TYPE, "whose sizes are no constant int32 vector",
            where(when.is_bad_split_table, 1), "Give the sizes as plain numbers.",
        ),
        stored_int32("axis", 2),
        refuses(F.INPUT_TYPE, "with a size of 0", when.stated_empty_split, "Drop that part."),
        refuses(F.INPUT_TYPE, "with an empty rest", when.implied_empty_split, "Drop that part."),
    ],
    "PACK": [
        VERSION_2, FROM_11, TakesTypes(types("float32", "int8", uint8=LEVEL_6, int32=LEVEL_6)),
        replace(NOT_LAST_AXIS, until=LEVEL_6),
    ],
    "UNPACK": [
        VERSION_2, FROM_11, ON_REALS,
        bad_value("of a vector", where(lambda t: len(t.shape) < 2), "Use SPLIT.", None),
        up_to_rank_4(failure=F.OPERAND_VALUE), NOT_LAST_AXIS,
    ],
    "FILL": [
        VERSION_1, FROM_11, replace(stored("shape", 0), failure=F.INPUT_TYPE),
        bad_value(
            "of a scalar", where(lambda t: t.is_constant and t.shape[:1] == (0,)),
            "Use the value itself.", None,
        ),
        TakesTypes(types("float32", "int32", "int64"), 1, "value"),
        refuses(
            F.INPUT_TYPE, "with a value beyond int32", where(when.exceeds_int32, 1),
            advice_on_type("int64"),
        ),
    ],

    "CAST": [
        VERSION_1, FROM_10, TakesTypes(NUMBER | {"int8": ANDROID_11}),
        output_in(NUMBER | {"int8": ANDROID_11}),
    ],
    "QUANTIZE": [
        VERSION_2, FROM_10, ON_REALS,
        bad_quantization(
            "of an 8-bit tensor without one scale",
            where(lambda t: t.type in EIGHT_BITS and when.is_unscaled(t)),
        ),
        output_in(types("uint8", int8=ANDROID_11)),
        bad_quantization("to a tensor without one scale", where_output(when.is_unscaled)),
    ],
    "DEQUANTIZE": [
        VERSION_2, TakesTypes(types("uint8", int8=ANDROID_10)),
        refuses(
            F.INPUT_TYPE, "of int8 with a zero point",
            where(lambda t: t.type == "int8" and t.zero_point),
            "Leave the output in int8, and dequantize it in the app.", since=ANDROID_10,
            until=ANDROID_11,
        ),
    ],
    COMPUTED_FLOAT16: [
        replace(VERSION_2, until=ANDROID_11), TakesTypes(types(float16=ANDROID_11)),
    ],
    "DENSIFY": [
        replace(only_from(ANDROID_11, None), advice="Export without the sparsity optimization."),
        refuses(None, "of a computed tensor", where(when.is_computed), CONVERT_AGAIN),
    ],

    "EMBEDDING_LOOKUP": [VERSION_1, TakesTypes(FLOAT, 1, "table")],
    "HASHTABLE_LOOKUP": [VERSION_1, output_in(FLOAT)],
    "LSH_PROJECTION": [
        VERSION_1,
        refuses(F.INPUT_TYPE, "of the sparse kind", when.is_sparse_projection, AVOID, ANDROID_10),
        refuses(
            F.OPERATOR_VARIANT, "of the sparse kind with weights",
            lambda op: when.is_sparse_projection(op) and len(op.inputs) != 2, "Drop the weights.",
        ),
    ],

    "RNN": [VERSION_1, FLOAT_WEIGHTS],
    # The delegate asks twice about SVDF's weights.
    "SVDF": [VERSION_1, FLOAT_WEIGHTS, only_from(ANDROID_9, F.OPERAND_RANK), FLOAT_WEIGHTS],
    "BIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN": [
        VERSION_1, FROM_10, not_hybrid(None),
    ],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [VERSION_2, FROM_10, not_hybrid(None)],
    "LSTM": [
        VERSION_3, FROM_9, not_hybrid(ANDROID_10),
        refuses(
            F.ANDROID_VERSION, "with inputs for layer normalization",
            lambda op: len(op.inputs) == 24, AVOID, ANDROID_10,
        ),
        TakesTypes(types("float32", "uint8", int8=ANDROID_11), 4, "weights"),
    ],
    BASIC_LSTM: [
        VERSION_3, FROM_9, TakesTypes(types("uint8"), 2, "weights"),
        bad_quantization("whose input does not span -1 to 1", where(when.is_not_signed_unit)),
        bad_quantization(
            "whose output does not span -1 to 1", where_output(when.is_not_signed_unit),
        ),
        bad_quantization(
            "whose cell state has a zero point and a scale other than 1/2048",
            where_output(lambda t: t.scale != 1 / 2048 and t.zero_point != 0, 1),
        ),
        replace(stored("weights", 2), advice="Freeze the weights."),
        replace(stored("biases", 3), advice="Freeze the biases."),
    ],
}
# fmt: on

REQUIREMENTS = {name: rows for names, rows in _TABLE.items() for name in names.split()}
"""By `SeenOperator.variant`. The delegate has no mapping for any other operator."""
