"""Rules for each operation of a graph: its type, its indexes, and its fit to its signature."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter

from nntypes.errors import Diagnostic, Rule
from nntypes.hal.base import OperationBase
from nntypes.hal.catalog import EXTENSIONS_SINCE, OPERATION_SINCE, code_name, is_extension
from nntypes.hal.enums import OperandType
from nntypes.hal.versions import HalVersion
from nntypes.validation.control_flow import CONTROL_FLOW_CHECKS
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.operands import description_needs
from nntypes.validation.report import Need, is_invalid
from nntypes.validation.scope import Scope
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.constraints import ARGUMENT_SIZES
from nntypes.validation.signatures.matching import Match, match, operand_findings, operation_need
from nntypes.validation.signatures.terms import ARGUMENT_RANK, argument_of

UNKNOWN_OPERATION = Rule(
    "unknown-operation",
    "An operation's type code is none of Android's, and has no extension prefix in its high 16 "
    "bits.",
)
INDEX = Rule(
    "index-out-of-range",
    "Each index in an operation, in `inputIndexes` and in `outputIndexes` names an operand of the "
    "same graph.",
)


def check_operations(scope: Scope) -> None:
    """Check each operation of a graph, and note the level that it needs with its operands."""
    operands, operations = scope.graph.operands, scope.graph.operations
    ceiling = scope.findings.ceiling.feature_level
    types = scope.types
    type_of, level_of = types.__getitem__, scope.operand_levels.__getitem__
    bad_description, faulty = scope.bad_description, scope.faulty
    recorded: set[int] = set()

    # Most graphs have no stray index and only 1.0's operands, which is quicker to see at once.
    wiring = list(map(itemgetter("type", "inputs", "outputs"), map(vars, operations)))
    indexes = list(chain.from_iterable([inputs + outputs for _, inputs, outputs in wiring]))
    has_strays = bool(indexes) and not 0 <= min(indexes) <= max(indexes) < len(operands)
    highest = max(scope.operand_levels, default=1)

    for step, (code, inputs, outputs) in enumerate(wiring):
        operation = operations[step]
        used = inputs + outputs
        if has_strays and used and not 0 <= min(used) <= max(used) < len(operands):
            _check_with_stray_indexes(scope, step, operation, types)
            continue
        fit = None
        if code in SIGNATURES:
            fit = match(code, tuple(map(type_of, inputs)), tuple(map(type_of, outputs)))
            level, found = fit.level, list(fit.findings if fit.level > ceiling else fit.faults)
            if fit.ranked or fit.constraints:
                ins, outs = [operands[i] for i in inputs], [operands[i] for i in outputs]
                if not bad_description or bad_description.isdisjoint(used):
                    found += operand_findings(code, fit, ins, outs)
                else:
                    sized = scope.bad_shape.isdisjoint(used)
                    more = operand_findings(code, fit, ins, outs, sound=sized)
                    found += [
                        each for each in more if each.cause in (ARGUMENT_RANK, ARGUMENT_SIZES)
                    ]
        else:
            level, found = 1, _check_without_signature(scope, operation)
        sound = not faulty or faulty.isdisjoint(used)
        if found:
            level = max(level, _record(scope, step, operation, found))
            sound = sound and not any(is_invalid(finding) for finding in found)
        operand_level = max(map(level_of, used)) if highest > 1 and used else 1
        if operand_level > ceiling:
            _record_operand_needs(scope, step, operation, fit, recorded)
        scope.operation_levels.append(level if level > operand_level else operand_level)
        scope.matches.append(fit if sound else None)

    if highest > ceiling:
        for index, level in enumerate(scope.operand_levels):
            if level > ceiling and index not in recorded:
                for need in description_needs(operands[index]):
                    detail = f"{scope.operand(index)} {need.detail}"
                    scope.add(replace(need, detail=detail), ("operands", index), index)


def _check_without_signature(scope: Scope, operation: OperationBase) -> list[Diagnostic]:
    """Check an operation that has no entry in the table of signatures."""
    found = type_findings(operation.type)
    if check := CONTROL_FLOW_CHECKS.get(operation.type):
        found += check(scope, operation)
    return found


def type_findings(code: int) -> list[Diagnostic]:
    """What there is to say about an operation from its type alone."""
    name = code_name(code)
    if is_extension(code):
        cause = Feature.of(FeatureKind.EXTENSION_OPERATION)
        return [Need.of(EXTENSIONS_SINCE, ("type",), f"the operation is {name}", cause)]
    if code not in OPERATION_SINCE:
        message = f"the operation has {name}, which is neither one of Android's nor an extension's"
        return [UNKNOWN_OPERATION.at(("type",), message)]
    return [operation_need(code)]


def _check_with_stray_indexes(
    scope: Scope, step: int, operation: OperationBase, types: Sequence[int | None]
) -> None:
    found = []
    known: dict[str, list[int | None]] = {"inputs": [], "outputs": []}
    for side, indexes in (("inputs", operation.inputs), ("outputs", operation.outputs)):
        for position, index in enumerate(indexes):
            in_range = 0 <= index < len(types)
            known[side].append(types[index] if in_range else None)
            # In a graph with no operands, every index is stray for that one reason.
            if types and not in_range:
                message = (
                    f"{code_name(operation.type)} uses operand {index}; the graph has "
                    f"{len(types):,}, numbered from 0"
                )
                found.append(INDEX.at((side, position), message))
    if operation.type in SIGNATURES:
        fit = match(operation.type, tuple(known["inputs"]), tuple(known["outputs"]))
        # Only operands that exist have their ranks checked, so any may stand in for the others.
        operands = scope.graph.operands
        inputs = [operands[index % len(operands)] for index in operation.inputs if operands]
        found += [*fit.findings, *operand_findings(operation.type, fit, inputs, (), sound=False)]
    else:
        found += type_findings(operation.type)
    scope.operation_levels.append(_record(scope, step, operation, found))
    scope.matches.append(None)


def _record(scope: Scope, step: int, operation: OperationBase, found: Iterable[Diagnostic]) -> int:
    """Record an operation's findings, and return the feature level that they need."""
    level = 1
    for finding in found:
        field, position = argument_of(finding)
        if isinstance(finding, Need):
            operand = None if position is None else getattr(operation, field)[position]
            scope.add(finding, ("operations", step), operand)
            if finding.needs is not HalVersion.CANONICAL:
                level = max(level, finding.needs.feature_level)
            continue
        scope.add(finding, ("operations", step))
        if position is None and is_invalid(finding) and _may_be_short(operation, field):
            scope.miscounted_inputs += field == "inputs"
            scope.miscounted_outputs += field == "outputs"
    return level


