"""What phones do with a .tflite file, with the troubles grouped by cause and ranked by cost."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nntypes._plumbing.wording import by_name
from nntypes.backends.backend import DEFAULT_PARTITION_LIMIT, RELEASES
from nntypes.backends.delegation import Delegation
from nntypes.backends.tflite.decision import delegate_releases
from nntypes.errors import Cause, Consequence, Spot
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.hal.versions import HalVersion
from nntypes.ir.traversal import callees_first
from nntypes.lowering.targets.choice import chosen_target, version_of
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.reports.release_table import entry_points

FOLLOWS = "LiteRT 2.4.1"
"""The runtime whose delegate these answers are for."""

_OVER_THE_LIMIT = Cause(
    "partition-limit",
    f"the delegate keeps only its {DEFAULT_PARTITION_LIMIT} largest partitions",
    "Remove what splits the model, or raise the delegate's max_number_delegated_partitions.",
)


@dataclass(frozen=True)
class DelegateCause:
    """One cause of trouble in one graph, with the file's operators that have it."""

    summary: str
    advice: str
    consequence: Consequence
    subgraph: int
    releases: list[HalVersion] = field(default_factory=list)
    operators: dict[int, str] = field(default_factory=dict)
    """Each one's name, by its index in the graph."""
    multiply_add_share: float = 0.0
    """Those operators' share of their graph's multiply-adds."""
    detail: str = ""
    """The tensor that is meant, for the first operator."""
    is_chief: bool = True
    """False if each of its operators has a cause that lasts longer, so this one can wait."""

    @property
    def place(self) -> str:
        """Its operators, as a sentence lists them."""
        operators = by_name(self.operators, "operator") if self.operators else "the graph"
        return operators + f" of subgraph {self.subgraph}" * bool(self.subgraph)


@dataclass(frozen=True)
class DelegateReport:
    """What TFLite's NNAPI delegate does with a file. `Compatibility.delegate` is one."""

    releases: dict[HalVersion, Delegation]
    """The outcome on Android 8.1 to 13, with a driver that takes all of its release."""
    target: Delegation | None
    """The outcome on the target, if one was given, with its driver if it is a profile."""
    causes: list[DelegateCause]
    """The costliest first: those on the target, or without one, those on any release."""


def delegate_report(
    reading: ModelFile, target: HalVersion | DriverProfile | None
) -> DelegateReport:
    """The delegate's answers on a .tflite file."""
    wanted = [*RELEASES, target] if isinstance(target, HalVersion) else RELEASES
    outcomes = _delegations(reading, dict.fromkeys(wanted))
    releases = {release: outcomes[release] for release in RELEASES}
    if target is None:
        return DelegateReport(releases, None, delegate_causes(reading, list(releases.values())))
    outcome = outcomes[target] if isinstance(target, HalVersion) else delegation_on(reading, target)
    return DelegateReport(releases, outcome, delegate_causes(reading, [outcome]))


def delegation_on(reading: ModelFile, target: HalVersion | DriverProfile) -> Delegation:
    """The delegate's answer for one release, or one driver."""
    profile = target if isinstance(target, DriverProfile) else None
    return _delegations(reading, [version_of(target)], profile)[version_of(target)]


def _delegations(
    reading: ModelFile, releases: Iterable[HalVersion], profile: DriverProfile | None = None
) -> dict[HalVersion, Delegation]:
    assert reading.tflite
    return delegate_releases(
        reading.tflite,
        releases,
        input_shapes=reading.entry.shapes,
        subgraph=reading.entry.subgraph,
        accepts=chosen_target(profile) if profile else None,
    )


def graphs_in_use(reading: ModelFile, outcome: Delegation) -> list[Delegation]:
    """The entry points that are reported on, and then the loops and branches that they run."""
    file, graphs = reading.tflite, {outcome.subgraph: outcome, **outcome.subgraphs}
    assert file
    used = dict.fromkeys(each.subgraph for each in entry_points(outcome, reading.signature))
    if outcome.subgraphs:
        for index in list(used):
            used |= dict.fromkeys(sorted(callees_first(index, lambda i: _callees(file, i))))
    return [graphs[index] for index in used if index in graphs]


