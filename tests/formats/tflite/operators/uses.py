"""A use of every operator that has a shape rule. Lists and arrays are constants."""

from typing import NamedTuple

import numpy as np

from tests.support.tflite_records import Sketch


class In(NamedTuple):
    """An input of the graph."""

    shape: tuple
    type: str = "float32"


class State(In):
    """A variable."""


def f(*shape):
    return In(shape)


def i(*shape):
    return In(shape, "int32")


def b(*shape):
    return In(shape, "bool")


def n(number, type="int32"):
    return np.array(number, type)


def lstm_weights(inputs, units):
    return [
        *[f(units, inputs)] * 4,
        *[f(units, units)] * 4,
        *[None] * 3,
        *[f(units)] * 4,
        None,
        None,
    ]


X, IMAGE, FLAG = f(2, 3), f(1, 7, 6, 4), {"results": ["bool"]}
FLOAT, INT, TWO = {"results": ["float32"]}, {"results": ["int32"]}, {"results": ["float32"] * 2}
STRIDES = {"stride_h": 2, "stride_w": 3}
CELL, MEMORY = {"fused_activation_function": "TANH"}, State((2, 4))
RNN = [f(4, 3), f(4, 4), f(4), MEMORY]
NMS = [f(5, 4), f(5), n(3), n(0.5, "float32"), n(0.1, "float32")]

