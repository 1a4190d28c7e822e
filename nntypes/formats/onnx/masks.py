"""Keeping an attention mask's minus infinity, where a model tests its softmax for NaN.

PyTorch exports attention so: a row that is all masked gives NaN, which a Where then makes 0.
Android's ADD stops at the lowest float, which would give such a row equal weights.
"""

import math
from collections.abc import Mapping, Sequence

from nntypes.hal.enums import OperationType
from nntypes.ir.core import Node, Value
from nntypes.ir.infinities import CLAMPING
from nntypes.ir.ranges import LARGEST_FLOAT, MOVES, Ranges
from nntypes.ir.tape import Tape

_SCORES = CLAMPING | {OperationType.BATCH_MATMUL}


def with_exact_masks(nodes: Sequence[Node]) -> list[Node]:
    """The nodes, where each ADD of a mask ahead of such a test passes minus infinity on."""
    tests = [n for n in nodes if n.type == OperationType.NOT_EQUAL and n.inputs[0] is n.inputs[1]]
    producers = {value: node for node in nodes for value in node.outputs} if tests else {}
    ranges, replaced = Ranges(producers), dict[Node, list[Node]]()
    for test in tests:
        softmax = _source(test.inputs[0], producers)
        if softmax and softmax.type == OperationType.SOFTMAX:
            add = _source(softmax.inputs[0], producers)
            if add and add.type == OperationType.ADD and not add.integer("activation"):
                masks = [x for x in add.inputs[:2] if _is_mask(x, producers, ranges)]
                replaced[add] = _masked_sum(add, masks) if masks else [add]
    return [each for node in nodes for each in replaced.get(node, [node])]


def _source(value: Value, producers: Mapping[Value, Node]) -> Node | None:
    """The node that computes a value's elements, however they are moved or cast afterwards."""
    node = producers.get(value)
    while node and (node.type in MOVES or node.type == OperationType.CAST):
        node = producers.get(node.inputs[0])
    return node


def _is_mask(value: Value, producers: Mapping[Value, Node], ranges: Ranges) -> bool:
    source = _source(value, producers)
    is_scores = source is not None and source.type in _SCORES
    return not (is_scores or value.is_constant) and ranges.of(value).low == -math.inf


def _masked_sum(add: Node, masks: Sequence[Value]) -> list[Node]:
    tape = Tape(add.origin)
    terms = [tape.op("MAXIMUM", x, [-LARGEST_FLOAT]) if x in masks else x for x in add.inputs[:2]]
    total = tape.op("ADD", *terms)
    for mask in masks:
        # MINIMUM broadcasts as ADD does, and unlike it does not clamp.
        is_masked = tape.op("EQUAL", mask, [-math.inf])
        cap = tape.op("SELECT", is_masked, mask, tape.op("MAXIMUM", mask, [LARGEST_FLOAT]))
        total = tape.op("MINIMUM", total, cap)
    tape.nodes[-1].outputs = add.outputs
    return tape.nodes
