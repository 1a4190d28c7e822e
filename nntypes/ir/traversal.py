"""Orders in which operations can run, and in which graphs that run one another can be visited."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from nntypes._plumbing.wording import count
from nntypes.errors import BuildError
from nntypes.hal.catalog import code_name
from nntypes.ir.core import Node, Value

_Graph = TypeVar("_Graph", bound=Hashable)


def in_execution_order(nodes: Sequence[Node]) -> list[Node]:
    """Nodes with each after those that write its inputs, and otherwise in the order given."""
    writers = {value: step for step, node in enumerate(nodes) for value in node.outputs}
    readers: list[list[int]] = [[] for _ in nodes]
    waiting = []
    for step, node in enumerate(nodes):
        sources = {writers[value] for value in node.inputs if value in writers}
        waiting.append(len(sources))
        for source in sources:
            readers[source].append(step)
    ready = [step for step, number in enumerate(waiting) if not number]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if stuck := [step for step, number in enumerate(waiting) if number]:
        raise BuildError(
            f"the operations form a cycle, so {count(len(stuck), 'operation')} can never run; the "
            f"first is operation {stuck[0]}, {code_name(nodes[stuck[0]].type)}"
        )
    return [nodes[step] for step in order]


def live_nodes(nodes: Sequence[Node], wanted: Iterable[Value]) -> list[Node]:
    """The nodes that `wanted` depends on, and any with no output. They must be in running order."""
    live, kept = set(wanted), []
    for node in reversed(nodes):
        if not node.outputs or not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def callees_first(
    root: _Graph, callees_of: Callable[[_Graph], Iterable[_Graph]]
) -> Iterator[_Graph]:
    """Each graph that `root` leads to, once, after those that it runs unless they form a cycle.

    A graph is whatever names one, such as a `Block` or an index. Depth takes no stack.
    """
    trail, seen = [(root, iter(callees_of(root)))], {root}
    while trail:
        for graph in trail[-1][1]:
            if graph not in seen:
                seen.add(graph)
                trail.append((graph, iter(callees_of(graph))))
                break
        else:
            yield trail.pop()[0]
