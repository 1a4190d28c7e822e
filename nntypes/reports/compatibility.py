"""Which Android versions can hold a model, and what holds it back.

This says what NNAPI can express, not what a given phone's driver will accept.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from nntypes._plumbing.collector import collector_paused
from nntypes.converters.lowering.partitioning import Part
from nntypes.converters.lowering.rehearsal import Rehearsal
from nntypes.converters.source import Note
from nntypes.converters.targets.choice import TargetChoice, chosen, chosen_target, version_of
from nntypes.converters.targets.profile import DriverProfile
from nntypes.converters.targets.target import fits_whole
from nntypes.converters.targets.version import target_of
from nntypes.errors import Diagnostic
from nntypes.hal.versions import DRIVER_VERSIONS, HalVersion
from nntypes.ir.kinds import NodeKinds
from nntypes.reports.advice import advice_for
from nntypes.reports.operator_needs import Demand, demands
from nntypes.reports.operator_view import OperatorView, Subject, view_of
from nntypes.reports.parts import partition_view
from nntypes.validation import aidl
from nntypes.validation.features import FeatureKind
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
# The AIDL versions that are missing here added no operation and no type.
_WORTH_LOWERING_TO = [v for v in DRIVER_VERSIONS if v not in (HalVersion.AIDL_1, HalVersion.AIDL_4)]


@dataclass(frozen=True)
class OperationCompatibility:
    """One operator of the file. Its versions are None where no version will do."""

    index: int
    name: str
    version: HalVersion | None
    lowered_version: HalVersion | None
    reason: str
    """Why it needs that version, or why none will do."""
    warnings: list[str] = field(default_factory=list)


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


@dataclass(frozen=True)
class Compatibility:
    """The answer for a whole model. Its versions are None where no version will do."""

    required_version: HalVersion | None
    lowered_version: HalVersion | None
    """The oldest version that `lower` reaches."""
    operations: list[OperationCompatibility]
    causes: list[Cause]
    """What keeps it out of 1.0, from the worst to the mildest."""
    warnings: list[Cause]
    """What fits but may still give trouble, such as an operator that TFLite's delegate refuses."""
    diagnostics: list[Diagnostic]
    """The faults of a model that is invalid beyond single operations."""
    target: HalVersion | None = None
    fits: bool = False
    """Whether the model, unlowered, fits the target; or without one, some version."""
    parts: list[Part] = field(default_factory=list)
    """The model's partition for the target, if one was given."""
    profile: DriverProfile | None = None
    """The driver's profile, if the target was one. `target` is then that driver's version."""

    @property
    def operation_share(self) -> float:
        """The share of the operators that are in parts that stay on NNAPI."""
        return self._share([len(part.operations) for part in self.parts])

    @property
    def multiply_add_share(self) -> float:
        """The share of the multiply-adds that are in parts that stay on NNAPI."""
        return self._share([part.multiply_adds for part in self.parts])

    def _share(self, amounts: Sequence[int]) -> float:
        kept = [n for n, part in zip(amounts, self.parts, strict=True) if part.on_nnapi]
        return sum(kept) / sum(amounts) if sum(amounts) else float(bool(kept))


