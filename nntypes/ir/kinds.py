"""Telling which nodes are alike, so that what holds for one need not be worked out for each."""

from collections.abc import Hashable

from nntypes.hal.enums import OperationType
from nntypes.ir.core import Node, Value
from nntypes.validation.shapes.sizes import product

_WEIGHTED = frozenset(
    (OperationType.CONV_2D, OperationType.DEPTHWISE_CONV_2D, OperationType.FULLY_CONNECTED)
)
_MOST_ELEMENTS_COMPARED = 1024


def weights_of(node: Node) -> list[Value]:
    """A layer's constant weights and bias, whose contents never decide what can run it."""
    return [v for v in node.inputs[1:3] if v.is_constant] if node.type in _WEIGHTED else []


class NodeKinds(dict[Node, int]):
    """A number for each node that is looked up, equal for nodes that are alike.

    They are alike if they differ only in their neighbours, their names and their weights.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def __missing__(self, node: Node) -> int:
        values, weights = (*node.inputs, *node.outputs), weights_of(node)
        traits = [
            (
                value.type,
                value.shape,
                value.scale,
                value.zero_point,
                value.present,
                (params := value.channel_quant) and (params.channel_dim, params.scales),
                value.extension_data,
                value.subgraph,
                value.region and id(value),
                value.is_constant and (value in weights or _contents(value)),
            )
            for value in values
        ]
        repeats_an_input = len(values) > 1 and values[0] is values[1]
        key = node.type, len(node.inputs), repeats_an_input, *traits
        number = self[node] = self._numbers.setdefault(key, len(self._numbers))
        return number


def _contents(value: Value) -> Hashable:
    """A small constant's bytes. A large one is not read, and is like only itself."""
    is_small = not value.shape or (product(value.shape) or 0) <= _MOST_ELEMENTS_COMPARED
    return bytes(value.data or b"") if is_small else value
