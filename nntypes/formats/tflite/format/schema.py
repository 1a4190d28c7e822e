"""TFLite's schema as data: its enumerations, in the order of their codes, and its tables' fields.

A field is written `name:type=default`. The type is i32 and the default 0 unless they are given.
A type is a number's, `text`, `bytes`, an enumeration, a table, a union, or `[type]` for a vector.
The source is LiteRT's `tflite/converter/schema/schema.fbs`, as of LiteRT 2.4.1.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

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
"""The builtin operators."""

_TYPE_NAMES = """
float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64
resource variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
"""
TYPES = _TYPE_NAMES.split()
"""The element types, named as numpy names them."""

ENUMS = {
    "Type": ("i8", " ".join(TYPES)),
    "Activation": ("i8", "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT"),
    "Padding": ("i8", "SAME VALID"),
    "Projection": ("i8", "UNKNOWN SPARSE DENSE"),
    "WeightsFormat": ("i8", "DEFAULT SHUFFLED4x16INT8"),
    "Kernel": ("i8", "FULL BASIC"),
    "Combiner": ("i8", "SUM MEAN SQRTN"),
    "Mirror": ("i8", "REFLECT SYMMETRIC"),
    "Encoding": ("i8", "FLEXBUFFERS"),
    "Storage": ("i8", "DENSE SPARSE_CSR"),
    "Generator": ("i8", "DEFAULT PHILOX THREEFRY"),
    "Precision": ("u32", "DEFAULT HIGH HIGHEST"),
    "Direction": ("u32", "EQ NE GE GT LE LT"),
    "Comparison": ("u32", "NOTYPE FLOAT FLOAT_TOTAL_ORDER SIGNED UNSIGNED"),
    "Reduction": ("i32", "UNSUPPORTED ADD MUL MINIMUM MAXIMUM ALL ANY"),
}
"""Each enumeration's stored type and its members."""


