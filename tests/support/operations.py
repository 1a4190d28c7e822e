"""Building and running a model of one operation, in a line."""

import numpy as np

import nntypes
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant, natural_type
from nntypes.ir.core import Block, Program, Value
from nntypes.ir.tape import Tape

CONTINUOUS = """
    RELU RELU6 HARD_SWISH PRELU ABS NEG ELU TANH LOGISTIC ADD SUB MUL MAXIMUM MINIMUM SOFTMAX
    LOCAL_RESPONSE_NORMALIZATION MEAN REDUCE_MAX REDUCE_MIN REDUCE_SUM TRANSPOSE RESHAPE EXPAND_DIMS
    SQUEEZE SLICE STRIDED_SLICE SPLIT TILE CHANNEL_SHUFFLE REVERSE GATHER PAD PAD_V2 MIRROR_PAD PACK
    CONCATENATION FULLY_CONNECTED BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D
    TRANSPOSE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND
"""
"""Common operations in whose results a rounding that differs stays small, and that lowering knows."""


def continuous_operations(type):
    return [name for name in CONTINUOUS.split() if nntypes.supports(name, "canonical", type)]


def tensor(type_name, shape=None, scale=0.0, zero_point=0):
    """A value to pass as an input of unknown contents, or in `out`."""
    return Value(nntypes.OperandType[type_name], shape, scale, zero_point)


def quantized(array, scale, zero_point=0):
    """A constant of the quantized type that goes with the array's dtype."""
    return constant(array, natural_type(np.asarray(array).dtype), scale, zero_point)


def operation_model(name, *args, **named):
    """A model of one operation, with `Tape.multi`'s arguments. Values without data are inputs."""
    tape = Tape()
    outputs = tape.multi(name, *args, **named)
    (node,) = tape.nodes
    inputs = [v for v in dict.fromkeys(node.inputs) if v.present and not v.is_constant]
    return assemble(Program(Block(inputs, tape.nodes, outputs)))


def run_operation(name, *args, inputs=(), **named):
    """The result of one operation: an array, or a list if it has several outputs."""
    results = nntypes.run(operation_model(name, *args, **named), list(inputs))
    return results[0] if len(results) == 1 else results


def inferred_shapes(name, *args, **named):
    """The shapes that the builder infers. A shape fault raises `BuildError`."""
    return [value.shape for value in Tape().multi(name, *args, **named)]
