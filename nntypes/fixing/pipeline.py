"""The stages of `fix`, for any file format and backend. Start at `fix_graph`."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.backends.backend import Backend
from nntypes.backends.delegation import Delegation
from nntypes.errors import Cause, Diagnostic, Spot
from nntypes.fixing.editor import (
    Check,
    Checker,
    FileEditor,
    GraphEditor,
    PatchedGraph,
    Proposal,
    Repairs,
    Runs,
    Settings,
)
from nntypes.fixing.fixed import FileRewrite, Fixed, FixedFile
from nntypes.fixing.selection import Candidate, Plan, Selector
from nntypes.fixing.verification import LOSSY_MAY_REMOVE, Verifier
from nntypes.formats.model_file import ModelFile
from nntypes.lowering.engine import NO_REWRITE, Rewrite, merged, reason

# One obstacle can hide another, as an error hides every fault. Each round finds those behind.
_ROUNDS = 4

_NO_GAIN = reason(
    "no-gain", "it could be replaced, but that gains nothing while others stay on the CPU"
)
_CONSTANT = reason("constant", "it only computes a constant, and storing that gains nothing")
_WITH_OTHERS = reason(
    "needs-neighbours", "it goes away only if the operators beside it are replaced"
)


class _FixedGraph(NamedTuple):
    graph: PatchedGraph
    rewrites: list[Rewrite]
    diagnostics: list[Diagnostic]
    check: Check | None
    checker: Checker | None
    has_dynamic_shapes: bool
    loss: float
    lossy_may_help: bool
    needs_float32: dict[int, Diagnostic]


def fix_graph(
    editor: GraphEditor,
    backend: Backend,
    settings: Settings,
    inputs: Runs | None,
    *,
    has_error: bool,
    verifies: bool,
) -> _FixedGraph:
    """Patch one graph. `has_error` says that the backend fails on the original file."""
    selector = Selector(editor, backend, settings)
    verifier = Verifier(editor, settings, inputs)

    plans: list[Plan] = []
    if editor.can_patch and not selector.best.score.whole:
        blocked = _find_obstacles(editor, selector.best)
        plans += _propose(editor, selector, blocked)
        # A choice of patches is scored as it would be written: applied, and then cleaned up.
        selector.select(plans)

    # Whether such a patch is kept is known only once it has run, so even a forecast runs it.
    verifies |= any(patch.needs_runtime and not patch.lossy for patch in selector.best.patches)

    def written() -> Candidate:
        guarded = _rewrites(editor, selector.best, has_error) and selector.guarded()
        return guarded if guarded and _rewrites(editor, guarded, has_error) else selector.best

    # A forecast is the same with guards in place of more general patches, unless they cost it.
    if verifies or written().score < selector.best.score:
        selector.generalize()

    while verifies and _rewrites(editor, written(), has_error):
        if not (failures := verifier.failures(written())):
            break
        selector.select_without(failures)

    best = selector.unpatched if verifier.has_failed else written()
    rewrites = [*_rewrites(editor, best, has_error), *verifier.turned_lossy, *best.guards]
    reasons = [each for plan in plans for found in plan.unpatched.values() for each in found]
    causes = {each.cause.id for each in (*reasons, *selector.rejected.values())}
    return _FixedGraph(
        best.graph,
        [] if verifier.has_failed else merged(rewrites),
        _explain(editor, selector, best),
        verifier.check,
        verifier.checker,
        editor.has_dynamic_shapes,
        verifier.loss,
        not (best.score.whole or causes.isdisjoint(LOSSY_MAY_REMOVE)),
        {
            i: each.needs_float32
            for each in best.patches
            if each.needs_float32
            for i in each.replaced
        },
    )


@stage("Fixing")
def run_pipeline(
    file: ModelFile,
    editor: FileEditor,
    backend: Backend,
    settings: Settings,
    inputs: Runs | None,
    dry_run: bool,
) -> FixedFile:
    """Fix each graph of a file that is not whole. `inputs` and the report are its entry point's."""
    (before,) = backend.delegations(file, [settings.phone], settings.options)
    entry, delegations = before.subgraph, before.graphs

    def fix_graphs(skipped: Collection[int]) -> dict[int, _FixedGraph]:
        graphs: dict[int, _FixedGraph] = {}
        for index in editor.graphs():
            if index in delegations and not delegations[index].whole and index not in skipped:
                graphs[index] = fix_graph(
                    editor.edit(index, _patched(graphs), before.warnings),
                    backend,
                    settings,
                    inputs if index == entry else None,
                    has_error=bool(before.error),
                    verifies=not dry_run,
                )
        return graphs

    graphs = fix_graphs(())
    lossy_may_help = any(graph.lossy_may_help for graph in graphs.values())
    checks = _check_callers(editor, graphs, inputs)
    if not all(check.ok for check in checks):
        graphs, checks = fix_graphs(editor.callees), []
    after, repairs = before, Repairs()
    if (patched := _patched(graphs)) or before.bugs:
        file, repairs = editor.result(patched, writes=not dry_run)
        (after,) = backend.delegations(file, [settings.phone], settings.options)
    losses = [*(graph.loss for graph in graphs.values()), *(check.share for check in checks)]
    fixed = _report(before, after, graphs, repairs)
    return FixedFile(fixed, file, max(losses, default=0), lossy_may_help)


