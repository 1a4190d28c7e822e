"""Sampling along one axis at constant places, for what NNAPI's image operations can't do."""

from typing import NamedTuple

import numpy as np

from nntypes.formats.onnx.step import Step
from nntypes.formats.onnx.tensors import Known, Operand
from nntypes.ir.arrays import Array

BYTES_FOR_A_NODE = 1024


class Taps(NamedTuple):
    """Element `j` of the result is the sum over `i` of `weights[i, j] * x[indices[i, j]]`."""

    indices: Array
    weights: Array


def spend_nodes(op: Step, number: int) -> None:
    """Allow for nodes whose number the file chooses, so that a small one can't ask for millions."""
    op.tape.budget.spend(number * BYTES_FOR_A_NODE)


def pick(op: Step, x: Operand, axis: int, indices: Array) -> Operand:
    """The elements at some indices of an axis."""
    spend_nodes(op, 3)
    return op.apply("Gather", x, indices.astype(np.int64), axis=axis)


def blend(op: Step, x: Operand, axis: int, taps: Taps) -> Operand:
    """Weighted sums of the elements along an axis."""
    trailing = (1,) * (len(x.shape) - axis - 1)
    terms = [
        op.apply("Mul", pick(op, x, axis, row), Known.of(weights.reshape(-1, *trailing), x.dtype))
        for row, weights in zip(*taps, strict=True)
        if weights.any()
    ]
    return op.apply("Sum", *terms)
