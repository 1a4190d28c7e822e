"""Rules for how subgraphs name each other: no cycle, and no endless depth."""

from collections.abc import Sequence

from nntypes._plumbing.limits import MAX_SUBGRAPH_DEPTH
from nntypes.errors import Rule
from nntypes.validation.scope import Scope

SUBGRAPH_CYCLE = Rule(
    "subgraph-cycle", "No subgraph names itself, whether directly or through other subgraphs."
)
SUBGRAPH_DEPTH = Rule(
    "subgraph-depth",
    f"Subgraphs nest at most {MAX_SUBGRAPH_DEPTH:,} deep. The limit is this package's: Android "
    "states none, and runs out of stack.",
)


def check_references(scopes: Sequence[Scope]) -> list[int]:
    """Check for cycles and depth, and return each subgraph's feature level, callees included."""
    levels = [graph_level(scope) for scope in scopes]
    depths: dict[int, int] = {}
    for root in range(len(scopes)):
        if root in depths:
            continue
        trail = [(root, iter(scopes[root].references.items()))]
        on_trail = {root}
        while trail:
            current, remaining = trail[-1]
            for operand, target in remaining:
                if target in on_trail:
                    _report_cycle(scopes[current], operand, target)
                elif target not in depths:
                    trail.append((target, iter(scopes[target].references.items())))
                    on_trail.add(target)
                    break
            else:
                trail.pop()
                on_trail.remove(current)
                targets = scopes[current].references.values()
                levels[current] = max([levels[current], *(levels[t] for t in targets)])
                depths[current] = 1 + max((depths.get(t, 0) for t in targets), default=0)
    if (depth := max(depths.values(), default=0)) > MAX_SUBGRAPH_DEPTH:
        message = f"subgraphs nest {depth:,} deep; the limit is {MAX_SUBGRAPH_DEPTH:,}"
        scopes[0].findings.add(SUBGRAPH_DEPTH, "referenced", message)
    return levels


def graph_level(scope: Scope) -> int:
    """The level that a graph's own operands and operations need."""
    return max(max(scope.operand_levels, default=1), max(scope.operation_levels, default=1))


def _report_cycle(scope: Scope, operand: int, target: int) -> None:
    where = "its own subgraph" if target == scope.index else "a subgraph that leads back here"
    message = (
        f"{scope.operand(operand)} names referenced[{target}], {where}; subgraphs may not form a "
        "cycle"
    )
    scope.add(SUBGRAPH_CYCLE, f"operands[{operand}].location.offset", message)
