"""The pipeline's `FileEditor` and `GraphEditor` for .tflite files."""

from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import cast

from nntypes._plumbing.bulk import Bulk
from nntypes.backends.tflite.delegate import tensor_shortfalls
from nntypes.errors import Cause, Diagnostic
from nntypes.fixing.editor import (
    Check,
    Patch,
    PatchedGraph,
    Proposal,
    Repairs,
    Runs,
    Settings,
    Strategy,
)
from nntypes.fixing.tflite import subgraphs
from nntypes.fixing.tflite.analysis.sensitivity import Sensitivity
from nntypes.fixing.tflite.analysis.shapes import infer_shapes
from nntypes.fixing.tflite.checking import GraphChecker, PatchChecker
from nntypes.fixing.tflite.metadata import with_metadata_of, with_moved_edges
from nntypes.fixing.tflite.patching.cleanup import Cleaner
from nntypes.fixing.tflite.patching.guards import with_guards_read
from nntypes.fixing.tflite.patching.patches import (
    PatchedSubgraph,
    Placed,
    TflitePatch,
    is_conversion,
)
from nntypes.fixing.tflite.patching.proposing import Proposer
from nntypes.fixing.tflite.patching.resizing import Resizer
from nntypes.fixing.tflite.patching.target import DelegateTarget, levels_since
from nntypes.fixing.tflite.patching.weights import in_float16, with_shared_buffers
from nntypes.fixing.tflite.repairs import with_scales_repaired, with_unused_tensors
from nntypes.fixing.tflite.rewrites.canonical import GUARD_SIZES, STATE_SIZES
from nntypes.fixing.tflite.rewrites.weights import with_true_versions_listed
from nntypes.fixing.tflite.running import activations
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.cost import graph_cost
from nntypes.formats.tflite.format.metadata import control_edges
from nntypes.formats.tflite.format.pruning import pruned
from nntypes.formats.tflite.format.records import Subgraph, TfliteFile
from nntypes.formats.tflite.format.well_formedness import overwritten_tensor
from nntypes.formats.tflite.format.writer import streamed_file
from nntypes.formats.tflite.operators.terms.preparing import PreparedGraph
from nntypes.formats.tflite.prepare import prepare_graph
from nntypes.hal.versions import HalVersion
from nntypes.ir.cost import Cost
from nntypes.lowering.engine import Rewrite
from nntypes.rules import DELEGATE_DIFFERS


class _OnNnapi(PatchedSubgraph):
    """A graph whose hybrid layers have float32 weights, as they do on NNAPI."""


class _Shared:
    """What the editors of one file work out once, for any graph, pass and accuracy."""

    def __init__(self, settings: Settings) -> None:
        self.harmful_layers: dict[str, Diagnostic] = {}
        self.checked: dict[Hashable, Check | None] = {}
        self._phones, self._options = settings.phone.and_later(), settings.options
        self._targets: dict[Hashable, DelegateTarget] = {}

    def target(
        self, tolerated: Collection[Cause], *, unsigned: bool = False, later: int = 0
    ) -> DelegateTarget:
        """The delegate on the target, or so many releases later. It remembers its answers."""
        if (key := (frozenset(tolerated), unsigned, later)) not in self._targets:
            self._targets[key] = DelegateTarget(
                self._phones[later], self._options, unsigned=unsigned, tolerated=tolerated
            )
        return self._targets[key]


