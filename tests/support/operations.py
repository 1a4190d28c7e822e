"""Building and running a model of one operation, in a line."""

import numpy as np

import nntypes
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant, natural_type
from nntypes.ir.core import Block, Program, Value
from nntypes.ir.tape import Tape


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
