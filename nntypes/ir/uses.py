"""Use-def links: each value's producer and consumers, kept consistent through any edit."""

from collections.abc import Collection, Iterable, Sequence

from nntypes.ir.core import Node, Value
from nntypes.ir.traversal import in_execution_order


class Uses:
    """The nodes of one graph, which starts in execution order.

    Each has a depth that is never below that of a node which it reads from. So a search for what
    depends on what stays near the edit, and a pass over a graph takes time in proportion to it.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._depths: dict[Node, int] = {}
        self._order: list[Node] | None = None
        for depth, node in enumerate(nodes):
            self._enter(node, depth)

    def __contains__(self, node: object) -> bool:
        return node in self._depths

    def in_order(self) -> list[Node]:
        """The nodes in an order in which they can run, which is the old one where it can be."""
        if self._order is None:
            self._order = self.ordered(self._depths)
            # A run of added nodes shares one depth, which would leave `upstream` no place to stop.
            self._depths = {node: depth for depth, node in enumerate(self._order)}
        return list(self._order)

    def ordered(self, nodes: Iterable[Node]) -> list[Node]:
        """Some of the nodes in an order in which they can run, without visiting the others."""
        return in_execution_order(sorted(nodes, key=self._depths.__getitem__))

    def add(self, node: Node) -> None:
        """Add a node whose results nothing reads yet."""
        self._enter(node, self._least_depth(node))

    def remove(self, node: Node) -> None:
        """Remove a node whose results nothing reads."""
        self._set_inputs(node, node.inputs, ())
        for value in node.outputs:
            value.producer = None
        del self._depths[node]

    def rewire(self, node: Node, inputs: Sequence[Value]) -> None:
        """Give a node other inputs, none of which depends on it."""
        self._set_inputs(node, node.inputs, inputs)
        node.inputs = inputs
        pending = [node]
        while pending:
            reader = pending.pop()
            if (least := self._least_depth(reader)) > self._depths[reader]:
                self._depths[reader] = least
                pending += [later for value in reader.outputs for later in value.consumers]

    def upstream(self, value: Value, candidates: Collection[Node]) -> set[Node]:
        """Those of some nodes that a value depends on."""
        if not candidates:
            return set()
        floor = min(self._depths[node] for node in candidates)
        seen, pending = set[Node](), [value]
        while pending:
            writer = pending.pop().producer
            if writer is not None and writer not in seen and self._depths[writer] >= floor:
                seen.add(writer)
                pending += writer.inputs
        return seen.intersection(candidates)

    def _least_depth(self, node: Node) -> int:
        return max((self._depths[v.producer] for v in node.inputs if v.producer), default=0)

    def _enter(self, node: Node, depth: int) -> None:
        self._depths[node] = depth
        self._set_inputs(node, (), node.inputs)
        for value in node.outputs:
            value.producer = node

    def _set_inputs(self, node: Node, old: Iterable[Value], new: Iterable[Value]) -> None:
        self._order = None
        for value in old:
            (value._readers or {}).pop(node, None)
        for value in new:
            if value._readers is None:
                value._readers = {}
            value._readers[node] = None
