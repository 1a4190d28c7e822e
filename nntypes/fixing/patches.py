"""Replacements for some of a graph's operators, any choice of which can be applied."""

import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nntypes.formats.tflite.format.pruning import without_dead_operators
from nntypes.formats.tflite.format.records import Operator, Subgraph
from nntypes.lowering.rewrite_info import RewriteInfo

LOWER_VERSION = RewriteInfo(
    "lower-operator-version",
    does="States the lowest version that is right for what an operator uses.",
    needs="A stated version above that one.",
    cost="Nothing.",
)
STORE_CONSTANTS = RewriteInfo(
    "store-constants",
    does="Stores plainly an input that the file computes from constants and fixed sizes: sparse "
    "or float16 weights, or the result of SHAPE arithmetic. A RESHAPE gets -1 for an open size.",
    needs="An input that does not change with the sizes that the model's inputs leave open.",
    cost="Weights take their full size.",
)
WIDEN_WEIGHTS = RewriteInfo(
    "widen-weights",
    does="Stores as float32 the 8-bit weights of an operator whose activations are float32.",
    needs="Constant weights.",
    cost="They take four times the space. The input is no longer rounded to 8 bits as it runs, so "
    "results move a little, towards those of the model before it was quantized.",
)
STATE_SIZES = RewriteInfo(
    "state-sizes",
    does="Writes into the file the input shapes that were given, and the sizes that follow.",
    needs="Nothing.",
    cost="An input whose shape was given can no longer be resized.",
)
RESPELL = RewriteInfo(
    "respell-operator",
    does="Writes an operator as the plain ones that the importer makes of it, such as slices for "
    "a SPLIT_V, a TRANSPOSE_CONV for MediaPipe's custom one, or rank 4 for rank 5.",
    needs="An operator that imports, and that keeps no state.",
    cost="See the operator in the TFLite reference.",
)
DROP_OMITTED = RewriteInfo(
    "drop-omitted-inputs",
    does="Lists only the first 20 inputs of an LSTM that has no layer normalization.",
    needs="Nothing.",
    cost="Nothing.",
)
KEEP_ON_CPU = RewriteInfo(
    "keep-on-cpu",
    does="States a later version for an operator that the delegate takes and Android then fails "
    "on, so that the delegate leaves it to the CPU.",
    needs="No better rewrite, and a version that the delegate refuses and LiteRT has.",
    cost="The app's TFLite runtime must know that version.",
)
INLINE_COMPOSITE = RewriteInfo(
    "inline-composite",
    does="Puts the operators of a STABLEHLO_COMPOSITE's decomposition in its place.",
    needs="Fixed sizes, and a decomposition that keeps no state.",
    cost="A back end that knows the composite by name no longer finds it.",
)


Reasons = dict[int, list[str]]
"""For some of a graph's original operators, why they stay in trouble."""


class Placed(NamedTuple):
    """An operator, and the index of the original one that it stands for."""

    origin: int
    operator: Operator


@dataclass(frozen=True, eq=False)
class Patch:
    """New operators that read and write the same tensors of the graph as some original ones."""

    replaced: Sequence[int]
    operators: Sequence[Placed]
    rewrites: Mapping[str, Collection[int]]
    """By name, the original operators that each rewrite touched."""
    lossy: frozenset[str] = frozenset()
    sources: Sequence[Operator] = ()
    """If operators were replaced by others, those with their constants stored, to compare with."""
    left: Mapping[int, list[str]] = field(default_factory=dict)
    """By original operator, why a part of its replacement stays on the CPU."""

    @property
    def widens(self) -> bool:
        """Whether 8-bit weights became float32, so that LiteRT no longer rounds their inputs."""
        return bool(self.rewrites.get(WIDEN_WEIGHTS.name))


class PatchedGraph(NamedTuple):
    """A graph, with the original operator that each of its own stands for."""

    graph: Subgraph
    origins: Sequence[int]


def patched(graph: Subgraph, patches: Iterable[Patch]) -> PatchedGraph:
    """A graph with patches applied, and without the operators that are then no longer needed."""
    replaced = {index: patch for patch in patches for index in patch.replaced}
    placed = [Placed(*pair) for pair in enumerate(graph.operators) if pair[0] not in replaced]
    placed += [each for patch in dict.fromkeys(replaced.values()) for each in patch.operators]
    placed.sort(key=lambda each: each.origin)
    return without_needless(graph, _in_running_order(placed) if replaced else placed)


def without_needless(original: Subgraph, placed: Sequence[Placed]) -> PatchedGraph:
    """The graph of some operators, less those that only replaced operators had a use for."""
    read = {index for op in original.operators for index in op.inputs}
    # What was dead to begin with is not ours to touch.
    dead = [op.outputs for op in original.operators if read.isdisjoint(op.outputs)]
    wanted = original.outputs + tuple(index for outputs in dead for index in outputs)
    operators = [each.operator for each in placed]
    live = without_dead_operators(original._replace(operators=operators, outputs=wanted)).operators
    kept = set(map(id, live))
    origins = [each.origin for each in placed if id(each.operator) in kept]
    return PatchedGraph(original._replace(operators=live), origins)


def _in_running_order(placed: Sequence[Placed]) -> list[Placed]:
    """The order given, but with an operator held back until all that it reads is written."""
    unwritten = {index for _, operator in placed for index in operator.outputs}
    waiting: dict[int, list[int]] = {}
    ready, ordered = list(range(len(placed))), []
    while ready:
        step = heapq.heappop(ready)
        operator = placed[step].operator
        if missing := [index for index in operator.inputs if index in unwritten]:
            waiting.setdefault(missing[0], []).append(step)
            continue
        ordered.append(placed[step])
        unwritten.difference_update(operator.outputs)
        for index in operator.outputs:
            for reader in waiting.pop(index, ()):
                heapq.heappush(ready, reader)
    return ordered