class TfliteEditor:
    """Edits the graphs of a .tflite file."""

    def __init__(self, file: ModelFile, settings: Settings, shared: _Shared | None = None) -> None:
        assert file.tflite
        self._original, self._settings = file, settings
        # Patches are checked against the repaired file, as LiteRT misreads the original.
        self._file, self._repairs = with_scales_repaired(file.tflite)
        self._shared, self._sensitivity = shared or _Shared(settings), Sensitivity(self._file)
        self.callees = subgraphs.called(self._file.subgraphs)
        signatures = (signature.subgraph for signature in self._file.signatures)
        self._entry_points = {0, file.entry.subgraph, *signatures}

    def graphs(self) -> Iterator[int]:
        """The graphs whose stored shapes are those that they run with, each before its callers."""
        file, entry = self._file, self._original.entry
        entries, called = self._entry_points, self.callees
        is_sized = not entry.shapes and not any(
            None in graph.tensors[index].partial_shape
            for graph in file.subgraphs
            for index in graph.inputs
        )
        callees: list[int] = []
        if called and is_sized:
            resized = {id(graph) for i in entries for graph in _resized(prepare_graph(file, i))}
            callees = [i for i in sorted(called - entries) if id(file.subgraphs[i]) not in resized]
        for index in (*reversed(callees), *sorted(entries - called)):
            if overwritten_tensor(file.subgraphs[index]) is None:
                yield index

    def edit(
        self, index: int, done: Mapping[int, PatchedGraph], warnings: Iterable[Diagnostic] = ()
    ) -> "TfliteGraphEditor":
        """The editor of one graph, which calls the patched forms of its callees."""
        tolerated = {each.cause for each in warnings if each.rule == DELEGATE_DIFFERS.id}
        return TfliteGraphEditor(
            self._original,
            self._with(done),
            index,
            self._settings,
            self._shared,
            self._sensitivity,
            tolerated,
        )

    def check_callers(
        self, done: Mapping[int, PatchedGraph], inputs: Runs | None, *, lossy: bool
    ) -> Iterable[Check]:
        return self.check_file(self._with(done), (), inputs, lossy=lossy).values()

    def check_file(
        self, file: TfliteFile, changed: Container[int], inputs: Runs | None, *, lossy: bool
    ) -> dict[int, Check]:
        """Run another file's entry points beside the original's, if they changed or call others."""
        checks, entry = {}, self._original.entry
        for index in sorted(self._entry_points):
            if not (index in changed or subgraphs.called([self._file.subgraphs[index]])):
                continue
            old, new = (subgraphs.as_main(f.subgraphs[index], f) for f in (self._file, file))
            shapes, given = (entry.shapes, inputs) if index == entry.subgraph else ({}, None)
            shaped = infer_shapes(old, shapes)
            checker = GraphChecker(old, shaped, _size_of(self._original), self._settings)
            work = graph_cost(shaped.prepared)[0].work
            if check := checker.check(new, given, lossy=lossy, multiply_adds=work):
                checks[index] = check
        return checks

    def of(self, file: ModelFile) -> "TfliteEditor":
        """An editor for this one's file or one that was made of it, which reuses its work."""
        return self if file is self._original else TfliteEditor(file, self._settings, self._shared)

    def with_settings(self, settings: Settings) -> "TfliteEditor":
        """An editor for another `lossy` and `tolerance`."""
        other = copy(self)
        other._settings = settings
        return other

    def result(self, done: Mapping[int, PatchedGraph]) -> tuple[ModelFile, Repairs]:
        """The file with the patched graphs, pruned, and then given room for the delegate."""
        original, file = self._original, self._with(done)
        assert original.tflite
        if done or self._repairs:
            file = subgraphs.without_unused_subgraphs(file, self._file)
            file = file._replace(
                subgraphs=with_shared_buffers(file.subgraphs, original.tflite.subgraphs)
            )
            origins = {index: graph.origins for index, graph in done.items()}
            file = pruned(with_metadata_of(original.tflite, file, origins))
        phones, entry = levels_since(self._settings.phone, self._settings.options), original.entry
        counts = tensor_shortfalls(file, phones, input_shapes=entry.shapes, subgraph=entry.subgraph)
        file, padded = with_unused_tensors(file, counts)
        if not (done or self._repairs or padded):
            return original, []
        contents = streamed_file(file := with_true_versions_listed(file))
        result = ModelFile.of_records(file, contents, original.input_shapes, original.signature)
        return result, [*self._repairs, *padded]

    def _with(self, done: Mapping[int, PatchedGraph]) -> TfliteFile:
        graphs = list(self._file.subgraphs)
        for index, patched in done.items():
            graphs[index] = _records(patched)
        return self._file._replace(subgraphs=graphs)


