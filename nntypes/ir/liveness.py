"""Which nodes a graph's results depend on."""

from collections.abc import Iterable, Sequence

from nntypes.ir.core import Node, Value


def live_nodes(nodes: Sequence[Node], wanted: Iterable[Value]) -> list[Node]:
    """Of nodes in execution order, those that the wanted values depend on or that write nothing."""
    live, kept = set(wanted), []
    for node in reversed(nodes):
        if not node.outputs or not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    return kept[::-1]
