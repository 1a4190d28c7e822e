"""Pairing the operations of two graphs, so that what is left over was added or removed.

Operations that occur once in each graph are paired first. Pairs then spread up the edges, from
those and from the outputs, and step over what differs. What that does not reach is paired going
down, and at last an operation may take a partner from one that fits it worse. The cost is linear in
the graphs' size.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import chain, islice, repeat, zip_longest

from nntypes.ir.core import Value
from nntypes.reports.diff.normal_form import NormalGraph, Operation, argument_names

_MOST_NEIGHBOURS = 24
_NO_PAST = repeat(-1)


class Matching:
    """`partner` leads from an operation of either graph to its partner in the other, if any."""

    def __init__(self, a: NormalGraph, b: NormalGraph) -> None:
        self._a, self._b = a, b
        self._writers = a.writers | b.writers
        self._positions = {value: n for g in (a, b) for n, value in enumerate(g.inputs)}
        self.partner: dict[Operation, Operation] = {}
        # Values that stand in the same place, and whose writers are still to be looked at.
        self._pending = deque(zip(a.outputs, b.outputs, strict=False))
        self._unlike: list[tuple[Operation, Operation]] = []
        self._doubtful: deque[tuple[Operation, Operation]] = deque()
        self._stepped_over = 0

        self._pair_unique(lambda operation: operation.label)
        self._pair_by_inputs(lambda operation: self._futures[operation])
        self._pair_by_inputs(lambda operation: operation.label)
        self._pair_changed()
        self._pair_by_inputs(lambda operation: operation.name)
        self._pair_unique(lambda operation: self._futures[operation])
        self._pair_changed()
        self._pair_by_inputs(self._dead_end)
        self._improve()

    def origin(self, value: Value) -> Hashable:
        """Equal for two values that are the same input, or the same result of paired operations."""
        writer = self._writers.get(value)
        if writer is None:
            return self._positions.get(value)
        named = writer if value in self._a.writers else self.partner.get(writer, writer)
        return named, writer.node.outputs.index(value)

    def is_moved(self, x: Value, y: Value) -> bool:
        """Whether an edge leads elsewhere, other than to an operation that is added or removed."""
        old, new = self._writers.get(x), self._writers.get(y)
        if old and new and self.partner.get(old) is new:
            return old.node.outputs.index(x) != new.node.outputs.index(y)
        return self.origin(x) != self.origin(y) and not (
            self._is_from_unpaired(x) or self._is_from_unpaired(y)
        )

    def _is_from_unpaired(self, value: Value) -> bool:
        return value in self._writers and self._writers[value] not in self.partner

    def unpaired(self, graph: NormalGraph) -> Iterator[Operation]:
        """The operations of one of the graphs that the other lacks."""
        return (operation for operation in graph.operations if operation not in self.partner)

    def _sources(self, operation: Operation) -> list[Operation]:
        return [self._writers[v] for v in operation.edges.values() if v in self._writers]

    @cached_property
    def _readers(self) -> dict[Value, list[tuple[Operation, str]]]:
        readers = defaultdict(list)
        for operation in (*self._a.operations, *self._b.operations):
            for name, value in operation.edges.items():
                readers[value].append((operation, name))
        return readers

    @cached_property
    def _depths(self) -> dict[Operation, int]:
        depths: dict[Operation, int] = {}
        for operation in (*self._a.operations, *self._b.operations):
            depth = 0
            for value in operation.edges.values():
                if (writer := self._writers.get(value)) and depths.get(writer, 0) > depth:
                    depth = depths[writer]
            depths[operation] = depth + 1
        return depths

    @cached_property
    def _futures(self) -> dict[Operation, int]:
        """For what is unpaired, a number that is equal where all that lies below is alike."""
        futures: dict[Operation, int] = {}
        numbers: dict[Hashable, int] = {}
        uses: defaultdict[Value, list[tuple[int, str, Hashable]]] = defaultdict(list)
        for graph in (self._a, self._b):
            for operation in reversed(list(self.unpaired(graph))):
                below = [frozenset(Counter(uses[v]).items()) for v in operation.node.outputs]
                futures[operation] = numbers.setdefault((operation.label, *below), len(numbers))
                beside = tuple(
                    None if self._is_from_unpaired(value) else self.origin(value)
                    for value in islice(operation.edges.values(), _MOST_NEIGHBOURS)
                )
                for name, value in operation.edges.items():
                    uses[value].append((futures[operation], name, beside))
        return futures

    def _pair(self, old: Operation, new: Operation) -> None:
        self.partner[old], self.partner[new] = new, old
        if old.label == new.label:
            self._pending += zip(old.edges.values(), new.edges.values(), strict=True)
        else:
            for x, y in aligned(old, new, self._appearance):
                if x in old.edges and y in new.edges:
                    self._pending.append((old.edges[x], new.edges[y]))

    def _appearance(self, value: Value) -> Hashable:
        """A value's origin, or if that is not settled yet, what kind of operation writes it."""
        if self._is_from_unpaired(value):
            return "written by", self._writers[value].label
        return self.origin(value)

    def _are_free(self, old: Operation, new: Operation) -> bool:
        return old not in self.partner and new not in self.partner

    def _pair_unique(self, kind: Callable[[Operation], Hashable]) -> None:
        """Pair what is the only one of its kind on each side, and spread from there."""
        olds, news = (_grouped(self.unpaired(graph), kind) for graph in (self._a, self._b))
        for key, group in olds.items():
            if len(group) == 1 == len(news.get(key, ())):
                self._pair(group[0], news[key][0])
        self._spread()

    def _spread(self) -> None:
        """Pair equal writers of values in the same place. Where they differ, look further up."""
        pending, writers, partner = self._pending, self._writers, self.partner
        while True:
            while pending:
                x, y = pending.popleft()
                old, new = writers.get(x), writers.get(y)
                if old and new and partner.get(old) is not new:
                    if old not in partner and new not in partner and self._is_doubtful(x, y):
                        self._doubtful.append((old, new))
                    else:
                        self._pair_if_equal(old, new)
            if self._doubtful:
                self._pair_if_equal(*self._doubtful.popleft())
            elif self._stepped_over < len(self._unlike):
                self._step_over(*self._unlike[self._stepped_over])
                self._stepped_over += 1
            else:
                return

    def _pair_if_equal(self, old: Operation, new: Operation) -> None:
        if old.label == new.label and old not in self.partner and new not in self.partner:
            self._pair(old, new)
        elif self.partner.get(old) is not new:
            self._unlike.append((old, new))

    def _is_doubtful(self, x: Value, y: Value) -> bool:
        """Whether an edge may have been moved: it leads to what the other graph has elsewhere."""
        if self._reads[x] == 1 == self._reads[y]:
            return False
        olds, news = self._pasts
        return olds[x] != news[y] and {olds[x], news[y]} <= self._shared_pasts

    @cached_property
    def _reads(self) -> Counter[Value]:
        operations = (*self._a.operations, *self._b.operations)
        reads = Counter(chain.from_iterable([each.edges.values() for each in operations]))
        reads.update((*self._a.outputs, *self._b.outputs))
        return reads

    @cached_property
    def _pasts(self) -> list[dict[Value, int]]:
        """For each graph's values, a number that is equal where all that lies above is alike."""
        found = []
        for graph in (self._a, self._b):
            pasts = {value: position for position, value in enumerate(graph.inputs)}
            for operation in graph.operations:
                past = hash((operation.label, *map(pasts.get, operation.edges.values(), _NO_PAST)))
                for value in operation.node.outputs:
                    pasts[value] = past = past + 1
            found.append(pasts)
        return found

    @cached_property
    def _shared_pasts(self) -> set[int]:
        return set(self._pasts[0].values()).intersection(self._pasts[1].values())

    def _step_over(self, old: Operation, new: Operation) -> None:
        """Pair the nearest equal operations above two that differ, unless a pair is nearer."""
        olds, news = self._upstream(old), self._upstream(new)
        alike = _grouped((y for y in news if y not in self.partner), lambda y: y.label)
        candidates = [(x, y) for x in olds if x not in self.partner for y in alike.get(x.label, ())]
        if not candidates:
            return
        candidates += [(x, self.partner[x]) for x in olds if self.partner.get(x) in news]

        # Where branches meet in both, one was more likely replaced than inserted.
        sources = self._sources(old), self._sources(new)
        in_place = set(zip(*sources, strict=True)) if len(sources[0]) == len(sources[1]) > 1 else ()

        def cost(pair: tuple[Operation, Operation]) -> tuple[int, bool, int]:
            x, y = pair
            depths = abs(self._depths[x] - self._depths[y])
            return max(olds[x], news[y]), pair not in in_place, depths

        if self._are_free(*(best := min(candidates, key=cost))):
            self._pair(*best)

    def _upstream(self, start: Operation) -> dict[Operation, int]:
        """The nearest operations above one, as far as any that is paired, with their distances."""
        distances, queue = {start: 0}, [start]
        for operation in queue:
            for source in () if operation in self.partner else self._sources(operation):
                if source not in distances and len(distances) < _MOST_NEIGHBOURS:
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
                    if reader not in self.partner:
                        offer(reader)

    def _dead_end(self, operation: Operation) -> Hashable:
        """Equal for all operations whose results nothing uses, and for no others."""
        return any(map(self._reads.__getitem__, operation.node.outputs)) and operation

    def _improve(self) -> None:
        """Give each unpaired operation the namesake that fits it best, unless that has a better."""
        queue = list(self.unpaired(self._a))
        for operation in queue:
            if operation in self.partner:
                continue
            best, most = None, 0
            for other in self._counterparts(operation):
                rival = self.partner.get(other)
                gain = self._fit(operation, other) - (self._fit(rival, other) if rival else 1)
                if gain > most:
                    best, most = other, gain
            if best:
                if rival := self.partner.get(best):
                    del self.partner[rival]
                    queue.append(rival)
                self.partner[operation], self.partner[best] = best, operation
                queue += self._sources(operation)
                queue += [each for v in operation.node.outputs for each, _ in self._uses(v)]

    def _uses(self, value: Value) -> list[tuple[Operation, str]]:
        return self._readers.get(value, [])[:_MOST_NEIGHBOURS]

    def _twin(self, value: Value) -> Value | None:
        """The second graph's value for one of the first."""
        if writer := self._writers.get(value):
            position, partner = writer.node.outputs.index(value), self.partner.get(writer)
            values = partner.node.outputs if partner else ()
        else:
            position, values = self._positions.get(value, len(self._b.inputs)), self._b.inputs
        return values[position] if position < len(values) else None

    def _counterparts(self, old: Operation) -> Iterable[Operation]:
        """The second graph's operations of the same name that share a neighbour with one."""
        twins = filter(None, map(self._twin, old.edges.values()))
        found: list[Operation | None] = [each for twin in twins for each, _ in self._uses(twin)]
        for value in old.node.outputs:
            for reader, name in self._uses(value):
                if (partner := self.partner.get(reader)) and name in partner.edges:
                    found.append(self._writers.get(partner.edges[name]))
        return dict.fromkeys(each for each in found if each and each.name == old.name)

    def _fit(self, old: Operation, new: Operation) -> int:
        """The number of edges that two operations share, and one more if they are alike."""
        fit = int(old.label == new.label)
        for name, value in old.edges.items():
            fit += name in new.edges and self._twin(value) is new.edges[name]
        for x, y in zip(old.node.outputs, new.node.outputs, strict=False):
            fit += (x, y) in self._ports
            for reader, name in self._readers.get(x, ()):
                fit += reader in self.partner and self.partner[reader].edges.get(name) is y
        return fit

    @cached_property
    def _ports(self) -> set[tuple[Value, Value]]:
        return set(zip(self._a.outputs, self._b.outputs, strict=False))


def aligned(
    old: Operation, new: Operation, identity: Callable[[Value], Hashable]
) -> Iterator[tuple[str | None, str | None]]:
    """The names of arguments that correspond. A list's members may have moved, come or gone."""
    names = [[*each.edges, *each.constants, *each.subgraphs] for each in (old, new)]
    yield from ((name, name) for name in dict.fromkeys(names[0] + names[1]) if "[" not in name)
    olds, news = ([name for name, _ in argument_names(o.node) if "[" in name] for o in (old, new))
    if len(olds) == len(news):
        yield from zip(olds, news, strict=True)
        return
    keys = [
        [identity(each.edges[n]) if n in each.edges else each.constants.get(n) for n in members]
        for each, members in ((old, olds), (new, news))
    ]
    for _, start, end, new_start, new_end in SequenceMatcher(None, keys[0], keys[1]).get_opcodes():
        yield from zip_longest(olds[start:end], news[new_start:new_end])


def _grouped(
    operations: Iterable[Operation], kind: Callable[[Operation], Hashable]
) -> dict[Hashable, list[Operation]]:
    found: dict[Hashable, list[Operation]] = {}
    for operation in operations:
        found.setdefault(kind(operation), []).append(operation)
    return found