class TfliteGraphEditor:
    """Edits one graph of `file`, which is the `original` with the patches made so far."""

    def __init__(
        self,
        original: ModelFile,
        file: TfliteFile,
        index: int,
        settings: Settings,
        shared: _Shared,
        sensitivity: Sensitivity,
        tolerated: Collection[Cause],
    ) -> None:
        input_shapes = original.entry.shapes if index == original.entry.subgraph else {}
        self._is_resized, self._is_only_graph = bool(input_shapes), len(file.subgraphs) == 1
        self._edges = graphs[index] if (graphs := control_edges(file)) else None
        self._file = file = subgraphs.as_main(file.subgraphs[index], file)
        self._settings, size = settings, _size_of(original)
        shaped = infer_shapes(file, input_shapes)
        self.can_patch, self.has_dynamic_shapes = not shaped.prepared.error, shaped.is_dynamic
        if self.can_patch:
            activations.refuse_if_too_large(shaped.prepared.graph)
        self._shared, self._tolerated = shared, tolerated
        proposer_for = partial(
            Proposer,
            file,
            target=shared.target(tolerated),
            size=size,
            lossy=settings.lossy,
            sensitivity=sensitivity,
            number=index,
            harmful_layers={} if settings.lossy else shared.harmful_layers,
        )
        self._proposer = proposer_for(shaped.prepared)
        self._resizer = Resizer(file, shaped, self._proposer, proposer_for)
        graph = file.subgraphs[0]
        restored = {i: graph.tensors[i] for i in graph.inputs + graph.outputs if not input_shapes}
        self._cleaner = Cleaner(self._proposer, restored)
        self._patches = PatchChecker(self._proposer, size, settings, shared.checked)
        self._graphs = GraphChecker(file, shaped, size, settings)

    def unsupported_alone(self) -> set[int]:
        return self._proposer.unsupported_alone()

    def propose(self, blocked: Collection[int]) -> Proposal:
        return self._proposer.propose(blocked, self._proposer.target)

    def drop(self, patch: Patch, why: Diagnostic) -> None:
        self._proposer.drop(patch, why)

    def alternatives(self, blocked: set[int]) -> Iterator[Strategy]:
        """Storing float16 weights as float32, ending warnings, uint8 for int8, and later forms."""
        proposer = self._proposer
        # Such a release has no int8 layers, so only uint8 can tell what else is amiss.
        lacks_int8 = proposer.target.release < HalVersion.V1_2
        if dequantizers := set(proposer.constants.float16_weights.values()):
            yield Strategy(self.propose, dequantizers, explains_better=lacks_int8)
        if proposer.target.tolerated:
            # An operator that a warning would newly apply to can't stay as it is.
            strict = self._shared.target(())
            yield Strategy(partial(proposer.propose, target=strict), ())
        if signed := blocked & proposer.signed():
            unsigned = self._shared.target(self._tolerated, unsigned=True)
            # Where int8 only follows a conversion, uint8 may do without both.
            converts = any(is_conversion(proposer.graph.operators[step]) for step in signed)
            yield Strategy(partial(proposer.propose, target=unsigned), (), converts, lacks_int8)
        if repairs := self._repairs_for_later(blocked):
            yield Strategy(lambda _: Proposal(repairs, {}), completes=True)

    def _repairs_for_later(self, blocked: set[int]) -> list[Patch]:
        """A later release's replacements for failing operators that the target has none for."""
        proposer, found = self._proposer, list[Patch]()
        graph, fails = proposer.graph, proposer.target.fails
        left = {step for step in blocked if fails(graph.operators[step], graph.tensors)}
        for later in range(len(self._settings.phone.and_later())):
            if not left:
                break
            target = self._shared.target(self._tolerated, later=later)
            patches, unpatched = proposer.propose(left, target)
            found += [p for p in patches if later and p.sources and left.issuperset(p.replaced)]
            left.intersection_update(unpatched)
        return found

    def apply(self, patches: Sequence[Patch]) -> PatchedSubgraph:
        return self._cleaner.apply(_own(patches))

    def as_on_nnapi(self, patches: Sequence[Patch]) -> PatchedSubgraph:
        dequantized = self._proposer.constants.dequantized

        def with_float_weights(patch: TflitePatch) -> TflitePatch:
            made = [Placed(origin, dequantized(op) or op) for origin, op in patch.operators]
            return replace(patch, operators=made)

        return _OnNnapi(
            *self.apply([with_float_weights(p) if p.is_hybrid else p for p in _own(patches)])
        )

    def generalized(self, patches: Sequence[Patch]) -> Sequence[Patch]:
        return self._resizer.generalized(_own(patches))

    def guarded(
        self, graph: PatchedGraph, patches: Sequence[Patch]
    ) -> Iterator[tuple[PatchedSubgraph, Rewrite]]:
        for guarded in self._resizer.guarded(cast("PatchedSubgraph", graph), _own(patches)):
            file = subgraphs.as_main(guarded.graph, self._file)
            main = with_guards_read(file, self._proposer.target).subgraphs[0]
            readers = [guarded.origins[-1]] * (len(main.operators) - len(guarded.origins))
            yield PatchedSubgraph(main, [*guarded.origins, *readers]), GUARD_SIZES.at()

    def kept_on_cpu(self, patch: Patch) -> list[Patch]:
        strict = self._shared.target(())
        found = (self._proposer.kept_on_cpu(step, strict) for step in patch.replaced)
        return list(filter(None, found))

    def compacted(self, graph: PatchedGraph, dropped: Container[int]) -> PatchedSubgraph:
        # The delegate leaves a dropped operator with float16 inputs, which its kernel refuses.
        patched, original = cast("PatchedSubgraph", graph), self._file.subgraphs[0]
        (shared,) = with_shared_buffers([patched.graph], self._file.subgraphs)
        return in_float16(patched._replace(graph=shared), original, dropped)

    def cost(self, graph: PatchedGraph) -> tuple[Cost, Sequence[int]]:
        return graph_cost(prepare_graph(subgraphs.as_main(_records(graph), self._file)))

    def file_of(self, graph: PatchedGraph) -> ModelFile:
        file = subgraphs.as_main(_records(graph), self._file)
        if any(operator.name == "TRANSPOSE_CONV" for operator in file.subgraphs[0].operators):
            # The delegate decides on it by the graph's third tensor, so numbering matters.
            file = pruned(file)
        if self._edges is not None:
            file = with_moved_edges(file, self._edges, graph.origins)
        return ModelFile.of_records(file, b"", None, None)

    def implicit_rewrites(self, has_patches: bool) -> list[Rewrite]:
        """The inferred shapes, which alone can end an error where stale ones look dynamic."""
        is_reported = self._is_resized if has_patches else self._is_only_graph
        return [STATE_SIZES.at()] if is_reported else []

    def computes_constant(self, operator: int) -> bool:
        return self._proposer.derived.issuperset(self._proposer.graph.operators[operator].outputs)

    def check_patch(self, patch: Patch, *, lossy: bool) -> Check | None:
        return self._patches.check(cast("TflitePatch", patch), lossy=lossy)

    def check_graph(
        self, graph: PatchedGraph, inputs: Runs | None, *, lossy: bool, multiply_adds: int
    ) -> Check | None:
        return self._graphs.check(
            subgraphs.as_main(_records(graph), self._file),
            inputs,
            lossy=lossy,
            multiply_adds=multiply_adds,
            is_as_on_nnapi=isinstance(graph, _OnNnapi),
        )


def _size_of(file: ModelFile) -> int:
    return len(cast("Bulk", file.given))


def _own(patches: Sequence[Patch]) -> Sequence[TflitePatch]:
    """Patches that the pipeline hands back to the editor that made them."""
    return cast("Sequence[TflitePatch]", patches)


def _records(graph: PatchedGraph) -> Subgraph:
    return cast("PatchedSubgraph", graph).graph


def _resized(prepared: PreparedGraph) -> Iterator[Subgraph]:
    """The graphs that a graph leads to, and runs with other input shapes than they store."""
    pending, seen = [prepared], set[int]()
    while pending:
        caller = pending.pop()
        for callee in (each for called in caller.callees.values() for each in called):
            graph = callee.graph
            if caller.dynamic or any(
                callee.shapes[i] != graph.tensors[i].shape for i in graph.inputs
            ):
                yield graph
            if id(callee) not in seen:
                seen.add(id(callee))
                pending.append(callee)
