"""Putting a composite's decomposition in its place, as the delegate has no mapping for one."""

from collections.abc import Sequence

from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor, TfliteFile
from nntypes.formats.tflite.format.well_formedness import overwritten_tensor


def inlined(operator: Operator, file: TfliteFile, appender: Appender) -> list[Operator] | None:
    """The operators of a STABLEHLO_COMPOSITE, on the caller's tensors, if they can stand there."""
    if operator.name != "STABLEHLO_COMPOSITE" or OMITTED in operator.inputs:
        return None
    body = file.subgraphs[operator.subgraphs[0]]
    inner, outer = body.inputs + body.outputs, operator.inputs + operator.outputs
    written = {index for each in body.operators for index in each.outputs}
    if (
        (len(body.inputs), len(set(inner))) != (len(operator.inputs), len(outer))
        or not written.issuperset(body.outputs)
        or overwritten_tensor(body) is not None
        or any(t.is_variable or t.quantization.details for t in body.tensors)
        or not all(map(_agree, map(body.tensors.__getitem__, inner), _at(appender.tensors, outer)))
    ):
        return None
    numbers = dict(zip(inner, outer, strict=True)) | {OMITTED: OMITTED}

    def new(indexes: Sequence[int]) -> tuple[int, ...]:
        for index in indexes:
            if index not in numbers:
                numbers[index] = appender.new_tensor(body.tensors[index])
        return tuple([numbers[index] for index in indexes])

    return [
        op._replace(
            inputs=new(op.inputs), outputs=new(op.outputs), intermediates=new(op.intermediates)
        )
        for op in body.operators
    ]


def without_unused_subgraphs(file: TfliteFile, original: TfliteFile) -> TfliteFile:
    """A file in which each subgraph that nothing runs any more is empty, so that none moves."""
    entries = {0, *(signature.subgraph for signature in file.signatures)}
    graphs, was_called = list(file.subgraphs), _called(original.subgraphs) - entries
    while unused := was_called - _called(graphs):
        was_called -= unused
        for index in unused:
            graphs[index] = Subgraph([], (), (), [], graphs[index].name)
    return file._replace(subgraphs=graphs)


def _called(graphs: Sequence[Subgraph]) -> set[int]:
    return {index for graph in graphs for op in graph.operators for index in op.subgraphs}


def _at(tensors: Sequence[Tensor], indexes: Sequence[int]) -> list[Tensor]:
    return [tensors[index] for index in indexes]


def _agree(inner: Tensor, outer: Tensor) -> bool:
    forms = [(t.type, t.open_shape, t.quantization[:3]) for t in (inner, outer)]
    return forms[0] == forms[1] and None not in outer.open_shape
