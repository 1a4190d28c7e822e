"""A model's or a file's operators, valid or not, with the version that each needs and why."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import printable, quote
from nntypes.errors import Diagnostic, Spot, TensorLabel
from nntypes.formats.model_file import Subject, model_file_of
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.constants import Constants
from nntypes.hal.enums import OperandType
from nntypes.hal.versions import HalVersion
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block
from nntypes.ir.source import FileOperator, Source, SourceFormat, source_of
from nntypes.lowering.targets.target import target_of
from nntypes.rules import IMPORT_NOTE, MALFORMED_OPERATOR
from nntypes.validation import aidl
from nntypes.validation.control_flow import CONTROL_FLOW_CHECKS
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.model import Analysis, analyze, structural_faults
from nntypes.validation.operands import description_needs
from nntypes.validation.releases.lookup import ANDROID_CPU_FAULT
from nntypes.validation.report import Need
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import arguments_in_use, call_of

_SURELY_IN_AIDL = (2**31 - 1) // 4
"""AIDL's sizes and lengths are signed, so it may lack a tensor of more elements than this."""

# These only ever stand for the argument or the operation that has them.
_IMPLIED_TYPES = (OperandType.BOOL, OperandType.SUBGRAPH)
# Arguments that come in a set are one cause, under the set's name.
_ARGUMENT_GROUPS = {
    "dilation_width": "dilation",
    "dilation_height": "dilation",
    "width_scale": "scale",
    "height_scale": "scale",
    **{
        f"{gate}_layer_norm_weights": "layer_norm_weights"
        for gate in ("input", "forget", "cell", "output")
    },
}


@dataclass(frozen=True)
class OperatorView:
    """A file's operators, beside a model in which each one has its NNAPI operations."""

    model: ModelBase
    """A file's refused operators are left out of it, and what they write is among its inputs.
    An imported file's weights are left out too."""
    analysis: Analysis
    """The validation of `model` against 1.0, which finds all that it needs beyond that."""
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

    @property
    def format(self) -> SourceFormat:
        """What the model was imported from."""
        return self.source.format if self.source else SourceFormat.NNAPI

    @cached_property
    def operator_needs(self) -> list[list[Need]]:
        """For each operator, one finding for each feature beyond 1.0 that it uses, newest first.

        Its operands count, and so do the subgraphs that it runs. A refused operator has none.
        """
        needs: list[dict[Feature, Need]] = [{} for _ in self.operators]
        for step, need in _needs_by_operation(self):
            own = needs[self.owners[step]]
            if need.cause not in own:
                is_imported = self.operands is not None
                own[need.cause] = _in_file_terms(self, step, need) if is_imported else need
        return [
            [] if operator.refusal else sorted(own.values(), key=lambda n: n.needs, reverse=True)
            for operator, own in zip(self.operators, needs, strict=True)
        ]

    @cached_property
    def operator_versions(self) -> list[HalVersion | None]:
        """The oldest version that has each operator as it is, or None if it is refused."""
        levels = [1] * len(self.operators)
        for owner, level in zip(
            self.owners, self.analysis.scopes[0].operation_levels, strict=False
        ):
            levels[owner] = max(levels[owner], level)
        versions = {level: HalVersion.at_level(level) for level in set(levels)}
        return [
            None if operator.refusal else max([versions[level], *(need.needs for need in needs)])
            for operator, level, needs in zip(
                self.operators, levels, self.operator_needs, strict=True
            )
        ]

    def compliant_versions(self) -> list[HalVersion]:
        """Every version that the whole model converts to as it is."""
        if not self.is_whole:
            return []
        in_aidl = not any(aidl.model_refusals(self.model))
        oldest = self.analysis.findings.version
        return [v for v in HalVersion if v >= oldest and (in_aidl or not v.is_aidl)]