# The options tables, in the order of their codes in the two unions. A table is its name, less the
# ending "Options", and then its fields in parentheses if it has any.
_FIRST_UNION = """
Conv2D(padding:Padding stride_w stride_h fused_activation_function:Activation dilation_w_factor=1
    dilation_h_factor=1 quantized_bias_type:Type)
DepthwiseConv2D(padding:Padding stride_w stride_h depth_multiplier
    fused_activation_function:Activation dilation_w_factor=1 dilation_h_factor=1)
ConcatEmbeddings(num_channels num_columns_per_channel:[i32] embedding_dim_per_channel:[i32])
LSHProjection(type:Projection)
Pool2D(padding:Padding stride_w stride_h filter_width filter_height
    fused_activation_function:Activation)
SVDF(rank fused_activation_function:Activation asymmetric_quantize_inputs:bool)
RNN(fused_activation_function:Activation asymmetric_quantize_inputs:bool)
FullyConnected(fused_activation_function:Activation weights_format:WeightsFormat keep_num_dims:bool
    asymmetric_quantize_inputs:bool quantized_bias_type:Type quant_spec:bytes)
Softmax(beta:f32)
Concatenation(axis fused_activation_function:Activation)
Add(fused_activation_function:Activation pot_scale_int16:bool=1)
L2Norm(fused_activation_function:Activation)
LocalResponseNormalization(radius bias:f32 alpha:f32 beta:f32)
LSTM(fused_activation_function:Activation cell_clip:f32 proj_clip:f32 kernel_type:Kernel
    asymmetric_quantize_inputs:bool)
ResizeBilinear(new_height new_width align_corners:bool half_pixel_centers:bool)
Call(subgraph:u32)
Reshape(new_shape:[i32])
SkipGram(ngram_size max_skip_size include_all_ngrams:bool)
SpaceToDepth(block_size)
EmbeddingLookupSparse(combiner:Combiner)
Mul(fused_activation_function:Activation)
Pad
Gather(axis batch_dims)
BatchToSpaceND SpaceToBatchND Transpose
Reducer(keep_dims:bool)
Sub(fused_activation_function:Activation pot_scale_int16:bool=1)
Div(fused_activation_function:Activation)
Squeeze(squeeze_dims:[i32])
SequenceRNN(time_major:bool fused_activation_function:Activation asymmetric_quantize_inputs:bool)
StridedSlice(begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:bool)
Exp TopKV2
Split(num_splits)
LogSoftmax
Cast(in_data_type:Type out_data_type:Type)
Dequantize MaximumMinimum
ArgMax(output_type:Type)
Less Neg PadV2 Greater GreaterEqual LessEqual Select Slice
TransposeConv(padding:Padding stride_w stride_h fused_activation_function:Activation
    quantized_bias_type:Type)
SparseToDense(validate_indices:bool)
Tile ExpandDims Equal NotEqual
Shape(out_type:Type)
Pow
ArgMin(output_type:Type)
FakeQuant(min:f32 max:f32 num_bits narrow_range:bool)
Pack(values_count axis)
LogicalOr
OneHot(axis)
LogicalAnd LogicalNot
Unpack(num axis)
FloorDiv Square ZerosLike Fill
BidirectionalSequenceLSTM(fused_activation_function:Activation cell_clip:f32 proj_clip:f32
    merge_outputs:bool time_major:bool=1 asymmetric_quantize_inputs:bool)
BidirectionalSequenceRNN(time_major:bool fused_activation_function:Activation merge_outputs:bool
    asymmetric_quantize_inputs:bool)
UnidirectionalSequenceLSTM(fused_activation_function:Activation cell_clip:f32 proj_clip:f32
    time_major:bool asymmetric_quantize_inputs:bool diagonal_recurrent_tensors:bool)
FloorMod Range
ResizeNearestNeighbor(align_corners:bool half_pixel_centers:bool)
LeakyRelu(alpha:f32)
SquaredDifference
MirrorPad(mode:Mirror)
Abs
SplitV(num_splits)
Unique(idx_out_type:Type=2)
ReverseV2 AddN GatherNd Cos Where Rank
ReverseSequence(seq_dim batch_dim)
MatrixDiag Quantize MatrixSetDiag HardSwish
If(then_subgraph_index else_subgraph_index)
While(cond_subgraph_index body_subgraph_index)
DepthToSpace(block_size)
NonMaxSuppressionV4 NonMaxSuppressionV5 ScatterNd SelectV2 Densify SegmentSum
BatchMatMul(adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool)
Cumsum(exclusive:bool reverse:bool)
CallOnce(init_subgraph_index)
BroadcastTo Rfft2d
Conv3D(padding:Padding stride_d stride_w stride_h fused_activation_function:Activation
    dilation_d_factor=1 dilation_w_factor=1 dilation_h_factor=1)
Hashtable(table_id key_dtype:Type value_dtype:Type)
HashtableFind HashtableImport HashtableSize
VarHandle(container:text shared_name:text)
ReadVariable AssignVariable
Random(seed:i64 seed2:i64)
Bucketize(boundaries:[f32])
Gelu(approximate:bool)
DynamicUpdateSlice UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum
ATan2 Sign Bitcast BitwiseXor RightShift
"""

