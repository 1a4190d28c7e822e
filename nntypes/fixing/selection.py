"""Selection: keeping the best choice of patches, and giving it the form in which it is written."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.backends.backend import Backend
from nntypes.errors import Diagnostic
from nntypes.fixing.editor import GraphEditor, Patch, Reasons, Settings
from nntypes.fixing.scoring import Candidate, Scorer
from nntypes.fixing.trimming import Trimmer
from nntypes.lowering.engine import reason

_UNGUARDED = reason(
    "needs-guard",
    "its replacement holds only for the stored input sizes, and checking those would undo the gain",
)


class Plan(NamedTuple):
    """All the patches of one proposal, and why other operators have none."""

    candidate: Candidate
    unpatched: Reasons
    explains_better: bool = False

    def reasons(self) -> list[Diagnostic]:
        """All that kept an operator from having a patch."""
        return [each for found in self.unpatched.values() for each in found]


class Selector:
    """Holds the best choice of patches for one graph, which starts as none."""

    def __init__(self, editor: GraphEditor, backend: Backend, settings: Settings) -> None:
        self._editor, self.scorer = editor, Scorer(editor, backend, settings)
        self._trimmer = Trimmer(editor, self.scorer, settings.max_slowdown)
        self.unpatched = self.best = self.scorer.unpatched
        self.plan = Plan(self.unpatched, {})
        """The plan that `best` was taken from, or that best explains why there is none."""
        self.dropped_for: dict[int, Diagnostic] = {}
        """By operator, why its first patch was dropped."""
        self.removable: set[int] = set()
        """The operators that some plan does without."""
        self._specific: dict[Patch, Patch] = {}
        """For a generalized patch, the one that was proposed."""

    @stage("Choosing rewrites")
    def select(self, plans: Iterable[Plan]) -> None:
        """Keep the best of some plans, less its needless patches, in place of any earlier one."""
        self.best, self.plan = self.unpatched, Plan(self.unpatched, {})
        plans, merit = list(plans), self.scorer.merit
        trimmed = self._trimmer.trim([plan.candidate for plan in plans])
        for plan, found in zip(plans, trimmed, strict=True):
            best = self.best
            self.removable |= self.scorer.work.keys() - set(plan.candidate.graph.origins)
            if found.patches and (not best.patches or merit(found) > merit(best)):
                self.best, self.plan = found, plan
            elif not best.patches and (not self.plan.unpatched or plan.explains_better):
                self.plan = plan

    def drop(self, failures: Mapping[Patch, Diagnostic]) -> None:
        """Rule out some patches, so that the next plans are made without them."""
        for patch, why in failures.items():
            proposed = self._specific.get(patch, patch)
            self.scorer.dropped.add(patch.key)
            # If the proposed form computes in another way, it still has its own chance.
            if proposed.rewrites == patch.rewrites:
                self.scorer.dropped.add(proposed.key)
                self._editor.drop(proposed, why)
            self.dropped_for = dict.fromkeys(patch.replaced, why) | self.dropped_for

    def why_rejected(self, operator: int, planned: Patch | None) -> Diagnostic | None:
        """Why an operator's `planned` patch was given up, or else why it has no replacement."""
        if planned and (planned.sources or planned.key in self._trimmer.given_up):
            return self._trimmer.given_up.get(planned.key)
        return self.dropped_for.get(operator)

    def generalize(self) -> None:
        """Swap patches for ones that rely on fewer input sizes, unless that loses or costs much."""
        old = self.best.patches
        pairs = zip(old, self._editor.generalized(old), strict=True)
        if (new := [a if b.key in self.scorer.dropped else b for a, b in pairs]) == list(old):
            return
        trial = self._trimmer.if_no_worse(new, self.best)
        if trial and (
            self._trimmer.is_affordable(trial) or not self._trimmer.is_affordable(self.best)
        ):
            self._specific.update(zip(new, old, strict=True))
            swapped, proposed = dict(zip(old, new, strict=True)), self.plan.candidate
            proposed = proposed._replace(patches=[swapped.get(p, p) for p in proposed.patches])
            self.best, self.plan = trial, self.plan._replace(candidate=proposed)

    def guard(self) -> dict[Patch, Diagnostic]:
        """Give `best` the guards that it needs. If they undo its gain, give the patches to drop."""
        bare = self.best
        for graph, rewrite in self._editor.guarded(bare.graph, bare.patches):
            found = self.scorer.delegations(graph, self.scorer.phones)
            trial = Candidate(
                bare.patches, graph, found, self.scorer.score(graph, found), [rewrite]
            )
            if self.best is bare or trial.score > self.best.score:
                self.best = trial
            if trial.score >= bare.score:
                break
        if self.best is bare or self.best.score > self.unpatched.score:
            return {}
        replacements = [patch for patch in bare.patches if patch.sources]
        return dict.fromkeys(replacements or bare.patches, _UNGUARDED)

    def compact(self) -> None:
        """Store the new weights of `best` in as little space as costs nothing on any phone."""
        best = self.best
        dropped = {step for each in best.delegations for part in each.dropped for step in part}
        for excluded in dropped, range(len(best.graph.origins)):
            graph = self._editor.compacted(best.graph, excluded)
            if graph.origins == best.graph.origins:
                self.best = best._replace(graph=graph)
                return
            found = self.scorer.delegations(graph, self.scorer.phones)
            pairs = zip(best.delegations, found, strict=True)
            if (score := self.scorer.score(graph, found)) >= best.score and all(
                self.scorer.gain(graph, new) >= self.scorer.gain(best.graph, old)
                for old, new in pairs
            ):
                self.best = best._replace(graph=graph, delegations=found, score=score)
                return
