"""What holds a model back or may give it trouble, grouped by cause."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from nntypes._plumbing.wording import series
from nntypes.errors import Cause, Diagnostic, Spot
from nntypes.hal.catalog import code_name
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Block, Program
from nntypes.lowering.targets.target import Target
from nntypes.lowering.targets.version import target_of
from nntypes.reports.operator_needs import Demand, cause_words
from nntypes.reports.operator_view import OperatorView
from nntypes.rules import (
    DRIVER_REFUSES,
    IMPORT_DIFFERS,
    IMPORT_LIMIT,
    LEFT_ON_CPU,
    ONNX_RUNTIME_LIMIT,
)
from nntypes.validation.features import FeatureKind
from nntypes.validation.releases import faults_since, rank_dependent
from nntypes.validation.releases.warning import ANDROID_CPU_FAULT
from nntypes.validation.report import NEEDS_NEWER_VERSION, Need, is_invalid

_MOST_DETAILS = 3
# The sentence of such a need says no more than its cause does.
_SELF_EVIDENT = {
    FeatureKind.OPERATION,
    FeatureKind.EXTENSION_OPERATION,
    FeatureKind.ARGUMENT,
    FeatureKind.OUTPUT,
    FeatureKind.SUBGRAPHS,
}


class CauseKind(Enum):
    """Whose limit a cause is."""

    NNAPI = "nnapi"
    """NNAPI lacks something, or can do it only at a price."""
    MALFORMED = "malformed"
    """The file makes no sense in its own format."""
    OUR_LIMIT = "our-limit"
    """nntypes declines the work. It says nothing of what NNAPI can do."""
    DIFFERS = "differs"
    """The import is complete, but some inputs give another result than in the file's runtime."""
    ONNX_RUNTIME = "onnx-runtime"
    """ONNX Runtime's NNAPI provider leaves it to the CPU, going by its documentation."""
    DELEGATE = "delegate"
    """TFLite's delegate refuses an operator, or hands it over and something then goes wrong."""
    DRIVER = "driver"
    """A driver's profile lacks something that its version has."""
    CPU_FAULT = "cpu-fault"
    """The CPU code of some old Android releases does not run a valid operation right."""


_KINDS = {
    IMPORT_LIMIT.id: CauseKind.OUR_LIMIT,
    IMPORT_DIFFERS.id: CauseKind.DIFFERS,
    ONNX_RUNTIME_LIMIT.id: CauseKind.ONNX_RUNTIME,
    LEFT_ON_CPU.id: CauseKind.DELEGATE,
    DRIVER_REFUSES.id: CauseKind.DRIVER,
    ANDROID_CPU_FAULT.id: CauseKind.CPU_FAULT,
}


def kind_of(finding: Diagnostic) -> CauseKind:
    """Whose limit a finding is."""
    return CauseKind.MALFORMED if is_invalid(finding) else _KINDS.get(finding.rule, CauseKind.NNAPI)


@dataclass(frozen=True)
class CauseGroup:
    """One thing that holds a model back or may give trouble, with the operators that have it."""

    summary: str
    version: HalVersion | None
    """The first version that allows it, or None."""
    operations: list[int]
    details: list[str]
    """Which tensor or option is meant, for the first few operators."""
    advice: str
    kind: CauseKind = CauseKind.NNAPI
    """Whose limit it is: NNAPI's, a driver's, the delegate's, or that of nntypes itself."""


def placed(operator: int | None, finding: Diagnostic) -> Diagnostic:
    """A finding at one of the file's operators, or at the whole model."""
    return replace(finding, spot=Spot(0, operator))


def grouped(findings: Iterable[Diagnostic]) -> list[CauseGroup]:
    """One group for all the findings that share a cause, in the order of first mention."""
    groups: dict[str, CauseGroup] = {}
    for found in findings:
        summary, index, detail = found.cause.summary, found.spot.operator, found.detail
        if summary not in groups:
            advice = found.cause.advice
            groups[summary] = CauseGroup(summary, found.needs, [], [], advice, kind_of(found))
        group = groups[summary]
        if index is not None and group.operations[-1:] != [index]:
            group.operations.append(index)
        if detail and len(group.details) < _MOST_DETAILS and detail not in group.details:
            group.details.append(detail)
    return list(groups.values())


def version_causes(view: OperatorView, demanded: Sequence[Demand]) -> list[CauseGroup]:
    """What keeps a model out of 1.0, from the worst to the mildest."""
    found = []
    for operator, demand in zip(view.operators, demanded, strict=True):
        found += [placed(operator.index, operator.refusal)] if operator.refusal else []
        for need in demand.needs:
            found.append(_reworded(need, operator.index, cause_words(view, operator, need.cause)))
    # What the model as a whole needs is worth a mention only where no operator needs as much.
    explained = max((demand.version or HalVersion.V1_0 for demand in demanded), default="")
    for need in view.analysis.findings.needs if view.is_whole else ():
        if need.needs > explained:
            found.append(_reworded(need, None, need.cause.summary))
    return sorted(
        grouped(found),
        key=lambda c: (c.version is None, c.version or "", len(c.operations)),
        reverse=True,
    )


def _reworded(need: Need, operator: int | None, summary: str) -> Diagnostic:
    detail = "" if need.cause.kind in _SELF_EVIDENT else need.detail
    cause = Cause(need.cause.id, summary, need.cause.advice)
    return NEEDS_NEWER_VERSION.caused_by(cause, Spot(0, operator), detail, need.needs)


def own_warnings(view: OperatorView) -> Iterator[Diagnostic]:
    """The warnings of validation, or of the import."""
    yield from (placed(op.index, note) for op in view.operators for note in op.warnings)
    yield from view.source.warnings if view.source else ()


def cpu_faults(
    view: OperatorView, demanded: Sequence[Demand], oldest: HalVersion
) -> Iterator[Diagnostic]:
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
                note = ANDROID_CPU_FAULT.because(
                    f"{subject} {fault.when}, and NNAPI's CPU code in Android {numbers} "
                    f"{fault.effect.clause} ({fault.name})",
                    "that code is the fallback, and a vendor's driver may not share the fault",
                    f"To avoid it, {fault.way_round}.",
                )
                yield placed(operator.index, note)


def driver_refusals(view: OperatorView, driver: Target) -> Iterator[Diagnostic]:
    """What a driver refuses although its version has it, in each operator and all that it runs."""
    version = target_of(driver.version)
    for operator in view.operators:
        for graph in Program(Block(nodes=list(operator.nodes))).graphs():
            for node in graph.nodes:
                if not driver.fits(node) and version.fits(node):
                    yield from (placed(operator.index, need) for need in driver.needs(node))
