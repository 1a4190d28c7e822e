"""The patches whose rounding only LiteRT could vouch for.

An 8-bit operator that the importer spells through floats is the same to our executor before and
after. LiteRT's own kernel may round a tie the other way, and later operators can magnify that step.
"""

import math
from collections.abc import Iterable, Iterator

from nntypes.fixing.patches import Patch
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph


def magnified(patches: Iterable[Patch], graph: Subgraph) -> Iterator[Patch]:
    """The patches that round from floats anew, where a much finer result follows in the graph."""
    tensors, finest = graph.tensors, dict[int, float]()
    for operator in reversed(graph.operators):
        # A step can tip a truth value or an index.
        own = [
            math.inf if t.type.startswith("float") else t.quantization.scale
            for t in map(tensors.__getitem__, operator.outputs)
        ]
        least = min([*own, *(finest.get(index, math.inf) for index in operator.outputs)], default=0)
        for index in operator.inputs:
            finest[index] = min(least, finest.get(index, math.inf))

    def rounded(operators: Iterable[Operator]) -> set[int]:
        quantizing = (op for op in operators if op.name == "QUANTIZE" and op.inputs)
        return {
            i for op in quantizing if tensors[op.inputs[0]].type == "float32" for i in op.outputs
        }

    for patch in patches:
        if rounded(each.operator for each in patch.operators) and not rounded(patch.sources):
            results = (index for operator in patch.sources for index in operator.outputs)
            if any(2 * finest.get(i, math.inf) < tensors[i].quantization.scale for i in results):
                yield patch


def fed_back(patches: Iterable[Patch], graph: Subgraph) -> Iterator[Patch]:
    """The patches that widen a recurrent layer's weights, which the executor widens in both files.

    LiteRT rounds such a layer's state at every step, so its results can drift far apart.
    """
    for patch in patches:
        read = {index for each in patch.operators for index in each.operator.inputs} - {OMITTED}
        if patch.widens and any(graph.tensors[index].is_variable for index in read):
            yield patch
