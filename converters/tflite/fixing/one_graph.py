"""Finding the best patches for one graph, and keeping those that pass their check."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nntypes.converters.targets.target import Target
from nntypes.converters.tflite.fixing.checking import Check, Leeway, Runs, check, seeded_runs
from nntypes.converters.tflite.fixing.choosing import Candidate, Chooser
from nntypes.converters.tflite.fixing.excerpts import as_main, excerpt_between
from nntypes.converters.tflite.fixing.goal import DelegateTarget
from nntypes.converters.tflite.fixing.patches import WIDEN_WEIGHTS, Patch
from nntypes.converters.tflite.fixing.patching import Patcher
from nntypes.converters.tflite.fixing.sizes import sized
from nntypes.converters.tflite.format.records import OMITTED, Subgraph, TfliteFile
from nntypes.converters.tflite.preparation.prepared import Shape

# One trouble can hide another, as an error hides every fault. Each round finds those behind.
_ROUNDS = 4
# Up to this many multiply-adds, a graph is run with every set of LiteRT's kernels.
_QUICK_TO_RUN = 30_000_000
_DIFFERS = "its replacement gave other results on the inputs tried"
_UNCHECKED = "nothing here can run it, so a replacement could not be checked"


class Settings(NamedTuple):
    """What a caller asks of all graphs of a file."""

    driver: Target
    lossy: bool
    max_partitions: int
    seed: int
    file_size: int


class GraphMender:
    """Mends the main graph of `file`."""

    def __init__(
        self, file: TfliteFile, input_shapes: Mapping[int, Shape], settings: Settings
    ) -> None:
        self._file, self._settings = file, settings
        self.sized = sized(file, input_shapes)
        self._patcher = Patcher(self.sized, settings.file_size, settings.lossy)
        self._target = DelegateTarget(settings.driver)
        graph, tensors = self._patcher.graph, self._patcher.tensors
        self._chooser = Chooser(file, graph, tensors, self._target, settings.max_partitions)
        self.stuck = self._patcher.stuck
        """For each operator that stays in trouble, the reasons that are known."""
        self.check: Check | None = None
        """How the whole graph compared, if it could be run."""
        self.part_checks: list[Check] = []

    def best(self) -> Candidate:
        """The best choice of patches that harms no later release. It is not yet checked."""
        chooser = self._chooser
        if chooser.unpatched.score.whole or self.sized.prepared.misfit:
            return chooser.unpatched
        # The sort is stable, so of equals the one that changes least comes first.
        ranked = sorted(self._candidates(), key=lambda each: each.score, reverse=True)
        return next(filter(self._is_safe, map(chooser.trimmed, ranked)), chooser.unpatched)

    def checked(self, best: Candidate, inputs: Runs | None) -> Candidate:
        """A candidate, less the patches that can't be shown to keep the graph's results."""
        runs = inputs or seeded_runs(
            best.result.graph, self._settings.seed, self.sized.larger_batch
        )
        self._check_whole(best, runs, inputs is None)
        if self.check and self.check.ok:
            return best
        alone = {patch: self._check_alone(patch) for patch in best.patches if patch.ends}
        passed = [patch for patch, outcome in alone.items() if outcome and outcome.ok]
        # Differences that are small alone can grow through a deep graph.
        identical = [patch for patch in passed if (found := alone[patch]) and found.is_identical]
        tried = best.patches if self.check else None
        for kept in map(set, (passed, identical, ())):
            patches = [patch for patch in best.patches if patch in kept or not patch.ends]
            if patches == tried:
                continue
            tried, trial = patches, self._chooser.trimmed(self._chooser.candidate(patches))
            for patch in alone.keys() - kept:
                reason = _DIFFERS if alone[patch] else _UNCHECKED
                self.stuck.update({index: [reason] for index in patch.replaced})
            self._check_whole(trial, runs if self.check else None, inputs is None)
            if self._is_safe(trial) and (self.check is None or self.check.ok):
                self.part_checks = [found for p in trial.patches if (found := alone.get(p))]
                return trial
        self.stuck.update({index: [_DIFFERS] for patch in best.patches for index in patch.replaced})
        self.check = None
        return self._chooser.unpatched

    def _candidates(self) -> Iterator[Candidate]:
        """Candidates that change more and more, until one is whole."""
        patcher, start = self._patcher, self._chooser.unpatched
        troubled = start.blamed()
        if start.delegation.error:
            troubled |= patcher.troubled_alone(self._target)
        yield (best := self._rounds(troubled, self._target))
        if not best.score.whole and (halves := patcher.float16_weights()):
            yield (best := self._rounds(troubled | halves, self._target))
        if not best.score.whole and troubled & (signed := patcher.signed()):
            signed -= patcher.conversions()
            reasons = dict(self.stuck)
            unsigned = DelegateTarget(self._settings.driver, unsigned=True)
            candidate = self._rounds(troubled, unsigned, signed)
            if candidate.score <= best.score:
                self.stuck.update(reasons)
            yield candidate

    def _rounds(
        self, troubled: set[int], target: DelegateTarget, unsigned: Collection[int] = ()
    ) -> Candidate:
        """Patch what is troubled, which grows by whatever is blamed after that."""
        found = []
        for _ in range(_ROUNDS):
            found.append(self._chooser.candidate(self._patcher.patches(troubled, target, unsigned)))
            if troubled >= (blamed := found[-1].blamed()):
                break
            troubled |= blamed
        return max(found, key=lambda each: each.score)

    def _is_safe(self, candidate: Candidate) -> bool:
        return not candidate.patches or not self._chooser.harms_later_releases(candidate)

    def _check_whole(self, candidate: Candidate, runs: Runs | None, seeded: bool) -> None:
        self.check = None
        if runs:
            self.check = check(
                self._file,
                as_main(candidate.result.graph, self._file),
                runs,
                _leeway(candidate.patches),
                seeded=seeded,
                thorough=sum(candidate.delegation.multiply_adds) <= _QUICK_TO_RUN,
                size=self._settings.file_size,
            )

    def _check_alone(self, patch: Patch) -> Check | None:
        assert patch.ends is not None
        tensors = self._patcher.graph.tensors
        made = [each.operator for each in patch.operators]
        before, after = (
            excerpt_between(ops, tensors, *patch.ends) for ops in (patch.sources, made)
        )
        if not _is_self_contained(before) or not (runs := seeded_runs(before, self._settings.seed)):
            return None
        return check(
            TfliteFile([before]),
            TfliteFile([after]),
            runs,
            Leeway(lossy=bool(patch.lossy)),
            seeded=True,
            thorough=False,
            size=self._settings.file_size,
        )


def _leeway(patches: Sequence[Patch]) -> Leeway:
    return Leeway(
        lossy=any(patch.lossy for patch in patches),
        widened=any(patch.rewrites.get(WIDEN_WEIGHTS.name) for patch in patches),
    )


def _is_self_contained(graph: Subgraph) -> bool:
    """Whether all that a graph reads is passed in, stored or computed."""
    known = {OMITTED, *graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    read = {index for operator in graph.operators for index in operator.inputs}
    return all(graph.tensors[index].data is not None for index in read - known)
