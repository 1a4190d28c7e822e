"""The pipeline's `FileEditor` and `GraphEditor` for .onnx files, which have one graph to patch."""

from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import onnx

from nntypes._plumbing.progress import stage
from nntypes.errors import Diagnostic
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
from nntypes.fixing.onnx.cleanup import Placed, cleaned
from nntypes.fixing.onnx.comparing import Judge
from nntypes.fixing.onnx.cost import cost_of
from nntypes.fixing.onnx.graph import DEQUANTIZE, FLOAT16, INT8, MOVES, UINT8, Node, Tensor
from nntypes.fixing.onnx.proposing import OnnxPatch, Proposer
from nntypes.fixing.onnx.reading import Graph
from nntypes.fixing.onnx.storage import ScratchFolder, serialized
from nntypes.fixing.onnx.target import ProviderTarget, structure_of
from nntypes.fixing.onnx.writing import Writer, Written
from nntypes.fixing.runs import SEEDED_RUNS, Inputs, extreme_runs, refuse_if_too_large, usual_runs
from nntypes.formats.model_file import ModelFile
from nntypes.formats.onnx.reader import TensorReader, tensor_type, text
from nntypes.ir.cost import Cost
from nntypes.lowering.comparison import OutputForm
from nntypes.lowering.engine import Rewrite

# The runs beyond the seeded ones may compute so many bytes in all.
_EXTRA_BYTES = 8 << 20
_MOST_RUNS_ALONE, _LEAST_RUNS_ALONE, _MOST_RUNS_TOGETHER = 8, 2, 48
_LARGE_BYTES = 64 << 20
"""A graph with more inputs and outputs gets one run, and such a node is checked as a part of it."""
_TRIED_SIZES = (2, 32, 1)
"""For the dynamic sizes of a model's inputs."""


@dataclass(frozen=True)
class PatchedModel:
    """The main graph, with some patches applied and cleaned up."""

    nodes: Sequence[Written]
    outputs: Sequence[str]

    @cached_property
    def cost(self) -> tuple[Cost, list[int]]:
        """What it costs, and the work of each node."""
        return cost_of([each.node for each in self.nodes], self.outputs)

    @property
    def size(self) -> int:
        """About how many bytes it takes in a file."""
        return self.cost[0].size

    @cached_property
    def origins(self) -> list[int]:
        """For each of its nodes, the original one that it stands for."""
        return [each.origin for each in self.nodes]

    def at_boundary(self, delegated: Container[int]) -> set[int]:
        """The origins of all nodes but those that touch only tensors inside a partition."""
        touched = [{*each.reads, *each.proto.output} for each in self.nodes]
        outside = {
            name for step, own in enumerate(touched) if step not in delegated for name in own
        }
        return {n.origin for n, own in zip(self.nodes, touched, strict=True) if own & outside}


class OnnxEditor:
    """Edits an .onnx file. `model` is its contents, and `reader` reads its weights."""

    callees: Collection[int] = ()

    def __init__(self, model: onnx.ModelProto, reader: TensorReader, settings: Settings) -> None:
        self._model, self._reader, self._settings = model, reader, settings
        self._costs: dict[ModelFile, Cost] = {}

    @cached_property
    def _shared(self) -> "_Shared":
        graph = Graph(self._model, self._reader)
        writer = Writer(graph, self._reader, ScratchFolder())
        nodes = writer.written(Placed(node, index) for index, node in graph.nodes.items())
        target = ProviderTarget(graph, writer, self._settings)
        return _Shared(graph, writer, PatchedModel(nodes, graph.outputs), target, {})

    def graphs(self) -> Iterable[int]:
        """The main graph. The provider is asked about a loop's body, but that is left as it is."""
        return [0]

    def edit(
        self, index: int, done: Mapping[int, PatchedGraph], warnings: Iterable[Diagnostic] = ()
    ) -> "OnnxGraphEditor":
        return OnnxGraphEditor(self._shared, self._settings)

    def check_callers(
        self, done: Mapping[int, PatchedGraph], inputs: Runs | None, *, lossy: bool
    ) -> Iterable[Check]:
        return ()

    def result(self, done: Mapping[int, PatchedGraph]) -> tuple[ModelFile, Repairs]:
        """The patched file. Any external data of it is in a temporary folder."""
        writer = self._shared.writer
        graph = cast("PatchedModel", done[0]) if done else self._shared.original
        file = ModelFile(serialized(writer.model(graph.nodes, is_final=True)), writer.folder)
        self._costs[file] = graph.cost[0]
        return file, []

    def costs(self, result: ModelFile) -> tuple[Cost, Cost]:
        """The cost of the original, and that of a `result` or of the original again."""
        old = self._shared.original.cost[0]
        return old, self._costs.get(result, old)

    def can_run(self, inputs: Runs | None) -> bool:
        """Whether ONNX Runtime runs the original, on some inputs or else on seeded ones."""
        return self.edit(0, {}).can_run(inputs)

    def with_settings(self, settings: Settings) -> "OnnxEditor":
        """An editor for another `lossy` and `tolerance`, which reuses this one's work."""
        editor = copy(self)
        editor._settings = settings
        return editor