_SECOND_UNION = """
StablehloConcatenate(dimension:i64)
StablehloBroadcastInDim(broadcast_dimensions:[i64])
StablehloSlice(start_indices:[i64] limit_indices:[i64] strides:[i64])
StablehloConvolution(window_strides:[i64] padding:[i64] lhs_dilation:[i64] rhs_dilation:[i64]
    window_reversal:[bool] input_batch_dimension:i64 input_feature_dimension:i64
    input_spatial_dimensions:[i64] kernel_input_feature_dimension:i64
    kernel_output_feature_dimension:i64 kernel_spatial_dimensions:[i64] output_batch_dimension:i64
    output_feature_dimension:i64 output_spatial_dimensions:[i64] feature_group_count:i64
    batch_group_count:i64 precision_config:[Precision])
StablehloCustomCall(call_target_name:text has_side_effect:bool backend_config:text api_version
    called_computations:[i32] custom_attributes:bytes)
StablehloReduce(dimensions:[i64] body_subgraph_index)
StablehloScatter(indices_are_sorted:bool update_window_dims:[i64] inserted_window_dims:[i64]
    scatter_dims_to_operand_dims:[i64] index_vector_dim:i64 unique_indices:bool
    update_computation_subgraph_index)
StablehloCompare(comparison_direction:Direction compare_type:Comparison)
StablehloDynamicSlice(slice_sizes:[i64])
StablehloPad(edge_padding_low:[i64] edge_padding_high:[i64] interior_padding:[i64])
StablehloIota(iota_dimension:i64)
StablehloDotGeneral(lhs_batching_dimensions:[i64] rhs_batching_dimensions:[i64]
    lhs_contracting_dimensions:[i64] rhs_contracting_dimensions:[i64] precision_config:[Precision])
StablehloReduceWindow(window_dimensions:[i64] window_strides:[i64] base_dilations:[i64]
    window_dilations:[i64] padding:[i64] body_subgraph_index)
StablehloSort(dimension:i64 is_stable:bool comparator_subgraph_index)
StablehloWhile(cond_subgraph_index body_subgraph_index)
StablehloGather(offset_dims:[i64] collapsed_slice_dims:[i64] start_index_map:[i64]
    index_vector_dim:i64 slice_sizes:[i64] indices_are_sorted:bool)
StablehloTranspose(permutation:[i64])
Dilate
StablehloRngBitGenerator(algorithm:Generator)
ReduceWindow(reduce_function:Reduction)
StableHLOComposite(name:text decomposition_subgraph_index composite_attributes:bytes
    composite_attributes_format:Encoding version)
StablehloShiftLeft
StablehloCase(branch_subgraph_indices:[i32])
"""

_SHARED = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "L2Norm": "L2_NORMALIZATION",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "Conv3D": "CONV_3D CONV_3D_TRANSPOSE",
    "Random": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
}
"""The operators of each table that is not simply named after its one operator."""


IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3

_STRUCTURE = """
Model(version:u32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:text
    buffers:[Buffer] metadata_buffer:[i32] metadata:[Metadata] signature_defs:[SignatureDef]
    external_buffer_groups:[ExternalBufferGroup] external_buffers:[ExternalBuffer])
OperatorCode(deprecated_builtin_code:i8 custom_code:text version=1 builtin_code)
SubGraph(tensors:[Tensor] inputs:[i32] outputs:[i32] operators:[Operator] name:text
    debug_metadata_index=-1)
Tensor(shape:[i32] type:Type buffer:u32 name:text quantization:QuantizationParameters
    is_variable:bool sparsity:SparsityParameters shape_signature:[i32] has_rank:bool
    variant_tensors:[VariantSubType] external_buffer:u32)
QuantizationParameters(min:[f32] max:[f32] scale:[f32] zero_point:[i64] details:Details
    quantized_dimension)
SparsityParameters(traversal_order:[i32] block_map:[i32] dim_metadata:[DimensionMetadata])
DimensionMetadata(format:Storage dense_size array_segments:Indexes array_indices:Indexes)
VariantSubType(shape:[i32] type:Type has_rank:bool)
Operator(opcode_index:u32 inputs:[i32] outputs:[i32] builtin_options:Options custom_options:bytes
    custom_options_format:Encoding mutating_variable_inputs:[bool] intermediates:[i32]
    large_custom_options_offset:u64 large_custom_options_size:u64 builtin_options_2:Options2
    debug_metadata_index=-1)
Buffer(data:bytes offset:u64 size:u64)
Metadata(name:text buffer:u32)
SignatureDef(inputs:[TensorMap] outputs:[TensorMap] signature_key:text deprecated_tag:text
    subgraph_index:u32)
TensorMap(name:text tensor_index:u32)
ExternalBufferGroup(name:text)
ExternalBuffer(id:u32 group:u32 offset:u64 length:u64 packing:text)
"""
_DETAILS = """
CustomQuantization(custom:bytes)
BlockwiseQuantization(scales zero_points block_size block_shape:[i32])
MultiAxisQuantization(scales zero_points block_size quantized_dimensions:[i32])
"""
_INDEXES = "Int32Vector(values:[i32]) Uint16Vector(values:[u16]) Uint8Vector(values:[u8])"

