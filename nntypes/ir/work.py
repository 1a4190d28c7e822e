"""Counting multiply-adds, the usual measure of an operation's work.

The formulas take plain shapes, so they serve a file's own operators as well as NNAPI's nodes.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from nntypes.hal.enums import OperationType as Op
from nntypes.validation.signatures import SIGNATURES

if TYPE_CHECKING:
    from nntypes.ir.core import Node, Value


def convolution(output: Sequence[int], filter: Sequence[int]) -> int:
    """Each output element takes one whole filter. `filter` has its output channels first."""
    return math.prod(output) * math.prod(filter[1:])


def depthwise_convolution(output: Sequence[int], filter: Sequence[int]) -> int:
    """As `convolution`, for a filter that has its output channels last."""
    return math.prod(output) * math.prod(filter[:-1])


def transposed_convolution(input: Sequence[int], filter: Sequence[int]) -> int:
    """Each input element is spread over a window. `filter` has its input channels last."""
    return math.prod(input) * math.prod(filter[:-1])


def matrix_product(output: Sequence[int], depth: int) -> int:
    """Each output element is a dot product of length `depth`."""
    return math.prod(output) * depth


def recurrent(input: Sequence[int], weights: Iterable[Sequence[int]]) -> int:
    """A recurrent cell applies each of its weights once to each row of its input."""
    return math.prod(input[:-1]) * sum(map(math.prod, weights))


def multiply_adds(node: "Node") -> int:
    """The multiply-adds of a convolution, a matrix product or a recurrent cell, and otherwise 0."""
    if node.type not in SIGNATURES or not node.outputs:
        return 0
    output = _sizes(node.outputs[0])
    if node.type in (Op.CONV_2D, Op.GROUPED_CONV_2D):
        return convolution(output, _sizes(node["filter"]))
    if node.type == Op.DEPTHWISE_CONV_2D:
        return depthwise_convolution(output, _sizes(node["filter"]))
    if node.type == Op.TRANSPOSE_CONV_2D:
        return transposed_convolution(_sizes(node["input"]), _sizes(node["filter"]))
    if node.type == Op.FULLY_CONNECTED:
        return matrix_product(output, _sizes(node["weights"])[-1])
    if node.type == Op.BATCH_MATMUL:
        return matrix_product(output, _sizes(node["a"])[-2:][0 if node.flag("adjoint_a") else -1])
    if node.type == Op.LSH_PROJECTION or "input" not in node:
        return 0
    weights = [_sizes(node[name]) for name in node.form.index_of if name.endswith("weights")]
    return recurrent(_sizes(node["input"]), weights)


def _sizes(value: "Value") -> list[int]:
    """A value's sizes, where a dynamic one counts as 1 and an omitted value has no elements."""
    if value.present is False:
        return [0]
    return [1 if size is None else size for size in value.shape or (1,)]
