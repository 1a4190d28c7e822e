"""Fitting an operation's operand types to its signature."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from nntypes._plumbing.wording import count, series
from nntypes.errors import Diagnostic
from nntypes.hal.catalog import OPERATION_SINCE, TYPE_FACTS, code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.report import Need
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.terms import (
    ANY_RANK,
    ARGUMENT_COUNT,
    ARGUMENT_RANK,
    ARGUMENT_TYPE,
    CONCERNED_TYPES,
    Arg,
    Constraint,
    Form,
    Operands,
    Types,
)

TypeCodes = tuple[int | None, ...]
"""Operands' types, with None for one that is not known and so fits anywhere."""


class Match(NamedTuple):
    """How well operands fit a signature. A form is None where their number fits none."""

    inputs: Form | None
    outputs: Form | None
    level: int
    findings: tuple[Diagnostic, ...]
    """The errors, and each `Need` that does not follow from the operands' types alone."""
    faults: tuple[Diagnostic, ...]
    ranked: tuple[tuple[int, Arg], ...]
    """The inputs whose rank is limited, by position."""
    constraints: tuple[Constraint, ...]
    """The signature's constraints, if the operands are fit to be given to them."""


class _Slot(NamedTuple):
    side: str
    position: int
    arg: Arg
    actual: int | None


_Binding = dict[Types, OperandType]


@lru_cache(maxsize=4096)
def match(code: int, input_types: TypeCodes, output_types: TypeCodes) -> Match:
    """Find the forms and types that the operands come closest to, and say how they differ."""
    operation, signature = OperationType(code), SIGNATURES[code]
    faults: list[Diagnostic] = []
    choices: list[Sequence[tuple[Form | None, list[_Slot]]]] = []
    for side, forms, types in (
        ("inputs", signature.input_forms, input_types),
        ("outputs", signature.output_forms, output_types),
    ):
        fitting = [(form, _slots(side, form, types)) for form in forms if form.fits(len(types))]
        if not fitting:
            message = f"{operation} has {count(len(types), side[:-1])}; it takes {_counts(forms)}"
            faults.append(ARGUMENT_COUNT.at((side,), message))
        choices.append(fitting or [(None, [])])

    inputs, outputs, slots, binding = min(
        (
            (inputs, outputs, input_slots + output_slots, binding)
            for inputs, input_slots in choices[0]
            for outputs, output_slots in choices[1]
            for binding in signature.bindings
        ),
        key=lambda candidate: _distance(candidate[2], candidate[3]),
    )
    faults += _type_faults(operation, slots, binding)
    needs = list(_needs(operation, slots, binding))
    # No constraint looks at a scalar.
    tensors_fit = all(
        slot.actual == binding[slot.arg.types]
        for slot in slots
        if TYPE_FACTS[binding[slot.arg.types]].is_tensor
    )
    constraints = tuple(
        constraint
        for constraint in signature.constraints
        if constraint not in CONCERNED_TYPES or CONCERNED_TYPES[constraint] & set(input_types[:2])
    )
    return Match(
        inputs,
        outputs,
        max(need.needs.feature_level for need in needs),
        (*faults, *needs),
        tuple(faults),
        tuple(
            (slot.position, slot.arg)
            for slot in slots
            if slot.arg.ranks != ANY_RANK and slot.actual is not None
        ),
        constraints if inputs and outputs and tensors_fit else (),
    )


def operand_findings(
    code: int, fit: Match, inputs: Operands, outputs: Operands, *, sound: bool = True
) -> list[Diagnostic]:
    """The findings beyond types: those of ranks, and for valid operands those of constraints."""
    found = []
    for position, arg in fit.ranked:
        rank = len(inputs[position].dimensions)
        if rank and rank not in arg.ranks:
            found.append(_rank_finding(code, position, arg, rank))
    for constraint in fit.constraints if sound else ():
        found += constraint(code, inputs, outputs)
    return found


def _rank_finding(code: int, position: int, arg: Arg, rank: int) -> Diagnostic:
    allowed = (
        f"must have {arg.ranks[0]}" if len(arg.ranks) == 1 else f"may have at most {arg.ranks[-1]}"
    )
    message = f"{code}'s {arg.name} has rank {rank}; it {allowed} in every version"
    return ARGUMENT_RANK.at(("inputs", position), message)


