"""The stages of `fix`, for any file format and backend. Start at `fix_graph`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.backends.backend import Backend
from nntypes.backends.delegation import Delegation
from nntypes.errors import Cause, Diagnostic, LimitError, Spot
from nntypes.fixing.editor import (
    Check,
    Checker,
    FileEditor,
    GraphEditor,
    Patch,
    PatchedGraph,
    Proposal,
    Repairs,
    Runs,
    Settings,
)
from nntypes.fixing.fixed import FileRewrite, Fixed, FixedFile
from nntypes.fixing.scoring import Candidate
from nntypes.fixing.selection import Plan, Selector
from nntypes.fixing.verification import LOSSY_MAY_REMOVE, Verifier
from nntypes.formats.model_file import ModelFile
from nntypes.lowering.engine import NO_REWRITE, Rewrite, merged, reason
from nntypes.rules import CANNOT_LOWER

KEPT_ON_CPU = "kept-on-cpu"
"""The id of the cause that `fix` itself has made the delegate refuse an operator."""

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
) -> _FixedGraph:
    """Patch one graph. `has_error` says that the backend fails on the original file."""
    selector = Selector(editor, backend, settings)
    verifier = Verifier(editor, settings, inputs)
    causes: set[str] = set()
    while True:
        if editor.can_patch and not selector.unpatched.whole:
            plans = list(_propose(editor, selector))
            causes.update(each.cause.id for plan in plans for each in plan.reasons())
            # A choice of patches is scored as it would be written: applied, and then cleaned up.
            selector.select(plans)
        if not _rewrites(editor, selector.best, has_error):
            break
        selector.generalize()
        if not (failures := selector.guard()):
            selector.compact()
            if not (failures := verifier.failures(selector.best)):
                break
        selector.drop(failures)

    # Guards can cost a graph with no patches all that it gained.
    is_changed = not verifier.has_failed and _rewrites(editor, selector.best, has_error)
    best = selector.best if is_changed else selector.unpatched
    rewrites = [*_rewrites(editor, best, has_error), *verifier.turned_lossy, *best.guards]
    causes.update(each.cause.id for each in selector.dropped_for.values())
    return _FixedGraph(
        best.graph,
        merged(rewrites) if is_changed else [],
        _explain(editor, selector, best),
        verifier.check,
        verifier.checker,
        editor.has_dynamic_shapes,
        verifier.loss,
        not (best.whole or causes.isdisjoint(LOSSY_MAY_REMOVE)),
        {
            i: each.needs_float32
            for each in best.patches
            if each.needs_float32
            for i in each.replaced
        },
    )


@stage("Fixing")
def with_lossy_outcome(fix: Callable[[Settings], FixedFile], settings: Settings) -> FixedFile:
    """Fix a file. If that stops short of a lossy rewrite, also find out what those would reach."""
    result = fix(settings)
    if settings.lossy or not result.lossy_may_help:
        return result
    # Running out of time or memory here must not cost the result that is already checked.
    with suppress(LimitError):
        lossy = fix(settings.at_any_loss())
        if any(rewrite.lossy for rewrite in lossy.fixed.rewrites):
            fixed = replace(result.fixed, with_lossy=lossy.as_outcome())
            return result._replace(fixed=fixed, lossy=lossy)
    return result


def run_pipeline(
    file: ModelFile,
    outcomes: Sequence[Delegation],
    editor: FileEditor,
    backend: Backend,
    settings: Settings,
    inputs: Runs | None,
) -> FixedFile:
    """Fix each graph that some phone splits, as the file's `outcomes` on them show.

    `inputs` and the report are the entry point's.
    """
    before, entry = outcomes[0], outcomes[0].subgraph
    split = {index for each in outcomes for index, graph in each.graphs.items() if not graph.whole}

    def fix_graphs(skipped: Collection[int]) -> dict[int, _FixedGraph]:
        graphs: dict[int, _FixedGraph] = {}
        for index in editor.graphs():
            if index in split and index not in skipped:
                graphs[index] = fix_graph(
                    editor.edit(index, _patched(graphs), before.warnings),
                    backend,
                    settings,
                    inputs if index == entry else None,
                    has_error=bool(before.error),
                )
        return graphs

    graphs = fix_graphs(())
    lossy_may_help = any(graph.lossy_may_help for graph in graphs.values())
    checks = _check_callers(editor, graphs, inputs)
    if not all(check.ok for check in checks):
        graphs, checks = fix_graphs(editor.callees), []
    after, repairs = outcomes, Repairs()
    if (patched := _patched(graphs)) or any(each.bugs for each in outcomes):
        file, repairs = editor.result(patched)
        after = backend.delegations(file, settings.phone.and_later(), settings.options)
    losses = [*(graph.loss for graph in graphs.values()), *(check.share for check in checks)]
    fixed = _report(before, after, graphs, repairs)
    # A graph is checked against one that already calls the patched forms of its callees.
    if patched.keys().isdisjoint(editor.callees):
        timed = graphs[entry].check if entry in patched else None
    else:
        timed = checks[0] if len(checks) == 1 and before.callees else None
    fixed = replace(fixed, cpu_time=timed.cpu_time if timed else None)
    origins = {index: graph.origins for index, graph in patched.items()}
    return FixedFile(fixed, file, origins, max(losses, default=0), lossy_may_help)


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
    """The operators that the backend refuses, fails on or miscomputes, on any of the phones."""
    has_error = any(each.error for each in unpatched.delegations)
    return {*unpatched.obstacles(), *(editor.unsupported_alone() if has_error else ())}


def _propose(editor: GraphEditor, selector: Selector) -> Iterator[Plan]:
    """Plans that change more and more, until one is whole."""
    blocked = _find_obstacles(editor, selector.unpatched)
    yield (first := _plan(editor.propose, selector, blocked))
    plan = first
    for strategy in editor.alternatives(blocked):
        if strategy.may_be_smaller or not plan.candidate.whole:
            if strategy.completes:
                yield _combined(selector, first, strategy.propose(blocked).patches)
                continue
            plan = _plan(strategy.propose, selector, blocked.union(strategy.also_replaces))
            plan = _combined(selector, plan, first.candidate.patches)
            yield plan._replace(explains_better=strategy.explains_better)


def _combined(selector: Selector, plan: Plan, others: Iterable[Patch]) -> Plan:
    """A plan with another's replacements for the obstacles that it leaves, unless that is worse."""
    own, left = plan.candidate.patches, plan.candidate.obstacles().keys()
    replaced = {index for patch in own if patch.sources for index in patch.replaced}
    added = [
        p for p in others if p.sources and left & p.replaced and replaced.isdisjoint(p.replaced)
    ]
    if not added:
        return plan
    taken = {index for patch in added for index in patch.replaced}
    both = selector.scorer.candidate([*(p for p in own if taken.isdisjoint(p.replaced)), *added])
    return plan._replace(candidate=both) if both.score >= plan.candidate.score else plan


