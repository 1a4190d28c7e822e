"""One view of a model or a file, whatever is wrong with it, for reports and partitions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nntypes._plumbing.collector import collector_paused
from nntypes.errors import Diagnostic
from nntypes.formats.subject import Subject, model_file_of
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.versions import HalVersion
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block
from nntypes.ir.source import FileOperator, Source, source_of
from nntypes.lowering.targets.version import target_of
from nntypes.rules import IMPORT_NOTE, MALFORMED_OPERATOR
from nntypes.validation.confinement import structural_faults
from nntypes.validation.model import Analysis, analyze
from nntypes.validation.releases.warning import ANDROID_CPU_FAULT

_SURELY_IN_AIDL = (2**31 - 1) // 4
"""AIDL's sizes and lengths are signed, so it may lack a tensor of more elements than this."""


@dataclass(frozen=True)
class OperatorView:
    """A file's operators, beside a model in which each one has its NNAPI operations."""

    model: ModelBase
    """A file's refused operators are left out of it, and what they write is among its inputs.
    An imported file's weights are left out too."""
    analysis: Analysis
    """With every need beyond 1.0."""
    operators: Sequence[FileOperator]
    owners: Sequence[int]
    """For each operation of the model's main graph, its operator's position in `operators`."""
    faults: Sequence[Diagnostic]
    """The errors that are not confined to one operator."""
    source: Source | None
    """None if there are such errors. Its program has no refused operator."""
    operands: Mapping[int, int] | None = None
    """For an imported file, the operand of each tensor that NNAPI has a type for."""

    @property
    def is_whole(self) -> bool:
        """Whether NNAPI can hold every operator."""
        return not self.faults and not any(operator.refusal for operator in self.operators)


def view_of(subject: Subject, *, sparing: bool = False) -> OperatorView:
    """Read a file if need be, and learn what each of its operators needs.

    With `sparing`, an imported file's view leaves out of its model the operators that every version
    has. That is quicker, but it can't be listed.
    """
    content = model_file_of(subject).content
    with collector_paused():
        return (
            _view_of_source(content, sparing)
            if isinstance(content, Source)
            else _view_of_model(content)
        )


def _view_of_model(model: ModelBase) -> OperatorView:
    analysis = analyze(model, HalVersion.V1_0, shapes=True)
    operations = model.main.operations
    refusals: dict[int, Diagnostic] = {}
    warnings: dict[int, list[Diagnostic]] = {}
    for step, found in analysis.scopes[0].operation_diagnostics:
        name = code_name(operations[step].type)
        advice = f"See `nntypes explain {found.rule}`."
        if found.rule == ANDROID_CPU_FAULT.id:
            continue  # Reports look for these on the target's releases, not on those of the claim.
        if found.severity == "warning":
            note = IMPORT_NOTE.because(f"{name}: {found.rule}", found.message, advice)
            warnings.setdefault(step, []).append(note)
        else:
            refusals.setdefault(
                step, MALFORMED_OPERATOR.because(f"an invalid {name}", found.message, advice)
            )
    faults = structural_faults(analysis)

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


def _beyond_the_oldest(operators: Sequence[FileOperator]) -> Sequence[FileOperator]:
    """The operators that some version may lack."""
    nodes = [node for operator in operators for node in operator.nodes]
    shapes = {value.shape for node in nodes for value in (*node.inputs, *node.outputs)}
    if any(math.prod(filter(None, shape or ())) > _SURELY_IN_AIDL for shape in shapes):
        return operators
    fits = target_of(HalVersion.V1_0).fits
    return [operator for operator in operators if not all(map(fits, operator.nodes))]


def _view_of_source(source: Source, sparing: bool) -> OperatorView:
    held = _beyond_the_oldest(source.operators) if sparing else source.operators
    nodes = [node for operator in held for node in operator.nodes]
    owners = [operator.index for operator in held for _ in operator.nodes]
    graph = Block(source.program.main.inputs, nodes, source.program.main.outputs)
    refused = [operator for operator in source.operators if operator.refusal]
    if refused or sparing:
        entering = [*source.inputs, *(tensor for op in refused for tensor in op.outputs)]
        inputs = [value for t in entering if (value := source.tensors[t].value)]
        written = {value for node in nodes for value in node.outputs}
        computed = {value for op in source.operators for n in op.nodes for value in n.outputs}
        inputs += [v for node in nodes for v in node.inputs if v in computed and v not in written]
        graph.inputs = list(dict.fromkeys(inputs))
        graph.outputs = [value for value in graph.outputs if value in written]
    values = graph.values()
    model = assemble(replace(source.program, main=graph), values, hollow=True)
    index_of = {value: index for index, value in enumerate(values)}
    operands = {
        number: index_of[tensor.value]
        for number, tensor in source.tensors.items()
        if tensor.value in index_of
    }
    analysis = analyze(model, HalVersion.V1_0)
    return OperatorView(model, analysis, source.operators, owners, [], source, operands)
