"""A TFLite file as a `Source`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import printable
from nntypes.converters.graph_ends import block_of, connect_outputs, refuse_inputs
from nntypes.converters.refusal import Refusal
from nntypes.converters.source import FileOperator, FileTensor, Note, Source
from nntypes.converters.tflite.importer import file
from nntypes.converters.tflite.importer.mapping import Mapping
from nntypes.converters.tflite.importer.state import FileImport, GraphImport, Held
from nntypes.converters.tflite.importer.translation import translate
from nntypes.converters.tflite.importer.warnings import delegate_warnings, file_warnings
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Program
from nntypes.ir.traversal import callees_first


class _Imported(NamedTuple):
    operators: list[FileOperator]
    tensors: dict[int, FileTensor]
    outputs: list[int]
    block: Block


def read_tflite(data: bytes) -> Source:
    """Import a TFLite file. Raises `FormatError` only if it is corrupt.

    An operator that NNAPI can't express gets a refusal, and the rest are still imported. Where a
    graph's inputs and outputs need work that no operator of the file does, operators named INPUT
    and OUTPUT follow the file's own: they copy an output that is also an input, a constant or
    another output into a further tensor, or hold the refusal of a type that NNAPI lacks.
    """
    with collector_paused(), np.errstate(all="ignore"):
        subgraphs = file.read_subgraphs(data)
        whole = FileImport(Budget.for_file(len(data)))
        for index in callees_first(0, lambda index: _callees(subgraphs[index])):
            scope = GraphImport(whole, subgraphs[index], is_main=index == 0)
            imported = _import_graph(scope)
            whole.subgraphs[index] = _refusal_of(index, scope, imported) or imported.block
        return Source(
            "TFLite",
            Program(imported.block),
            imported.operators,
            imported.tensors,
            scope.graph.inputs,
            imported.outputs,
            file_warnings(scope),
        )


def _callees(graph: file.Subgraph) -> Iterator[int]:
    return (callee for operator in graph.operators for callee in operator.subgraphs)


def _refusal_of(index: int, scope: GraphImport, imported: _Imported) -> Note | None:
    """A subgraph's first refusal, with the place of the innermost operator at fault."""
    for operator in imported.operators:
        if note := operator.refusal:
            if note in map(scope.whole.subgraphs.get, _callees(scope.graph)):
                return note
            place = f"in subgraph {index}, operator {operator.index} ({printable(operator.name)})"
            return note._replace(detail=f"{place}: {note.detail}" if note.detail else place)
    return None


def _import_graph(scope: GraphImport) -> _Imported:
    graph, graph_outputs = scope.graph, set(scope.graph.outputs)
    operators = [
        _import_operator(scope, index, operator, graph_outputs)
        for index, operator in enumerate(graph.operators)
    ]
    inputs = {index: scope.held[index] for index in graph.inputs}
    refuse_inputs(operators, {i: held for i, held in inputs.items() if isinstance(held, Note)})
    for index in graph.outputs:
        scope.find(index)
    tensors = {t.number: _file_tensor(t, scope.held.get(t.number)) for t in graph.tensors}
    outputs = connect_outputs(
        operators,
        tensors,
        graph.outputs,
        lambda index: scope[index].value,
        scope.whole.budget,
        is_main=scope.is_main,
    )
    return _Imported(
        operators, tensors, outputs, block_of(operators, tensors, graph.inputs, outputs)
    )


def _import_operator(
    scope: GraphImport, index: int, source: file.OperatorRecord, graph_outputs: set[int]
) -> FileOperator:
    inputs = [tensor for tensor in source.inputs if tensor in scope.varying]
    operator = FileOperator(index, source.name, inputs, source.outputs)
    op = Mapping(scope, source, (index,) if scope.is_main else ())
    try:
        results = translate(op, graph_outputs)
        operator.warnings = [*dict.fromkeys(op.warnings), *delegate_warnings(op)]
    except Refusal as refusal:
        operator.refusal = refusal.note
        for number in source.outputs:
            tensor = scope.graph.tensors[number]
            scope.declare(tensor, tensor.signature if tensor.has_rank else None)
    else:
        operator.nodes = op.tape.nodes
        for number, held in zip(source.outputs, results, strict=True):
            scope.held[number] = held
            if not (isinstance(held, Held) and held.value.is_constant):
                scope.varying.add(number)
    for number in source.inputs:
        if number != file.OMITTED and scope.graph.tensors[number].is_variable:
            _retire_variable(scope, scope.graph.tensors[number], index)
    return operator


def _retire_variable(scope: GraphImport, tensor: file.TensorRecord, user: int) -> None:
    """An operator may change a variable in place, so no later one can have its starting value."""
    scope.changed.setdefault(
        tensor.number,
        Note(
            "NNAPI can't share a variable between operators",
            f"{tensor.title} is the state of operator {user}",
            "Return the state as an ordinary result of the layer, or give each layer its own.",
        ),
    )


def _file_tensor(tensor: file.TensorRecord, held: Held | Note | None) -> FileTensor:
    if not isinstance(held, Held):
        return FileTensor(tensor.name or None, None)
    dtype = np.dtype(np.int64) if tensor.type == "int64" else None
    return FileTensor(tensor.name or None, held.value, dtype, () if held.is_scalar else None)
