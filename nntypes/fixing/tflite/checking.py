"""Which runs a patch or a patched graph gets beside its original, and with which kernels."""

from collections.abc import Container, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.progress import stage
from nntypes.fixing.editor import Check, Runs, Settings
from nntypes.fixing.tflite import subgraphs
from nntypes.fixing.tflite.analysis.integer_ranges import Range
from nntypes.fixing.tflite.analysis.shapes import ShapeArithmetic, ShapedGraph
from nntypes.fixing.tflite.patching.patches import TflitePatch
from nntypes.fixing.tflite.patching.proposing import Proposer
from nntypes.fixing.tflite.running import activations
from nntypes.fixing.tflite.running.comparing import Judge, has_8_bit_results
from nntypes.fixing.tflite.running.trial_inputs import (
    at_trained_scales,
    edge_runs,
    runs_by_sum,
    seeded_runs,
)
from nntypes.formats.tflite.format.pruning import without_dead_operators
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, TfliteFile
from nntypes.formats.tflite.operators import entry_of
from nntypes.ir.arrays import Array

# Up to this many multiply-adds, a graph is run with every set of LiteRT's kernels.
_QUICK_TO_RUN = 30_000_000
# The runs on edge inputs may compute this many elements in all.
_EDGE_ELEMENTS = 2_000_000
_SAMPLES_IN_DEPTH, _MOST_RUNS_IN_DEPTH = 2048, 768
_SUMS_IN_DEPTH, _MOST_RUNS_OF_LAYERS = 100_000, 192
_MOST_RUNS_ALONE, _LEAST_RUNS_ALONE, _MOST_RUNS_TOGETHER = 8, 2, 48
# The further runs of an 8-bit graph may take this many multiply-adds and elements in all.
_WORK_OF_8_BIT_RUNS = 200_000_000


class GraphChecker(NamedTuple):
    """Runs other forms of a file's main graph beside it. `size` is the file's, in bytes."""

    file: TfliteFile
    shaped: ShapedGraph
    size: int
    settings: Settings

    @stage("Running the new file beside the original")
    def check(
        self,
        after: TfliteFile,
        inputs: Runs | None,
        *,
        lossy: bool,
        multiply_adds: int,
        is_as_on_nnapi: bool = False,
    ) -> Check | None:
        """None if nothing at hand can run the original.

        A difference that is small alone can grow, or tip a comparison, for few inputs only. So a
        small graph gets many more runs, unless its inputs decide how long it runs.
        """
        main, seed, prepared = after.subgraphs[0], self.settings.seed, self.shaped.prepared
        judge = Judge(self.size, self.settings.tolerance, lossy, inputs is None)
        # Its outputs keep the shapes that the original states, which can be far too small.
        tensors = list(main.tensors)
        for index, own in zip(main.outputs, prepared.graph.outputs, strict=True):
            if index not in main.inputs:
                tensors[index] = prepared.graph.tensors[own]
        main = main._replace(tensors=tensors)
        if activations.peak_bytes(main) > activations.LARGE_BYTES:
            return self._check_large(judge, main, after, inputs)
        if not (runs := inputs or seeded_runs(main, seed, self.shaped.larger_batch)):
            return None
        if is_as_on_nnapi and not inputs:
            runs = [*runs, *at_trained_scales(self.file.subgraphs[0], runs)]
        is_plain = not (prepared.unsized or any(op.subgraphs for op in main.operators))
        count = _EDGE_ELEMENTS // _elements(main)
        is_small = count >= _MOST_RUNS_TOGETHER and is_plain and not (inputs or lossy)
        extra = (is_small and edge_runs(main, seed, _MOST_RUNS_TOGETHER)) or ()
        if is_plain and not (is_small or inputs or lossy) and has_8_bit_results(after):
            # A patch may be a step off too rarely to show alone, which later operators magnify.
            count = _WORK_OF_8_BIT_RUNS // (multiply_adds + _elements(main))
            if count := min(count, _MOST_RUNS_TOGETHER):
                extra = seeded_runs(main, seed + 1, count=count) or ()
        return judge.files(self.file, after, runs, extra, thorough=multiply_adds <= _QUICK_TO_RUN)

    def _check_large(
        self, judge: Judge, main: Subgraph, after: TfliteFile, inputs: Runs | None
    ) -> Check | None:
        """On smaller inputs if the graph passes there, and otherwise with one set of kernels."""
        seed = self.settings.seed
        unguarded = after._replace(subgraphs=[*map(without_dead_operators, after.subgraphs)])
        for new, old in () if inputs else activations.on_smaller_inputs(unguarded, self.file):
            runs = seeded_runs(new.subgraphs[0], seed)
            if runs and (check := judge.files(old, new, runs, (), thorough=False)) and check.ok:
                return check._replace(cpu_time=None)
        if not (runs := inputs or seeded_runs(main, seed)):
            return None
        return judge._replace(is_large=True).files(self.file, after, runs, (), thorough=False)


class _Depth(NamedTuple):
    """How a patch is judged, and which runs it gets beside a usual one."""

    judge: Judge
    on_edges: bool = False
    in_depth: bool = False


