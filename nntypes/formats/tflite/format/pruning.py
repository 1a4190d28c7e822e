"""Removing what a patched file no longer uses."""

from collections.abc import Iterable, Mapping

from nntypes.formats.tflite.format import metadata, records
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor
from nntypes.formats.tflite.format.schema import Variant

_TENSOR_DETAILS = ("scales", "zero_points")


def pruned(file: records.TfliteFile) -> records.TfliteFile:
    """A file without the tensors and weights that nothing uses. What is left keeps its order.

    A memory plan follows the tensors to their new numbers. A file with TFLite Micro's compression
    tables keeps all its tensors, as those tables name tensors and buffers by number.
    """
    ports: list[list[int]] = [[] for _ in file.subgraphs]
    for signature in file.signatures:
        ports[signature.subgraph] += [index for _, index in signature.inputs + signature.outputs]
    if is_compressed := any(entry.name == metadata.COMPRESSION for entry in file.metadata):
        ports = [list(range(len(graph.tensors))) for graph in file.subgraphs]
    numbers = list(map(_new_numbers, file.subgraphs, ports))
    subgraphs = list(map(_renumbered, file.subgraphs, numbers))
    if plan := metadata.memory_plan(file):
        kept = [[offsets[i] for i in old] for offsets, old in zip(plan, numbers, strict=False)]
        file = metadata.with_memory_plan(file, kept)
    used = {id(tensor.data) for graph in subgraphs for tensor in graph.tensors}
    used.update(id(entry.data) for entry in file.metadata)
    marked = range(len(file.buffers)) if is_compressed else set(file.metadata_buffers)
    return file._replace(
        subgraphs=subgraphs,
        signatures=[_signature(found, numbers[found.subgraph]) for found in file.signatures],
        buffers=[
            data if id(data) in used or number in marked else None
            for number, data in enumerate(file.buffers)
        ],
    )


def without_dead_operators(graph: Subgraph) -> Subgraph:
    """A graph without the operators that lead to no output and can have no other effect."""
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs) or _may_have_effect(operator, graph):
            needed.update(operator.inputs)
            kept.append(operator)
    return graph._replace(operators=kept[::-1])


def _may_have_effect(operator: Operator, graph: Subgraph) -> bool:
    if operator.is_custom or operator.name.startswith("BUILTIN_") or operator.subgraphs:
        return True
    tensors = [graph.tensors[i] for i in operator.inputs + operator.outputs if i != OMITTED]
    return any(tensor.is_variable or tensor.type == "resource" for tensor in tensors)


def _detail_tensors(tensor: Tensor) -> dict[str, int]:
    """The tensors that hold the scales and zero points of one that is quantized in blocks."""
    details = tensor.quantization.details
    fields = details.fields if details else {}
    return {name: fields[name] for name in _TENSOR_DETAILS if name in fields}


def _new_numbers(graph: Subgraph, ports: Iterable[int]) -> dict[int, int]:
    used = {*graph.inputs, *graph.outputs, *ports}
    for operator in graph.operators:
        used.update(operator.inputs, operator.outputs, operator.intermediates)
    for tensor in graph.tensors:
        used.update(_detail_tensors(tensor).values())
    kept = [index for index in range(len(graph.tensors)) if index in used]
    return {old: new for new, old in enumerate(kept)}


def _renumbered(graph: Subgraph, numbers: Mapping[int, int]) -> Subgraph:
    def new(indexes: Iterable[int]) -> tuple[int, ...]:
        return tuple([numbers.get(index, index) for index in indexes])

    def moved(tensor: Tensor) -> Tensor:
        if not (details := tensor.quantization.details):
            return tensor
        found = _detail_tensors(tensor)
        fields = details.fields | dict(zip(found, new(found.values()), strict=True))
        quantization = tensor.quantization._replace(details=Variant(details.table, fields))
        return tensor._replace(quantization=quantization)

    if len(numbers) == len(graph.tensors):
        return graph
    return graph._replace(
        tensors=[moved(graph.tensors[index]) for index in numbers],
        inputs=new(graph.inputs),
        outputs=new(graph.outputs),
        operators=[
            o._replace(
                inputs=new(o.inputs), outputs=new(o.outputs), intermediates=new(o.intermediates)
            )
            for o in graph.operators
        ],
    )


def _signature(signature: records.SignatureDef, numbers: Mapping[int, int]) -> records.SignatureDef:
    return signature._replace(
        inputs=tuple((name, numbers[index]) for name, index in signature.inputs),
        outputs=tuple((name, numbers[index]) for name, index in signature.outputs),
    )
