"""Scoring a choice of patches by what the backend does with it.

An app ships one file to every phone, so a choice is scored on the target and all later releases.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from nntypes.backends.backend import Backend, Phone
from nntypes.backends.delegation import Delegation
from nntypes.errors import Consequence, Diagnostic
from nntypes.fixing.editor import GraphEditor, Patch, PatchedGraph, Settings
from nntypes.lowering.engine import Rewrite, reason
from nntypes.rules import DELEGATE_CRASHES, DELEGATE_DIFFERS

# Each partition costs a copy and a wait on both sides, so it must bring this share of the work.
PARTITION_COST = 0.005
_LEAST_GAIN = 0.001
_REMEMBERED_OPERATORS = 10_000

_WOULD_DIFFER = reason("would-differ", "on NNAPI it would lose its state, or give other results")


class Gain(NamedTuple):
    """What one phone gets from a graph. One that fails there is worth less than any other."""

    whole: bool
    worth: float
    """The share of the original's work that is on NNAPI, less a cost for each partition."""


class Score(NamedTuple):
    """What a backend makes of a graph on the target and later releases. Greater is better."""

    is_harmless: bool
    """False if a phone fails that did not, or an operator goes wrong on NNAPI that did not."""
    fewer_errors: int
    fewer_faults: int
    """Counts the original's operators with a fault or a bug, on each phone."""
    fewer_regressions: int
    """Counts the later releases that get less from the graph than from the original."""
    target: Gain
    least: Gain
    """That of the phone which gets least."""
    fewer_warnings: int

    @property
    def is_sound(self) -> bool:
        """Whether no phone is worse off than with the original."""
        return self.is_harmless and not self.fewer_regressions

    @property
    def soundness(self) -> tuple[int, ...]:
        """The part that no saving makes up for."""
        return self.is_harmless, self.fewer_errors, self.fewer_faults, self.fewer_regressions

    def gains_on(self, other: "Score") -> bool:
        """Whether it is better in any way, so that some of its patches may be worth keeping."""
        if self.is_sound:
            return any(self[i : i + 1] > other[i : i + 1] for i in range(len(self)))
        # The search for its sound part is long, so there must be something to find.
        worth = Gain(self.target.whole, self.target.worth - _LEAST_GAIN)
        return self.soundness[1:3] > other.soundness[1:3] or worth > other.target


class Candidate(NamedTuple):
    """A choice of patches, and what comes of it."""

    patches: Sequence[Patch]
    graph: PatchedGraph
    delegations: Sequence[Delegation]
    """On the target, and then on each later release."""
    score: Score
    guards: Sequence[Rewrite] = ()
    """What `graph` has beside the patches, so that it fails where an input's size defeats them."""

    @property
    def whole(self) -> bool:
        """Whether every phone takes it whole."""
        return self.score.least.whole and self.score.is_harmless

    def obstacles(self) -> dict[int, Diagnostic]:
        """For each original operator that has one, its worst finding on the oldest such phone."""
        found: list[Diagnostic] = []
        for delegation in reversed(self.delegations):
            found += [*delegation.added_on_cpu, *delegation.warnings]
            found += [*delegation.bugs, *delegation.faults]
            for refusal in delegation.refusals.values():
                found += [
                    each
                    for each in (*refusal.reasons, refusal.chief)
                    if each.consequence is Consequence.REFUSED
                ]
            found += [delegation.error] if delegation.error else []
        return {
            self.graph.origins[each.spot.operator]: each
            for each in found
            if each.spot.subgraph == 0 and each.spot.operator is not None
        }