def compatibility(
    subject: Subject, /, target: TargetChoice | None = None, *, lossy: bool = False
) -> Compatibility:
    """For a model or a file: each operator's version, its version once lowered, and why.

    An operator that NNAPI lacks is a finding and not an error. With a `target`, the result also
    has the model's parts for it. `lossy=True` counts rewrites that cost accuracy.
    """
    choice = None if target is None else chosen(target)
    version = None if choice is None else version_of(choice)
    view = view_of(subject)
    with collector_paused():
        demanded = demands(view)
        versions = holding_versions(view)
        whole, each = _lowered_versions(view, demanded, lossy)
        operations = [
            OperationCompatibility(
                operator.index,
                operator.name,
                demand.version,
                lowered,
                str(operator.refusal or _reason(demand)),
                list(map(str, operator.warnings)),
            )
            for operator, demand, lowered in zip(view.operators, demanded, each, strict=True)
        ]
        result = Compatibility(
            min(versions, default=None),
            min([*versions, *whole], default=None),
            operations,
            _causes(view, demanded),
            _warnings(view),
            list(view.faults),
            version,
            version in versions if version else bool(versions),
            profile=choice if isinstance(choice, DriverProfile) else None,
        )
        if choice is None or view.source is None:
            return result
        if result.profile and not fits_whole(view.source.program, chosen_target(choice)):
            result = replace(result, fits=False)
        return replace(result, parts=partition_view(view, choice, lossy=lossy))


def holding_versions(view: OperatorView) -> list[HalVersion]:
    """Every version that the model converts to as it is."""
    if not view.is_whole:
        return []
    in_aidl = not any(aidl.model_refusals(view.model))
    oldest = view.analysis.findings.version
    return [v for v in HalVersion if v >= oldest and (in_aidl or not v.is_aidl)]


def _reason(demand: Demand) -> str:
    decisive = [need.finding for need in demand.needs if need.version is demand.version]
    return "; ".join(decisive) or "every version has it"


def _lowered_versions(
    view: OperatorView, demanded: Sequence[Demand], lossy: bool
) -> tuple[list[HalVersion], list[HalVersion | None]]:
    """The versions that the whole model lowers to, and the oldest that each operator does."""
    whole: list[HalVersion] = []
    each = [demand.version for demand in demanded]
    kinds = NodeKinds()
    for target in _WORTH_LOWERING_TO:
        if view.source and target < view.analysis.findings.version:
            attempt = Rehearsal(target_of(target), lossy, kinds).verdict(view.source.program)
            whole += [target] * (attempt.ok and view.is_whole)
            each = [
                version
                and (version if operator.index in attempt.remaining else min(version, target))
                for operator, version in zip(view.operators, each, strict=True)
            ]
            if attempt.ok:
                break
    return whole, each


def _causes(view: OperatorView, demanded: Sequence[Demand]) -> list[Cause]:
    found: list[tuple[int | None, HalVersion | None, Note]] = []
    for operator, demand in zip(view.operators, demanded, strict=True):
        found += [(operator.index, None, operator.refusal)] if operator.refusal else []
        found += [(operator.index, n.version, _note(n)) for n in demand.needs]
    # What the model as a whole needs is worth a mention only where no operator needs as much.
    explained = max((demand.version or HalVersion.V1_0 for demand in demanded), default="")
    for need in view.analysis.findings.needs if view.is_whole else ():
        if need.version > explained:
            found.append((None, need.version, _note(need)))
    return sorted(
        _grouped(found),
        key=lambda c: (c.version is None, c.version or "", len(c.operations)),
        reverse=True,
    )


def _note(need: Need) -> Note:
    detail = "" if need.cause.kind in _SELF_EVIDENT else need.finding
    return Note(str(need.cause), detail, advice_for(need.cause))


def _warnings(view: OperatorView) -> list[Cause]:
    general = view.source.warnings if view.source else ()
    own = [(op.index, None, note) for op in view.operators for note in op.warnings]
    return _grouped([*own, *((None, None, note) for note in general)])


def _grouped(notes: Iterable[tuple[int | None, HalVersion | None, Note]]) -> list[Cause]:
    causes: dict[str, Cause] = {}
    for index, version, note in notes:
        if note.cause not in causes:
            causes[note.cause] = Cause(note.cause, version, [], [], note.advice)
        cause = causes[note.cause]
        if index is not None and cause.operations[-1:] != [index]:
            cause.operations.append(index)
        if note.detail and len(cause.details) < _MOST_DETAILS and note.detail not in cause.details:
            cause.details.append(note.detail)
    return list(causes.values())
