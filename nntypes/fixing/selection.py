"""Selection: scoring choices of patches by what the backend does, and keeping the best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.backends.backend import RELEASES, Backend, Phone
from nntypes.backends.delegation import Delegation
from nntypes.errors import Consequence, Diagnostic
from nntypes.fixing.editor import GraphEditor, Patch, PatchedGraph, Reasons, Settings
from nntypes.hal.versions import HalVersion
from nntypes.lowering.engine import Rewrite, reason
from nntypes.rules import DELEGATE_CRASHES, DELEGATE_DIFFERS

# Each partition costs a copy and a wait on both sides, so it must bring this share of the work.
_PARTITION_COST = 0.005
# The operators that may be scored in all to find needless patches, which keeps the time linear.
_TRIAL_OPERATORS = 20_000

_UNGUARDED = reason(
    "needs-guard",
    "its replacement holds only for the stored input sizes, and checking those would undo the gain",
)

_WOULD_DIFFER = reason("would-differ", "on NNAPI it would lose its state, or give other results")


class Score(NamedTuple):
    """What a backend makes of a graph on one release. A greater score is better."""

    applies: bool
    fewer_faults: int
    """Counts the bugs too, and each operator that the patches have moved into a warning."""
    whole: bool
    worth: float
    """The share of the original's work that is on NNAPI, less a cost for each partition."""
    fewer_warnings: int

    @property
    def works(self) -> bool:
        """Whether an app can use the backend at all."""
        return self.applies and not self.fewer_faults


class Candidate(NamedTuple):
    """A choice of patches, and what comes of it on the target."""

    patches: Sequence[Patch]
    graph: PatchedGraph
    delegation: Delegation
    score: Score
    guards: Sequence[Rewrite] = ()
    """What `graph` has beside the patches, so that it fails where an input's size defeats them."""

    def obstacles(self) -> dict[int, Diagnostic]:
        """The worst finding of each original operator that has one."""
        delegation = self.delegation
        found: list[Diagnostic] = [*delegation.warnings, *delegation.bugs, *delegation.faults]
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


class Plan(NamedTuple):
    """All the patches of one proposal, and why other operators have none."""

    candidate: Candidate
    unpatched: Reasons
    explains_better: bool = False


