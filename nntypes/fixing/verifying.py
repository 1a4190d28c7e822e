"""Running a graph's patches beside what they replace: each alone, and then all together."""

from collections.abc import Hashable, Mapping, Sequence
from operator import is_

import numpy as np

from nntypes._plumbing.progress import stage
from nntypes.fixing.checking import Check, Leeway, check
from nntypes.fixing.choosing import Candidate
from nntypes.fixing.excerpts import as_main, excerpt_between, form_of
from nntypes.fixing.integer_ranges import Range
from nntypes.fixing.patches import Patch
from nntypes.fixing.patching import Patcher
from nntypes.fixing.settings import Settings
from nntypes.fixing.sizes import SizedGraph
from nntypes.fixing.trial_inputs import Runs, edge_runs, seeded_runs
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, TfliteFile
from nntypes.ir.arrays import Array

# Up to this many multiply-adds, a graph is run with every set of LiteRT's kernels.
_QUICK_TO_RUN = 30_000_000
# The runs on edge inputs may compute this many elements in all.
_EDGE_ELEMENTS = 2_000_000
_MOST_RUNS_ALONE, _LEAST_RUNS_ALONE, _MOST_RUNS_TOGETHER = 8, 2, 48


class Verifier:
    """Checks patches of the main graph of `file`."""

    def __init__(
        self, file: TfliteFile, sized: SizedGraph, patcher: Patcher, settings: Settings
    ) -> None:
        self._file, self._sized, self._patcher = file, sized, patcher
        self._seed, self._size = settings.seed, settings.file_size
        self._tolerance = settings.tolerance
        self._checked: dict[Hashable, Check | None] = {}
        self._last: tuple[tuple[Candidate, Runs | None, bool], Check | None] | None = None
        """The latest run of the whole graph, which is slow and may be asked for again."""

    def together(
        self, candidate: Candidate, inputs: Runs | None, *, lossy: bool = False
    ) -> Check | None:
        """How a patched graph compares, or None if the original can't be run.

        A difference that is small alone can grow, or tip a comparison, for few inputs only. So a
        small graph gets many more runs, unless its inputs decide how long it runs. `lossy` judges
        it as after a lossy rewrite, even if it has none.
        """
        lossy = lossy or any(patch.lossy for patch in candidate.patches)
        asked = candidate, inputs, lossy
        if self._last is None or not all(map(is_, asked, self._last[0])):
            self._last = asked, self._together(*asked)
        return self._last[1]

    @stage("Running the new file beside the original")
    def _together(self, candidate: Candidate, inputs: Runs | None, lossy: bool) -> Check | None:
        graph, patches = candidate.result.graph, candidate.patches
        if not (runs := inputs or seeded_runs(graph, self._seed, self._sized.larger_batch)):
            return None
        widened = any(patch.widens for patch in patches)
        is_plain = not (self._sized.prepared.unsized or any(op.subgraphs for op in graph.operators))
        count = _EDGE_ELEMENTS // _elements(graph)
        is_small = count >= _MOST_RUNS_TOGETHER and is_plain and not (inputs or lossy)
        return check(
            self._file,
            as_main(graph, self._file),
            runs,
            Leeway(lossy, self._tolerance, widened),
            extra=(is_small and edge_runs(graph, self._seed, _MOST_RUNS_TOGETHER)) or (),
            seeded=inputs is None,
            thorough=sum(candidate.delegation.multiply_adds) <= _QUICK_TO_RUN,
            size=self._size,
        )

    def alone(self, patches: Sequence[Patch]) -> Mapping[Patch, Check | None]:
        """How each patch that replaces operators compares with them, on edge inputs too.

        Of patches that differ in their weights alone, the first stands for all.
        """
        outcomes = {}
        replacing = [patch for patch in patches if patch.sources]
        with stage("Checking each rewrite", len(replacing)) as checking:
            for checking.done, patch in enumerate(replacing):
                sources = self._patcher.plain.as_handed(patch.sources)
                made = self._patcher.plain.as_handed(each.operator for each in patch.operators)
                key = form_of([*sources, *made], self._patcher.graph.tensors)
                if key not in self._checked:
                    self._checked[key] = self._alone(sources, made, bool(patch.lossy))
                outcomes[patch] = self._checked[key]
        return outcomes

    def _alone(
        self, sources: Sequence[Operator], made: Sequence[Operator], lossy: bool
    ) -> Check | None:
        tensors = self._patcher.graph.tensors
        written = {index for operator in sources for index in operator.outputs}
        read = dict.fromkeys(index for operator in sources for index in operator.inputs)
        inputs = [i for i in read if i not in written and i != OMITTED and tensors[i].data is None]
        outputs = [index for operator in made for index in operator.outputs if index in written]
        before, after = (excerpt_between(ops, tensors, inputs, outputs) for ops in (sources, made))
        count = min(_EDGE_ELEMENTS // _elements(after), _MOST_RUNS_ALONE)
        if not outputs or not (runs := seeded_runs(before, self._seed)):
            return None
        edges = () if lossy else edge_runs(before, self._seed, max(count, _LEAST_RUNS_ALONE))
        ranges = list(map(self._patcher.ranges.of, inputs))
        first, *extra = ([*map(_within, arrays, ranges)] for arrays in (runs[0], *(edges or ())))
        return check(
            TfliteFile([before]),
            TfliteFile([after]),
            [first],
            Leeway(lossy, self._tolerance),
            extra=extra,
            seeded=True,
            thorough=count == _MOST_RUNS_ALONE,
            size=self._size,
        )


def _within(array: Array, known: Range | None) -> Array:
    """Integers wrapped into the range that they have in the graph, which a patch may rely on."""
    if known is None or array.dtype.kind != "i" or array.itemsize == 1:
        return array
    least, most = known
    return np.asarray((array - least) % (most - least + 1) + least)


def _elements(graph: Subgraph) -> int:
    """How many elements a run of a graph is given and computes, and at least 1."""
    written = (index for operator in graph.operators for index in operator.outputs)
    return sum(graph.tensors[index].size for index in (*graph.inputs, *written)) or 1