class Scorer:
    """Scores choices of patches for one graph, against that graph as it is."""

    def __init__(self, editor: GraphEditor, backend: Backend, settings: Settings) -> None:
        self._editor, self._backend, self._options = editor, backend, settings.options
        self.phones = settings.phone.and_later()
        self._original = graph = editor.apply(())
        self.before = before = self.delegations(graph, self.phones)
        self.work = dict(zip(graph.origins, before[0].multiply_adds, strict=True))
        self._on_cpu = {x.release: len(graph.origins) - len(off_the_cpu(x)) for x in before}
        self._gains = [self.gain(graph, each) for each in before]
        self.unpatched = Candidate((), graph, before, self.score(graph, before))
        self.dropped: set[Hashable] = set()
        """The keys of the patches that no candidate may have."""
        # A drop leaves most plans as they were, and plans share many of their trials.
        remembered = _REMEMBERED_OPERATORS // (len(graph.origins) or 1)
        self._candidate = lru_cache(remembered)(self._new_candidate)

    def candidate(self, patches: Sequence[Patch], phones: Sequence[Phone] = ()) -> Candidate:
        """Apply the patches that were not dropped, and score that on some phones, or on all."""
        if not (patches := [patch for patch in patches if patch.key not in self.dropped]):
            return self.unpatched
        return self._candidate(tuple(patches), tuple(phones or self.phones))

    def _new_candidate(self, patches: Sequence[Patch], phones: Sequence[Phone]) -> Candidate:
        graph = self._editor.apply(patches)
        return self.scored(patches, graph, self.delegations(graph, phones))

    def scored(
        self, patches: Sequence[Patch], graph: PatchedGraph, found: Sequence[Delegation]
    ) -> Candidate:
        """The candidate for a graph that some phones were already asked about."""
        live = set(graph.origins)
        patches = [p for p in patches if not p.operators or not live.isdisjoint(p.replaced)]
        return Candidate(patches, graph, found, self.score(graph, found))

    def delegations(self, graph: PatchedGraph, phones: Sequence[Phone]) -> list[Delegation]:
        """What the backend does with a graph on some phones."""
        if not phones:
            return []
        # Whatever the patches, the editor ends such a crash once the file is put together.
        return [
            replace(each, bugs=[bug for bug in each.bugs if bug.rule != DELEGATE_CRASHES.id])
            for each in self._backend.delegations(
                self._editor.file_of(graph), phones, self._options
            )
        ]

    def score(self, graph: PatchedGraph, delegations: Sequence[Delegation]) -> Score:
        """The score on the target, and on as many later releases as have a delegation here."""
        gains = [self.gain(graph, each) for each in delegations]
        breaks = any(a.works > b.works for a, b in zip(self.before, delegations, strict=False))
        return Score(
            not (breaks or self._newly_wrong(graph, delegations)),
            -sum(bool(each.error) for each in delegations),
            -sum(len(origins_of(graph, [*each.faults, *each.bugs])) for each in delegations),
            -sum(new < old for old, new in zip(self._gains[1:], gains[1:], strict=False)),
            gains[0],
            min(gains),
            -sum(len(each.warnings) for each in delegations),
        )

    def gain(self, graph: PatchedGraph, delegation: Delegation) -> Gain:
        """What one phone gets, measured by the original's work."""
        if not delegation.works:
            return Gain(False, -math.inf)
        inside = off_the_cpu(delegation)
        outside = [step for step in range(len(graph.origins)) if step not in inside]
        if total := sum(self.work.values()):
            lost = {graph.origins[step] for step in outside if delegation.multiply_adds[step]}
            share = 1 - sum(self.work.get(origin, 0) for origin in lost) / total
        else:
            # Fewer of the original's operators on the CPU is no gain while as many others are.
            as_many = min(len(outside), self._on_cpu[delegation.release])
            left = max(len({graph.origins[step] for step in outside}), as_many)
            share = 1 - left / (len(self.work) or 1)
        worth = share * bool(delegation.partitions) - PARTITION_COST * len(delegation.partitions)
        return Gain(delegation.whole, worth)

    def merit(self, candidate: Candidate) -> tuple[object, ...]:
        """Among equal scores, the exact one wins, then the best on later releases, the cheapest."""
        return (
            candidate.score,
            not any(patch.lossy for patch in candidate.patches),
            [self.gain(candidate.graph, each) for each in candidate.delegations[1:]],
            -self._editor.cost(candidate.graph)[0].total,
        )

    def harmful(self, candidate: Candidate) -> dict[Patch, Diagnostic]:
        """The patches whose own operators go wrong on NNAPI, where the original's did not."""
        wrong = self._newly_wrong(candidate.graph, candidate.delegations)
        return {p: _WOULD_DIFFER for p in candidate.patches if not wrong.isdisjoint(p.replaced)}

    def breaking(self, candidate: Candidate) -> dict[Patch, Diagnostic]:
        """The patches whose own operators fail on a phone, and in a worse way than the original.

        Any fault counts against a replacement, so that another one gets its chance, unless it may
        be what ends an error.
        """
        reasons: dict[int, Diagnostic] = {}
        patches = () if any(old.error for old in self.before) else candidate.patches
        replaced = {i for patch in patches if patch.sources for i in patch.replaced}
        for old, new in zip(self.before, candidate.delegations, strict=True):
            faults = [
                each
                for each in new.faults
                if old.works or origins_of(candidate.graph, [each]) & replaced
            ]
            failures = [*faults, new.error] if new.error and not old.error else faults
            reasons = dict.fromkeys(origins_of(candidate.graph, failures), _worse_on(new)) | reasons
        return {p: reasons[i] for p in candidate.patches for i in p.replaced if i in reasons}

    def regression(self, candidate: Candidate) -> Diagnostic | None:
        """Why a candidate is given up, if a phone is worse off with it than with the original."""
        if not candidate.score.gains_on(self.unpatched.score):
            return None
        for old, gain, new in zip(self.before, self._gains, candidate.delegations, strict=True):
            if old.works > new.works or self.gain(candidate.graph, new) < gain:
                return _worse_on(new)
        return None

    def _newly_wrong(self, graph: PatchedGraph, delegations: Sequence[Delegation]) -> set[int]:
        """The original operators that give other results on NNAPI, and did not before."""
        wrong: set[int] = set()
        for old, new in zip(self.before, delegations, strict=False):
            wrong |= origins_of(graph, new.bugs) - origins_of(self._original, old.bugs)
            # An original that fails on a later release says nothing of what would differ there.
            if old is self.before[0] or not old.error:
                wrong |= _differing(graph, new) - _differing(self._original, old)
        return wrong


def _worse_on(delegation: Delegation) -> Diagnostic:
    where = f"Android {delegation.android}"
    return reason("regression", f"with its replacement, the model would fare worse on {where}")


def _differing(graph: PatchedGraph, delegation: Delegation) -> set[int]:
    """The original operators that lose their state, round more or order ties otherwise."""
    return origins_of(
        graph, (each for each in delegation.warnings if each.rule == DELEGATE_DIFFERS.id)
    )


def origins_of(graph: PatchedGraph, findings: Iterable[Diagnostic]) -> set[int]:
    """The original operators at which some findings on a patched graph lie."""
    spots = (each.spot for each in findings)
    return {graph.origins[s.operator] for s in spots if not s.subgraph and s.operator is not None}


def off_the_cpu(delegation: Delegation) -> set[int]:
    """The operators that are delegated or removed, or that only dequantize weights once."""
    return {step for part in (*delegation.partitions, delegation.removed) for step in part} | {
        step
        for step, refusal in delegation.refusals.items()
        if all(each.consequence is Consequence.NOTE for each in refusal.reasons)
    }
