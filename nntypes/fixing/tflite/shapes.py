"""Which sizes of a graph are static, and which depend on the dynamic shapes of its inputs.

An app may resize a dynamic input, and a fixed file must still let it. So the graph is prepared
again with other sizes there, and only what comes out the same each time counts as static.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nntypes.formats.tflite.format.records import Subgraph, Tensor, TfliteFile
from nntypes.formats.tflite.operators.terms.preparing import PreparedGraph
from nntypes.formats.tflite.prepare import prepare_graph
from nntypes.formats.tflite.view import Shape

_TRIAL_FACTORS = (3, 7)
# An image's sides must often be multiples of this, to survive a network's strides.
_SIDE_STEP = 32


class ShapedGraph(NamedTuple):
    """A graph whose tensors state the shapes that they have when it runs."""

    prepared: PreparedGraph
    """Its `values` are only those that hold at every size, and a RESHAPE's with -1 for one size."""
    larger_batch: Mapping[int, Shape]
    """Other input shapes to check with, by position, if the batch alone is dynamic."""
    is_dynamic: bool


def infer_shapes(file: TfliteFile, input_shapes: Mapping[int, Shape]) -> ShapedGraph:
    """A file's main graph, after some of its inputs are given shapes for good."""
    graph = file.subgraphs[0]
    prepared = prepare_graph(file, 0, input_shapes)
    dynamic_inputs = {
        position: shape
        for position, index in enumerate(graph.inputs)
        if position not in input_shapes and None in (shape := graph.tensors[index].open_shape)
    }
    trial_shapes = [
        {p: _trial_shape(graph.tensors[graph.inputs[p]], factor) for p in dynamic_inputs}
        for factor in (_TRIAL_FACTORS if dynamic_inputs else ())
    ]
    is_batch = all(None not in shape[1:] for shape in dynamic_inputs.values())
    if is_batch and any(prepared.shapes[graph.inputs[p]][0] > 1 for p in dynamic_inputs):
        # A batch of 1 broadcasts with one that is built in.
        trial_shapes.append({p: (1, *prepared.shapes[graph.inputs[p]][1:]) for p in dynamic_inputs})
    trials = [prepare_graph(file, 0, {**input_shapes, **shapes}) for shapes in trial_shapes]
    if not is_batch and any(trial.error for trial in trials):
        unknown = prepared._replace(graph=_with_shapes(prepared, None), values={})
        return ShapedGraph(unknown, {}, is_dynamic=True)
    # Where none fits, the graph has its batch size built in, so no app can resize it.
    trial_shapes = [s for s, trial in zip(trial_shapes, trials, strict=True) if not trial.error]
    trials = [trial for trial in trials if not trial.error]
    graph = _with_shapes(prepared, trials)
    values = {
        index: own
        for index, own in prepared.values.items()
        if all(trial.values.get(index) == own for trial in trials)
    }
    trusted = prepared.values.keys() - {i for trial in trials for i in trial.unsized}
    flexible = {i: shape for i, shape in _flexible_shapes(graph).items() if i in trusted}
    known = prepared._replace(graph=graph, values=flexible | values)
    return ShapedGraph(known, trial_shapes[0] if trials and is_batch else {}, bool(trials))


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


def _trial_shape(tensor: Tensor, factor: int) -> Shape:
    """A tensor's shape with other dynamic sizes. A batch must often be a multiple of its own."""
    return tuple(
        factor * (axis * _SIDE_STEP or tensor.fixed_shape[0] or 1) if size is None else size
        for axis, size in enumerate(tensor.open_shape)
    )


def _agreed(rows: Sequence[Sequence[int]]) -> tuple[int | None, ...]:
    return tuple(each[0] if len(set(each)) == 1 else None for each in zip(*rows, strict=True))


def _with_shapes(prepared: PreparedGraph, trials: Sequence[PreparedGraph] | None) -> Subgraph:
    """The graph with its prepared shapes. Without trials, dynamic sizes are the file's."""

    def with_shape(index: int, tensor: Tensor) -> Tensor:
        shape = prepared.shapes[index]
        if tensor.data is not None or index in prepared.unsized:
            return tensor
        rows = [trial.shapes[index] for trial in trials or ()]
        is_unknown = trials is None or any(index in trial.unsized for trial in trials)
        if is_unknown or any(len(row) != len(shape) for row in rows):
            is_closed = len(tensor.shape) == len(shape)
            sizes = tensor._replace(shape=shape).open_shape if is_closed else (None,) * len(shape)
        else:
            sizes = _agreed([shape, *rows])
        signature = tuple([-1 if size is None else size for size in sizes])
        if (shape, sizes) == (tensor.shape, tensor.open_shape):
            return tensor
        return tensor._replace(
            shape=shape, shape_signature=signature if None in sizes else (), has_rank=True
        )

    graph = prepared.graph
    return graph._replace(tensors=list(map(with_shape, range(len(graph.tensors)), graph.tensors)))
