"""The facts of TFLite's schema that the importer needs."""

from typing import NamedTuple

_OPERATOR_NAMES = """
ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6
RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM
EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND
TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN
EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX
MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV
SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT
REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV
REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU
SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU
REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE
READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM
MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX
UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT
STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM
STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM
STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS
STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM
STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT
STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER
STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE
STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
"""
OPERATORS = _OPERATOR_NAMES.split()
"""The builtin operators, in the order of their codes."""

_TYPE_NAMES = """
float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64
resource variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
"""
TYPES = _TYPE_NAMES.split()
"""The element types, in the order of their codes."""

ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")

_WINDOW = "padding:b stride_width:i stride_height:i"

# Each options table's code in the union, and its first fields as name:code=default. A field has
# the name of NNAPI's argument where there is one, and `_` where it is not read.
_OPTIONS = {
    "CONV_2D": (1, f"{_WINDOW} activation:b dilation_width:i=1 dilation_height:i=1"),
    "DEPTHWISE_CONV_2D": (2, f"{_WINDOW} _:i activation:b dilation_width:i=1 dilation_height:i=1"),
    "LSH_PROJECTION": (4, "projection:b"),
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": (
        5,
        f"{_WINDOW} filter_width:i filter_height:i activation:b",
    ),
    "SVDF": (6, "rank:i activation:b"),
    "RNN": (7, "activation:b"),
    "FULLY_CONNECTED": (8, "activation:b weights_format:b keep_num_dims:?"),
    "SOFTMAX": (9, "beta:f"),
    "CONCATENATION": (10, "axis:i activation:b"),
    "ADD": (11, "activation:b"),
    "L2_NORMALIZATION": (12, "activation:b"),
    "LOCAL_RESPONSE_NORMALIZATION": (13, "radius:i bias:f alpha:f beta:f"),
    "LSTM": (14, "activation:b cell_clip:f projection_clip:f basic_kernel:b"),
    "RESIZE_BILINEAR": (15, "_:i _:i align_corners:? half_pixel_centers:?"),
    "RESHAPE": (17, "new_shape:[]"),
    "SPACE_TO_DEPTH": (19, "block_size:i"),
    "MUL": (21, "activation:b"),
    "GATHER": (23, "axis:i batch_dims:i"),
    "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL": (27, "keep_dims:?"),
    "SUB": (28, "activation:b"),
    "DIV": (29, "activation:b"),
    "SQUEEZE": (30, "axes:[]"),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (31, "time_major:? activation:b"),
    "STRIDED_SLICE": (
        32,
        "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?",
    ),
    "TRANSPOSE_CONV": (49, f"{_WINDOW} activation:b"),
    "PACK": (59, "_:i axis:i"),
    "ONE_HOT": (61, "axis:i"),
    "UNPACK": (64, "_:i axis:i"),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (
        69,
        "activation:b cell_clip:f projection_clip:f merge_outputs:? time_major:?=1",
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": (70, "time_major:? activation:b merge_outputs:?"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        71,
        "activation:b cell_clip:f projection_clip:f time_major:? _:? diagonal:?",
    ),
    "RESIZE_NEAREST_NEIGHBOR": (74, "align_corners:? half_pixel_centers:?"),
    "LEAKY_RELU": (75, "alpha:f"),
    "MIRROR_PAD": (77, "mode:b"),
    "IF": (92, "first_subgraph:i second_subgraph:i"),
    "WHILE": (93, "first_subgraph:i second_subgraph:i"),
    "DEPTH_TO_SPACE": (94, "block_size:i"),
    "BATCH_MATMUL": (101, "adjoint_a:? adjoint_b:?"),
    "GELU": (116, "approximate:?"),
}


class Field(NamedTuple):
    """One option. `code` is a `struct` code, or "[]" for a vector of int32."""

    slot: int
    name: str
    code: str
    default: int


def _fields(layout: str) -> list[Field]:
    fields = []
    for slot, entry in enumerate(layout.split()):
        name, code, *default = entry.replace("=", ":").split(":")
        if name != "_":
            fields.append(Field(slot, name, code, int(default[0]) if default else 0))
    return fields


OPTIONS = {
    name: (union_code, _fields(layout))
    for names, (union_code, layout) in _OPTIONS.items()
    for name in names.split()
}
