"""Fusing an activation, a bias or a scale into the float layer before it."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from nntypes.formats.onnx.context import ImportContext
from nntypes.hal.enums import Activation, OperandType
from nntypes.hal.enums import OperationType as Op
from nntypes.ir.arrays import Array
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value
from nntypes.ir.deferred import deferred
from nntypes.ir.patterns.tape import constant_like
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


def count_reads(nodes: Sequence[Node], kept: Collection[Value]) -> Counter[Value]:
    """How often each value is read. One that must be kept is read from outside too."""
    return Counter([*kept, *(value for node in nodes for value in node.inputs)])


def fuse_into_layers(
    nodes: Sequence[Node], kept: Collection[Value], context: ImportContext
) -> list[Node]:
    """The nodes that remain after fusion. The values in `kept` are read from outside them."""
    reads, remaining = count_reads(nodes, kept), []
    writers: dict[Value, Node] = {}
    factors: dict[Node, Array] = {}
    origins: dict[Node, list[int]] = {}

    def may_scale(weights: Value) -> bool:
        # Weights that layers share would be copied, and quantized ones would no longer be exact.
        return weights.is_constant and reads[weights] == 1 and weights not in context.quant_params

    for node in nodes:
        source = node.inputs[0]
        host = writers.get(source) if reads[source] == 1 and source.type == F32 else None
        if host is None or host.integer("activation"):
            host = None
        elif node.type in ACTIVATIONS:
            _set(host, "activation", constant(int(ACTIVATIONS[node.type]), OperandType.INT32))
        elif _is_per_channel(host, node) and (node.type == Op.ADD or may_scale(host.inputs[1])):
            numbers, bias = np.asarray(node.inputs[1].array()).ravel(), host["bias"]
            if node.type == Op.MUL:
                factors[host] = factors.get(host, np.float32(1)) * numbers
            combine = np.add if node.type == Op.ADD else np.multiply
            _set(host, "bias", constant_like(bias, combine(np.asarray(bias.array()), numbers)))
            _set(host, "activation", node["activation"])
        else:
            host = None
        if host is None:
            remaining.append(node)
        else:
            host.outputs = node.outputs
            origins.setdefault(host, [*host.origin]).extend(node.origin)
        if host or node.type in _CLAMPING:
            writers[node.outputs[0]] = host or node
    for host, origin in origins.items():
        host.origin = tuple(dict.fromkeys(origin))
    for layer, factor in factors.items():
        layer.inputs = [layer.inputs[0], _scaled_weights(layer, factor), *layer.inputs[2:]]
    return remaining


def _set(node: Node, argument: str, value: Value) -> None:
    position = node.form.index_of[argument]
    node.inputs = [*node.inputs[:position], value, *node.inputs[position + 1 :]]


def _is_per_channel(layer: Node, node: Node) -> bool:
    """Whether a node adds to a layer's result, or multiplies it by, a constant for each channel."""
    if layer.type not in LAYERS or node.type not in (Op.ADD, Op.MUL):
        return False
    other = node.inputs[1]
    fits = set((other.shape or ())[:-1]) <= {1} and node.outputs[0].shape == layer.outputs[0].shape
    is_constant = other.is_constant and layer["bias"].is_constant
    return fits and is_constant and bool(np.isfinite(np.asarray(other.array())).all())


def _scaled_weights(layer: Node, factors: Array) -> Value:
    weights = layer.inputs[1]
    trailing = (1,) * (len(weights.shape or ()) - LAYERS[layer.type] - 1)
    return deferred(weights, lambda: np.asarray(weights.array()) * factors.reshape(-1, *trailing))
