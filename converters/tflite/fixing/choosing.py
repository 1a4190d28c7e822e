"""Judging a patched graph, and keeping only the patches that gain something."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from nntypes.converters.tflite.delegate.decision import delegate_releases
from nntypes.converters.tflite.delegate.outcome import Delegation
from nntypes.converters.tflite.fixing.excerpts import as_main
from nntypes.converters.tflite.fixing.goal import DelegateTarget
from nntypes.converters.tflite.fixing.patches import Patch, PatchedGraph, patched
from nntypes.converters.tflite.fixing.signs import (
    changes_only_sign,
    is_conversion,
    through_floats,
    with_signs_merged,
)
from nntypes.converters.tflite.format.records import Subgraph, Tensor, TfliteFile
from nntypes.hal.versions import HalVersion

# Each partition costs a copy and a wait on both sides, so it must bring this share of the work.
_PARTITION_COST = 0.005
# The operators that may be judged in all to find needless patches, which keeps the time linear.
_TRIAL_OPERATORS = 20_000
# The multiply-adds that must move to NNAPI for each element whose sign the CPU then converts.
_WORK_PER_CONVERSION = 100


class Score(NamedTuple):
    """How well a graph fares on one release. A greater score is better."""

    applies: bool
    fewer_faults: int
    whole: bool
    worth: float
    """The share of the original's work that is on NNAPI, less a cost for each partition."""
    fewer_warnings: int


class Candidate(NamedTuple):
    """A choice of patches, and what comes of it on the target."""

    patches: Sequence[Patch]
    result: PatchedGraph
    delegation: Delegation
    score: Score

    def blamed(self) -> set[int]:
        """The original operators that are behind a refusal, an error, a fault or a warning."""
        outcome = self.delegation
        spots = [each.spot for each in (*outcome.faults, *outcome.warnings)]
        spots += [outcome.error.spot] if outcome.error else []
        for refusal in outcome.refusals.values():
            spots += [reason.spot for reason in refusal.reasons if not reason.is_harmless]
        steps = [spot.operator for spot in spots if spot.subgraph == 0]
        return {self.result.origins[step] for step in steps if step is not None}


class Chooser:
    """Compares choices of patches for one graph of a file. `tensors` is the graph's own list."""

    def __init__(
        self,
        file: TfliteFile,
        graph: Subgraph,
        tensors: list[Tensor],
        target: DelegateTarget,
        max_partitions: int,
    ) -> None:
        self._file, self._graph, self._target = file, graph, target
        self._tensors, self._limit = tensors, max_partitions
        self._trials_left = _TRIAL_OPERATORS
        unpatched = patched(graph, ())
        self._before = self._delegations(unpatched, [target.release, *target.later])
        self._work = dict(
            zip(unpatched.origins, self._before[target.release].multiply_adds, strict=True)
        )
        self.unpatched = self._candidate((), unpatched, self._before[target.release])

    def candidate(self, patches: Sequence[Patch]) -> Candidate:
        """What comes of some patches."""
        result = patched(self._graph, patches)
        made = (each.operator for patch in patches for each in patch.operators)
        if any(changes_only_sign(operator, self._graph.tensors) for operator in made):
            breaks = partial(self._target.breaks, tensors=self._tensors)
            result = through_floats(with_signs_merged(result, self._graph), self._tensors, breaks)
        release = self._target.release
        return self._candidate(patches, result, self._delegations(result, [release])[release])

    def trimmed(self, best: Candidate) -> Candidate:
        """A candidate without those of its patches that it is no worse without."""
        if best.score <= self.unpatched.score:
            return self.unpatched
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

    def harms_later_releases(self, candidate: Candidate) -> bool:
        """Whether a candidate fares worse than the original on some later release."""
        after = self._delegations(candidate.result, self._target.later)
        for release, outcome in after.items():
            old = self._score(self.unpatched.result, self._before[release])
            new = self._score(candidate.result, outcome)
            if old.whole and self._is_worth_its_conversions(candidate, outcome):
                continue
            if new[:-1] < old[:-1]:
                return True
        return False

    def _is_worth_its_conversions(self, candidate: Candidate, later: Delegation) -> bool:
        """Whether a later release only leaves to the CPU a few conversions at the ends.

        An int8 model can't reach Android 9 in any other way.
        """
        graph = candidate.result.graph
        if later.error or later.faults or len(later.partitions) != 1:
            return False
        left = [graph.operators[step] for step in later.refusals]
        if not all(map(is_conversion, left)):
            return False
        elements = sum(graph.tensors[operator.outputs[0]].size for operator in left)
        gain = (candidate.score.worth - self.unpatched.score.worth) * sum(self._work.values())
        return gain >= _WORK_PER_CONVERSION * elements and not later.dropped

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
        if all(reason.is_harmless for reason in refusal.reasons)
    }
