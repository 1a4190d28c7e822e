"""TOPK_V2 with the order of ties that TFLite and ONNX have.

Of two equal values Android's kernel puts the later first, and they put the earlier first.
"""

from collections.abc import Mapping

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.core import Node, Value
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.ir.patterns.tape import PatternTape, constant_like
from nntypes.validation.signatures.shorthand import I32


def backwards(size: int) -> Value:
    """The indexes of an axis, from the last to the first."""
    return constant_like(Value(I32), np.arange(size)[::-1])


def stable_top_k(tape: PatternTape, x: Value, k: int) -> list[Value]:
    """The values and indexes of TOPK_V2 with the earlier of equal values first.

    It runs on the reversed last axis, whose size must be fixed.
    """
    shape = ranked(x)
    (size,) = fixed(shape[-1:])
    tape.budget.spend(4 * size)
    order = backwards(size)
    values, indexes = tape.multi("TOPK_V2", tape.op("GATHER", x, len(shape) - 1, order), k)
    return [values, tape.op("GATHER", order, 0, indexes)]


def stable_top_k_at(last: Node, producers: Mapping[Value, Node]) -> tuple[Node, Node] | None:
    """If a node ends the pattern of `stable_top_k`, the two nodes before it."""
    top = producers.get(last.inputs[2]) if last.type == OperationType.GATHER else None
    if not top or top.type != OperationType.TOPK_V2 or last.inputs[2] is not top.outputs[1]:
        return None
    first = producers.get(top.inputs[0])
    if not first or first.type != OperationType.GATHER:
        return None
    shape = first.inputs[0].shape or (None,)
    if shape[-1] is None or first.integer("axis") not in (-1, len(shape) - 1):
        return None
    orders = [first.inputs[2].array(), last.inputs[0].array()]
    wanted = np.arange(shape[-1])[::-1]
    is_reversed = all(order is not None and np.array_equal(order, wanted) for order in orders)
    return (first, top) if is_reversed and last.outputs[0].type == I32 else None
