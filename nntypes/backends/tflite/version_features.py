"""What the operator versions that the delegate refuses stand for."""

_ACTIVATIONS_TOO = "Quantize the activations too, or nothing."
_INT4 = "4-bit weights", "Quantize them to 8 bits."
_INT8_WITH_FLOATS = "int8 weights with float activations", _ACTIVATIONS_TOO
_ASYMMETRIC = "float inputs that are quantized asymmetrically as it runs", _ACTIVATIONS_TOO
_INT8 = "int8", "Keep this operator in float32."
_INT64 = "int64", "Use int32 in its place."
_BOOL = "bool", "Work on float32, and compare afterwards."
_FLOAT16 = "float16", "Export with float32 activations."
_HIGH_RANK = "a rank above 4", "Keep its tensors at rank 4."
_RANK_3 = "a rank other than 4", "Write a 1-D convolution as a 2-D one."

# What makes the converter give an operator a version that the delegate refuses, and the remedy.
_NEWER_FEATURES = {
    "ABS": {2: _INT8, 5: ("int32", "Keep this operator in float32.")},
    "ADD": {4: _INT64, 6: _FLOAT16},
    "BATCH_MATMUL": {4: _ASYMMETRIC},
    "BATCH_TO_SPACE_ND": {3: _RANK_3},
    "BIDIRECTIONAL_SEQUENCE_LSTM": {2: _INT8_WITH_FLOATS, 3: _ASYMMETRIC},
    "CAST": {3: ("int8", "Cast to or from uint8 or int32."), 5: _FLOAT16},
    "CONV_2D": {6: ("groups", "Use a convolution for each group."), 7: _INT4},
    "DEPTHWISE_CONV_2D": {4: _INT8_WITH_FLOATS, 6: _INT8_WITH_FLOATS, 7: _INT4},
    "DEQUANTIZE": {5: ("per-channel scales", "Quantize per tensor."), 6: _INT4},
    "EMBEDDING_LOOKUP": {4: ("a per-channel or 4-bit table", "Use a float32 table.")},
    "FILL": {2: _BOOL, 3: _INT8, 4: _FLOAT16},
    "FULLY_CONNECTED": {
        6: ("a missing bias", "Give the layer a bias."),
        8: ("sparse weights", "Export without the sparsity optimization."),
        9: _ASYMMETRIC,
        10: _INT4,
        12: ("per-channel weights with float activations", _ACTIVATIONS_TOO),
    },
    "DIV": {2: _HIGH_RANK},
    "GATHER": {3: _BOOL, 5: ("batch_dims", "Gather from one batch at a time."), 7: _INT4},
    "LSTM": {4: _ASYMMETRIC},
    "MUL": {
        3: (
            "an output scale that is at most the product of the inputs' scales",
            "Keep this operator in float32.",
        ),
        5: _INT64,
        8: _FLOAT16,
    },
    "PAD": {4: _HIGH_RANK},
    "PADV2": {4: _HIGH_RANK},
    "RNN": {2: _INT8_WITH_FLOATS, 3: _ASYMMETRIC},
    "SELECT": {3: _HIGH_RANK},
    "SLICE": {5: _HIGH_RANK, 8: _FLOAT16},
    "SPACE_TO_BATCH_ND": {3: _RANK_3},
    "STRIDED_SLICE": {
        4: _HIGH_RANK,
        6: ("an ellipsis or a new axis", "Write a plain range for every axis."),
        8: ("an offset", "Give the end of each range, and not its length."),
    },
    "SUB": {4: _INT64},
    "SVDF": {2: _INT8_WITH_FLOATS, 4: _ASYMMETRIC},
    "TILE": {3: _INT8},
    "TRANSPOSE": {3: _BOOL, 4: _HIGH_RANK, 6: _HIGH_RANK},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {3: _ASYMMETRIC},
    "UNIDIRECTIONAL_SEQUENCE_RNN": {2: _INT8_WITH_FLOATS, 3: _ASYMMETRIC},
    **{name: {2: _INT8} for name in ("EXP", "LOG", "LOG_SOFTMAX", "REDUCE_PROD", "SQRT", "SUM")},
}

_PLAINEST = "Keep this operator to float32 or 8 bits, rank 4 and its plainest options."


def advice_on_version(operator: str, version: int) -> tuple[str, str]:
    """The feature that an operator's version stands for, or "" if unknown, and the way round."""
    return _NEWER_FEATURES.get(operator, {}).get(version, ("", _PLAINEST))
