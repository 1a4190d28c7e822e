"""Sorting operations into an order in which they can run."""

import heapq
from collections.abc import Sequence

from nntypes._plumbing.wording import count
from nntypes.errors import BuildError
from nntypes.hal.catalog import code_name
from nntypes.ir.core import Node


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
