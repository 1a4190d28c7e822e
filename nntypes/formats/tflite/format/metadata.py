"""Reading and writing the metadata that holds the indexes of tensors or of operators."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise

from nntypes._plumbing.bulk import Piece
from nntypes.formats.tflite.format.records import OMITTED, TfliteFile

CONTROL_DEPENDENCIES, MEMORY_PLAN = "model_control_dependencies", "OfflineMemoryAllocation"
COMPRESSION = "COMPRESSION_METADATA"
UNPLANNED = -1
"""The offset of a tensor that a memory plan leaves to the runtime."""

_DEPENDENCIES_VERSION = 1
_PLAN_HEADER = struct.Struct("<3i")

Edges = list[tuple[int, int]]
"""Pairs of operators, of which the first must run before the second."""


def control_edges(file: TfliteFile) -> list[Edges] | None:
    """Each graph's control dependencies, or None if the file has none that LiteRT would read.

    They are varints: a version, the number of graphs, and for each a count and that many pairs.
    """
    numbers, total = _varints(_stored(file, CONTROL_DEPENDENCIES)), len(file.subgraphs)
    if list(islice(numbers, 2)) != [_DEPENDENCIES_VERSION, total]:
        return None
    graphs = []
    for count in islice(numbers, total):
        # The ends are zigzag-encoded, so an odd number stands for a negative one.
        ends = [OMITTED if n % 2 else n // 2 for n in islice(numbers, 2 * count)]
        if len(ends) < 2 * count:
            return None
        graphs.append(list(zip(ends[::2], ends[1::2], strict=True)))
    return graphs if len(graphs) == total and next(numbers, None) is None else None


def with_control_edges(file: TfliteFile, graphs: Sequence[Edges]) -> TfliteFile:
    """A file that has control dependencies, with others in their place."""
    numbers = [_DEPENDENCIES_VERSION, len(graphs)]
    for edges in graphs:
        numbers += [len(edges), *(abs(2 * end + (end < 0)) for end in chain(*edges))]
    return _with_stored(file, CONTROL_DEPENDENCIES, bytes(_varint_bytes(numbers)))


def memory_plan(file: TfliteFile) -> list[Sequence[int]] | None:
    """The offset in TFLite Micro's arena of each tensor, by graph. None if there is no such plan.

    It is int32s: a version, a word about subgraphs, a count, and that many offsets. Older plans
    cover the first graph alone.
    """
    data = _stored(file, MEMORY_PLAN)
    if len(data) < _PLAN_HEADER.size:
        return None
    count = _PLAN_HEADER.unpack_from(data)[2]
    ends = list(accumulate(len(graph.tensors) for graph in file.subgraphs))
    if count not in ends or len(data) < _PLAN_HEADER.size + 4 * count:
        return None
    offsets = struct.unpack_from(f"<{count}i", data, _PLAN_HEADER.size)
    return [offsets[start:end] for start, end in pairwise([0, *ends]) if end <= count]


def with_memory_plan(file: TfliteFile, graphs: Iterable[Iterable[int]]) -> TfliteFile:
    """A file that has a memory plan, with other offsets in it."""
    offsets = list(chain(*graphs))
    version, subgraphs, _ = _PLAN_HEADER.unpack_from(_stored(file, MEMORY_PLAN))
    words = version, subgraphs, len(offsets), *offsets
    return _with_stored(file, MEMORY_PLAN, struct.pack(f"<{len(words)}i", *words))


def _stored(file: TfliteFile, name: str) -> Piece:
    return {entry.name: entry.data for entry in file.metadata}.get(name) or b""


def _with_stored(file: TfliteFile, name: str, data: bytes) -> TfliteFile:
    """The buffer keeps its number, by which an old converter may have marked it as metadata."""
    old = _stored(file, name)
    return file._replace(
        metadata=[
            each._replace(data=data) if each.name == name else each for each in file.metadata
        ],
        buffers=[data if each is old else each for each in file.buffers],
    )


def _varints(data: Piece) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        if shift < 32:
            number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _varint_bytes(numbers: Iterable[int]) -> Iterator[int]:
    for number in numbers:
        while number >= 0x80:
            yield number & 0x7F | 0x80
            number >>= 7
        yield number
