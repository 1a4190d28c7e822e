"""One view of a model or a file, whatever is wrong with it, for reports and partitions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.files import FilePath, read_file
from nntypes.converters.loading import open_data
from nntypes.converters.source import FileOperator, Note, Source, source_of
from nntypes.errors import Diagnostic, FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Node, Value
from nntypes.validation.model import Analysis, analyze
from nntypes.validation.operations import UNKNOWN_OPERATION
from nntypes.validation.shapes.inference import FAILS_TO_RUN
from nntypes.validation.signatures import constraints, terms

Subject = ModelBase | Source | FilePath
"""A model, or the path of a file in any format."""

# After these faults the graph is still sound, and only one operation is lost.
_CONFINED = {
    rule.name
    for rule in (
        *(terms.ARGUMENT_COUNT, terms.ARGUMENT_TYPE, terms.ARGUMENT_RANK),
        *(constraints.ARGUMENT_SIZES, constraints.ARGUMENT_QUANTIZATION),
        *(UNKNOWN_OPERATION, FAILS_TO_RUN),
    )
}


@dataclass(frozen=True)
class OperatorView:
    """A file's operators, beside a model in which each one has its NNAPI operations."""

    model: ModelBase
    """For a file with refused operators, an OEM_OPERATION stands in for each."""
    analysis: Analysis
    """With every need beyond 1.0."""
    operators: Sequence[FileOperator]
    owners: Sequence[int]
    """For each operation of the model's main graph, its operator's position in `operators`."""
    faults: Sequence[Diagnostic]
    """The errors that are not confined to one operator."""
    source: Source | None
    """None if there are such errors. Its program has no refused operator."""

    @property
    def is_whole(self) -> bool:
        """Whether NNAPI can hold every operator."""
        return not self.faults and not any(operator.refusal for operator in self.operators)


def view_of(subject: Subject) -> OperatorView:
    """Read a file if need be, and learn what each of its operators needs."""
    if isinstance(subject, str | os.PathLike):
        folder = os.path.dirname(subject) or "."  # noqa: PTH120 (Path refuses a null byte first)
        subject = open_data(read_file(subject), folder=folder)
    with collector_paused():
        if isinstance(subject, Source):
            return _view_of_source(subject)
        if isinstance(subject, ModelBase):
            return _view_of_model(subject)
    raise FormatError(f"expected a model or a path, found {type(subject).__name__}")


def _view_of_model(model: ModelBase) -> OperatorView:
    analysis = analyze(model, HalVersion.V1_0, shapes=True)
    operations = model.main.operations
    refusals: dict[int, Note] = {}
    warnings: dict[int, list[Note]] = {}
    confined = set()
    for step, found in analysis.scopes[0].operation_diagnostics:
        name = code_name(operations[step].type)
        advice = f"See `nntypes explain {found.rule}`."
        if found.severity == "warning":
            note = Note(f"{name}: {found.rule}", found.message, advice)
            warnings.setdefault(step, []).append(note)
        else:
            refusals.setdefault(step, Note(f"an invalid {name}", found.message, advice))
        if found.rule in _CONFINED:
            confined.add(found)
    faults = [fault for fault in analysis.findings.faults if fault not in confined]

    source = None if faults else source_of(model)
    operators = (
        source.operators
        if source
        else [
            FileOperator(i, code_name(op.type), op.inputs, op.outputs)
            for i, op in enumerate(operations)
        ]
    )
    for step, notes in warnings.items():
        operators[step].warnings = notes
    for step, note in refusals.items():
        operators[step].refusal, operators[step].nodes = note, ()
    if source:
        source.program.main.nodes = [node for operator in operators for node in operator.nodes]
        # A part's inputs can't be inferred from the operations before it, so they are filled in.
        for tensor, shape in zip(source.tensors.values(), analysis.scopes[0].shapes, strict=True):
            if tensor.value is not None:
                tensor.value.shape = shape
    return OperatorView(model, analysis, operators, range(len(operations)), faults, source)


def _view_of_source(source: Source) -> OperatorView:
    opaque: dict[int, Value] = {}

    def value_of(index: int) -> Value:
        name, value, _, shape = source.tensors[index]
        if value is None and index not in opaque:
            opaque[index] = Value(OperandType.TENSOR_OEM_BYTE, shape or (None,))
            opaque[index].name = name
        return value or opaque[index]

    nodes: list[Node] = []
    owners: list[int] = []
    for position, operator in enumerate(source.operators):
        own = list(operator.nodes)
        if operator.refusal:
            inputs, outputs = (
                list(map(value_of, ends)) for ends in (operator.inputs, operator.outputs)
            )
            own = [Node(OperationType.OEM_OPERATION, inputs, outputs)]
        nodes += own
        owners += [position] * len(own)
    main = source.program.main
    graph = Block(main.inputs, nodes, main.outputs)
    if any(operator.refusal for operator in source.operators):
        graph = Block(
            list(map(value_of, source.inputs)), nodes, list(map(value_of, source.outputs))
        )
    model = assemble(replace(source.program, main=graph))
    return OperatorView(
        model, analyze(model, HalVersion.V1_0), source.operators, owners, [], source
    )
