"""What the delegate does on each Android release, in a few words and as a small table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from nntypes._plumbing.wording import count, printable, quote, series
from nntypes.backends.backend import RELEASES
from nntypes.backends.delegation import Delegation
from nntypes.backends.tflite.float16 import STRANDED
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.choice import version_of
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.rules import ANDROID_REJECTS, ErrorKind

_ERRORS = {
    ErrorKind.DYNAMIC_TENSORS: "a tensor is dynamic",
    ErrorKind.PARTITION_WITHOUT_IO: "a partition has no input or no output",
    ErrorKind.BUILD: "a tensor can't be described to NNAPI",
    ErrorKind.PREPARE: "TFLite can't prepare an operator",
}


class ReleaseRow(NamedTuple):
    """A run of releases that behave alike."""

    releases: list[HalVersion]
    outcomes: tuple[str, ...]
    """What happens there, in words, for each column of the table."""


def release_rows(*columns: Mapping[HalVersion, Delegation]) -> list[ReleaseRow]:
    """The runs of releases on which every column reads alike, such as a before and an after."""
    runs = groupby(columns[0], lambda release: tuple(outcome_words(c[release]) for c in columns))
    return [ReleaseRow(list(releases), outcomes) for outcomes, releases in runs]


def release_cells(
    *columns: Mapping[HalVersion, Delegation], target: HalVersion | None = None
) -> list[list[str]]:
    """The table as text: a run of releases, marked if `target` is in it, and then each column."""
    phone = target and phone_of(target)
    return [
        [release_words(row.releases) + " (target)" * (phone in row.releases), *row.outcomes]
        for row in release_rows(*columns)
    ]


def phone_of(version: HalVersion) -> HalVersion:
    """The one of `RELEASES` that stands for the Android release on which a version first runs."""
    return next(release for release in RELEASES if release.android == version.android)


def release_words(releases: Iterable[HalVersion]) -> str:
    """Some releases as a sentence names them: "Android 8.1 and 10 to 13"."""
    listed = set(map(phone_of, releases))
    names = []
    for is_listed, run in groupby(RELEASES, listed.__contains__):
        numbers = [release.android for release in run if is_listed]
        names += [f"{numbers[0]} to {numbers[-1]}"] if len(numbers) > 2 else numbers
    return f"Android {series(names, 'and')}"


def target_words(target: HalVersion | DriverProfile) -> str:
    """A release, or a driver on its release, as a sentence names it."""
    release = f"Android {version_of(target).android}"
    return (
        f"{release} with {printable(target.name)}" if isinstance(target, DriverProfile) else release
    )


def graph_words(graph: Delegation) -> str:
    """One of a file's graphs, by its signature if it has one."""
    if graph.signatures:
        return f"signature {quote(graph.signatures[0])}"
    return f"subgraph {graph.subgraph}"


def outcome_words(outcome: Delegation) -> str:
    """A delegation in a few words: whole, so many partitions and such a share, or why it fails."""
    if outcome.error:
        is_stranded = outcome.error.cause == STRANDED
        why = (
            "float16 weights in too many partitions" if is_stranded else _ERRORS[outcome.error.kind]
        )
        return f"the delegate fails ({why})"
    if outcome.faults:
        rejected = [fault for fault in outcome.faults if fault.rule == ANDROID_REJECTS.id]
        if rejected:
            return f"Android rejects {count(len(rejected), 'operator')} (BAD_DATA)"
        return f"NNAPI's CPU code fails on {count(len(outcome.faults), 'operator')} (OP_FAILED)"
    doubtful = len({warning.path for warning in outcome.warnings})
    doubt = f"; {count(doubtful, 'operator')} may give wrong results" if doubtful else ""
    if outcome.whole:
        return f"whole{doubt}"
    if not outcome.partitions:
        return f"nothing goes to NNAPI{doubt}"
    taken, total = sum(map(len, outcome.partitions)), len(outcome.operator_names)
    work = f" and {work_words(outcome.multiply_add_share)}" * any(outcome.multiply_adds)
    partitions = count(len(outcome.partitions), "partition")
    return f"{partitions}, with {taken:,} of {count(total, 'operator')}{work}{doubt}"


def work_words(share: float) -> str:
    """A share of the multiply-adds. Even all of them is not "100%", which reads as "whole"."""
    amount = "none" if share == 0 else "all" if share == 1 else percent(share)
    return f"{amount} of the multiply-adds"


def percent(share: float) -> str:
    """A share, which reads 100% only if it is all, and 0.0% only if it is nothing."""
    if share == 1:
        return "100%"
    return "under 0.1%" if 0 < share < 0.0005 else f"{min(share, 0.999):.1%}"


def passes(entry_points: Sequence[Delegation], min_share: float | None = None) -> bool:
    """Whether each graph is whole, or reaches a share of its multiply-adds with no failure."""
    return all(
        each.whole
        or (
            min_share is not None
            and not (each.error or each.faults)
            and each.multiply_add_share >= min_share
        )
        for each in entry_points
    )


def entry_points(outcome: Delegation, signature: str | None = None) -> list[Delegation]:
    """The graphs that an app calls: this one, and unless a signature was chosen, every other's."""
    others = () if signature is not None else outcome.subgraphs.values()
    return [outcome, *(each for each in others if each.signatures)]


def worst_of(graphs: Iterable[Delegation]) -> Delegation:
    """The graph of which the delegate takes least."""
    return min(graphs, key=lambda graph: (graph.whole, graph.multiply_add_share))
