"""Judging a patched graph, and keeping only the patches that gain something."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from nntypes.backends.delegation import Delegation
from nntypes.backends.tflite.decision import delegate_releases
from nntypes.errors import Cause, Consequence, Diagnostic
from nntypes.fixing.excerpts import as_main
from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.patches import Patch, PatchedGraph
from nntypes.formats.tflite.format.pruning import pruned
from nntypes.formats.tflite.format.records import OMITTED, TfliteFile
from nntypes.hal.versions import HalVersion

# Each partition costs a copy and a wait on both sides, so it must bring this share of the work.
_PARTITION_COST = 0.005
# The operators that may be judged in all to find needless patches, which keeps the time linear.
_TRIAL_OPERATORS = 20_000
_OPERATOR_BYTES = 128


class Score(NamedTuple):
    """How well a graph fares on one release. A greater score is better."""

    applies: bool
    fewer_faults: int
    whole: bool
    worth: float
    """The share of the original's work that is on NNAPI, less a cost for each partition."""
    fewer_warnings: int

    @property
    def works(self) -> bool:
        """Whether an app can use the delegate at all."""
        return self.applies and not self.fewer_faults


class Candidate(NamedTuple):
    """A choice of patches, and what comes of it on the target."""

    patches: Sequence[Patch]
    result: PatchedGraph
    delegation: Delegation
    score: Score

    def blamed(self) -> dict[int, Cause]:
        """The original operators that are behind a refusal, an error, a fault or a warning."""
        outcome = self.delegation
        found: list[Diagnostic] = [*outcome.warnings, *outcome.faults]
        for refusal in outcome.refusals.values():
            found += [
                each
                for each in (*refusal.reasons, refusal.chief)
                if each.consequence is Consequence.REFUSED
            ]
        found += [outcome.error] if outcome.error else []
        return {
            self.result.origins[each.spot.operator]: each.cause
            for each in found
            if each.spot.subgraph == 0 and each.spot.operator is not None
        }

    @property
    def bulk(self) -> int:
        """About how many bytes the graph takes in a file."""
        graph = self.result.graph
        read = {index for operator in graph.operators for index in operator.inputs} - {OMITTED}
        weights = sum(len(graph.tensors[index].data or b"") for index in read)
        return weights + _OPERATOR_BYTES * len(graph.operators)


