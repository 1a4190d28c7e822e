"""Counting multiply-adds, the usual measure of how much of a model's work an operation is."""

import math

from nntypes.hal.enums import OperationType as Op
from nntypes.ir.core import Node, Value
from nntypes.validation.signatures import SIGNATURES


def _sizes(value: Value) -> list[int]:
    """A value's sizes, where an unknown one counts as 1 and an omitted value has no elements."""
    if value.present is False:
        return [0]
    return [1 if size is None else size for size in value.shape or (1,)]


def multiply_adds(node: Node) -> int:
    """The multiply-adds of a convolution, a matrix product or a recurrent cell, and otherwise 0."""
    if node.type not in SIGNATURES or not node.outputs:
        return 0
    results = math.prod(_sizes(node.outputs[0]))
    if node.type in (Op.CONV_2D, Op.GROUPED_CONV_2D):
        return results * math.prod(_sizes(node["filter"])[1:])
    if node.type == Op.DEPTHWISE_CONV_2D:
        return results * math.prod(_sizes(node["filter"])[:-1])
    if node.type == Op.TRANSPOSE_CONV_2D:
        return math.prod(_sizes(node["input"])) * math.prod(_sizes(node["filter"])[:-1])
    if node.type == Op.FULLY_CONNECTED:
        return results * _sizes(node["weights"])[-1]
    if node.type == Op.BATCH_MATMUL:
        return results * _sizes(node["a"])[-2:][0 if node.flag("adjoint_a") else -1]
    if node.type == Op.LSH_PROJECTION or "input" not in node:
        return 0
    # A recurrent cell applies each of its weights once to each row of its input.
    weights = [node[name] for name in node.form.index_of if name.endswith("weights")]
    rows = math.prod(_sizes(node["input"])[:-1])
    return rows * sum(math.prod(_sizes(value)) for value in weights)
