"""Dropping nodes that nothing reads, and merging those after a layer into it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from nntypes.converters.onnx.workshop import Workshop
from nntypes.hal.enums import Activation, OperandType
from nntypes.hal.enums import OperationType as Op
from nntypes.ir.arrays import Array
from nntypes.ir.budget import OverBudget
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value
from nntypes.ir.idioms.literals import deferred, holding
from nntypes.validation.signatures.shorthand import F32

LAYERS: dict[int, int] = {
    Op.CONV_2D: 0,
    Op.DEPTHWISE_CONV_2D: 3,
    Op.GROUPED_CONV_2D: 0,
    Op.TRANSPOSE_CONV_2D: 0,
    Op.FULLY_CONNECTED: 0,
}
"""The operations that read an input, weights and a bias, with the weights' axis of outputs."""
ACTIVATIONS: dict[int, Activation] = {
    Op.RELU: Activation.RELU,
    Op.RELU1: Activation.RELU1,
    Op.RELU6: Activation.RELU6,
}
_CLAMPING = {*LAYERS, Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D}


def pruned(nodes: Sequence[Node], kept: Iterable[Value]) -> list[Node]:
    """The nodes that some values depend on."""
    needed, found = set(kept), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            found.append(node)
    return found[::-1]


def count_reads(nodes: Sequence[Node], kept: Collection[Value]) -> Counter[Value]:
    """How often each value is read. One that must be kept is read from outside too."""
    return Counter([*kept, *(value for node in nodes for value in node.inputs)])


def fused(nodes: Sequence[Node], kept: Collection[Value], shop: Workshop) -> list[Node]:
    """Nodes in which an activation, a bias or a scale is part of the float operation before it."""
    reads, remaining = count_reads(nodes, kept), []
    writers: dict[Value, Node] = {}
    scales: dict[Node, Array] = {}
    for node in nodes:
        source = node.inputs[0]
        host = writers.get(source) if reads[source] == 1 and source.type == F32 else None
        if host and not host.integer("activation") and _absorbs(host, node, scales, shop):
            host.outputs, host.origin = node.outputs, _joined(host.origin, node.origin)
            writers[node.outputs[0]] = host
            continue
        remaining.append(node)
        if node.type in _CLAMPING:
            writers[node.outputs[0]] = node
    for layer, factors in scales.items():
        _set(layer, 1, _scaled_weights(layer, factors))
    return remaining


_MOST_ORIGINS = 8


def _joined(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(dict.fromkeys((*first, *second)))[:_MOST_ORIGINS]


def _set(node: Node, position: int, value: Value) -> None:
    node.inputs = [*node.inputs[:position], value, *node.inputs[position + 1 :]]


def _absorbs(host: Node, node: Node, scales: dict[Node, Array], shop: Workshop) -> bool:
    """Change `host` to do the work of the node after it too, if it can."""
    if node.type in ACTIVATIONS:
        activation = int(ACTIVATIONS[node.type])
    elif host.type in LAYERS and node.type in (Op.ADD, Op.MUL) and _folds(host, node, scales, shop):
        activation = node.integer("activation") or 0
    else:
        return False
    _set(host, host.form.index_of["activation"], constant(activation, OperandType.INT32))
    return True


def _folds(layer: Node, node: Node, scales: dict[Node, Array], shop: Workshop) -> bool:
    """Fold a constant into a layer's bias, and a factor also into what `scales` its weights."""
    (_, weights, bias, *_), other = layer.inputs, node.inputs[1]
    shape = other.shape or ()
    is_per_channel = set(shape[:-1]) <= {1} and node.outputs[0].shape == layer.outputs[0].shape
    if not (other.is_constant and bias.is_constant and is_per_channel):
        return False
    numbers, offsets = np.asarray(other.array()).ravel(), np.asarray(bias.array())
    if node.type == Op.ADD:
        _set(layer, 2, holding(bias, offsets + numbers))
        return True
    if not weights.is_constant or weights in shop.grids or not np.isfinite(numbers).all():
        return False
    if layer not in scales:
        try:
            shop.tape.budget.spend(4 * int(np.prod(np.array(weights.shape))))
        except OverBudget:
            return False
    scales[layer] = scales.get(layer, np.float32(1)) * numbers
    _set(layer, 2, holding(bias, offsets * numbers))
    return True


def _scaled_weights(layer: Node, factors: Array) -> Value:
    weights = layer.inputs[1]
    trailing = (1,) * (len(weights.shape or ()) - LAYERS[layer.type] - 1)
    return deferred(weights, lambda: np.asarray(weights.array()) * factors.reshape(-1, *trailing))
