"""Which Android versions can hold a model, what holds it back, and what a phone does with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.input_shapes import InputShapes
from nntypes.errors import Diagnostic
from nntypes.formats.model_file import ModelFile
from nntypes.formats.subject import Subject, model_file_of
from nntypes.hal.versions import DRIVER_VERSIONS, HalVersion
from nntypes.ir.node_kinds import NodeKinds
from nntypes.ir.source import SourceFormat
from nntypes.lowering.partitioning import Part
from nntypes.lowering.rehearsal import Rehearsal
from nntypes.lowering.targets.choice import TargetChoice, chosen, chosen_target, version_of
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.lowering.targets.version import target_of
from nntypes.reports.causes import (
    CauseGroup,
    cpu_faults,
    driver_refusals,
    grouped,
    own_warnings,
    placed,
    version_causes,
)
from nntypes.reports.delegate_report import DelegateReport, delegate_report
from nntypes.reports.operator_needs import Demand, demands
from nntypes.reports.operator_view import OperatorView, view_of
from nntypes.reports.parts import partition_view
from nntypes.reports.release_table import release_words
from nntypes.rules import LEFT_ON_CPU
from nntypes.validation import aidl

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
class Compatibility:
    """The answer for a whole model. Its versions are None where no version will do.

    All but `delegate` and `warnings` say what NNAPI can express, not what a phone is handed.
    """

    required_version: HalVersion | None
    lowered_version: HalVersion | None
    """The oldest version that `lower` reaches."""
    operations: list[OperationCompatibility]
    causes: list[CauseGroup]
    """What keeps it out of 1.0, from the worst to the mildest."""
    warnings: list[CauseGroup]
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
    driver_refusals: list[CauseGroup] = field(default_factory=list)
    """What that driver refuses, although its version has it."""
    delegate: DelegateReport | None = None
    """For a .tflite file, what TFLite's NNAPI delegate does with it."""
    signatures: dict[str, "Compatibility"] = field(default_factory=dict)
    """If a file has several entry points and none was chosen, the answer for each.

    `fits` and the two versions then hold for them all, and the other fields for the first graph,
    whose key is "" if no signature runs it.
    """
    format: SourceFormat = SourceFormat.NNAPI
    """What the model was imported from: "TFLite", "ONNX", or "NNAPI" if it is NNAPI's own."""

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
    subject: Subject,
    /,
    target: TargetChoice | None = None,
    *,
    lossy: bool = False,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> Compatibility:
    """For a model or a file: each operator's version, its version once lowered, and why.

    An operator that NNAPI lacks is a finding and not an error. With a `target`, the result also
    has the model's parts for it. `lossy=True` counts rewrites that cost accuracy. `input_shapes`
    and `signature` are as for `load`, but without a `signature` every one is reported on.
    """
    choice = None if target is None else chosen(target)
    reading = model_file_of(subject, input_shapes, signature)
    with collector_paused():
        delegate = delegate_report(reading, choice) if reading.tflite else None
        first = _of_graph(reading, choice, lossy, delegate)
        if not (others := reading.others()):
            return replace(first, delegate=delegate)
        answers = {reading.entry.signature or "": first}
        answers |= {
            each.signature or "": _of_graph(each, choice, lossy, delegate) for each in others
        }
    return replace(
        first,
        required_version=_newest([each.required_version for each in answers.values()]),
        lowered_version=_newest([each.lowered_version for each in answers.values()]),
        fits=all(each.fits for each in answers.values()),
        delegate=delegate,
        signatures=answers,
    )


def _newest(versions: Sequence[HalVersion | None]) -> HalVersion | None:
    return None if None in versions else max(filter(None, versions))


def _of_graph(
    reading: ModelFile,
    choice: HalVersion | DriverProfile | None,
    lossy: bool,
    delegate: DelegateReport | None,
) -> Compatibility:
    view = view_of(reading, sparing=True)
    version = version_of(choice) if choice else None
    demanded, versions = demands(view), holding_versions(view)
    required = min(versions, default=None)
    whole, each = _lowered_versions(view, demanded, lossy)

    # An app runs a .tflite file through the delegate, which finds the releases' faults itself.
    warnings = list(own_warnings(view))
    if delegate:
        warnings += _delegate_warnings(delegate, reading.entry.subgraph)
    else:
        warnings += cpu_faults(view, demanded, version or required or HalVersion.V1_0)
    sentences: dict[int | None, list[str]] = {}
    for found in warnings:
        sentences.setdefault(found.spot.operator, []).append(found.sentence)

    profile = choice if isinstance(choice, DriverProfile) else None
    refusals = grouped(driver_refusals(view, chosen_target(profile))) if profile else []
    operations = [
        OperationCompatibility(
            operator.index,
            operator.name,
            demand.version,
            lowered,
            operator.refusal.sentence if operator.refusal else _reason(demand),
            sentences.get(operator.index, []),
        )
        for operator, demand, lowered in zip(view.operators, demanded, each, strict=True)
    ]
    return Compatibility(
        required,
        min([*versions, *whole], default=None),
        operations,
        version_causes(view, demanded),
        grouped(warnings),
        list(view.faults),
        version,
        version in versions and not refusals if version else bool(versions),
        partition_view(view, choice, lossy=lossy) if choice and view.source else [],
        profile,
        refusals,
        format=view.source.format if view.source else SourceFormat.NNAPI,
    )


def holding_versions(view: OperatorView) -> list[HalVersion]:
    """Every version that the model converts to as it is."""
    if not view.is_whole:
        return []
    in_aidl = not any(aidl.model_refusals(view.model))
    oldest = view.analysis.findings.version
    return [v for v in HalVersion if v >= oldest and (in_aidl or not v.is_aidl)]


def _reason(demand: Demand) -> str:
    decisive = [need.detail for need in demand.needs if need.needs is demand.version]
    return "; ".join(decisive) or "every version has it"


def _lowered_versions(
    view: OperatorView, demanded: Sequence[Demand], lossy: bool
) -> tuple[list[HalVersion], list[HalVersion | None]]:
    """The oldest version that the whole model lowers to, if any, and that of each operator."""
    each, kinds = [demand.version for demand in demanded], NodeKinds()
    for target in _WORTH_LOWERING_TO:
        if view.source is None or target >= view.analysis.findings.version:
            break
        verdict = Rehearsal(target_of(target), lossy, kinds).verdict(view.source.program)
        each = [
            version and (version if operator.index in verdict.remaining else min(version, target))
            for operator, version in zip(view.operators, each, strict=True)
        ]
        if verdict.ok:
            return [target] * view.is_whole, each
    return [], each


def _delegate_warnings(delegate: DelegateReport, subgraph: int) -> Iterator[Diagnostic]:
    for cause in delegate.causes:
        if cause.subgraph == subgraph:
            summary = f"on {release_words(cause.releases)}, {cause.summary}"
            note = LEFT_ON_CPU.because(summary, "", cause.advice)
            indexes = iter(cause.operators)
            yield placed(next(indexes, None), replace(note, detail=cause.detail))
            yield from (placed(index, note) for index in indexes)