def _callees(file: TfliteFile, index: int) -> list[int]:
    return [callee for op in file.subgraphs[index].operators for callee in op.subgraphs]


class _Finding(NamedTuple):
    consequence: Consequence
    cause: Cause
    spot: Spot
    is_chief: bool = True


def _findings(outcome: Delegation, graphs: Sequence[Delegation]) -> Iterator[_Finding]:
    if outcome.error:
        yield _Finding(Consequence.ERROR, outcome.error.cause, outcome.error.spot)
    yield from (_Finding(Consequence.FAULT, each.cause, each.spot) for each in outcome.faults)
    used = {graph.subgraph for graph in graphs}
    for each in outcome.warnings:
        if each.spot.subgraph in used:
            yield _Finding(Consequence.WRONG, each.cause, each.spot)
    for graph in graphs:
        for refusal in graph.refusals.values():
            chief = refusal.chief if len(refusal.reasons) > 1 else refusal.reasons[0]
            for reason in refusal.reasons:
                if reason.consequence is Consequence.REFUSED:
                    yield _Finding(Consequence.REFUSED, reason.cause, reason.spot, reason is chief)
        for index in (index for partition in graph.dropped for index in partition):
            spot = Spot(graph.subgraph, index, graph.operator_names[index])
            yield _Finding(Consequence.DROPPED, _OVER_THE_LIMIT, spot)


def delegate_causes(reading: ModelFile, outcomes: Sequence[Delegation]) -> list[DelegateCause]:
    """The causes of trouble on some releases, the costliest first."""
    groups: dict[tuple[Consequence, Cause, int], dict[HalVersion, list[_Finding]]] = {}
    for outcome in outcomes:
        for found in _findings(outcome, graphs_in_use(reading, outcome)):
            group = groups.setdefault((found.consequence, found.cause, found.spot.subgraph), {})
            group.setdefault(outcome.release, []).append(found)

    graphs = {outcomes[0].subgraph: outcomes[0], **outcomes[0].subgraphs}
    ranked = []
    for (consequence, cause, subgraph), by_release in groups.items():
        findings = [found for listed in by_release.values() for found in listed]
        operators = _operators(findings)
        tensor = findings[0].spot.tensor
        gathered = DelegateCause(
            cause.summary,
            cause.advice,
            consequence,
            subgraph,
            list(by_release),
            operators,
            _share(operators, graphs[subgraph].multiply_adds),
            str(tensor) if tensor else "",
            any(found.is_chief for found in findings),
        )
        losses = (_operators(listed) for listed in by_release.values())
        ranked.append(
            (sum(_cost(consequence, lost, graphs[subgraph]) for lost in losses), gathered)
        )
    ranked.sort(key=lambda pair: (pair[1].is_chief, pair[0]), reverse=True)
    return [cause for _, cause in ranked]


def _operators(findings: Iterable[_Finding]) -> dict[int, str]:
    names = {f.spot.operator: f.spot.operator_name for f in findings if f.spot.operator is not None}
    return dict(sorted(names.items()))


def _share(operators: Collection[int], amounts: Sequence[int]) -> float:
    return sum([amounts[index] for index in operators]) / (sum(amounts) or 1)


def _cost(consequence: Consequence, operators: Collection[int], graph: Delegation) -> float:
    """What a cause costs on one release, where 1 is all of the work running on the CPU.

    A failure costs more than any slowness. Dropped partitions follow from refusals, so they rank
    below what can be mended.
    """
    if consequence in (Consequence.ERROR, Consequence.FAULT):
        return 2 * len(RELEASES)
    operator_share = len(operators) / max(len(graph.operator_names), 1)
    if consequence is Consequence.DROPPED:
        return 0
    work = 1 if consequence is Consequence.WRONG else _share(operators, graph.multiply_adds)
    return work + operator_share / 10