_USES = [
    ("ABS CAST CEIL COS ELU EXP FLOOR GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH ZEROS_LIKE FAKE_QUANT", [X], {}),
    ("ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL POW SQUARED_DIFFERENCE SUB", [f(2, 1, 3), f(4, 1)], {}),
    ("ADD", [f(0, 1), f(1, 3)], {}),
    ("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", [f(3), f(4, 1)], FLAG),
    ("LOGICAL_AND LOGICAL_OR", [b(3), b(4, 1)], {}),
    ("BITWISE_XOR RIGHT_SHIFT", [i(3), i(4, 1)], {}),
    ("ADD_N ATAN2 STABLEHLO_ADD STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY", [X, X], {}),
    ("STABLEHLO_AND STABLEHLO_SHIFT_LEFT", [i(2, 3), i(2, 3)], {}),
    ("MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", [IMAGE, [1, -1, 3]], {}),
    ("REDUCE_ALL REDUCE_ANY", [b(2, 3), [0]], {"keep_dims": True}),
    ("ARG_MAX ARG_MIN", [IMAGE, [-2]], {"output_type": "int32", **INT}),
    ("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D", [IMAGE], {"padding": "VALID", "filter_height": 4, "filter_width": 2, **STRIDES}),
    ("BATCH_MATMUL", [f(2, 1, 3, 4), f(5, 6, 3)], {"adj_x": True, "adj_y": True}),
    ("BATCH_TO_SPACE_ND", [f(6, 2, 2, 1), [2, 3], [[0, 1], [2, 0]]], {}),
    ("BIDIRECTIONAL_SEQUENCE_LSTM", [f(5, 2, 3), *lstm_weights(3, 4) * 2, *[MEMORY] * 4, *[None] * 9], CELL | TWO),
    ("BIDIRECTIONAL_SEQUENCE_RNN", [f(2, 5, 3), *RNN, *RNN, None, None, None], CELL | {"merge_outputs": True}),
    ("BITCAST", [X], {"results": ["int8"]}),
    ("BITCAST", [In((3, 2), "int16")], INT),
    ("BROADCAST_ARGS", [[3], [2, 1]], {}),
    ("BROADCAST_TO", [f(1, 3), [2, 4, 3]], {}),
    ("BUCKETIZE", [X], {"boundaries": (0.5,), **INT}),
    ("COMPLEX_ABS IMAG REAL", [In((2, 3), "complex64")], FLOAT),
    ("CONCATENATION", [X, f(2, 5)], {"axis": -1}),
    ("CONCATENATION", [n(1), n(2)], {}),
    ("CONV_2D", [IMAGE, f(6, 3, 2, 2), f(6)], {"padding": "VALID", "dilation_h_factor": 2, **STRIDES}),
    ("CONV_3D", [f(1, 5, 7, 6, 2), f(2, 3, 1, 2, 4)], {"padding": "VALID", "stride_d": 1, **STRIDES}),
    ("CONV_3D_TRANSPOSE", [[1, 3, 8, 9, 5], f(2, 3, 1, 5, 2), f(1, 3, 4, 3, 2)], {"stride_d": 1, **STRIDES, **FLOAT}),
    ("CUMSUM", [X, n(1)], {}),
    ("DEPTHWISE_CONV_2D", [IMAGE, f(1, 3, 3, 8), f(8)], STRIDES),
    ("DEPTH_TO_SPACE", [IMAGE], {"block_size": 2}),
    ("DEQUANTIZE", [In((2, 3), "float16")], FLOAT),
    ("DILATE", [X, [2, 3], n(0, "float32")], {}),
    ("DYNAMIC_UPDATE_SLICE", [X, f(1, 1), [0, 0]], {}),
    ("EMBEDDING_LOOKUP", [i(4), X], FLOAT),
    ("EXPAND_DIMS", [X, [-1]], {}),
    ("FILL", [[2, 3], f()], FLOAT),
    ("FULLY_CONNECTED", [IMAGE, f(5, 8), None], {}),
    ("FULLY_CONNECTED", [IMAGE, f(5, 4), None], {"keep_num_dims": True}),
    ("GATHER", [f(2, 3, 4), i(2, 5)], {"axis": -1, "batch_dims": -1}),
    ("GATHER_ND", [f(2, 3, 4), i(5, 2)], {}),
    ("HASHTABLE_LOOKUP", [i(4), i(2), X], {"results": ["float32", "uint8"]}),
    ("LOCAL_RESPONSE_NORMALIZATION", [IMAGE], {}),
    ("LOGICAL_NOT", [b(2)], {}),
    ("LSH_PROJECTION", [X, i(4, 2)], {"type": "DENSE", **INT}),
    ("LSH_PROJECTION", [X, i(4, 2)], {"type": "SPARSE", **INT}),
    ("LSTM", [X, *lstm_weights(3, 4), MEMORY, MEMORY], CELL),
    ("LSTM", [X, f(2, 4), f(16, 7), f(16), f(2, 4)], CELL | {"kernel_type": "BASIC", "results": ["float32"] * 4}),
    ("MATRIX_DIAG", [X], {}),
    ("MATRIX_SET_DIAG", [X, f(2)], {}),
    ("MIRROR_PAD PAD PADV2", [X, [[0, 1], [2, 1]]], {}),
    ("MULTINOMIAL", [np.ones((2, 3), "float32"), n(4)], {"results": ["int64"]}),
    ("NON_MAX_SUPPRESSION_V4", NMS, {"results": ["int32", "int32"]}),
    ("NON_MAX_SUPPRESSION_V5", [*NMS, n(0, "float32")], {"results": ["int32", "float32", "int32"]}),
    ("ONE_HOT", [i(2, 3), n(4), f(), f()], {"axis": 1, **FLOAT}),
    ("PACK", [X, X], {"axis": -1, "values_count": 2}),
    ("PRELU", [X, f(3)], {}),
    ("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", [[2, 3]], FLOAT),
    ("RANGE", [n(9), n(2), n(-3)], {}),
    ("RANGE", [n(0, "float32"), n(1, "float32"), n(0.1, "float32")], {}),
    ("RANK", [X], INT),
    ("RESHAPE", [IMAGE, [-1, 8]], {}),
    ("RESHAPE", [f(0, 6), [0, -1, 2]], {}),
    ("RESHAPE", [f(1, 1)], {"new_shape": (0,)}),
    ("RESHAPE", [X, np.int64([6])], {"new_shape": (3, 2)}),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", [IMAGE, [3, 9]], {}),
    ("REVERSE_SEQUENCE", [X, [1, 2]], {"seq_dim": 1}),
    ("REVERSE_V2", [X, [0]], {}),
    ("RFFT2D", [f(3, 4, 4), [2, 8]], {"results": ["complex64"]}),
    ("RNN", [X, *RNN], CELL),
    ("SCATTER_ND", [[[0], [2]], X, [4, 3]], FLOAT),
    ("SEGMENT_SUM", [np.ones((3, 2), "float32"), [0, 0, 1]], {}),
    ("SELECT", [b(2), X, X], FLOAT),
    ("SELECT SELECT_V2", [b(1), f(1), f(1)], FLOAT),
    ("SELECT_V2", [b(4, 1, 1), X, f(1)], FLOAT),
    ("SHAPE", [X], {"out_type": "int32", **INT}),
    ("SLICE", [IMAGE, [0, 1, 2, 0], [1, -1, 3, 2]], {}),
    ("SPACE_TO_BATCH_ND", [IMAGE, [2, 3], [[1, 0], [3, 0]]], {}),
    ("SPACE_TO_DEPTH", [f(1, 4, 6, 3)], {"block_size": 2}),
    ("SPARSE_TO_DENSE", [[1], [5], f(), f()], FLOAT),
    ("SPLIT", [n(-2), IMAGE], {"num_splits": 2, **TWO}),
    ("SPLIT_V", [IMAGE, [2, -1], n(1)], {"num_splits": 2, **TWO}),
    ("SQUEEZE", [f(1, 2, 1)], {}),
    ("SQUEEZE", [f(1, 2, 1)], {"squeeze_dims": (-1,)}),
    ("STRIDED_SLICE", [IMAGE, [0, -2, 1], [1, 0, 9], [1, -2, 2]], {"end_mask": 2, "shrink_axis_mask": 1}),
    ("STRIDED_SLICE", [IMAGE, [0, 0, 1], [0, 0, 3], [1, 1, 1]], {"ellipsis_mask": 1, "new_axis_mask": 2}),
    ("STRIDED_SLICE", [X, i(2), [1, 2], [1, 1]], {"offset": True}),
    ("SVDF", [X, f(8, 3), f(8, 5), None, State((2, 40))], {"rank": 2}),
    ("TILE", [X, [2, 3]], {}),
    ("TOPK_V2", [X, n(2)], {"results": ["float32", "int32"]}),
    ("TRANSPOSE", [IMAGE, [3, 0, -2, 1]], {}),
    ("TRANSPOSE_CONV", [[1, 14, 18, 5], f(5, 3, 3, 4), IMAGE], STRIDES | FLOAT),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", [f(5, 2, 3), *lstm_weights(3, 4), MEMORY, MEMORY], CELL | {"time_major": True}),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", [f(2, 5, 3), *RNN], CELL),
    ("UNIQUE", [f(4)], {"results": ["float32", "int32"]}),
    ("UNPACK", [X], {"num": 2, "axis": -2, **TWO}),
    ("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", [X, [0, 3], n(5)], {}),
    ("WHERE", [np.array([[True, False, True]])], {"results": ["int64"]}),
]  # fmt: skip
USES = [(name, inputs, options) for names, inputs, options in _USES for name in names.split()]


def sketched(name, inputs, options, prepare=lambda sketch, position, constant: constant):
    """A graph of one operator. `prepare` may put something else in place of a constant."""
    sketch = Sketch()

    def given(position, value):
        if isinstance(value, State):
            return sketch.tensor(*value, is_variable=True)
        if isinstance(value, In):
            return sketch.input(*value)
        return None if value is None else prepare(sketch, position, value)

    sketch.op(name, *[given(*entry) for entry in enumerate(inputs)], **options)
    return sketch
