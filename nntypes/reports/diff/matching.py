"""Pairing the operations of two graphs, so that what is left over was added or removed.

Operations that occur once in each graph are paired first. Pairs then spread up the edges, from
those and from the outputs, and step over what differs. The cost is linear in the graphs' size.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator

from nntypes.ir.core import Value
from nntypes.reports.diff.normal_form import NormalGraph, Operation

_MOST_STEPPED_OVER = 24


class Matching:
    """`partner` leads from an operation of either graph to its partner in the other, if any."""

    def __init__(self, a: NormalGraph, b: NormalGraph) -> None:
        self._a, self._b = a, b
        self._writers = a.writers | b.writers
        self._positions = {value: n for g in (a, b) for n, value in enumerate(g.inputs)}
        self.partner: dict[Operation, Operation] = {}
        self._names: dict[Operation, Operation] = {}
        """For both operations of a pair, that of the first graph."""
        self._depths: dict[Operation, int] = {}
        for operation in (*a.operations, *b.operations):
            depths = [self._depths.get(each, 0) for each in self._sources(operation)]
            self._depths[operation] = 1 + max(depths, default=0)
        # Values that stand in the same place, and whose writers are still to be looked at.
        self._pending = deque(zip(a.outputs, b.outputs, strict=False))
        self._unlike: list[tuple[Operation, Operation]] = []

        self._pair_unique()
        self._spread()
        self._pair_by_inputs(lambda operation: operation.label)
        self._pair_changed()
        self._pair_by_inputs(lambda operation: operation.name)

    def origin(self, value: Value) -> Hashable:
        """Equal for two values that are the same input, or the same result of paired operations."""
        if writer := self._writers.get(value):
            return self._names.get(writer, writer), writer.node.outputs.index(value)
        return self._positions.get(value)

    def is_from_unpaired(self, value: Value) -> bool:
        """Whether a value's writer was added or removed."""
        return value in self._writers and self._writers[value] not in self.partner

    def _sources(self, operation: Operation) -> list[Operation]:
        return [self._writers[v] for v in operation.edges.values() if v in self._writers]

    def _pair(self, old: Operation, new: Operation) -> None:
        self.partner[old], self.partner[new] = new, old
        self._names[new] = old
        self._pending += [
            (v, new.edges[name]) for name, v in old.edges.items() if name in new.edges
        ]

    def _are_free(self, old: Operation, new: Operation) -> bool:
        return old not in self.partner and new not in self.partner

    def _pair_unique(self) -> None:
        olds, news = (_by_label(graph.operations) for graph in (self._a, self._b))
        for label, (old, *others) in olds.items():
            if not others and len(news.get(label, ())) == 1:
                self._pair(old, news[label][0])

    def _spread(self) -> None:
        """Pair equal writers of values in the same place. Where they differ, look further up."""
        stepped_over = len(self._unlike)
        while self._pending or stepped_over < len(self._unlike):
            if self._pending:
                old, new = map(self._writers.get, self._pending.popleft())
                if old and new and self.partner.get(old) is not new:
                    if old.label == new.label and self._are_free(old, new):
                        self._pair(old, new)
                    else:
                        self._unlike.append((old, new))
            else:
                self._step_over(*self._unlike[stepped_over])
                stepped_over += 1

    def _step_over(self, old: Operation, new: Operation) -> None:
        """Pair the nearest equal operations above two that differ, unless a pair is nearer."""
        olds, news = self._upstream(old), self._upstream(new)
        candidates = [
            (x, y)
            for x in olds
            for y in news
            if self.partner.get(x) is y or (x.label == y.label and self._are_free(x, y))
        ]

        def cost(pair: tuple[Operation, Operation]) -> tuple[int, int]:
            x, y = pair
            return max(olds[x], news[y]), abs(self._depths[x] - self._depths[y])

        if candidates and self._are_free(*(best := min(candidates, key=cost))):
            self._pair(*best)

    def _upstream(self, start: Operation) -> dict[Operation, int]:
        """The nearest operations above one, as far as any that is paired, with their distances."""
        distances, queue = {start: 0}, [start]
        for operation in queue:
            for source in () if operation in self.partner else self._sources(operation):
                if source not in distances and len(distances) < _MOST_STEPPED_OVER:
                    distances[source] = distances[operation] + 1
                    queue.append(source)
        return distances

    def _pair_changed(self) -> None:
        """Pair what stands in the same place, and has the same name or the same inputs."""
        for old, new in self._unlike:
            if self._are_free(old, new) and (
                old.name == new.name or self._inputs(old) == self._inputs(new)
            ):
                self._pair(old, new)
                self._spread()

    def _inputs(self, operation: Operation) -> tuple[Hashable, ...]:
        return tuple(map(self.origin, operation.edges.values()))

    def _pair_by_inputs(self, kind: Callable[[Operation], Hashable]) -> None:
        """Going down the graph, pair what is of one kind and reads the same values."""
        readers: defaultdict[Hashable, deque[Operation]] = defaultdict(deque)
        waiting: defaultdict[Operation, list[Operation]] = defaultdict(list)

        def offer(new: Operation) -> None:
            readers[kind(new), self._inputs(new)].append(new)

        for new in self.unpaired(self._b):
            offer(new)
            for source in set(self._sources(new)).difference(self.partner):
                waiting[source].append(new)
        for old in self.unpaired(self._a):
            alike = readers[kind(old), self._inputs(old)]
            while alike and alike[0] in self.partner:
                alike.popleft()
            if alike:
                self._pair(old, new := alike.popleft())
                for reader in waiting[new]:
                    offer(reader)

    def unpaired(self, graph: NormalGraph) -> Iterator[Operation]:
        """The operations of one of the graphs that the other lacks."""
        return (operation for operation in graph.operations if operation not in self.partner)


def _by_label(operations: Iterable[Operation]) -> dict[Hashable, list[Operation]]:
    found: dict[Hashable, list[Operation]] = {}
    for operation in operations:
        found.setdefault(operation.label, []).append(operation)
    return found
