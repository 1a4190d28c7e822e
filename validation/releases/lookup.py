"""Finding the faults that an operation meets."""

from collections.abc import Container, Iterable, Sequence
from functools import cache
from typing import TypeVar

from nntypes.hal.enums import OperationType
from nntypes.hal.versions import HalVersion
from nntypes.validation.releases.fault import ReleaseFault
from nntypes.validation.releases.table import OLD_RELEASES, RELEASE_FAULTS
from nntypes.validation.shapes.call import Call, OperandFacts, ShapeError

_BY_OPERATION: dict[int, list[ReleaseFault]] = {
    operation: [fault for fault in RELEASE_FAULTS if operation in fault.operations]
    for listed in RELEASE_FAULTS
    for operation in listed.operations
}
_BROADCASTING = frozenset(OperationType[name] for name in ("ADD", "SUB", "MUL", "DIV"))

_T = TypeVar("_T", bound=OperandFacts)


def release_faults(
    call: Call[OperandFacts], release: HalVersion, graph_outputs: Container[OperandFacts] = ()
) -> list[ReleaseFault]:
    """The known faults that an operation meets in the CPU code of one Android release.

    One of the faults does harm only where a result's rank matters, so it is reported only for
    results in `graph_outputs`. A caller that has the whole graph should pass `rank_dependent`'s
    result there. An operation that does not fit its signature meets no fault.
    """
    return list(_faults_on(call, [release], graph_outputs))


@cache
def releases_since(version: HalVersion) -> tuple[HalVersion, ...]:
    """The releases with known faults that accept a model of some version."""
    return tuple(release for release in OLD_RELEASES if release >= version)


def faults_since(
    call: Call[OperandFacts], version: HalVersion, graph_outputs: Container[OperandFacts] = ()
) -> dict[ReleaseFault, list[HalVersion]]:
    """Each fault that an operation meets on a version's release or a later one, and on which."""
    return _faults_on(call, releases_since(version), graph_outputs)


def has_faults(operation: int) -> bool:
    """Whether any operation of a type meets a fault on any release."""
    return operation in _BY_OPERATION


def _faults_on(
    call: Call[OperandFacts], releases: Sequence[HalVersion], graph_outputs: Container[OperandFacts]
) -> dict[ReleaseFault, list[HalVersion]]:
    candidates = _BY_OPERATION.get(call.type)
    if not candidates or not releases or None in (call.fit.inputs, call.fit.outputs):
        return {}
    found = {}
    try:
        for fault in candidates:
            if fault.needs_rank_read and call.outputs[0] not in graph_outputs:
                continue
            if met := [r for r in fault.releases if r in releases and fault.is_met(call, r)]:
                found[fault] = met
    except ShapeError:
        return {}  # No release runs it, which is for shape inference to report.
    return found


def rank_dependent(calls: Iterable[Call[_T]], graph_outputs: Iterable[_T]) -> set[_T]:
    """A graph's outputs, and each tensor that some operation reads and can't take at rank 0."""
    read = {tensor for call in calls if not _takes_rank_0(call) for tensor in call.inputs}
    return read.union(graph_outputs)


def _takes_rank_0(call: Call[OperandFacts]) -> bool:
    if call.type in _BROADCASTING:
        # One of the two inputs must be sure to have an axis.
        return any(t.data is not None or t.shape != (1,) for t in call.inputs[:2])
    return call.type == OperationType.RESHAPE