@dataclass(frozen=True)
class _Shared:
    """What does not depend on `lossy` or the tolerance."""

    graph: Graph
    writer: Writer
    original: PatchedModel
    target: ProviderTarget
    checks: dict[Hashable, Check | None]


class OnnxGraphEditor:
    """Edits the main graph. ONNX Runtime refuses any other sizes, so it needs no guards."""

    can_patch = True

    def __init__(self, shared: _Shared, settings: Settings) -> None:
        self._shared, self._settings = shared, settings
        self._graph, self._writer = graph, _ = shared.graph, shared.writer
        self.has_dynamic_shapes = any(graph.tensors[name].sizes is None for name in graph.inputs)
        self._proposer = Proposer(graph, shared.target.fits, settings)
        ends = map(graph.tensors.__getitem__, (*graph.inputs, *graph.outputs))
        self._boundary_bytes = sum(each.nbytes for each in ends)
        self._run_bytes = sum(x.nbytes for x in graph.tensors.values() if not x.is_constant) or 1
        refuse_if_too_large(self.cost(self.apply(()))[0].memory + self._boundary_bytes)

    def unsupported_alone(self) -> set[int]:
        """The nodes that fail the session. Whether another is refused shows once those are gone."""
        units = {index: self._graph.unit(index)[0] for index in self._graph.nodes}
        return {
            i for i, node in units.items() if node.is_static and self._shared.target.fails(node)
        }

    def propose(self, blocked: Collection[int]) -> Proposal:
        return self._proposer.propose(blocked)

    def drop(self, patch: Patch, why: Diagnostic) -> None:
        self._proposer.drop(patch, why)

    def alternatives(self, blocked: set[int]) -> Iterator[Strategy]:
        if nodes := self._proposer.changing_layout:
            yield Strategy(partial(self._proposer.propose, requantizes=True), nodes)

    def apply(self, patches: Sequence[Patch]) -> PatchedModel:
        graph, own = self._graph, cast("Sequence[OnnxPatch]", patches)
        if not own:
            return self._shared.original
        replaced = {index for patch in own for index in patch.replaced}
        starting = {patch.replaced[0]: patch.operators for patch in own}
        placed = [
            Placed(each, index)
            for index, node in graph.nodes.items()
            for each in (starting.get(index, ()) if index in replaced else [node])
        ]
        # A node that nothing read before is no concern of any patch.
        idle = [
            n
            for i, n in graph.nodes.items()
            if i not in replaced and not any(map(graph.is_used, n.writes))
        ]
        results = [*graph.outputs, *(name for node in idle for name in node.writes)]
        nodes = cleaned(placed, results, graph.derived_name)
        return PatchedModel(self._writer.written(nodes), graph.outputs)

    def as_on_nnapi(self, patches: Sequence[Patch]) -> PatchedGraph:
        return self.apply(patches)

    def generalized(self, patches: Sequence[Patch]) -> Sequence[Patch]:
        return patches

    def guarded(
        self, graph: PatchedGraph, patches: Sequence[Patch]
    ) -> Iterable[tuple[PatchedGraph, Rewrite]]:
        return ()

    def kept_on_cpu(self, patch: Patch) -> list[Patch]:
        return []

    def compacted(self, graph: PatchedGraph, dropped: Container[int]) -> PatchedGraph:
        return graph

    def cost(self, graph: PatchedGraph) -> tuple[Cost, Sequence[int]]:
        return cast("PatchedModel", graph).cost

    def file_of(self, graph: PatchedGraph) -> ModelFile:
        return ModelFile(serialized(self._model_of(graph)), self._writer.folder)

    def implicit_rewrites(self, has_patches: bool) -> list[Rewrite]:
        return []

    def computes_constant(self, operator: int) -> bool:
        return all(y.is_constant for y in self._graph.nodes[operator].outputs if y)

    def check_patch(self, patch: Patch, *, lossy: bool) -> Check | None:
        """Run a patch beside its sources. Those that differ only in weights share one check."""
        own, checks = cast("OnnxPatch", patch), self._shared.checks
        key = structure_of([*own.sources, *own.operators]), lossy and self._settings.tolerance
        if key not in checks:
            checks[key] = self._check_nodes(own, lossy)
        return checks[key]

    @stage("Running the new file beside the original")
    def check_graph(
        self, graph: PatchedGraph, inputs: Runs | None, *, lossy: bool, multiply_adds: int
    ) -> Check | None:
        """Run a patched graph beside the original, as written and then as an app would.

        A difference that is small alone can grow for few inputs only, so a small graph gets many
        more runs.
        """
        tensors = self._graph.tensors
        judge = self._judge(
            self._graph.inputs,
            map(tensors.__getitem__, self._graph.outputs),
            tensors.values(),
            lossy,
        )
        is_quantized = any(x.dtype in (INT8, UINT8) for x in tensors.values())
        judge = judge._replace(seeded=inputs is None, is_quantized=is_quantized)
        before, after = self._model_of(self.apply(())), self._model_of(graph)
        for runs, extra in [(inputs, ())] if inputs else self._seeded_runs(lossy):
            if check := judge.models(before, after, runs, extra, as_in_app=True):
                return check
        return None

    def can_run(self, inputs: Runs | None) -> bool:
        """As `OnnxEditor.can_run`."""
        judge, model = (
            self._judge(self._graph.inputs, (), (), False),
            self._model_of(self.apply(())),
        )
        tries = [inputs] if inputs else (runs[:1] for runs, _ in self._seeded_runs(False))
        return any(judge.can_run(model, runs) for runs in tries)

    def _model_of(self, graph: PatchedGraph) -> onnx.ModelProto:
        return self._writer.model(cast("PatchedModel", graph).nodes, is_final=False)

    def _seeded_runs(self, lossy: bool) -> Iterator[tuple[Runs, Runs]]:
        """The runs to report and those to add, for each size that dynamic inputs may need."""
        graph = self._graph
        types = {text(each.name): tensor_type(each.type) for each in graph.model.graph.input}
        main = SEEDED_RUNS if self._boundary_bytes <= _LARGE_BYTES else 1
        count = min(_EXTRA_BYTES // self._run_bytes, _MOST_RUNS_TOGETHER)
        count *= not (lossy or self.has_dynamic_shapes)
        for size in _TRIED_SIZES if self.has_dynamic_shapes else [0]:
            inputs: Inputs = [
                (str(dtype), tuple(n if isinstance(n, int) else size for n in shape or ()))
                for dtype, shape, _ in map(types.__getitem__, graph.inputs)
            ]
            if runs := usual_runs([inputs] * (main + count), self._settings.seed):
                yield runs[:main], runs[main:]

    def _check_nodes(self, patch: OnnxPatch, lossy: bool) -> Check | None:
        graph, seed = self._graph, self._settings.seed
        sides = patch.sources, patch.operators
        written = {name for node in patch.operators for name in node.writes}
        outputs = [
            y for i in patch.replaced for y in graph.nodes[i].outputs if y and y.name in written
        ]
        # Where a replacement reads what the original computes on the way, it gets those nodes too.
        inner = {name for nodes in sides for node in nodes for name in node.writes}
        made = [*(n for n in patch.sources if written.isdisjoint(n.writes)), *patch.operators]
        read = (name for nodes in sides for node in nodes for name in node.reads)
        given = (graph.tensors.get(name) for name in dict.fromkeys(read) if name not in inner)
        inputs = [x for x in given if x and not x.is_constant]
        size = sum(x.nbytes for node in patch.operators for x in node.tensors if not x.is_constant)
        if sum(x.nbytes for x in (*inputs, *outputs)) > _LARGE_BYTES or any(
            x.sizes is None for x in inputs
        ):
            return None
        shapes: Inputs = [(str(x.dtype), x.shape) for x in inputs]
        count = max(min(_EXTRA_BYTES // (size or 1), _MOST_RUNS_ALONE), _LEAST_RUNS_ALONE)
        # On extreme inputs, only a patch that does no more than round must keep its results.
        count *= not any(each.lossy and not each.rounds for each in patch.rewrites)
        if not (runs := usual_runs([shapes], seed)):
            return None
        live = [
            n
            for n, _ in cleaned(
                (Placed(n, 0) for n in made), [y.name for y in outputs], graph.derived_name
            )
        ]
        before, after = (
            self._writer.subgraph_model(nodes, inputs, outputs) for nodes in (patch.sources, live)
        )
        judge = self._judge(
            [x.name for x in inputs], outputs, (x for n in made for x in n.tensors), lossy
        )
        return judge.models(before, after, runs, extreme_runs(shapes, seed, count) or ())

    def _judge(
        self, inputs: Sequence[str], outputs: Iterable[Tensor], used: Iterable[Tensor], lossy: bool
    ) -> Judge:
        has_float16 = any(x.dtype == FLOAT16 for x in used)
        forms = [self._form(y) for y in outputs]
        return Judge(
            self._writer.folder, inputs, forms, has_float16, lossy, self._settings.tolerance
        )

    def _form(self, y: Tensor) -> OutputForm:
        """What bounds an output, by the node that gave its elements their values."""
        node: Node | None = self._graph.producer(y)
        while node and node.type in MOVES and node.has_data and not node.is_quantized:
            node = self._graph.producer(node.x)
        scales = (
            node and node.has_data and (node.x if node.type == DEQUANTIZE else node.y).quantization
        )
        if not (node and scales):
            return OutputForm()
        if node.type == DEQUANTIZE:
            return OutputForm(step=max(scales.scales))
        return OutputForm(True, scales.zero_points[0])
