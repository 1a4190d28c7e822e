"""Finding the best patches for one graph, and keeping those that pass their check."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.fixing import litert_process
from nntypes.fixing.applying import Applier
from nntypes.fixing.checking import Check, Checker
from nntypes.fixing.choosing import Candidate, Chooser
from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.patches import Patch, Reasons
from nntypes.fixing.patching import Patcher
from nntypes.fixing.seams import is_conversion
from nntypes.fixing.settings import Settings
from nntypes.fixing.sizes import sized
from nntypes.fixing.trial_inputs import Runs
from nntypes.fixing.unseen_rounding import fed_back, magnified
from nntypes.fixing.verifying import Verifier
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.preparation.prepared import Shape
from nntypes.hal.versions import HalVersion

# One trouble can hide another, as an error hides every fault. Each round finds those behind.
_ROUNDS = 4
_DIFFERS = "its replacement gave other results on the inputs tried"
_GROWS = "its replacement rounds a little differently, which changed the model's results too much"
_WITH_LOSSY = " (--lossy allows more)"
_UNCHECKED = "nothing here can run it, so a replacement could not be checked"
_UNSEEN = "its replacement may round otherwise, which only nntypes[litert] can check"
_NO_GAIN = "it could be replaced, but that gains nothing while others stay on the CPU"
_CONSTANT = "it only computes a constant, and storing that gains nothing"
_WITH_OTHERS = "it goes away only if the operators beside it are replaced"
_NO_REWRITE = "no rewrite removes that"


class _Plan(NamedTuple):
    """A candidate before any of its patches is left out, and why other operators have none."""

    candidate: Candidate
    stuck: Reasons


class GraphMender:
    """Mends the main graph of `file`."""

    def __init__(
        self, file: TfliteFile, input_shapes: Mapping[int, Shape], settings: Settings
    ) -> None:
        self.sized = sized(file, input_shapes)
        self._target = target = DelegateTarget(settings.driver)
        self._patcher = Patcher(file, self.sized.prepared, settings.file_size, settings.lossy)
        graph = file.subgraphs[0]
        ends = {i: graph.tensors[i] for i in graph.inputs + graph.outputs if not input_shapes}
        apply = Applier(self._patcher, target, ends).apply
        self._chooser = Chooser(file, apply, target, settings.max_partitions)
        self._verifier = Verifier(file, self.sized, self._patcher, settings)
        self._lossy, self._tolerance = settings.lossy, settings.tolerance
        self._plan = _Plan(self._chooser.unpatched, {})
        self._rejected: dict[Patch, str] = {}
        self.check: Check | None = None
        """How the whole graph compared, if it could be run."""
        self.part_checks: list[Check] = []
        self.grown: set[Patch] = set()
        """The patches that only round differently, but whose effect on this graph is lossy."""

    @stage("Choosing rewrites")
    def best(self) -> Candidate:
        """The best choice of patches that harms no later release. It is not yet checked."""
        chooser, best = self._chooser, self._chooser.unpatched
        if best.score.whole or self.sized.prepared.misfit:
            return best
        for plan in self._plans():
            found = self._harmless(chooser.trimmed(plan.candidate))
            if _merit(found) > _merit(best) if best.patches else found.patches:
                best, self._plan = found, plan
            elif not best.patches and (not self._plan.stuck or self._needs_unsigned()):
                self._plan = plan
        return best

    def checked(self, best: Candidate, inputs: Runs | None) -> Candidate:
        """A candidate, less the patches that can't be shown to keep the graph's results."""
        alone = self._verifier.alone(best.patches)
        if inputs and any(p.lossy for p in alone) and self._verifier.together(best, inputs):
            # Random inputs prove little about these, so the caller's own decide.
            alone = {patch: found for patch, found in alone.items() if not patch.lossy}
        by_executor = [
            p for p, found in alone.items() if found and found.checker is Checker.EXECUTOR
        ]
        unseen = [*magnified((p for p in by_executor if not p.lossy), self._patcher.graph)]
        if not litert_process.is_installed():
            unseen += fed_back(best.patches, self._patcher.graph)
        if unseen:
            best = self._without(best, unseen, _UNSEEN)
        inexact = [p for p, found in alone.items() if found and not found.is_identical]
        doubts = (
            (_DIFFERS, [p for p, found in alone.items() if found and not found.ok]),
            (_UNCHECKED, [p for p, found in alone.items() if not found]),
            (_GROWS + _WITH_LOSSY * (not self._lossy), inexact),
            (_GROWS, [p for p in best.patches if p.lossy or p.widens]),
            (_DIFFERS, list(alone)),
        )
        for number, (reason, patches) in enumerate(doubts):
            if doubted := set(patches).intersection(best.patches):
                may_grow = self._lossy and patches is inexact
                if may_grow and self._is_within_tolerance(best, doubted, inputs):
                    return best
                best = self._without(best, doubted, reason)
                for patch in (patch for patch in doubted if patch.lossy or may_grow):
                    failed = self.check if number else alone[patch]
                    self._rejected[patch] = _too_lossy(failed, self._tolerance) or reason
            if doubted or not number:
                self.check = self._verifier.together(best, inputs)
            outcomes = [alone[patch] for patch in best.patches if patch in alone]
            if self.check.ok if self.check else all(outcomes):
                self.part_checks = [outcome for outcome in outcomes if outcome]
                return best
        self._rejected |= dict.fromkeys(best.patches, _DIFFERS)
        self.check = None
        return self._chooser.unpatched

    def _is_within_tolerance(self, best: Candidate, grown: set[Patch], inputs: Runs | None) -> bool:
        """Whether patches whose rounding grows can be kept as lossy ones."""
        self.check = self._verifier.together(best, inputs, lossy=True)
        self.grown = grown if self.check and self.check.ok else set()
        return bool(self.grown)

    def reasons(self, final: Candidate) -> Reasons:
        """Why each operator that is still in trouble was not mended."""
        proposed, stuck = self._plan
        patches = {step: patch for patch in proposed.patches for step in patch.replaced}
        computed, applied = set(proposed.result.origins), set(final.patches)

        def told(step: int, cause: str) -> list[str]:
            patch = patches.get(step)
            if patch and patch in applied and patch.sources:
                return [f"a part of its replacement stays on the CPU, as {cause}"]
            if step in stuck:
                return list(dict.fromkeys([cause, *stuck[step]]))
            if patch is None or patch in applied:
                results = self._patcher.graph.operators[step].outputs
                gone = _CONSTANT if self._patcher.derived.issuperset(results) else _WITH_OTHERS
                return [cause, _NO_REWRITE if step in computed else gone]
            partly = [
                f"a part of its replacement would stay on the CPU, as {why}"
                for why in patch.left.get(step, ())
            ]
            return [
                cause,
                *([self._rejected[patch]] if patch in self._rejected else partly or [_NO_GAIN]),
            ]

        return {step: told(step, cause.summary) for step, cause in sorted(final.blamed().items())}

    def _without(self, candidate: Candidate, doubted: Iterable[Patch], reason: str) -> Candidate:
        self._rejected |= (left_out := dict.fromkeys(doubted, reason))
        kept = self._chooser.candidate([p for p in candidate.patches if p not in left_out])
        return self._harmless(self._chooser.trimmed(kept))

    def _harmless(self, candidate: Candidate) -> Candidate:
        """A candidate, or less of it, that fares no worse than the original on later releases."""
        chooser = self._chooser
        while release := chooser.harmed_release(candidate):
            partial = {patch for patch in candidate.patches if patch.left} or {*candidate.patches}
            reason = (
                f"with its replacement, the model would fare worse on Android {release.android}"
            )
            self._rejected |= dict.fromkeys(partial, reason)
            rest = [patch for patch in candidate.patches if patch not in partial]
            candidate = chooser.trimmed(chooser.candidate(rest))
        return candidate

    def _needs_unsigned(self) -> bool:
        """Whether the target has no int8 layers, so that only uint8 can tell what is amiss."""
        return self._target.release < HalVersion.V1_2

    def _plans(self) -> Iterator[_Plan]:
        """Plans that change more and more, until one is whole."""
        patcher, start = self._patcher, self._chooser.unpatched
        troubled = set(start.blamed())
        if start.delegation.error:
            troubled |= patcher.troubled_alone(self._target)
        yield (plan := self._rounds(troubled, self._target))
        if not plan.candidate.score.whole and (halves := set(patcher.plain.halves.values())):
            yield (plan := self._rounds(troubled | halves, self._target))
        signed = troubled & patcher.signed()
        # Where int8 only follows a conversion, uint8 may do without both.
        converts = any(is_conversion(patcher.graph.operators[step]) for step in signed)
        if signed and (converts or not plan.candidate.score.whole):
            yield self._rounds(troubled, DelegateTarget(self._target.driver, unsigned=True))

    def _rounds(self, troubled: set[int], target: DelegateTarget) -> _Plan:
        """Patch what is troubled, which grows by whatever is blamed after that."""
        plans = []
        for _ in range(_ROUNDS):
            patches, stuck = self._patcher.proposal(troubled, target)
            plans.append(_Plan(self._chooser.candidate(patches), stuck))
            if troubled.issuperset(blamed := plans[-1].candidate.blamed()):
                break
            troubled.update(blamed)
        best = max(plans, key=lambda plan: plan.candidate.score)
        return best if best.candidate.score > self._chooser.unpatched.score else plans[-1]


def _too_lossy(check: Check | None, tolerance: float) -> str | None:
    """Why a lossy patch was dropped, if a greater tolerance might have kept it."""
    verification = check.verification if check else None
    beyond = [each for each in verification.differences if not each.ok] if verification else []
    if not verification or not beyond or any(math.isinf(each.largest) for each in beyond):
        return None
    agreement = [each for each in verification.agreements if each.position == beyond[0].position]
    inputs = "random inputs" if verification.seeded else "the given inputs"
    return (
        f"its lossy replacement costs more than the {tolerance * 100:g}% that --tolerance "
        f"(tolerance=) allows. On {inputs}, {'; '.join(map(str, [beyond[0], *agreement]))}"
    )


def _merit(candidate: Candidate) -> tuple[object, ...]:
    """Of two that fare alike, the exact one is better, and then the smaller."""
    return candidate.score, not any(patch.lossy for patch in candidate.patches), -candidate.bulk