def view_of(subject: Subject, *, skip_v1_0: bool = False) -> OperatorView:
    """Read a file if need be, and learn what each of its operators needs.

    With `skip_v1_0`, an imported file's view leaves out of its model the operators that every
    version has. That is quicker, but such a view can't be listed.
    """
    content = model_file_of(subject).content
    with collector_paused():
        return (
            _view_of_source(content, skip_v1_0)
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


def _beyond_v1_0(operators: Sequence[FileOperator]) -> Sequence[FileOperator]:
    """The operators that some version may lack."""
    nodes = [node for operator in operators for node in operator.nodes]
    shapes = {value.shape for node in nodes for value in (*node.inputs, *node.outputs)}
    if any(math.prod(filter(None, shape or ())) > _SURELY_IN_AIDL for shape in shapes):
        return operators
    fits = target_of(HalVersion.V1_0).fits
    return [operator for operator in operators if not all(map(fits, operator.nodes))]


def _view_of_source(source: Source, skip_v1_0: bool) -> OperatorView:
    held = _beyond_v1_0(source.operators) if skip_v1_0 else source.operators
    nodes = [node for operator in held for node in operator.nodes]
    owners = [operator.index for operator in held for _ in operator.nodes]
    graph = Block(source.program.main.inputs, nodes, source.program.main.outputs)
    refused = [operator for operator in source.operators if operator.refusal]
    if refused or skip_v1_0:
        entering = [*source.inputs, *(tensor for op in refused for tensor in op.outputs)]
        inputs = [value for t in entering if (value := source.tensors[t].value)]
        written = {value for node in nodes for value in node.outputs}
        computed = {value for op in source.operators for n in op.nodes for value in n.outputs}
        inputs += [v for node in nodes for v in node.inputs if v in computed and v not in written]
        graph.inputs = list(dict.fromkeys(inputs))
        graph.outputs = [value for value in graph.outputs if value in written]
    values = graph.values()
    model = assemble(replace(source.program, main=graph), values, without_weights=True)
    index_of = {value: index for index, value in enumerate(values)}
    operands = {
        number: index_of[tensor.value]
        for number, tensor in source.tensors.items()
        if tensor.value in index_of
    }
    analysis = analyze(model, HalVersion.V1_0)
    return OperatorView(model, analysis, source.operators, owners, [], source, operands)


def describe_feature(view: OperatorView, operator: FileOperator, cause: Feature) -> str:
    """A feature as a noun. In an imported file it names the file's operator, and not NNAPI's."""
    # A need of IF or WHILE may be that of another operation, in a subgraph that they run.
    runs_subgraphs = any(node.type in CONTROL_FLOW_CHECKS for node in operator.nodes)
    if view.operands is None or cause.kind is FeatureKind.OPERATION or runs_subgraphs:
        return str(cause)
    return cause.with_name(printable(operator.name))


def _in_file_terms(view: OperatorView, step: int, need: Need) -> Need:
    """A need, reworded to name the imported file's operator and tensor in place of NNAPI's."""
    operator, made = view.operators[view.owners[step]], view.model.main.operations[step]
    if need.spot.tensor and need.cause.type is not None:
        name = view.model.main.operand_name(need.spot.tensor.number)
        tensor = f"the tensor {quote(name)}" if name else "one of its tensors"
        return replace(need, detail=f"{tensor} is {code_name(need.cause.type)}")
    if code_name(made.type) == operator.name and len(operator.nodes) == 1:
        return need
    words = describe_feature(view, operator, need.cause)
    return replace(need, detail=f"as NNAPI spells {printable(operator.name)}, it takes {words}")


def _needs_by_operation(view: OperatorView) -> Iterator[tuple[int, Need]]:
    findings, (main, *referenced) = view.analysis
    graph, constants = main.graph, Constants(view.model)
    in_subgraphs: dict[Feature, dict[int, Need]] = {}
    for need in findings.needs:
        if need.spot.subgraph:
            in_subgraphs.setdefault(need.cause, {}).setdefault(need.spot.subgraph - 1, need)
        elif need.spot.operator is not None and need.cause.kind is FeatureKind.ARGUMENT:
            yield from (
                (need.spot.operator, each) for each in _argument_needs(main, need, constants)
            )
        elif need.spot.operator is not None and not _is_implied(main, need):
            yield need.spot.operator, need

    # Validation names an operand at its first use only, but it holds back every operation with it.
    for step, operation in enumerate(graph.operations):
        causes: set[Feature] = set()
        for index in operation.inputs + operation.outputs:
            if 0 <= index < len(graph.operands) and main.operand_levels[index] > 1:
                operand = graph.operands[index]
                for need in description_needs(operand):
                    if need.cause not in causes and operand.type not in _IMPLIED_TYPES:
                        causes.add(need.cause)
                        spot, name = Spot(tensor=TensorLabel(index)), main.operand(index)
                        yield step, replace(need, spot=spot, detail=f"{name} {need.detail}")

    callers: dict[int, list[int]] = {}
    for index, scope in enumerate(referenced):
        for target in scope.references.values():
            callers.setdefault(target, []).append(index)
    calls = [
        (step, main.references[index])
        for step, operation in enumerate(graph.operations if main.references else ())
        for index in operation.inputs
        if index in main.references
    ]
    for holders in in_subgraphs.values():
        pending = list(holders)
        for index in pending:
            for caller in callers.get(index, ()):
                if caller not in holders:
                    holders[caller] = holders[index]
                    pending.append(caller)
        yield from ((step, holders[target]) for step, target in calls if target in holders)


def _is_implied(scope: Scope, need: Need) -> bool:
    """Whether a need is only that of a subgraph handed to IF or WHILE, which are named anyway."""
    assert need.spot.operator is not None
    runs_subgraphs = scope.graph.operations[need.spot.operator].type in CONTROL_FLOW_CHECKS
    operand = need.spot.tensor and need.spot.tensor.number
    return runs_subgraphs and operand in scope.references


def _argument_needs(scope: Scope, need: Need, constants: Constants) -> Iterator[Need]:
    """A need for newer arguments, as one finding for each that is not at its default."""
    assert need.spot.operator is not None
    operation, fit = scope.graph.operations[need.spot.operator], scope.matches[need.spot.operator]
    if fit is None or fit.inputs is None:
        yield need
        return
    used = arguments_in_use(call_of(operation, scope.graph, constants), need.needs)
    for arg in used:
        if arg.since is need.needs:
            cause = Feature.of(
                FeatureKind.ARGUMENT, argument=_ARGUMENT_GROUPS.get(arg.name, arg.name)
            )
            yield replace(need, detail=f"{operation.type} has {cause}", cause=cause)
    if not used:
        yield replace(need, cause=Feature.of(FeatureKind.DEFAULT_ARGUMENTS))