class Chooser:
    """Compares choices of patches for the main graph of a file, which `apply` applies."""

    def __init__(
        self,
        file: TfliteFile,
        apply: Callable[[Sequence[Patch]], PatchedGraph],
        target: DelegateTarget,
        max_partitions: int,
    ) -> None:
        self._file, self._apply, self._target, self._limit = file, apply, target, max_partitions
        self._trials_left = _TRIAL_OPERATORS
        unpatched = apply(())
        self._before = self._delegations(unpatched, [target.release, *target.later])
        self._work = dict(
            zip(unpatched.origins, self._before[target.release].multiply_adds, strict=True)
        )
        self.unpatched = self._candidate((), unpatched, self._before[target.release])

    def candidate(self, patches: Sequence[Patch]) -> Candidate:
        """What comes of some patches."""
        if not patches:
            return self.unpatched
        result, release = self._apply(patches), self._target.release
        live = set(result.origins)
        patches = [p for p in patches if not p.operators or not live.isdisjoint(p.replaced)]
        return self._candidate(patches, result, self._delegations(result, [release])[release])

    def trimmed(self, best: Candidate) -> Candidate:
        """A candidate without those of its patches that it is no worse without."""
        if best.score <= self.unpatched.score or not best.score.works:
            return self.unpatched
        # One trial sees to most of a large graph's needless patches.
        origins = best.result.origins
        inside = {origins[step] for part in best.delegation.partitions for step in part}
        needed = [p for p in best.patches if not p.sources or not inside.isdisjoint(p.replaced)]
        if (
            len(needed) < len(best.patches)
            and (trial := self.candidate(needed)).score >= best.score
        ):
            best = trial
        tried: set[Patch] = set()
        while doubtful := [patch for patch in self._doubtful(best) if patch not in tried]:
            tried.update(doubtful)
            pending = [doubtful]
            while pending and self._trials_left > 0:
                self._trials_left -= len(best.result.origins)
                left_out = set(batch := pending.pop())
                trial = self.candidate([patch for patch in best.patches if patch not in left_out])
                if trial.score >= best.score:
                    best = trial
                elif half := len(batch) // 2:
                    pending += batch[half:], batch[:half]
        return best

    def harmed_release(self, candidate: Candidate) -> HalVersion | None:
        """The first later release on which a candidate fares worse than the original, if any."""
        later = self._target.later if candidate.patches else ()
        for release, outcome in self._delegations(candidate.result, later).items():
            old = self._score(self.unpatched.result, self._before[release])
            if self._score(candidate.result, outcome)[:-1] < old[:-1]:
                return release
        return None

    def _doubtful(self, candidate: Candidate) -> list[Patch]:
        """The patches that may be needless: all but those deep inside a partition."""
        if candidate.score.whole:
            return []
        graph, origins = candidate.result
        inside = {step for part in candidate.delegation.partitions for step in part}
        inside |= _harmless(candidate.delegation)
        edge = {*graph.inputs, *graph.outputs}
        for step, operator in enumerate(graph.operators):
            if step not in inside:
                edge.update(operator.inputs, operator.outputs)
        exposed = {
            origins[step]
            for step, operator in enumerate(graph.operators)
            if not edge.isdisjoint((*operator.inputs, *operator.outputs))
        }
        exposed |= self._work.keys() - set(origins)
        # Leaving out a patch can bring an edge to its neighbours, which the next round then finds.
        return [patch for patch in candidate.patches if not exposed.isdisjoint(patch.replaced)]

    def _delegations(
        self, result: PatchedGraph, releases: Iterable[HalVersion]
    ) -> Mapping[HalVersion, Delegation]:
        file, target, found = as_main(result.graph, self._file), self._target, {}
        releases = list(releases)
        if any(operator.name == "TRANSPOSE_CONV" for operator in result.graph.operators):
            # The delegate decides on it by the graph's third tensor, so numbering matters.
            file = pruned(file)
        if target.accepts and target.release in releases:
            releases.remove(target.release)
            found = delegate_releases(
                file, [target.release], max_partitions=self._limit, accepts=target.accepts
            )
        if releases:
            found |= delegate_releases(file, releases, max_partitions=self._limit)
        return found

    def _candidate(
        self, patches: Sequence[Patch], result: PatchedGraph, outcome: Delegation
    ) -> Candidate:
        return Candidate(patches, result, outcome, self._score(result, outcome))

    def _score(self, result: PatchedGraph, outcome: Delegation) -> Score:
        inside = {step for part in outcome.partitions for step in part} | _harmless(outcome)
        outside = [step for step in range(len(result.origins)) if step not in inside]
        if total := sum(self._work.values()):
            lost = {result.origins[step] for step in outside if outcome.multiply_adds[step]}
            share = 1 - sum(self._work.get(origin, 0) for origin in lost) / total
        else:
            share = 1 - len({result.origins[step] for step in outside}) / (len(self._work) or 1)
        if outcome.error or outcome.faults:
            return Score(not outcome.error, -len(outcome.faults), False, 0, 0)
        worth = share * bool(outcome.partitions) - _PARTITION_COST * len(outcome.partitions)
        return Score(True, 0, outcome.whole, worth, -len(outcome.warnings))


def _harmless(outcome: Delegation) -> set[int]:
    """The operators on the CPU that only widen weights, once, and part nothing."""
    return {
        step
        for step, refusal in outcome.refusals.items()
        if all(reason.consequence is Consequence.NOTE for reason in refusal.reasons)
    }
