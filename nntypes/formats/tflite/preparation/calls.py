"""The shapes of what operators give that run subgraphs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nntypes.formats.tflite.preparation.prepared import PreparedGraph, Shape


class CallRule(NamedTuple):
    """How an operator that runs subgraphs gets its results' shapes.

    Its inputs from `first_argument` on go to the subgraphs. `results` gives the shapes from the
    prepared subgraphs, or None if they are dynamic.
    """

    first_argument: int
    results: Callable[[Sequence[PreparedGraph]], list[Shape] | None]


def _outputs(callee: PreparedGraph) -> list[Shape]:
    return [callee.shapes[index] for index in callee.graph.outputs]


def _of_branches(branches: Sequence[PreparedGraph]) -> list[Shape] | None:
    shapes = _outputs(branches[0])
    return None if any(b.dynamic or _outputs(b) != shapes for b in branches) else shapes


def _of_loop(callees: Sequence[PreparedGraph]) -> list[Shape] | None:
    _, body = callees
    before, after = [body.shapes[index] for index in body.graph.inputs], _outputs(body)
    # LiteRT lets a value change between a scalar and a vector of one, by their first sizes alone.
    steady = all(a == b or sum(a[:1] + b[:1]) == 1 for a, b in zip(before, after, strict=True))
    return after if steady and not body.dynamic else None


CALL_RULES = {
    "IF": CallRule(1, _of_branches),
    "STABLEHLO_CASE": CallRule(1, _of_branches),
    "STABLEHLO_COMPOSITE": CallRule(0, _of_branches),
    "WHILE": CallRule(0, _of_loop),
}
