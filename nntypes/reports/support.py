"""Which of a model's operations a version or a driver takes as they are."""

from collections.abc import Iterable

from nntypes.errors import ConversionError, Diagnostic
from nntypes.formats.model_argument import ModelOrFile, model_of
from nntypes.hal.base import ModelBase
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.choice import TargetChoice, chosen, chosen_target, version_of
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.validation import aidl
from nntypes.validation.model import analyze
from nntypes.validation.scope import Scope


def supported_operations(model: ModelOrFile, target: TargetChoice) -> list[bool]:
    """For each operation of the main graph, whether a version or a driver's profile takes it.

    This is what a driver's getSupportedOperations answers: nothing is rewritten, and an IF or a
    WHILE is taken only with all that it runs. The contents are judged, not the version claimed.
    Raises `ConversionError` for a model that is invalid in every version.
    """
    choice, model = chosen(target), model_of(model)
    version = version_of(choice)
    findings, scopes = analyze(model, version)
    if faults := findings.faults:
        raise ConversionError("can't tell what is supported of an invalid model", faults)
    # Levels do not tell of these: what only the runtime can run, and what AIDL dropped.
    refusals: list[Diagnostic] = [n for n in findings.needs if n.needs is HalVersion.CANONICAL]
    refusals += aidl.model_refusals(model) if version.is_aidl else ()
    refused = _operations_with(refusals, scopes)
    if isinstance(choice, DriverProfile):
        refused |= _refused_by_driver(model, choice)
    return [
        level <= version.feature_level and index not in refused
        for index, level in enumerate(scopes[0].operation_levels)
    ]


def _operations_with(findings: Iterable[Diagnostic], scopes: list[Scope]) -> set[int]:
    """The main graph's operations with a finding: their own, an operand's or a subgraph's."""
    operations, operands, subgraphs = set[int](), set[int](), set[int]()
    for found in findings:
        match found.location[found.location[0] == "main" :]:
            case ("referenced", int(index), *_):
                subgraphs.add(index)
            case ("operations", int(index), *_):
                operations.add(index)
            case ("operands", int(index), *_):
                operands.add(index)
    main, *referenced = scopes
    callers: dict[int, list[int]] = {}
    for index, scope in enumerate(referenced):
        for callee in scope.references.values():
            callers.setdefault(callee, []).append(index)
    pending = list(subgraphs)
    while pending:
        reached = set(callers.get(pending.pop(), ())) - subgraphs
        subgraphs |= reached
        pending += reached
    operands |= {operand for operand, index in main.references.items() if index in subgraphs}
    for index, operation in enumerate(main.graph.operations if operands else ()):
        if not operands.isdisjoint(operation.inputs + operation.outputs):
            operations.add(index)
    return operations


def _refused_by_driver(model: ModelBase, profile: DriverProfile) -> set[int]:
    # These bring numpy, which a question about a version does without.
    from nntypes.reports.causes import driver_refusals
    from nntypes.reports.operator_view import view_of

    refusals = driver_refusals(view_of(model), chosen_target(profile))
    return {found.operation for found in refusals if found.operation is not None}
