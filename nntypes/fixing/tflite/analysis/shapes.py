"""A graph whose records say which sizes are static, and which change when an app resizes an input.

A rewrite may rely on a size that is static here, so each is proved: see `dependence_on`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from nntypes.formats.tflite.dependence import Axes, Dependence, dependence_on
from nntypes.formats.tflite.format.records import Subgraph, Tensor, TfliteFile
from nntypes.formats.tflite.operators.terms.preparing import PreparedGraph
from nntypes.formats.tflite.operators.terms.symbolic import Axis
from nntypes.formats.tflite.prepare import prepare_graph
from nntypes.formats.tflite.view import Shape

_BATCH_FACTOR = 3


class ShapedGraph(NamedTuple):
    """A graph whose tensors state the shapes that they have when it runs."""

    prepared: PreparedGraph
    """Its `values` are only those that hold at every size, and a RESHAPE's with -1 for one size."""
    larger_batch: Mapping[int, Shape]
    """Other input shapes to check with, by position, if the batch alone is dynamic."""
    dynamic_axes: Axes
    """The axes that the file calls dynamic, less those whose size the graph has built in."""
    original: PreparedGraph
    """The graph with the file's own records."""

    @property
    def is_dynamic(self) -> bool:
        """Whether the file lets an app resize an input."""
        return bool(self.dynamic_axes)


def infer_shapes(file: TfliteFile, input_shapes: Mapping[int, Shape]) -> ShapedGraph:
    """A file's main graph, after some of its inputs are given shapes for good."""
    graph = file.subgraphs[0]
    prepared = prepare_graph(file, 0, input_shapes)
    axes = {
        (position, axis)
        for position, index in enumerate(graph.inputs)
        for axis, size in enumerate(graph.tensors[index].open_shape)
        if size is None and position not in input_shapes
    }
    if prepared.error and axes:
        # Without shapes that fit, nothing can be proved, and the file's own records stay.
        return ShapedGraph(prepared._replace(values={}), {}, frozenset(axes), prepared)
    if not axes:
        static = prepared._replace(graph=_with_shapes(prepared, prepared.shapes))
        return ShapedGraph(static, {}, frozenset(), prepared)
    found = dependence_on(prepared, axes)
    larger = _larger_batch(file, prepared, input_shapes, found.free)
    return ShapedGraph(with_dynamic_sizes(prepared, found), larger, found.free, prepared)


def with_dynamic_sizes(prepared: PreparedGraph, found: Dependence) -> PreparedGraph:
    """A prepared graph whose records and values hold at any size of the free axes."""
    graph = _with_shapes(prepared, found.shapes)
    values = {i: own for i, own in prepared.values.items() if i not in found.value_axes}
    trusted = prepared.values.keys() - found.shape_axes.keys()
    flexible = {i: shape for i, shape in _flexible_shapes(graph).items() if i in trusted}
    unsized = prepared.unsized | found.unranked
    return prepared._replace(graph=graph, values=flexible | values, unsized=unsized)


def _larger_batch(
    file: TfliteFile, prepared: PreparedGraph, given: Mapping[int, Shape], axes: Collection[Axis]
) -> Mapping[int, Shape]:
    if not axes or any(axis for _, axis in axes):
        return {}
    shapes = {position: prepared.shapes[prepared.graph.inputs[position]] for position, _ in axes}
    # A batch must often be a multiple of its own.
    larger = {p: (_BATCH_FACTOR * (batch or 1), *rest) for p, (batch, *rest) in shapes.items()}
    return {} if prepare_graph(file, 0, {**given, **larger}).error else larger


def _flexible_shapes(graph: Subgraph) -> dict[int, tuple[int, ...]]:
    """The tensors that only give RESHAPEs one shape that has one dynamic size, with -1 for that."""
    uses: dict[int, set[tuple[int | None, ...]]] = {index: {()} for index in graph.outputs}
    for operator in graph.operators:
        for position, index in enumerate(operator.inputs):
            is_shape = operator.name == "RESHAPE" and position == 1 and operator.outputs
            shape = graph.tensors[operator.outputs[0]].open_shape if is_shape else ()
            uses.setdefault(index, set()).add(shape)
    return {
        index: tuple([-1 if size is None else size for size in shape])
        for index, (shape, *others) in uses.items()
        if not others and shape.count(None) == 1 and 0 not in shape
    }


def _with_shapes(prepared: PreparedGraph, proved: Sequence[tuple[int | None, ...]]) -> Subgraph:
    """The graph with its prepared shapes, and with signatures that have -1 for each None."""

    def with_shape(index: int, tensor: Tensor) -> Tensor:
        shape, sizes = prepared.shapes[index], proved[index]
        if tensor.data is not None or index in prepared.unsized:
            return tensor
        if (shape, sizes) == (tensor.shape, tensor.open_shape):
            return tensor
        signature = tuple([-1 if size is None else size for size in sizes])
        return tensor._replace(
            shape=shape, shape_signature=signature if None in sizes else (), has_rank=True
        )

    graph = prepared.graph
    return graph._replace(tensors=list(map(with_shape, range(len(graph.tensors)), graph.tensors)))
