"""The operators that must keep their order although no tensor joins them."""

from collections.abc import Iterator
from itertools import islice, pairwise

from nntypes._plumbing.bulk import Piece
from nntypes.formats.tflite.format.records import OMITTED, Subgraph, TfliteFile

_CONTROL_FLOW = ("CALL_ONCE", "IF", "WHILE")
_METADATA_NAME, _METADATA_VERSION = "model_control_dependencies", 1

_Edges = list[tuple[int, int]]


def waits(file: TfliteFile) -> list[dict[int, list[int]]]:
    """For each graph, the earlier operators that an operator waits for.

    The file's metadata may list them. Otherwise all that may have side effects form one chain.
    """
    stated = {entry.name: entry.data for entry in file.metadata}.get(_METADATA_NAME)
    graphs = _parse(stated or b"", len(file.subgraphs)) or map(_side_effects, file.subgraphs)
    found: list[dict[int, list[int]]] = []
    for edges in graphs:
        found.append({})
        for earlier, later in edges:
            if 0 <= earlier < later:
                found[-1].setdefault(later, []).append(earlier)
    return found


def _side_effects(graph: Subgraph) -> _Edges:
    resources = {i for i, tensor in enumerate(graph.tensors) if tensor.type == "resource"}
    stateful = [
        index
        for index, op in enumerate(graph.operators)
        if op.name in _CONTROL_FLOW or not resources.isdisjoint(op.inputs + op.outputs)
    ]
    return list(pairwise(stateful))


def _parse(data: Piece, graph_count: int) -> list[_Edges] | None:
    """The edges in the metadata, or None if LiteRT would ignore it.

    It holds varints: a version, the number of graphs, and for each a count and that many pairs.
    """
    numbers = _varints(data)
    if list(islice(numbers, 2)) != [_METADATA_VERSION, graph_count]:
        return None
    graphs = []
    for count in islice(numbers, graph_count):
        # The ends are zigzag-encoded, so an odd number stands for a negative one.
        ends = [OMITTED if n % 2 else n // 2 for n in islice(numbers, 2 * count)]
        if len(ends) < 2 * count:
            return None
        graphs.append(list(zip(ends[::2], ends[1::2], strict=True)))
    return graphs if len(graphs) == graph_count and next(numbers, None) is None else None


def _varints(data: Piece) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        if shift < 32:
            number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0
