"""Finding the faults that an operation triggers, and the validator's warning about them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from typing import TypeVar

from nntypes.errors import Consequence, Rule
from nntypes.hal.base import ModelBase
from nntypes.hal.constants import Constants
from nntypes.hal.enums import OperationType
from nntypes.hal.versions import HalVersion
from nntypes.validation.releases.table import OLD_RELEASES, RELEASE_FAULTS, ReleaseFault
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import AnyCall, Call, OperandFacts, ShapeError

_BY_OPERATION: dict[int, list[ReleaseFault]] = {
    operation: [fault for fault in RELEASE_FAULTS if operation in fault.operations]
    for listed in RELEASE_FAULTS
    for operation in listed.operations
}
_BROADCASTING = frozenset(OperationType[name] for name in ("ADD", "SUB", "MUL", "DIV"))

_T = TypeVar("_T", bound=OperandFacts)


def release_faults(
    call: AnyCall, release: HalVersion, graph_outputs: Container[OperandFacts] = ()
) -> list[ReleaseFault]:
    """The known faults that an operation triggers in the CPU code of one Android release.

    One of the faults does harm only where a result's rank matters, so it is reported only for
    results in `graph_outputs`. A caller that has the whole graph should pass `rank_dependent`'s
    result there. An operation that does not fit its signature triggers none.
    """
    return list(_faults_on(call, [release], graph_outputs))


@cache
def releases_since(version: HalVersion) -> tuple[HalVersion, ...]:
    """The releases with known faults that accept a model of some version."""
    return tuple(release for release in OLD_RELEASES if release >= version)


def faults_since(
    call: AnyCall, version: HalVersion, graph_outputs: Container[OperandFacts] = ()
) -> dict[ReleaseFault, list[HalVersion]]:
    """Each fault that an operation triggers on a version's release or later, and on which."""
    return _faults_on(call, releases_since(version), graph_outputs)


def has_faults(operation: int) -> bool:
    """Whether any operation of a type triggers a fault on any release."""
    return operation in _BY_OPERATION


def _faults_on(
    call: AnyCall, releases: Sequence[HalVersion], graph_outputs: Container[OperandFacts]
) -> dict[ReleaseFault, list[HalVersion]]:
    candidates = _BY_OPERATION.get(call.type)
    if not candidates or not releases or None in (call.fit.inputs, call.fit.outputs):
        return {}
    found = {}
    try:
        for fault in candidates:
            if fault.only_if_rank_matters and call.outputs[0] not in graph_outputs:
                continue
            if met := [r for r in fault.releases if r in releases and fault.is_triggered(call, r)]:
                found[fault] = met
    except ShapeError:
        return {}  # No release runs it, which is for shape inference to report.
    return found


def rank_dependent(calls: Iterable[Call[_T]], graph_outputs: Iterable[_T]) -> set[_T]:
    """The tensors that must not get rank 0: a graph's outputs, and most operations' inputs."""
    read = {tensor for call in calls if not _takes_rank_0(call) for tensor in call.inputs}
    return read.union(graph_outputs)


def _takes_rank_0(call: AnyCall) -> bool:
    if call.type in _BROADCASTING:
        # One of the two inputs must be sure to have an axis.
        return any(t.data is not None or t.shape != (1,) for t in call.inputs[:2])
    return call.type == OperationType.RESHAPE


ANDROID_CPU_FAULT = Rule(
    "android-cpu-fault",
    "The model claims 1.0, 1.1 or 1.2, and the CPU code of that version's release or a later one "
    "fails on an operation, crashes or gets it wrong. That code is NNAPI's fallback, which gets "
    "whatever the phone's driver declines; a vendor's driver may not share the fault. Lowering "
    "(`convert` with `--lower`) avoids most of them. Only `validate(model, shapes=True)` looks "
    "for these.",
    consequence=Consequence.NOTE,
)


def check_releases(
    scope: Scope, calls: Mapping[int, AnyCall], tensors: Sequence[OperandFacts]
) -> None:
    """Warn of each fault that a graph's valid operations trigger. `calls` has them by index."""
    outputs = [tensors[index] for index in scope.graph.output_indexes if index < len(tensors)]
    exposed = rank_dependent(calls.values(), outputs)
    for step, call in calls.items():
        for fault, releases in faults_since(call, scope.model.hal_version, exposed).items():
            message = fault.describe(call.type, releases)
            scope.add(ANDROID_CPU_FAULT.at(("operations", step), message))


def rules_out_release_faults(model: ModelBase) -> bool:
    """True if a valid model's declared shapes rule out every fault, with no need to infer any."""
    if not releases_since(model.hal_version):
        return True
    operands, constants = model.main.operands, Constants(model)

    @cache
    def tensor(index: int) -> OperandFacts:
        made = OperandFacts.of(operands[index])
        made.data = constants.peek(operands[index])
        return made

    for operation in model.main.operations:
        if has_faults(operation.type):
            inputs, outputs = (list(map(tensor, s)) for s in (operation.inputs, operation.outputs))
            if any(each.shape is None or None in each.shape for each in inputs):
                return False
            if faults_since(Call(operation.type, inputs, outputs), model.hal_version, outputs):
                return False
    return True
