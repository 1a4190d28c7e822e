"""Fixing a whole file: each of its graphs, and then the file around them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nntypes._plumbing.bulk import Piece
from nntypes._plumbing.progress import stage
from nntypes.backends.delegation import Delegation
from nntypes.backends.tflite.decision import delegate_file
from nntypes.fixing.choosing import Candidate
from nntypes.fixing.composites import without_unused_subgraphs
from nntypes.fixing.excerpts import as_main
from nntypes.fixing.fixed import FileRewrite, Fixed, Mending
from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.one_graph import GraphMender
from nntypes.fixing.patches import STATE_SIZES
from nntypes.fixing.settings import Settings
from nntypes.fixing.trial_inputs import Runs
from nntypes.formats.tflite.format.pruning import pruned
from nntypes.formats.tflite.format.records import Subgraph, TfliteFile
from nntypes.formats.tflite.format.well_formedness import overwritten_tensor
from nntypes.formats.tflite.format.writer import streamed_file
from nntypes.formats.tflite.importer.entry_points import EntryPoint
from nntypes.formats.tflite.preparation.graphs import prepare_graph
from nntypes.formats.tflite.preparation.prepared import PreparedGraph


class _Mended(NamedTuple):
    mender: GraphMender
    candidate: Candidate
    is_changed: bool


@stage("Fixing")
def mend(
    file: TfliteFile,
    data: Piece,
    entry: EntryPoint,
    settings: Settings,
    inputs: Runs | None = None,
    *,
    checks: bool = True,
) -> Mending:
    """Fix every graph of a file, and report from one entry point. `inputs` are for that one.

    Without `checks`, nothing is run: the result then only foretells what can be gained.
    """

    def delegation(of: TfliteFile) -> Delegation:
        return delegate_file(
            of,
            settings.driver.version,
            max_partitions=settings.max_partitions,
            input_shapes=entry.shapes,
            subgraph=entry.subgraph,
            accepts=DelegateTarget(settings.driver).accepts,
        )

    before = delegation(file)
    graphs = list(file.subgraphs)
    outcomes = {entry.subgraph: before, **before.subgraphs}
    mended: dict[int, _Mended] = {}
    for index in _mendable(file, entry):
        if index in outcomes and not outcomes[index].whole:
            is_entry = index == entry.subgraph
            shapes = entry.shapes if is_entry else {}
            current = as_main(graphs[index], file._replace(subgraphs=graphs))
            mender = GraphMender(current, shapes, settings)
            best = mender.best()
            # Stale open sizes alone can make a tensor dynamic.
            may_gain = bool(outcomes[index].error) and len(graphs) == 1
            if checks and (best.patches or (may_gain and best.score.works)):
                best = mender.checked(best, inputs if is_entry else None)
            is_changed = bool(best.patches) or (may_gain and best.score.works)
            mended[index] = _Mended(mender, best, is_changed)
            if mended[index].is_changed:
                graphs[index] = best.result.graph

    rewrites = [each for index in sorted(mended) for each in _rewrites(index, mended[index], entry)]
    result = file
    if rewrites:
        result = pruned(without_unused_subgraphs(file._replace(subgraphs=graphs), file))
    own = mended.get(entry.subgraph)
    origins = list(own.candidate.result.origins if own else range(len(before.operator_names)))
    changed = [each.mender for each in sorted(mended.values(), key=lambda m: m is not own)]
    found = [c for m in changed for c in (m.check, *m.part_checks) if c] if rewrites else []
    account = Fixed(
        b"",
        rewrites,
        before,
        delegation(result) if rewrites else before,
        origins,
        own.mender.reasons(own.candidate) if own else {},
        next((mender.check.verification for mender in changed if mender.check and rewrites), None),
        found[0].checker if found else None,
        own is not None and own.mender.sized.is_open,
    )
    return Mending(account, result, streamed_file(result) if rewrites and checks else data)


def _mendable(file: TfliteFile, entry: EntryPoint) -> Iterator[int]:
    """The graphs whose stored shapes are those that they run with, each before its callers."""
    entries = {0, entry.subgraph, *(signature.subgraph for signature in file.signatures)}
    called = {index for graph in file.subgraphs for op in graph.operators for index in op.subgraphs}
    is_sized = not entry.shapes and not any(
        None in graph.tensors[index].open_shape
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


def _rewrites(subgraph: int, mended: _Mended, entry: EntryPoint) -> Iterable[FileRewrite]:
    patches = mended.candidate.patches
    touched: dict[str, set[int]] = {}
    is_resized = subgraph == entry.subgraph and entry.shapes
    if mended.is_changed and (is_resized or not patches):
        touched[STATE_SIZES.name] = set()
    for patch in patches:
        for name, indexes in patch.rewrites.items():
            if indexes:
                touched.setdefault(name, set()).update(indexes)
    lossy = {name for patch in patches for name in patch.lossy}
    lossy.update(name for patch in mended.mender.grown for name, at in patch.rewrites.items() if at)
    return [
        FileRewrite(name, tuple(sorted(indexes)), name in lossy, subgraph)
        for name, indexes in touched.items()
    ]