def _patched(graphs: Mapping[int, _FixedGraph]) -> dict[int, PatchedGraph]:
    return {index: each.graph for index, each in graphs.items() if each.rewrites}


def _check_callers(
    editor: FileEditor, graphs: Mapping[int, _FixedGraph], inputs: Runs | None
) -> list[Check]:
    """Run the file end to end if a callee's results moved, since a loop can add that up."""
    inner = [each for i, graph in graphs.items() if i in editor.callees for each in graph.rewrites]
    if not any(each.rounds or each.lossy for each in inner):
        return []
    lossy = any(each.lossy for graph in graphs.values() for each in graph.rewrites)
    return list(editor.check_callers(_patched(graphs), inputs, lossy=lossy))


def _find_obstacles(editor: GraphEditor, unpatched: Candidate) -> set[int]:
    """The operators that the backend refuses, fails on or miscomputes."""
    hidden = editor.unsupported_alone() if unpatched.delegation.error else ()
    return {*unpatched.obstacles(), *hidden}


def _propose(editor: GraphEditor, selector: Selector, blocked: set[int]) -> Iterator[Plan]:
    """Plans that change more and more, until one is whole."""
    yield (plan := _plan(editor.propose, selector, blocked))
    for strategy in editor.alternatives(blocked):
        if strategy.may_be_smaller or not plan.candidate.score.whole:
            plan = _plan(strategy.propose, selector, blocked.union(strategy.also_replaces))
            yield plan._replace(explains_better=strategy.explains_better)


def _plan(
    propose: Callable[[Collection[int]], Proposal], selector: Selector, blocked: set[int]
) -> Plan:
    """Patch the blocked operators, and add to `blocked` those whose obstacles then show."""
    plans = []
    for _ in range(_ROUNDS):
        patches, unpatched = propose(blocked)
        plans.append(Plan(selector.candidate(patches), unpatched))
        if blocked.issuperset(obstacles := plans[-1].candidate.obstacles()):
            break
        blocked.update(obstacles)
    best = max(plans, key=lambda plan: plan.candidate.score)
    return best if best.candidate.score > selector.unpatched.score else plans[-1]


def _rewrites(editor: GraphEditor, best: Candidate, has_error: bool) -> list[Rewrite]:
    """All that a candidate changes in the original. If that is nothing, the graph is kept."""
    if not best.patches:
        return editor.implicit_rewrites(False) if has_error and best.score.works else []
    made = [rewrite for patch in best.patches for rewrite in patch.rewrites]
    return editor.implicit_rewrites(True) + made


def _explain(editor: GraphEditor, selector: Selector, best: Candidate) -> list[Diagnostic]:
    """Each obstacle that is left, followed by why it was not removed."""
    proposed, unpatched, _ = selector.plan
    patches = {operator: patch for patch in proposed.patches for operator in patch.replaced}
    live, applied = set(proposed.graph.origins), set(best.patches)

    def in_part(verb: str, obstacle: Diagnostic) -> Diagnostic:
        summary = f"a part of its replacement {verb} on the CPU, as {obstacle.cause.summary}"
        return reason("partial-replacement", summary)

    def explained(operator: int, obstacle: Diagnostic) -> list[Diagnostic]:
        patch = patches.get(operator)
        if patch and patch in applied and patch.sources:
            return [in_part("stays", obstacle)]
        if operator in unpatched:
            return [obstacle, *unpatched[operator]]
        if patch is None or patch in applied:
            if operator in live:
                return [obstacle, NO_REWRITE]
            return [obstacle, _CONSTANT if editor.computes_constant(operator) else _WITH_OTHERS]
        if patch in selector.rejected:
            return [obstacle, selector.rejected[patch]]
        fallbacks = [in_part("would stay", each) for each in patch.fallbacks.get(operator, ())]
        return [obstacle, *(fallbacks or [_NO_GAIN])]

    found: dict[tuple[int, Cause], Diagnostic] = {}
    for operator, obstacle in sorted(best.obstacles().items()):
        for each in explained(operator, obstacle):
            found.setdefault((operator, each.cause), replace(each, spot=Spot(operator=operator)))
    return list(found.values())


def _report(
    before: Delegation, after: Delegation, graphs: Mapping[int, _FixedGraph], repairs: Repairs
) -> Fixed:
    """The result without its data, told from the entry point."""
    made = [(index, each) for index in sorted(graphs) for each in graphs[index].rewrites]
    rewrites = [
        FileRewrite(each.name, each.operations, each.lossy, index)
        for index, each in (*made, *repairs)
    ]
    entry = graphs.get(before.subgraph)
    checked = sorted(graphs.values(), key=lambda graph: graph is not entry) if rewrites else []
    return Fixed(
        b"",
        rewrites,
        before,
        after,
        list(entry.graph.origins if entry else range(len(before.operator_names))),
        [
            replace(each, spot=each.spot._replace(subgraph=before.subgraph))
            for each in (entry.diagnostics if entry else ())
        ],
        next((graph.check.verification for graph in checked if graph.check), None),
        next((graph.checker for graph in checked if graph.checker), None),
        entry is not None and entry.has_dynamic_shapes,
        needs_float32=[
            replace(why, spot=Spot(index, operator))
            for index in sorted(graphs)
            for operator, why in sorted(graphs[index].needs_float32.items())
        ],
    )
