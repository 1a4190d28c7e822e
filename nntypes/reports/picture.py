"""What a picture shows, before it is DOT: boxes, what joins them, and how long runs are folded."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from nntypes._plumbing.wording import count

_MOST_UNFOLDED = 40
_FOLDED_TO = 16
_MOST_NAMES = 6


class Look(NamedTuple):
    """A colour and its meaning. A folded box has the one of highest `rank` among its operators."""

    rank: int
    meaning: str
    fill: str


class Box(NamedTuple):
    """One operator, or a folded run of them. A tensor is known by any number."""

    operators: Mapping[int, str]
    lines: Sequence[str]
    look: Look
    reads: Mapping[int, str]
    """Each tensor's type and shape."""
    writes: Sequence[int]
    part: str = ""
    """The title of the frame around it, if any."""
    trouble: str = ""
    calls: Sequence[int] = ()
    """The numbers of the graphs that it runs."""


class End(NamedTuple):
    """An input or an output of a graph."""

    tensor: int | None
    name: str
    form: str


class GraphPicture(NamedTuple):
    """One graph. `number` is None for the main one, which needs no `title`."""

    number: int | None
    title: str
    inputs: Sequence[End]
    boxes: Sequence[Box]
    outputs: Sequence[End]


class Picture(NamedTuple):
    """A whole picture."""

    caption: Sequence[str]
    legend: str
    """What its colours tell."""
    graphs: Sequence[GraphPicture]


def folded(boxes: Sequence[Box]) -> list[Box]:
    """A large graph's boxes, with each run of like ones as a few. No run leaves its frame."""
    if len(boxes) <= _MOST_UNFOLDED:
        return list(boxes)
    runs = _runs(boxes, lambda box: (box.part, box.look))
    if len(runs) > _MOST_UNFOLDED:
        runs = _runs(boxes, lambda box: box.part)
    widths, length = _widths([box for run in runs for box in run]), len(boxes) // _FOLDED_TO
    result: list[Box] = []
    start = 0
    for run in runs:
        result += map(_merged, _pieces(run, widths[start : start + len(run)], length))
        start += len(run)
    return result


def _runs(boxes: Sequence[Box], likeness: Callable[[Box], Hashable]) -> list[list[Box]]:
    """Runs of like boxes, in an order of execution that stays with one kind while it can."""
    writers: dict[int, int] = {}
    readers: list[list[int]] = [[] for _ in boxes]
    waiting: list[int] = []
    for position, box in enumerate(boxes):
        sources = {writers[tensor] for tensor in box.reads if tensor in writers}
        for source in sources:
            readers[source].append(position)
        waiting.append(len(sources))
        writers.update(dict.fromkeys(box.writes, position))
    ready: dict[Hashable, list[int]] = {}
    for position in (position for position, number in enumerate(waiting) if not number):
        ready.setdefault(likeness(boxes[position]), []).append(position)
    order = []
    while ready:
        kind = next(iter(ready))
        while ready[kind]:
            order.append(boxes[position := heapq.heappop(ready[kind])])
            for reader in readers[position]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready.setdefault(likeness(boxes[reader]), []), reader)
        del ready[kind]
    return [list(run) for _, run in groupby(order, likeness)]


def _widths(boxes: Sequence[Box]) -> list[int]:
    """After each box, the number of results that are still to be read."""
    last_read = {tensor: position for position, box in enumerate(boxes) for tensor in box.reads}
    changes = [0] * len(boxes)
    for position, box in enumerate(boxes):
        for tensor in box.writes:
            changes[position] += 1
            changes[max(last_read.get(tensor, 0), position)] -= 1
    return list(accumulate(changes))


def _pieces(run: Sequence[Box], widths: Sequence[int], length: int) -> Iterator[Sequence[Box]]:
    """A run in pieces of about some length, cut where the graph is narrowest, as between blocks."""
    start, is_varied = 0, len({name for box in run for name in box.operators.values()}) > 1
    while is_varied and len(run) - start > length * 3 // 2:
        ends = range(start + length // 2, start + length * 3 // 2)
        end = min(ends, key=lambda end: (widths[end], -end)) + 1
        yield run[start:end]
        start = end
    yield run[start:]


def _merged(boxes: Sequence[Box]) -> Box:
    if len(boxes) == 1:
        return boxes[0]
    operators = dict(sorted(pair for box in boxes for pair in box.operators.items()))
    names = [
        name if n == 1 else f"{name}\N{MULTIPLICATION SIGN}{n}"
        for name, n in Counter(operators.values()).most_common()
    ]
    troubles = [
        trouble for trouble, _ in Counter(b.trouble for b in boxes if b.trouble).most_common()
    ]
    writes = [tensor for box in boxes for tensor in box.writes]
    return Box(
        operators,
        [
            f"{count(len(operators), 'operator')}, from {min(operators)} to {max(operators)}",
            ", ".join(names[:_MOST_NAMES] + ["..."] * (len(names) > _MOST_NAMES)),
        ],
        max(box.look for box in boxes),
        {tensor: form for box in boxes for tensor, form in box.reads.items()},
        writes,
        boxes[0].part,
        f"{troubles[0]} (and {len(troubles) - 1:,} more)"
        if len(troubles) > 1
        else "".join(troubles),
        list(dict.fromkeys(number for box in boxes for number in box.calls)),
    )
