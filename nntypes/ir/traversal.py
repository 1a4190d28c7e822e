"""Graph algorithms: topological sort, dead node elimination, and call graph order."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from nntypes._plumbing.wording import count
from nntypes.errors import BuildError
from nntypes.hal.catalog import code_name
from nntypes.ir.core import Node, Value

_Graph = TypeVar("_Graph", bound=Hashable)


def topological_order(
    reads: Sequence[Iterable[Hashable]],
    writes: Iterable[Iterable[Hashable]],
    kinds: Sequence[Hashable] | None = None,
) -> list[int]:
    """The indexes of some steps, each after the steps that write what it reads.

    Steps otherwise keep their order. Given `kinds`, a step is followed by as many of its own kind
    as are ready. Steps that wait on a cycle are left out.
    """
    writers = {tensor: step for step, written in enumerate(writes) for tensor in written}
    kinds = kinds or [None] * len(reads)
    readers: list[list[int]] = [[] for _ in reads]
    ready: dict[Hashable, list[int]] = {}
    waiting = []
    for step, read in enumerate(reads):
        sources = {writers[tensor] for tensor in read if tensor in writers}
        waiting.append(len(sources))
        for source in sources:
            readers[source].append(step)
        if not sources:
            ready.setdefault(kinds[step], []).append(step)
    order = []
    while ready:
        kind, steps = next(iter(ready.items()))
        while steps:
            order.append(heapq.heappop(steps))
            for reader in readers[order[-1]]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready.setdefault(kinds[reader], []), reader)
        del ready[kind]
    return order


def in_execution_order(nodes: Sequence[Node]) -> list[Node]:
    """Nodes with each after those that write its inputs, and otherwise in the order given."""
    order = topological_order([node.inputs for node in nodes], [node.outputs for node in nodes])
    if stuck := set(range(len(nodes))).difference(order):
        first = min(stuck)
        raise BuildError(
            f"the operations form a cycle, so {count(len(stuck), 'operation')} can never run; the "
            f"first is operation {first}, {code_name(nodes[first].type)}"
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

    A graph is whatever names one, such as a `Block` or an index. The search is not recursive.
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