def operation_need(code: int) -> Need:
    """The version that one of Android's operations needs, whatever its operands."""
    finding, cause = f"the operation is {code}", Feature.of(FeatureKind.OPERATION, code)
    return Need.of(OPERATION_SINCE[code], ("type",), finding, cause)


def type_since(operation: int, variable: Types, operand_type: OperandType) -> HalVersion:
    """The first version in which an operation takes a type for one of its variables."""
    since = max(OPERATION_SINCE[operation], TYPE_FACTS[operand_type].since)
    return max(since, variable.later.get(operand_type, since))


def _slots(side: str, form: Form, types: TypeCodes) -> list[_Slot]:
    return [_Slot(side, i, form.arg_at(i, len(types)), actual) for i, actual in enumerate(types)]


def _counts(forms: Sequence[Form]) -> str:
    if forms[0].run is not None:
        return f"{forms[0].least} or more"
    return series(sorted({len(form.args) for form in forms}))


def _distance(slots: list[_Slot], binding: _Binding) -> tuple[int, int]:
    """Fewer mismatches are closer. On a tie, the earlier operands are taken to be right."""
    mismatches = [i for i, s in enumerate(slots) if s.actual not in (None, binding[s.arg.types])]
    return len(mismatches), -mismatches[0] if mismatches else 0


def _type_faults(
    operation: OperationType, slots: list[_Slot], binding: _Binding
) -> Iterator[Diagnostic]:
    witnesses: dict[Types, _Slot] = {}
    for slot in slots:
        if slot.actual == binding[slot.arg.types]:
            witnesses.setdefault(slot.arg.types, slot)
    refused: set[tuple[Types, int]] = set()
    for side, position, arg, actual in slots:
        variable = arg.types
        if actual is None or actual == binding[variable]:
            continue
        root = variable.parent or variable
        if root not in witnesses and (variable.parent and actual in variable.allowed):
            continue
        if len(root.allowed) > 1 and root in witnesses and actual in variable.allowed:
            choices = variable.by_parent[binding[root]] if variable.parent else [binding[root]]
            witness = witnesses[root].arg.name
            allowed = f"as its {witness} is {binding[root]}, it must be {series(choices)}"
        else:
            # Arguments that agree on a type that the operation lacks share one fault.
            if len(root.allowed) > 1 and (root, actual) in refused:
                continue
            refused.add((root, actual))
            allowed = "it must be " + series(
                _dated(operation, variable, choice) for choice in variable.allowed
            )
        message = f"{operation}'s {arg.name} is {code_name(actual)}; {allowed}"
        yield ARGUMENT_TYPE.at((side, position), message)


def _dated(operation: OperationType, variable: Types, choice: OperandType) -> str:
    since = type_since(operation, variable, choice)
    return f"{choice} (from {since})" if since > OPERATION_SINCE[operation] else str(choice)


def _needs(operation: OperationType, slots: list[_Slot], binding: _Binding) -> Iterator[Need]:
    introduced = OPERATION_SINCE[operation]
    yield operation_need(operation)
    seen: set[object] = set()
    for side, position, arg, actual in slots:
        bound = binding[arg.types]
        if actual == bound and bound in arg.types.later and arg.types not in seen:
            seen.add(arg.types)
            finding = f"{operation}'s {arg.name} is {bound}"
            cause = Feature.of(FeatureKind.OPERATION_OF_TYPE, operation, bound)
            yield Need.of(arg.types.later[bound], (side, position), finding, cause)
        is_implied = TYPE_FACTS[bound].is_tensor and arg.since <= TYPE_FACTS[bound].since
        if arg.since > introduced and not is_implied and arg.since not in seen:
            seen.add(arg.since)
            kind = FeatureKind.ARGUMENT if side == "inputs" else FeatureKind.OUTPUT
            cause = Feature.of(kind, argument=arg.name)
            finding = f"{operation} has {cause}"
            yield Need.of(arg.since, (side, position), finding, cause)