def _plan(
    propose: Callable[[Collection[int]], Proposal], selector: Selector, blocked: set[int]
) -> Plan:
    """Patch the blocked operators, and add to `blocked` those whose obstacles then show."""
    plans: list[Plan] = []
    while len(plans) < _ROUNDS:
        patches, unpatched = propose(blocked)
        obstacles = (candidate := selector.scorer.candidate(patches)).obstacles()
        # A failure may still go with the patches of the next round, if there is one.
        is_last = blocked.issuperset(obstacles)
        if harmful := selector.scorer.harmful(candidate) or (
            is_last and selector.scorer.breaking(candidate)
        ):
            selector.drop(harmful)
            plans.clear()
            continue
        plans.append(Plan(candidate, unpatched))
        if is_last:
            break
        blocked.update(obstacles)
    best = max(plans, key=lambda plan: plan.candidate.score)
    return best if best.candidate.score > selector.unpatched.score else plans[-1]


def _rewrites(editor: GraphEditor, best: Candidate, has_error: bool) -> list[Rewrite]:
    """All that a candidate changes in the original. If that is nothing, the graph is kept."""
    if not best.patches:
        ends_error = has_error and best.delegations[0].works
        return editor.implicit_rewrites(False) if ends_error else []
    made = [rewrite for patch in best.patches for rewrite in patch.rewrites]
    return editor.implicit_rewrites(True) + made


def _explain(editor: GraphEditor, selector: Selector, best: Candidate) -> list[Diagnostic]:
    """Each obstacle that is left, followed by why it was not removed."""
    proposed, unpatched, _ = selector.plan
    patches = {operator: patch for patch in proposed.patches for operator in patch.replaced}
    applied = set(best.patches)
    kept = {
        operator: [_kept_on_cpu(why.cause)]
        for patch in best.patches
        for operator, (why, *_) in (() if patch.sources else patch.fallbacks.items())
    }

    def in_part(verb: str, obstacle: Diagnostic) -> Diagnostic:
        summary = f"a part of its replacement {verb} on the CPU, as {obstacle.cause.summary}"
        return reason("partial-replacement", summary)

    def explained(operator: int, obstacle: Diagnostic) -> list[Diagnostic]:
        patch = patches.get(operator)
        if patch and patch in applied and patch.sources:
            return [in_part("stays", obstacle)]
        if why := selector.why_rejected(operator, patch):
            return [obstacle, why]
        if operator in unpatched:
            return [obstacle, *unpatched[operator]]
        if patch is None or patch in applied:
            if operator not in selector.removable:
                return [obstacle, NO_REWRITE]
            return [obstacle, _CONSTANT if editor.computes_constant(operator) else _WITH_OTHERS]
        fallbacks = [in_part("would stay", each) for each in patch.fallbacks.get(operator, ())]
        return [obstacle, *(fallbacks or _next_error(selector) or [_NO_GAIN])]

    found: dict[tuple[int, Cause], Diagnostic] = {}
    for operator, obstacle in sorted(best.obstacles().items()):
        first, *others = explained(operator, obstacle)
        for each in (first, *kept.get(operator, ()), *others):
            found.setdefault((operator, each.cause), replace(each, spot=Spot(operator=operator)))
    return list(found.values())


def _kept_on_cpu(fault: Cause) -> Diagnostic:
    summary = f"its version keeps it on the CPU, as {fault.summary}"
    return CANNOT_LOWER.caused_by(Cause(KEPT_ON_CPU, summary, fault.advice))


def _next_error(selector: Selector) -> list[Diagnostic]:
    """The error that the original's hides and no patch ends, followed by why none does."""
    (before, *_), plan = selector.best.delegations, selector.plan
    error = plan.candidate.delegations[0].error
    if not (before.error and error) or error.spot.operator is None or error.spot.subgraph:
        return []
    operator = plan.candidate.graph.origins[error.spot.operator]
    why = f"it could be replaced, but then, at operator {operator}, {error.cause.summary}"
    return [reason("hides-an-error", why), *plan.unpatched.get(operator, ())]


def _report(
    before: Delegation,
    after: Sequence[Delegation],
    graphs: Mapping[int, _FixedGraph],
    repairs: Repairs,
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
        after[0],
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
        later=list(after[1:]),
    )