def _may_be_short(operation: OperationBase, side: str) -> bool:
    """Whether a wrong number of inputs or outputs may be too few."""
    if operation.type not in SIGNATURES:
        return True
    signature = SIGNATURES[operation.type]
    forms = signature.input_forms if side == "inputs" else signature.output_forms
    return any(form.least > len(getattr(operation, side)) for form in forms)


def _record_operand_needs(
    scope: Scope, step: int, operation: OperationBase, fit: Match | None, recorded: set[int]
) -> None:
    """Report each operand that needs a newer version once, where it is first used."""
    name = code_name(operation.type)
    for side, indexes in (("inputs", operation.inputs), ("outputs", operation.outputs)):
        form = getattr(fit, side, None)
        for position, index in enumerate(indexes):
            if index in recorded or scope.operand_levels[index] == 1:
                continue
            recorded.add(index)
            arg = form.arg_at(position, len(indexes)) if form else None
            if arg and scope.graph.operands[index].type == OperandType.BOOL in arg.types.allowed:
                continue  # Every flag came with BOOL or later, so its need is already reported.
            role = arg.name if arg else f"{side[:-1]} {position}"
            for need in description_needs(scope.graph.operands[index]):
                detail = f"{name}'s {role}{scope.named(index)} {need.detail}"
                scope.add(replace(need, detail=detail), ("operations", step, side, position), index)
