"""Keeping LiteRT's CPU from overwriting a tensor that is still to be read.

A reshaping operator shares its input's memory, and some others write their result over an input.
Before that, LiteRT checks that the input and the first tensor in its memory have one reader each,
but it forgets the tensors between those two (`IdentifyInPlaceTensors` in `arena_planner.cc`).
"""

from collections import Counter
from collections.abc import Iterator

from nntypes.fixing.patches import PatchedGraph, Placed
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, options_of
from nntypes.formats.tflite.format.versions import least_version

_SHARING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST")
# With the number of leading inputs that each may write over.
_OVERWRITING = {"ADD": 2, "SUB": 2, "MUL": 2, "DIV": 2, "SOFTMAX": 1, "DYNAMIC_UPDATE_SLICE": 1}


def endangered(graph: Subgraph) -> Iterator[tuple[int, int]]:
    """Each operator that would overwrite what is read later, with the input that it shares.

    Each is taken to get a copy of that input.
    """
    tensors, given = graph.tensors, set(graph.inputs)
    readers = Counter(index for operator in graph.operators for index in operator.inputs)
    readers.update(graph.outputs)
    last_read = {i: step for step, operator in enumerate(graph.operators) for i in operator.inputs}
    last_read |= dict.fromkeys(ends := set(graph.outputs), len(graph.operators))
    # For a tensor in another's memory: the first one there, and when that memory is last read.
    firsts: dict[int, int] = {}
    needed_until: dict[int, int] = {}
    for step, operator in enumerate(graph.operators):
        overwrites = operator.name in _OVERWRITING
        if not (overwrites or operator.name in _SHARING) or len(operator.outputs) != 1:
            continue
        (result,) = operator.outputs
        sources = [
            index
            for index in operator.inputs[: _OVERWRITING.get(operator.name, 1)]
            if index != OMITTED and index not in given and tensors[index].data is None
            if not overwrites or (readers[index], tensors[index].size) == (1, tensors[result].size)
        ]
        if not sources or result in ends:
            continue
        first = firsts.get(sources[0], sources[0])
        if overwrites and readers[first] > 1:
            continue
        if overwrites and needed_until.get(first, step) > step:
            yield step, sources[0]
            continue
        firsts[result] = first
        needed_until[first] = max(needed_until.get(first, step), last_read.get(result, step))


def with_copies(result: PatchedGraph, original: Subgraph, appender: Appender) -> PatchedGraph:
    """A graph in which no operator is endangered, unless the original's was already."""
    graph, tensors = result.graph, appender.tensors
    if not (found := dict(endangered(graph))):
        return result
    known = {original.operators[step].outputs for step, _ in endangered(original)}
    placed = []
    for step, (origin, operator) in enumerate(zip(result.origins, graph.operators, strict=True)):
        if step in found and operator.outputs not in known and tensors[found[step]].shape:
            copy = appender.new_tensor(tensors[source := found[step]])
            # The delegate has no CONCATENATION of int32, and no MAXIMUM before Android 10.
            name, times = ("MAXIMUM", 2) if tensors[copy].type == "int32" else ("CONCATENATION", 1)
            copying = Operator(name, (source,) * times, (copy,), options_of(name))
            placed.append(Placed(origin, copying._replace(version=least_version(copying, tensors))))
            operator = operator._replace(
                inputs=tuple([copy if index == source else index for index in operator.inputs])
            )
        placed.append(Placed(origin, operator))
    graph = graph._replace(operators=[each.operator for each in placed])
    return PatchedGraph(graph, [each.origin for each in placed])