class PatchChecker:
    """Runs the patches of one `Proposer`. `checked` holds the outcomes, for any graph to reuse."""

    def __init__(
        self,
        proposer: Proposer,
        size: int,
        settings: Settings,
        checked: dict[Hashable, Check | None],
    ) -> None:
        self._proposer, self._size = proposer, size
        self._settings, self._checked = settings, checked

    @cached_property
    def _arithmetic(self) -> ShapeArithmetic:
        return ShapeArithmetic(self._proposer.graph)

    def check(self, patch: TflitePatch, *, lossy: bool) -> Check | None:
        """Run a patch beside its sources. Those that differ only in weights share one check."""
        proposer = self._proposer
        sources, made = list(patch.sources), [each.operator for each in patch.operators]
        stored: Container[int] = proposer.constants.float16_weights
        if patch.dequantizes:
            # Its own sources have their weights dequantized already.
            sources, stored = (
                [proposer.graph.operators[i] for i in patch.replaced],
                proposer.derived,
            )
        sources, made = (
            [proposer.constants.with_stored(op, stored) for op in side] for side in (sources, made)
        )
        # On extreme inputs, only a patch that does no more than round must keep its results.
        on_edges = not any(each.lossy and not each.rounds for each in patch.rewrites)
        judge = Judge(
            self._size,
            self._settings.tolerance if lossy else 0,
            lossy,
            wants_same_bits=patch.is_sensitive and not lossy,
        )
        how = _Depth(judge, on_edges, in_depth=patch.needs_runtime and not lossy)
        structure = subgraphs.structural_key([*sources, *made], proposer.graph.tensors)
        if (key := (structure, how._replace(judge=judge._replace(size=0)))) not in self._checked:
            self._checked[key] = self._check_operators(sources, made, how)
        return self._checked[key]

    def _check_operators(
        self, sources: Sequence[Operator], made: Sequence[Operator], how: _Depth
    ) -> Check | None:
        tensors = self._proposer.graph.tensors
        written = {index for operator in sources for index in operator.outputs}
        outputs = [index for operator in made for index in operator.outputs if index in written]
        if sizing := self._arithmetic.behind(sources):
            written.update(index for operator in sizing for index in operator.outputs)
            sources, made = [*sizing, *sources], [*sizing, *made]
        read = dict.fromkeys(index for operator in sources for index in operator.inputs)
        inputs = [i for i in read if i not in written and i != OMITTED and tensors[i].data is None]
        before = subgraphs.subgraph_between(sources, tensors, inputs, outputs)
        after = subgraphs.subgraph_between(made, tensors, inputs, outputs)
        files, size = (TfliteFile([before]), TfliteFile([after])), activations.peak_bytes(after)
        ranges = list(map(self._proposer.ranges.of, inputs))
        if not outputs:
            return None
        if size > activations.BATCH_BYTES:
            for small in activations.on_smaller_inputs(*files):
                # A patch that is made for one size fails at another, even on usual inputs.
                usual = self._check_pair(*small, ranges, _Depth(how.judge))
                if usual and usual.ok:
                    return self._check_pair(*small, ranges, how._replace(in_depth=False))
        if size > activations.LARGE_BYTES:
            # Alone it would take many times the memory that it takes in the whole graph.
            return None
        return self._check_pair(*files, ranges, how)

    def _check_pair(
        self, old: TfliteFile, new: TfliteFile, ranges: Sequence[Range | None], how: _Depth
    ) -> Check | None:
        before, seed = old.subgraphs[0], self._settings.seed
        affordable = _EDGE_ELEMENTS // _elements(new.subgraphs[0])
        count, usual = min(affordable, _MOST_RUNS_ALONE), 1
        sums: Runs = ()
        if how.in_depth:
            # One of an 8-bit input's 256 values may be all that differs, and tensors may be tiny.
            results = sum(before.tensors[index].size for index in before.outputs) or 1
            usual = min(_SAMPLES_IN_DEPTH // results, _MOST_RUNS_IN_DEPTH)
            sums = runs_by_sum(before, min(max(affordable, 1), _MOST_RUNS_IN_DEPTH))
            if any(entry_of(op).work or op.name in ("MEAN", "SUM") for op in before.operators):
                # Kernels may differ on one sum in 10,000, which the operators after it magnify.
                fewest = min(before.tensors[op.outputs[0]].size for op in before.operators) or 1
                usual = max(usual, min(affordable, _SUMS_IN_DEPTH // fewest, _MOST_RUNS_OF_LAYERS))
        if not (runs := seeded_runs(before, seed, count=max(usual, 1))):
            return None
        edges = edge_runs(before, seed, max(count, _LEAST_RUNS_ALONE)) if how.on_edges else ()
        runs = [*runs, *sums, *(edges or ())]
        first, *extra = ([*map(_within, arrays, ranges)] for arrays in runs)
        return how.judge.files(old, new, [first], extra, thorough=count == _MOST_RUNS_ALONE)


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
