"""The operators' options tables, in the order of their codes in the schema's two unions.

A table is its name, less the ending "Options", and then its fields in parentheses if it has any.
`layouts` describes how a field is written.
"""

FIRST_UNION = """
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

SECOND_UNION = """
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

SHARED = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "L2Norm": "L2_NORMALIZATION",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "Conv3D": "CONV_3D CONV_3D_TRANSPOSE",
    "Random": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
}
"""The operators of each table that is not simply named after its one operator."""
