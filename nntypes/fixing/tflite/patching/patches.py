"""Patches of a .tflite graph, and the graph that results from splicing some of them in."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nntypes.fixing.editor import Patch
from nntypes.fixing.tflite.patching.guards import is_guard_result
from nntypes.fixing.tflite.patching.target import DelegateTarget
from nntypes.fixing.tflite.rewrites.canonical import ASSIGN_LAST, WIDEN_WEIGHTS
from nntypes.formats.tflite.cost import constants_of
from nntypes.formats.tflite.format.pruning import without_dead_operators
from nntypes.formats.tflite.format.records import Operator, Subgraph, Tensor
from nntypes.ir.cost import OPERATOR_BYTES
from nntypes.ir.traversal import topological_order

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
ZERO_POINTS = {"uint8": 128, "int8": 0}
"""The zero points of the two 8-bit types at which they hold the same real numbers."""


class Placed(NamedTuple):
    """An operator, and the index of the original one that it stands for."""

    origin: int
    operator: Operator


@dataclass(frozen=True, eq=False)
class TflitePatch(Patch):
    """A patch whose `sources` are the replaced operators with their constants stored."""

    operators: Sequence[Placed]
    sources: Sequence[Operator] = ()
    target: DelegateTarget | None = None
    """What the `sources` were replaced for."""

    @property
    def dequantizes(self) -> bool:
        """Whether 8-bit weights became float32, so that LiteRT no longer rounds their inputs."""
        return any(rewrite.name == WIDEN_WEIGHTS.name for rewrite in self.rewrites)


class PatchedSubgraph(NamedTuple):
    """A graph, with the original operator that each of its own stands for."""

    graph: Subgraph
    origins: Sequence[int]

    @classmethod
    def of(cls, graph: Subgraph, placed: Sequence[Placed]) -> "PatchedSubgraph":
        """A graph with other operators."""
        operators = [each.operator for each in placed]
        return cls(graph._replace(operators=operators), [each.origin for each in placed])

    @property
    def size(self) -> int:
        """About how many bytes the graph takes in a file."""
        operators, tensors = self.graph.operators, self.graph.tensors
        return sum(constants_of(operators, tensors).values()) + OPERATOR_BYTES * len(operators)

    def at_boundary(self, delegated: Container[int]) -> set[int]:
        """The origins of all operators but those that touch only tensors inside a partition."""
        outside = {*self.graph.inputs, *self.graph.outputs}
        for step, operator in enumerate(self.graph.operators):
            if step not in delegated:
                outside.update(operator.inputs, operator.outputs)
        return {
            origin
            for origin, operator in zip(self.origins, self.graph.operators, strict=True)
            if not outside.isdisjoint(operator.inputs + operator.outputs)
        }


def patched(graph: Subgraph, patches: Iterable[TflitePatch]) -> list[Placed]:
    """A graph's operators with patches applied, less those that are then no longer needed."""
    replaced = {index: patch for patch in patches for index in patch.replaced}
    placed = [Placed(*pair) for pair in enumerate(graph.operators) if pair[0] not in replaced]
    placed += [each for patch in dict.fromkeys(replaced.values()) for each in patch.operators]
    last = {i for i, patch in replaced.items() if ASSIGN_LAST.at([i]) in patch.rewrites}
    placed.sort(key=lambda each: (each.origin in last, each.origin))
    if replaced:
        reads, writes = [op.inputs for _, op in placed], [op.outputs for _, op in placed]
        placed = [placed[step] for step in topological_order(reads, writes)]
    return without_dead_code(graph, placed)


def without_dead_code(original: Subgraph, placed: Sequence[Placed]) -> list[Placed]:
    """Some operators, less those whose only readers were replaced."""
    read = {index for op in original.operators for index in op.inputs}
    # What was dead to begin with is not ours to touch.
    dead = [op.outputs for op in original.operators if read.isdisjoint(op.outputs)]
    wanted = original.outputs + tuple(index for outputs in dead for index in outputs)
    operators = [each.operator for each in placed]
    # An inlined subgraph brings its guards.
    wanted += tuple(
        i for op in operators for i in op.outputs if is_guard_result(original.tensors[i])
    )
    live = without_dead_operators(original._replace(operators=operators, outputs=wanted)).operators
    kept = set(map(id, live))
    return [each for each in placed if id(each.operator) in kept]


def is_conversion(operator: Operator) -> bool:
    """Whether an operator only changes how one tensor's numbers are stored."""
    return operator.name in _CONVERSIONS and len(operator.inputs) == len(operator.outputs) == 1


def changes_only_sign(operator: Operator, tensors: Sequence[Tensor]) -> bool:
    """Whether an operator is a QUANTIZE between 8-bit tensors that hold the same real numbers."""
    if not is_conversion(operator):
        return False
    source, result = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
    return _steps(source) == _steps(result) is not None


def _steps(tensor: Tensor) -> tuple[float, int] | None:
    """An 8-bit tensor's scale, and its zero point as int8 would have it."""
    if tensor.type not in ZERO_POINTS or not tensor.quantization.scale:
        return None
    return tensor.quantization.scale, tensor.quantization.zero_point - ZERO_POINTS[tensor.type]
