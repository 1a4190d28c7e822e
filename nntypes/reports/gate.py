"""Whether a model is good enough for a target: the verdict on which a build can fail."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Real

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.input_shapes import InputShapes
from nntypes._plumbing.wording import by_name, printable, quote
from nntypes.errors import NOWHERE, Cause, Consequence, Diagnostic, FormatError, Spot, listing
from nntypes.formats.model_file import ModelFile
from nntypes.formats.subject import Subject, model_file_of
from nntypes.hal.base import ModelBase
from nntypes.hal.versions import HalVersion
from nntypes.ir.source import SourceFormat
from nntypes.lowering.targets.choice import TargetChoice, chosen, chosen_target, version_of
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.reports.causes import CauseKind, cpu_faults, driver_refusals, grouped, own_warnings
from nntypes.reports.delegate_report import delegate_causes, delegation_on
from nntypes.reports.operator_needs import Demand, demands
from nntypes.reports.operator_view import OperatorView, view_of
from nntypes.reports.release_table import (
    entry_points,
    graph_words,
    outcome_words,
    passes,
    target_words,
)
from nntypes.rules import DELEGATE_FAILS, LEFT_ON_CPU, NOT_DELEGATED, ONNX_RUNTIME_LIMIT
from nntypes.validation import aidl
from nntypes.validation.model import analyze
from nntypes.validation.releases.warning import ANDROID_CPU_FAULT
from nntypes.validation.report import Judgement


@dataclass(frozen=True)
class TargetReport(Judgement):
    """The verdict of `check_target`. Its errors say why the model does not pass."""

    summary: str
    """The verdict as a clause: "on Android 10: whole"."""

    def __str__(self) -> str:
        return "\n".join([*listing(self.diagnostics), self.summary])


def check_target(
    subject: Subject,
    /,
    target: TargetChoice,
    *,
    min_share: float | None = None,
    shapes: bool = True,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> TargetReport:
    """Judge a model or a file for one Android release, or for one driver.

    A .tflite file passes if TFLite's delegate takes each of its signatures whole; or, given a
    `min_share` from 0 to 1, that share of each one's multiply-adds with no error or fault. Any
    other model passes if it is valid and fits as it is. `shapes` is as for `validate`, and
    `input_shapes` and `signature` as for `load`. Raises `FormatError` for an unreadable file.
    """
    if min_share is not None and not (isinstance(min_share, Real) and 0 <= min_share <= 1):
        raise FormatError(f"min_share is {quote(min_share)}; expected a share from 0 to 1")
    choice, reading = chosen(target), model_file_of(subject, input_shapes, signature)
    with collector_paused():
        if reading.tflite:
            return _by_the_delegate(reading, choice, min_share)
        return _by_fit(reading, choice, shapes)


def _by_the_delegate(
    reading: ModelFile, choice: HalVersion | DriverProfile, min_share: float | None
) -> TargetReport:
    outcome, phone = delegation_on(reading, choice), target_words(choice)
    graphs = entry_points(outcome, reading.signature)
    found: list[Diagnostic] = [*outcome.faults]
    if error := outcome.error:
        found.append(DELEGATE_FAILS.at(error.spot.path, f"on {phone}, {error}"))
    failing = [] if found else [graph for graph in graphs if not passes([graph], min_share)]
    wanted = "it whole" if min_share is None else f"{min_share * 100:g}% of the multiply-adds"
    for graph in failing:
        named = f"{graph_words(graph)}: " if len(graphs) > 1 else ""
        message = f"{named}on {phone}: {outcome_words(graph)}; the check asks for {wanted}"
        found.append(NOT_DELEGATED.at(Spot(graph.subgraph, None).path, message))

    passing = {graph.subgraph for graph in graphs} - {graph.subgraph for graph in failing}
    for cause in delegate_causes(reading, [outcome]) if failing else ():
        is_on_cpu = cause.consequence in (Consequence.REFUSED, Consequence.DROPPED)
        if is_on_cpu and cause.is_chief and cause.subgraph not in passing:
            words = Cause(LEFT_ON_CPU.id, cause.summary, cause.advice).sentence(place=cause.detail)
            path = Spot(cause.subgraph, min(cause.operators)).path
            found.append(LEFT_ON_CPU.at(path, f"{cause.place}: {words}"))

    if len(graphs) > 1 and not (outcome.error or outcome.faults):
        verdict = "; ".join(f"{graph_words(graph)}: {outcome_words(graph)}" for graph in graphs)
    else:
        verdict = outcome_words(outcome)
    return TargetReport([*found, *outcome.warnings], f"on {phone}: {verdict}")


def _by_fit(reading: ModelFile, choice: HalVersion | DriverProfile, shapes: bool) -> TargetReport:
    version, content, view = version_of(choice), reading.content, view_of(reading)
    demanded = demands(view)
    if isinstance(content, ModelBase):
        found = _faults_of_model(content, version, shapes)
        prefix = f"{next(iter(content.subgraphs()))[0]}operations"
    else:
        found = [*content.refusals(), *_needs_of_import(view, demanded, version)]
        prefix = "operators"
    found += _limits_of_onnx_runtime(view)
    notes: list[Diagnostic] = []
    if isinstance(choice, DriverProfile):
        notes += driver_refusals(view, chosen_target(choice))
    if shapes:
        notes += cpu_faults(view, demanded, version)
    found += [
        Diagnostic(
            note.rule,
            note.consequence,
            note.cause,
            Spot(field=(prefix, note.spot.operator or 0)),
            note.detail,
        )
        for note in notes
    ]
    found = list(dict.fromkeys(found))
    fits = all(each.severity != "error" for each in found)
    summary = f"it {'fits' if fits else 'does not pass for'} {choice.label}"
    if fits and view.source and view.source.format is SourceFormat.ONNX:
        summary += ", though ONNX Runtime's provider takes less than NNAPI can express"
    return TargetReport(found, summary)


def _limits_of_onnx_runtime(view: OperatorView) -> Iterator[Diagnostic]:
    """One warning for each limit, since one open size alone touches every operator."""
    for cause in grouped(own_warnings(view)):
        if cause.kind is CauseKind.ONNX_RUNTIME:
            names = {index: view.operators[index].name for index in cause.operations}
            place = f"{by_name(names, 'operator')}: " if names else ""
            note = ONNX_RUNTIME_LIMIT.because(
                cause.summary, "".join(cause.details[:1]), cause.advice
            )
            path = f"operators[{min(names)}]" if names else ""
            yield ONNX_RUNTIME_LIMIT.at(path, place + printable(note.sentence))


def _faults_of_model(model: ModelBase, version: HalVersion, shapes: bool) -> list[Diagnostic]:
    claim = model.hal_version
    limit = f"the model claims {claim}" if claim < version else f"the target is {version}"
    found = analyze(model, min(claim, version), shapes=shapes).findings.diagnostics(limit)
    # Validation warns of the releases that the claim admits, and here the target's are wanted.
    found = [each for each in found if each.rule != ANDROID_CPU_FAULT.id]
    return [*found, *(aidl.model_refusals(model) if version.is_aidl else ())]


def _needs_of_import(
    view: OperatorView, demanded: Iterable[Demand], version: HalVersion
) -> Iterator[Diagnostic]:
    limit, is_explained = f"the target is {version}", False
    for operator, demand in zip(view.operators, demanded, strict=True):
        if demand.needs and demand.needs[0].needs > version:
            need, is_explained = demand.needs[0], True
            finding = f"{printable(operator.name)}: {need.detail}"
            yield replace(need, spot=Spot(0, operator.index), detail=finding).against(limit)
    if not is_explained:
        needs = view.analysis.findings.needs
        yield from (
            replace(need, spot=NOWHERE).against(limit) for need in needs if need.needs > version
        )
    yield from aidl.model_refusals(view.model) if version.is_aidl else ()
