"""Which version each of a file's operators needs as it is, and why."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from nntypes._plumbing.wording import printable, quote
from nntypes.errors import Spot, TensorLabel
from nntypes.hal.catalog import code_name
from nntypes.hal.constants import Constants
from nntypes.hal.enums import OperandType
from nntypes.hal.versions import HalVersion
from nntypes.ir.source import FileOperator
from nntypes.reports.operator_view import OperatorView
from nntypes.validation.control_flow import CONTROL_FLOW_CHECKS
from nntypes.validation.defaults import arguments_in_use, call_of
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.operands import operand_needs
from nntypes.validation.report import Need
from nntypes.validation.scope import Scope

# These only ever stand for the argument or the operation that has them.
_IMPLIED_TYPES = (OperandType.BOOL, OperandType.SUBGRAPH)
# Arguments that come in a set are one cause, under the set's name.
_SETS = {
    "dilation_width": "dilation",
    "dilation_height": "dilation",
    "width_scale": "scale",
    "height_scale": "scale",
    **{
        f"{gate}_layer_norm_weights": "layer_norm_weights"
        for gate in ("input", "forget", "cell", "output")
    },
}


class Demand(NamedTuple):
    """One operator's version, or None if it is refused, and one need for each cause of that."""

    version: HalVersion | None
    needs: list[Need]


def demands(view: OperatorView) -> list[Demand]:
    """What each operator needs, with its operands and the subgraphs that it runs."""
    needs: list[dict[Feature, Need]] = [{} for _ in view.operators]
    for step, need in _needs_by_operation(view):
        own = needs[view.owners[step]]
        if need.cause not in own:
            own[need.cause] = need if view.operands is None else _in_file_terms(view, step, need)
    levels = [1] * len(needs)
    for step, level in enumerate(view.analysis.scopes[0].operation_levels):
        owner = view.owners[step]
        levels[owner] = max(levels[owner], level)
    versions = {level: HalVersion.at_level(level) for level in set(levels)}
    return [
        Demand(None, [])
        if operator.refusal
        else Demand(
            max([versions[level], *(need.needs for need in found.values())]),
            sorted(found.values(), key=lambda need: need.needs, reverse=True),
        )
        for operator, level, found in zip(view.operators, levels, needs, strict=True)
    ]


def cause_words(view: OperatorView, operator: FileOperator, cause: Feature) -> str:
    """A cause as a noun. In an imported file it names the file's operator, and not NNAPI's."""
    # A need of IF or WHILE may be that of another operation, in a subgraph that they run.
    runs_subgraphs = any(node.type in CONTROL_FLOW_CHECKS for node in operator.nodes)
    if view.operands is None or cause.kind is FeatureKind.OPERATION or runs_subgraphs:
        return str(cause)
    return cause.with_name(printable(operator.name))


def _in_file_terms(view: OperatorView, step: int, need: Need) -> Need:
    """A need whose sentence names no operation or operand that an imported file lacks."""
    operator, made = view.operators[view.owners[step]], view.model.main.operations[step]
    if need.spot.tensor and need.cause.type is not None:
        name = view.model.main.operand_name(need.spot.tensor.number)
        tensor = f"the tensor {quote(name)}" if name else "one of its tensors"
        return replace(need, detail=f"{tensor} is {code_name(need.cause.type)}")
    if code_name(made.type) == operator.name and len(operator.nodes) == 1:
        return need
    words = cause_words(view, operator, need.cause)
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
                for version, clause, cause in operand_needs(operand):
                    if cause not in causes and operand.type not in _IMPLIED_TYPES:
                        causes.add(cause)
                        finding = f"{main.operand(index)} {clause}"
                        yield (
                            step,
                            Need.of(version, Spot(tensor=TensorLabel(index)), finding, cause),
                        )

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
    """The need for a version's arguments, laid at those that are not at their defaults."""
    assert need.spot.operator is not None
    operation, fit = scope.graph.operations[need.spot.operator], scope.matches[need.spot.operator]
    if fit is None or fit.inputs is None:
        yield need
        return
    used = arguments_in_use(call_of(operation, scope.graph, constants), need.needs)
    for arg in used:
        if arg.since is need.needs:
            cause = Feature.of(FeatureKind.ARGUMENT, argument=_SETS.get(arg.name, arg.name))
            yield replace(need, detail=f"{operation.type} has {cause}", cause=cause)
    if not used:
        yield replace(need, cause=Feature.of(FeatureKind.DEFAULT_ARGUMENTS))