class Selector:
    """Holds the best choice of patches for one graph, which starts as none."""

    def __init__(self, editor: GraphEditor, backend: Backend, settings: Settings) -> None:
        self._editor, self._backend, self._settings = editor, backend, settings
        self._later = [Phone(release) for release in RELEASES if release > settings.phone.release]
        self._trials_left = _TRIAL_OPERATORS
        graph = editor.apply(())
        before, *later = self._delegations(graph, [settings.phone, *self._later])
        self._work = dict(zip(graph.origins, before.multiply_adds, strict=True))
        self._later_before = later
        # An original that fails on a later release says nothing of what would be delegated there.
        self._differing = {
            each.release: _differing(graph, each) if each is before or not each.error else None
            for each in (before, *later)
        }
        self.unpatched = self.best = Candidate((), graph, before, self._score(graph, before))
        self.plan = Plan(self.unpatched, {})
        """The plan that `best` was taken from, or that best explains why there is none."""
        self.rejected: dict[Patch, Diagnostic] = {}
        """The patches that were dropped for doing harm, and why."""
        self._guarded: tuple[Candidate, Candidate] | None = None

    @stage("Choosing rewrites")
    def select(self, plans: Iterable[Plan]) -> None:
        """Keep the best of some plans, less its needless and its harmful patches."""
        for plan in plans:
            best, found = self.best, self._without_regressions(self._trimmed_safely(plan.candidate))
            if _merit(found) > _merit(best) if best.patches else found.patches:
                self.best, self.plan = found, plan
            elif not best.patches and (not self.plan.unpatched or plan.explains_better):
                self.plan = plan

    def select_without(self, failures: Mapping[Patch, Diagnostic]) -> None:
        """Drop some patches from `best`, with any others that then gain nothing."""
        self.best = self._without_regressions(self._without(self.best, failures))

    def generalize(self) -> None:
        """Swap patches for ones that rely on fewer input sizes, unless that scores worse."""
        old = self.best.patches
        if (new := list(self._editor.generalized(old))) == list(old):
            return
        trial = self.candidate(new)
        if trial.score >= self.best.score and not self._regressed_release(trial):
            swapped, proposed = dict(zip(old, new, strict=True)), self.plan.candidate
            proposed = proposed._replace(patches=[swapped.get(p, p) for p in proposed.patches])
            self.best, self.plan = trial, self.plan._replace(candidate=proposed)

    def guarded(self) -> Candidate:
        """`best` with the guards that it needs. If they undo its gain, it loses its patches."""
        if not (self._guarded and self._guarded[0] is self.best):
            best = found = self.best
            for graph, rewrite in self._editor.guarded(best.graph, best.patches):
                (delegation,) = self._delegations(graph, [self._settings.phone])
                score = self._score(graph, delegation)
                trial = Candidate(best.patches, graph, delegation, score, [rewrite])
                if self._regressed_release(trial):
                    trial = trial._replace(score=min(score, self.unpatched.score))
                if not found.guards or trial.score > found.score:
                    found = trial
                if found.score >= best.score:
                    break
            if found.guards and best.patches and found.score <= self.unpatched.score:
                self.best = self._without(best, dict.fromkeys(best.patches, _UNGUARDED))
                return self.guarded()
            self._guarded = best, found
        return self._guarded[1]

    def candidate(self, patches: Sequence[Patch]) -> Candidate:
        """Apply some patches, and score the result on the target."""
        if not patches:
            return self.unpatched
        graph = self._editor.apply(patches)
        live = set(graph.origins)
        patches = [p for p in patches if not p.operators or not live.isdisjoint(p.replaced)]
        (delegation,) = self._delegations(graph, [self._settings.phone])
        return Candidate(patches, graph, delegation, self._score(graph, delegation))

    def _without(self, candidate: Candidate, dropped: Mapping[Patch, Diagnostic]) -> Candidate:
        self.rejected |= dropped
        return self._trimmed(self.candidate([p for p in candidate.patches if p not in dropped]))

    def _trimmed_safely(self, proposed: Candidate) -> Candidate:
        """A candidate trimmed, but for the patches that only a later release needs to be right.

        Such a need is hidden where the backend fails on the original.
        """
        best = self._trimmed(proposed)
        spare = set(proposed.patches).difference(best.patches, self.rejected)
        if not (best.patches and spare and any(each.error for each in self._later_before)):
            return best
        later = self._delegations(best.graph, self._later)
        wrong = {i for each in later for i in _origins(best.graph, each.bugs)}
        wrong.update(i for each in later for i in _differing(best.graph, each))
        guards = [p for p in proposed.patches if p in spare and not wrong.isdisjoint(p.replaced)]
        guarded = self.candidate([*best.patches, *guards]) if guards else best
        return guarded if guarded.score >= best.score else best

    def _without_regressions(self, candidate: Candidate) -> Candidate:
        """A candidate, or less of it, that scores no worse than the original on later releases."""
        while release := self._regressed_release(candidate):
            partial = [patch for patch in candidate.patches if patch.fallbacks] or candidate.patches
            why = f"with its replacement, the model would fare worse on Android {release.android}"
            candidate = self._without(candidate, dict.fromkeys(partial, reason("regression", why)))
        return candidate

    def _regressed_release(self, candidate: Candidate) -> HalVersion | None:
        """The first later release on which a candidate has a new bug, or else scores worse."""
        if not (candidate.patches and self._later):
            return None
        later = self._delegations(candidate.graph, self._later)
        for old, new in zip(self._later_before, later, strict=True):
            if _origins(candidate.graph, new.bugs) - _origins(self.unpatched.graph, old.bugs):
                return new.release
            if self._score(candidate.graph, new)[:-1] < self._score(self.unpatched.graph, old)[:-1]:
                return new.release
        return None

    def _trimmed(self, best: Candidate) -> Candidate:
        """A candidate without those of its patches that it is no worse without."""
        moved = self._moved(best.graph, best.delegation)
        if harmful := [patch for patch in best.patches if not moved.isdisjoint(patch.replaced)]:
            return self._without(best, dict.fromkeys(harmful, _WOULD_DIFFER))
        if best.score <= self.unpatched.score or not best.score.works:
            return self.unpatched
        # One trial removes most of a large graph's needless patches.
        origins = best.graph.origins
        inside = {origins[step] for part in best.delegation.partitions for step in part}
        needed = [p for p in best.patches if not p.sources or not inside.isdisjoint(p.replaced)]
        if (
            len(needed) < len(best.patches)
            and (trial := self.candidate(needed)).score >= best.score
        ):
            best = trial
        tried: set[Patch] = set()
        while suspects := [patch for patch in self._maybe_needless(best) if patch not in tried]:
            tried.update(suspects)
            pending = [suspects]
            while pending and self._trials_left > 0:
                self._trials_left -= len(best.graph.origins)
                left_out = set(batch := pending.pop())
                trial = self.candidate([patch for patch in best.patches if patch not in left_out])
                if trial.score >= best.score:
                    best = trial
                elif half := len(batch) // 2:
                    pending += batch[half:], batch[:half]
        return best

    def _maybe_needless(self, candidate: Candidate) -> list[Patch]:
        """The patches that may gain nothing: all but those deep inside a partition."""
        if candidate.score.whole:
            return []
        exposed = candidate.graph.at_boundary(_off_the_cpu(candidate.delegation))
        exposed |= self._work.keys() - set(candidate.graph.origins)
        # Dropping a patch can move a boundary to its neighbours, which the next round then finds.
        return [patch for patch in candidate.patches if not exposed.isdisjoint(patch.replaced)]

    def _delegations(self, graph: PatchedGraph, phones: Sequence[Phone]) -> list[Delegation]:
        file = self._editor.file_of(graph)
        # Whatever the patches, the editor ends such a crash once the file is put together.
        return [
            replace(each, bugs=[bug for bug in each.bugs if bug.rule != DELEGATE_CRASHES.id])
            for each in self._backend.delegations(file, phones, self._settings.options)
        ]

    def _moved(self, graph: PatchedGraph, delegation: Delegation) -> set[int]:
        """The original operators that differ on NNAPI in a patched graph, and did not before."""
        known = self._differing[delegation.release]
        return set() if known is None else _differing(graph, delegation) - known

    def _score(self, graph: PatchedGraph, delegation: Delegation) -> Score:
        inside = _off_the_cpu(delegation)
        outside = [step for step in range(len(graph.origins)) if step not in inside]
        if total := sum(self._work.values()):
            lost = {graph.origins[step] for step in outside if delegation.multiply_adds[step]}
            share = 1 - sum(self._work.get(origin, 0) for origin in lost) / total
        else:
            share = 1 - len({graph.origins[step] for step in outside}) / (len(self._work) or 1)
        moved = self._moved(graph, delegation)
        if moved or not delegation.works:
            faults = len(delegation.faults) + len(delegation.bugs) + len(moved)
            return Score(not delegation.error, -faults, False, 0, 0)
        worth = share * bool(delegation.partitions) - _PARTITION_COST * len(delegation.partitions)
        return Score(True, 0, delegation.whole, worth, -len(delegation.warnings))


def _differing(graph: PatchedGraph, delegation: Delegation) -> set[int]:
    """The original operators that lose their state, round more or order ties otherwise."""
    return _origins(
        graph, (each for each in delegation.warnings if each.rule == DELEGATE_DIFFERS.id)
    )


def _origins(graph: PatchedGraph, findings: Iterable[Diagnostic]) -> set[int]:
    spots = (each.spot for each in findings)
    return {graph.origins[s.operator] for s in spots if not s.subgraph and s.operator is not None}


def _off_the_cpu(delegation: Delegation) -> set[int]:
    """The delegated operators, and those that only dequantize weights once and split nothing."""
    return {step for part in delegation.partitions for step in part} | {
        step
        for step, refusal in delegation.refusals.items()
        if all(each.consequence is Consequence.NOTE for each in refusal.reasons)
    }


def _merit(candidate: Candidate) -> tuple[object, ...]:
    """Of two that score alike, the exact one is better, and then the smaller."""
    return (
        candidate.score,
        not any(patch.lossy for patch in candidate.patches),
        -candidate.graph.size,
    )
