"""Preparing a graph."""

from collections.abc import Mapping, Sequence

from nntypes.converters.tflite.format.records import TfliteFile
from nntypes.converters.tflite.preparation.prepared import PreparedGraph


def prepare_graph(
    file: TfliteFile, index: int = 0, input_shapes: Mapping[int, Sequence[int]] | None = None
) -> PreparedGraph:
    """A subgraph with its stored shapes, and `input_shapes` for the inputs at those positions."""
    graph = file.subgraphs[index]
    shapes = [tensor.fixed_shape for tensor in graph.tensors]
    for position, shape in (input_shapes or {}).items():
        shapes[graph.inputs[position]] = tuple(shape)
    return PreparedGraph(graph, shapes, {}, frozenset(), {})
