"""What holds a model back or may give it trouble, grouped by cause."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nntypes._plumbing.wording import series
from nntypes.hal.catalog import code_name
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Block, Program
from nntypes.ir.source import Note, NoteKind
from nntypes.lowering.targets.target import Target
from nntypes.lowering.targets.version import target_of
from nntypes.reports.advice import advice_for
from nntypes.reports.operator_needs import Demand, cause_words
from nntypes.reports.operator_view import OperatorView
from nntypes.validation.features import FeatureKind
from nntypes.validation.releases import faults_since, rank_dependent
from nntypes.validation.report import Need

_MOST_DETAILS = 3
# The sentence of such a need says no more than its cause does.
_SELF_EVIDENT = {
    FeatureKind.OPERATION,
    FeatureKind.EXTENSION_OPERATION,
    FeatureKind.ARGUMENT,
    FeatureKind.OUTPUT,
    FeatureKind.SUBGRAPHS,
}


@dataclass(frozen=True)
class Cause:
    """One thing that holds a model back or may give trouble, with the operators that have it."""

    summary: str
    version: HalVersion | None
    """The first version that allows it, or None."""
    operations: list[int]
    details: list[str]
    """Which tensor or option is meant, for the first few operators."""
    advice: str
    kind: NoteKind = NoteKind.NNAPI
    """Whose limit it is: NNAPI's, a driver's, the delegate's, or that of nntypes itself."""


class PlacedNote(NamedTuple):
    """A note on one operator, or on the whole model."""

    operator: int | None
    note: Note
    version: HalVersion | None = None


def grouped(notes: Iterable[PlacedNote]) -> list[Cause]:
    """One cause for all the notes that share it, in the order of first mention."""
    causes: dict[str, Cause] = {}
    for index, note, version in notes:
        if note.cause not in causes:
            causes[note.cause] = Cause(note.cause, version, [], [], note.advice, note.kind)
        cause = causes[note.cause]
        if index is not None and cause.operations[-1:] != [index]:
            cause.operations.append(index)
        if note.detail and len(cause.details) < _MOST_DETAILS and note.detail not in cause.details:
            cause.details.append(note.detail)
    return list(causes.values())


def version_causes(view: OperatorView, demanded: Sequence[Demand]) -> list[Cause]:
    """What keeps a model out of 1.0, from the worst to the mildest."""
    found = []
    for operator, demand in zip(view.operators, demanded, strict=True):
        found += [PlacedNote(operator.index, operator.refusal)] if operator.refusal else []
        for need in demand.needs:
            note = _note(need, cause_words(view, operator, need.cause))
            found.append(PlacedNote(operator.index, note, need.version))
    # What the model as a whole needs is worth a mention only where no operator needs as much.
    explained = max((demand.version or HalVersion.V1_0 for demand in demanded), default="")
    for need in view.analysis.findings.needs if view.is_whole else ():
        if need.version > explained:
            found.append(PlacedNote(None, _note(need, str(need.cause)), need.version))
    return sorted(
        grouped(found),
        key=lambda c: (c.version is None, c.version or "", len(c.operations)),
        reverse=True,
    )


def _note(need: Need, cause: str) -> Note:
    detail = "" if need.cause.kind in _SELF_EVIDENT else need.finding
    return Note(cause, detail, advice_for(need.cause))


def own_warnings(view: OperatorView) -> Iterator[PlacedNote]:
    """The warnings of validation, or of the import."""
    yield from (PlacedNote(op.index, note) for op in view.operators for note in op.warnings)
    yield from (PlacedNote(None, note) for note in (view.source.warnings if view.source else ()))


def cpu_faults(
    view: OperatorView, demanded: Sequence[Demand], oldest: HalVersion
) -> Iterator[PlacedNote]:
    """The faults that each operator meets on the releases, from `oldest` on, that can hold it."""
    if view.source is None:
        return
    graph = view.source.program.main
    exposed = rank_dependent(graph.nodes, graph.outputs)
    for operator, demand in zip(view.operators, demanded, strict=True):
        for node in operator.nodes:
            since = max(oldest, demand.version or oldest)
            for fault, releases in faults_since(node, since, exposed).items():
                made = code_name(node.type)
                subject = made if made == operator.name else f"the {made} that it becomes"
                numbers = series((release.android for release in releases), "and")
                note = Note(
                    f"{subject} {fault.when}, and NNAPI's CPU code in Android {numbers} "
                    f"{fault.effect.clause} ({fault.name})",
                    "that code is the fallback, and a vendor's driver may not share the fault",
                    f"To avoid it, {fault.way_round}.",
                    NoteKind.CPU_FAULT,
                )
                yield PlacedNote(operator.index, note)


def driver_refusals(view: OperatorView, driver: Target) -> Iterator[PlacedNote]:
    """What a driver refuses although its version has it, in each operator and all that it runs."""
    version = target_of(driver.version)
    for operator in view.operators:
        for graph in Program(Block(nodes=list(operator.nodes))).graphs():
            for node in graph.nodes:
                if not driver.fits(node) and version.fits(node):
                    for need in driver.needs(node):
                        advice = "Use the operations and types that the profile lists."
                        yield PlacedNote(operator.index, Note(need, "", advice, NoteKind.DRIVER))