_STRUCT_CODES = {
    "bool": "?",
    "i8": "b",
    "u8": "B",
    "u16": "H",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "f32": "f",
}


def _tables(text: str, ending: str = "") -> dict[str, str]:
    return {
        name + ending: fields for name, fields in re.findall(r"(\w+)(?:\((.*?)\))?", text, re.S)
    }


_UNION_TABLES = {
    "Options": _tables(_FIRST_UNION, "Options"),
    "Options2": _tables(_SECOND_UNION, "Options"),
    "Details": _tables(_DETAILS),
    "Indexes": _tables(_INDEXES),
}
UNIONS = {name: tuple(tables) for name, tables in _UNION_TABLES.items()}
"""The tables that each union can hold. Their codes count from 1."""

TABLES = _tables(_STRUCTURE) | {
    name: fields for tables in _UNION_TABLES.values() for name, fields in tables.items()
}


def _options_tables() -> Iterator[tuple[str, str]]:
    operators = {name.replace("_", ""): name for name in OPERATORS}
    for table in UNIONS["Options"] + UNIONS["Options2"]:
        stem = table.removesuffix("Options")
        for name in (_SHARED.get(stem) or operators[stem.upper()]).split():
            yield name, table


OPTIONS_TABLES = dict(_options_tables())
"""The name of the options table of each builtin operator that has one."""

CALLERS = frozenset(
    name
    for name, table in OPTIONS_TABLES.items()
    if "subgraph_ind" in TABLES[table] or "called_computations" in TABLES[table]
)
"""The operators whose options name subgraphs."""


class Storage(Enum):
    """How a field is stored."""

    NUMBER = auto()
    NUMBERS = auto()
    TEXT = auto()
    BYTES = auto()
    TABLE = auto()
    TABLES = auto()
    UNION = auto()


class Field(NamedTuple):
    """A field of a table.

    `slot` is its place in the table's index, where a union's code takes the place before it.
    `code` is the `struct` code of its numbers, and `members` are its enumeration's or its union's.
    """

    name: str
    slot: int
    storage: Storage
    default: Any
    code: str = "I"
    members: tuple[str, ...] = ()
    table: str = ""


class Variant(NamedTuple):
    """What a union holds: a table's name, and its fields."""

    table: str
    fields: dict[str, Any]


@cache
def fields_of(table: str) -> tuple[Field, ...]:
    """The fields of a table of the schema."""
    fields: list[Field] = []
    for name, kind, default in re.findall(r"(\w+):?([\w\[\]]*)=?(\S*)", TABLES[table]):
        slot = fields[-1].slot + 1 if fields else 0
        fields.append(_field(name, slot, kind or "i32", int(default or 0)))
    return tuple(fields)


def _field(name: str, slot: int, kind: str, default: int) -> Field:
    element = kind.strip("[]")
    is_vector = element != kind
    if element == "text":
        return Field(name, slot, Storage.TEXT, "")
    if element == "bytes":
        return Field(name, slot, Storage.BYTES, None)
    if element in UNIONS:
        return Field(name, slot + 1, Storage.UNION, None, members=UNIONS[element])
    if element in TABLES:
        if is_vector:
            return Field(name, slot, Storage.TABLES, (), table=element)
        return Field(name, slot, Storage.TABLE, None, table=element)
    stored, names = ENUMS.get(element, (element, ""))
    code, members = _STRUCT_CODES[stored], tuple(names.split())
    if is_vector:
        return Field(name, slot, Storage.NUMBERS, (), code, members)
    value = members[default] if members else {"?": bool, "f": float}.get(code, int)(default)
    return Field(name, slot, Storage.NUMBER, value, code, members)


def zero_of(field: Field) -> Any:
    """The value of a field whose bytes are all zero."""
    if field.storage is not Storage.NUMBER:
        return field.default
    return field.members[0] if field.members else type(field.default)(0)
