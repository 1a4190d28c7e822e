"""A TFLite file as a `Source`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import printable
from nntypes.converters.source import FileOperator, FileTensor, Note, Source
from nntypes.converters.tflite.importer import file
from nntypes.converters.tflite.importer.idioms import copy
from nntypes.converters.tflite.importer.mapping import Mapping
from nntypes.converters.tflite.importer.refusal import Allowance, Refusal
from nntypes.converters.tflite.importer.state import FileImport, GraphImport, Held
from nntypes.converters.tflite.importer.translation import explain, translate
from nntypes.converters.tflite.importer.warnings import delegate_warnings, file_warnings
from nntypes.errors import BuildError
from nntypes.ir.core import Block, Program


class _Imported(NamedTuple):
    scope: GraphImport
    operators: list[FileOperator]
    outputs: list[int]
    copies: dict[int, int]
    """For each tensor that was added to be an output, the file's tensor that it copies."""

    def graph(self) -> Block:
        inputs, outputs = (
            [held.value for index in side if isinstance(held := self.scope.held[index], Held)]
            for side in (self.scope.graph.inputs, self.outputs)
        )
        return Block(inputs, [node for op in self.operators for node in op.nodes], outputs)


def read_tflite(data: bytes) -> Source:
    """Import a TFLite file. Raises `FormatError` only if it is corrupt.

    An operator that NNAPI can't express gets a refusal, and the rest are still imported. Where a
    graph's inputs and outputs need work that no operator of the file does, operators named INPUT
    and OUTPUT follow the file's own: they copy an output that is also an input, a constant or
    another output into a further tensor, or hold the refusal of a type that NNAPI lacks.
    """
    with collector_paused(), np.errstate(all="ignore"):
        subgraphs = file.read_subgraphs(data)
        whole = FileImport(Allowance(len(data)))
        for index in _callees_first(subgraphs):
            imported = _import_graph(GraphImport(whole, subgraphs[index], is_main=index == 0))
            whole.subgraphs[index] = _refusal_of(index, imported) or imported.graph()
        return Source(
            "TFLite",
            Program(imported.graph()),
            imported.operators,
            _file_tensors(imported),
            subgraphs[0].inputs,
            imported.outputs,
            file_warnings(imported.scope),
        )


def _callees_first(subgraphs: Sequence[file.Subgraph]) -> Iterator[int]:
    """Each graph that the main one leads to, after those that it runs unless they form a cycle."""

    def callees(index: int) -> Iterator[int]:
        return (callee for op in subgraphs[index].operators for callee in op.subgraphs)

    stack, seen = [(0, callees(0))], {0}
    while stack:
        callee = next((index for index in stack[-1][1] if index not in seen), None)
        if callee is None:
            yield stack.pop()[0]
        else:
            seen.add(callee)
            stack.append((callee, callees(callee)))


def _refusal_of(index: int, imported: _Imported) -> Note | None:
    """A subgraph's first refusal, with the place of the innermost operator at fault."""
    for operator in imported.operators:
        if note := operator.refusal:
            if note.detail.startswith("in subgraph"):
                return note
            place = f"in subgraph {index}, operator {operator.index} ({printable(operator.name)})"
            return note._replace(detail=f"{place}: {note.detail}" if note.detail else place)
    return None


def _import_graph(scope: GraphImport) -> _Imported:
    graph_outputs = set(scope.graph.outputs)
    operators = [
        _import_operator(scope, index, operator, graph_outputs)
        for index, operator in enumerate(scope.graph.operators)
    ]
    imported = _Imported(scope, operators, [], {})
    _connect_inputs(imported)
    _connect_outputs(imported)
    return imported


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


def _add_operator(
    imported: _Imported, name: str, inputs: Sequence[int], outputs: Sequence[int]
) -> FileOperator:
    varying = [tensor for tensor in inputs if tensor in imported.scope.varying]
    imported.operators.append(FileOperator(len(imported.operators), name, varying, outputs))
    return imported.operators[-1]


def _connect_inputs(imported: _Imported) -> None:
    blamed = {tensor for op in imported.operators if op.refusal for tensor in op.inputs}
    for index in imported.scope.graph.inputs:
        if isinstance(held := imported.scope.held[index], Note) and index not in blamed:
            _add_operator(imported, "INPUT", [index], []).refusal = held


def _connect_outputs(imported: _Imported) -> None:
    scope = imported.scope
    # An output must be written by an operation, and can be listed only once.
    unlisted = {
        tensor
        for op in imported.operators
        for tensor in op.outputs
        if op.refusal or isinstance(scope.held[tensor], Held)
    }
    for index in scope.graph.outputs:
        if index in unlisted:
            unlisted.remove(index)
            imported.outputs.append(index)
        else:
            imported.outputs.append(_copy_output(imported, index))
    if not any(op.nodes or op.refusal for op in imported.operators):
        _add_operator(imported, "OUTPUT", [], []).refusal = Note(
            "an NNAPI graph must compute something",
            "this one has no output",
            "Export the model with its outputs.",
        )


def _copy_output(imported: _Imported, index: int) -> int:
    scope = imported.scope
    added = len(scope.graph.tensors) + len(imported.copies)
    imported.copies[added] = index
    operator = _add_operator(imported, "OUTPUT", [index], [added])
    source = file.OperatorRecord("OUTPUT", False, 1, (index,), (index,), (), {}, memoryview(b""))
    op = Mapping(scope, source, (operator.index,) if scope.is_main else ())
    try:
        held = scope[index]
        value = copy(op, held.value)
    except (Refusal, BuildError) as error:
        refusal = error if isinstance(error, Refusal) else explain(op, error)
        scope.held[added] = operator.refusal = refusal.note
    else:
        value.name = held.value.name
        scope.held[added], operator.nodes = held._replace(value=value), op.tape.nodes
    return added


def _file_tensors(imported: _Imported) -> dict[int, FileTensor]:
    tensors = imported.scope.graph.tensors
    found = {}
    for index in range(len(tensors) + len(imported.copies)):
        tensor, held = tensors[imported.copies.get(index, index)], imported.scope.held.get(index)
        name = tensor.name or None
        if isinstance(held, Held):
            dtype = np.dtype(np.int64) if tensor.type == "int64" else None
            found[index] = FileTensor(name, held.value, dtype, () if held.is_scalar else None)
        else:
            found[index] = FileTensor(name, None)
    return found
