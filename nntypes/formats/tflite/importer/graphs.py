"""A TFLite file as a `Source`."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from mmap import mmap
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.input_shapes import InputShapes
from nntypes._plumbing.progress import stage
from nntypes._plumbing.wording import printable
from nntypes.errors import Diagnostic
from nntypes.formats.boundaries import block_of, connect_outputs, refuse_inputs
from nntypes.formats.refusal import Refusal
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, TfliteFile
from nntypes.formats.tflite.importer import mapping
from nntypes.formats.tflite.importer.entry_points import entry_point
from nntypes.formats.tflite.importer.numbering import NumberedTensor, numbered, written_once
from nntypes.formats.tflite.importer.sizing import Sizing
from nntypes.formats.tflite.importer.state import FileImport, GraphImport, Held
from nntypes.formats.tflite.importer.translation import translate
from nntypes.formats.tflite.importer.warnings import file_warnings
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Program
from nntypes.ir.source import FileOperator, FileTensor, Source, SourceFormat
from nntypes.ir.traversal import callees_first
from nntypes.rules import UNSUPPORTED_OPERATOR


class _Imported(NamedTuple):
    scope: GraphImport
    graph: Subgraph
    operators: list[FileOperator]
    tensors: dict[int, FileTensor]
    outputs: list[int]
    block: Block


def read_tflite(
    data: bytes | memoryview | mmap,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> Source:
    """Import a TFLite file. Raises `FormatError` if it is corrupt, or an argument doesn't fit it.

    An operator that NNAPI can't express gets a refusal, and the rest are still imported. The
    operators that `graph_ends` adds follow the file's own. Constants are views into `data`.
    Raises `ConversionError` if LiteRT could not run the file with `input_shapes`.
    """
    with collector_paused():
        file = read_file(data)
        return import_file(file, len(data), input_shapes=input_shapes, signature=signature)


def import_file(
    file: TfliteFile,
    size: int,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> Source:
    """As `read_tflite`, for a file of `size` bytes that is read already."""
    with collector_paused(), np.errstate(all="ignore"):
        entry = entry_point(file, signature, input_shapes)
        whole = FileImport(Budget.for_file(size))
        for index in callees_first(entry.subgraph, lambda index: _callees(file.subgraphs[index])):
            is_main = index == entry.subgraph
            imported = _import_graph(whole, file, index, entry.shapes if is_main else {}, is_main)
            whole.subgraphs[index] = _refusal_of(index, imported) or imported.block
            whole.scalar_outputs[index] = [
                imported.tensors[i].shape == () for i in imported.outputs
            ]
        return Source(
            SourceFormat.TFLITE,
            Program(imported.block),
            imported.operators,
            imported.tensors,
            imported.graph.inputs,
            imported.outputs,
            [
                *filter(None, [entry.other_signatures]),
                *file_warnings(imported.scope, imported.graph),
            ],
            signatures=tuple(found.key for found in file.signatures),
            signature=entry.signature,
            other_signatures=entry.other_signatures,
        )


def _callees(graph: Subgraph) -> Iterator[int]:
    return (index for op in graph.operators if op.name in ("IF", "WHILE") for index in op.subgraphs)


def _refusal_of(index: int, imported: _Imported) -> Diagnostic | None:
    """A subgraph's first refusal, with the place of the innermost operator at fault."""
    for operator in imported.operators:
        if note := operator.refusal:
            if note in map(imported.scope.whole.subgraphs.get, _callees(imported.graph)):
                return note
            place = f"in subgraph {index}, operator {operator.index} ({printable(operator.name)})"
            return replace(note, detail=f"{place}: {note.detail}" if note.detail else place)
    return None


def _import_graph(
    whole: FileImport,
    file: TfliteFile,
    index: int,
    input_shapes: Mapping[int, tuple[int, ...]],
    is_main: bool,
) -> _Imported:
    graph = written_once(file.subgraphs[index])
    records = list(map(numbered, range(len(graph.tensors)), graph.tensors))
    sizing = Sizing(file, index, graph, input_shapes, records)
    scope = GraphImport(whole, records, is_main)
    for number in graph.inputs:
        scope.declare(records[number], records[number].signature)
    wanted, read = set(graph.outputs), {i for op in graph.operators for i in op.inputs}
    operators = []
    with stage("Importing operators", len(graph.operators)) as importing:
        for step, record in enumerate(graph.operators):
            importing.done = step
            operators.append(operator := import_operator(scope, step, record, wanted, read))
            if operator.refusal:
                sizing.check_given_shapes(step)
                operator.refused_multiply_adds = sizing.multiply_adds(step) if is_main else 0
                for number, shape in zip(
                    record.outputs, sizing.result_shapes(step, scope), strict=True
                ):
                    scope.declare(records[number], shape)

    inputs = {number: scope.held[number] for number in graph.inputs}
    refuse_inputs(
        operators, {i: held for i, held in inputs.items() if isinstance(held, Diagnostic)}
    )
    for number in graph.outputs:
        scope.find(number)
    tensors = {t.number: file_tensor(t, scope.held.get(t.number)) for t in records}
    outputs = connect_outputs(
        operators, tensors, graph.outputs, lambda i: scope[i].value, whole.budget, is_main=is_main
    )
    block = block_of(operators, tensors, graph.inputs, outputs)
    return _Imported(scope, graph, operators, tensors, outputs, block)


def import_operator(
    scope: GraphImport, index: int, record: Operator, outputs: Container[int], read: Container[int]
) -> FileOperator:
    """Map an operator, and unless it is refused, record what holds its results.

    `outputs` and `read` are as for `translate`.
    """
    inputs = [tensor for tensor in record.inputs if tensor in scope.varying]
    op = mapping.Mapping(scope, record, (index,) if scope.is_main else ())
    operator = FileOperator(index, op.name, inputs, record.outputs)
    try:
        results = translate(op, outputs, read)
        operator.warnings = list(dict.fromkeys(op.warnings))
    except Refusal as refusal:
        operator.refusal = refusal.note
    else:
        operator.nodes = op.tape.nodes
        for number, held in zip(record.outputs, results, strict=True):
            scope.held[number] = held
            if not (isinstance(held, Held) and held.value.is_constant):
                scope.varying.add(number)
    for number in record.inputs:
        if number != OMITTED and scope.tensors[number].record.is_variable:
            _retire_variable(scope, scope.tensors[number], index)
    return operator


def _retire_variable(scope: GraphImport, tensor: NumberedTensor, user: int) -> None:
    """An operator may change a variable in place, so no later one can have its starting value."""
    scope.changed.setdefault(
        tensor.number,
        UNSUPPORTED_OPERATOR.because(
            "NNAPI can't share a variable between operators",
            f"{tensor.title} is the state of operator {user}",
            "Return the state as an ordinary result of the layer, or give each layer its own.",
        ),
    )


def file_tensor(tensor: NumberedTensor, held: Held | Diagnostic | None) -> FileTensor:
    """A tensor as a `Source` has it."""
    name = tensor.record.name or None
    if not isinstance(held, Held):
        return FileTensor(name, None)
    dtype = np.dtype(np.int64) if tensor.type == "int64" else None
    return FileTensor(name, held.value, dtype, held.own_shape)
