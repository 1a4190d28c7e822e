"""The NNAPI model that the delegate builds for one partition."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from nntypes.backends.delegation import DelegationError
from nntypes.backends.tflite.handed import Handed, HandedNode
from nntypes.backends.tflite.handover import Catalog, Handover, Unbuildable
from nntypes.backends.tflite.recipes import RECIPES
from nntypes.backends.tflite.scheduling import Cut
from nntypes.backends.tflite.views import SeenOperator
from nntypes.errors import Cause
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node, Value
from nntypes.rules import ErrorKind

NO_INPUT = Cause(
    ErrorKind.PARTITION_WITHOUT_IO,
    "a partition gets nothing but constants, and the delegate can't make a memory pool of 0 bytes",
    "Fold those operators into a constant.",
)
NO_OUTPUT = Cause(
    ErrorKind.PARTITION_WITHOUT_IO,
    "nothing uses a partition's results, and the delegate can't make a memory pool of 0 bytes",
    "Remove those operators.",
)

# The releases at which an operator's recipe changes, even if it has no int8 tensor.
_RECIPE_CHANGES = {
    "HARD_SWISH": HalVersion.V1_3,
    "TRANSPOSE_CONV": HalVersion.V1_3,
    "PACK": HalVersion.AIDL_2,
}


class Contribution(NamedTuple):
    """One operator within a partition."""

    handover: Handover
    nodes: Sequence[Node]
    """Its operations, on the operands that the partition really has."""


class PartitionModel(NamedTuple):
    """What the delegate builds for one partition."""

    cut: Cut
    steps: list[Contribution]
    operands: dict[int, Handed]
    """The operand for each tensor that some operation mentions."""

    def outputs(self) -> set[Value]:
        """The operands that the model gives out."""
        shared = [self.operands[i] for i in self.cut.outputs if i in self.operands]
        return {*shared, *[state for step in self.steps for state in step.handover.states]}


class Assembler:
    """Builds partitions of one graph. Releases share what they would build alike."""

    def __init__(self, operators: Sequence[SeenOperator]) -> None:
        self._operators = operators
        self._catalog: Catalog = {}
        self._handovers: dict[tuple[int, bool, bool], Handover] = {}
        self._changes = list(map(_recipe_change, operators))
        self._models: dict[Hashable, PartitionModel | DelegationError] = {}

    def build(self, cut: Cut, release: HalVersion) -> PartitionModel | DelegationError:
        """A partition's model, or why the delegate gives up on it."""
        changes = {self._changes[index] for index in cut.operators}
        reached = frozenset(change for change in changes if change and release >= change)
        key = tuple(cut.operators), frozenset(cut.inputs), frozenset(cut.outputs), reached
        if key not in self._models:
            self._models[key] = self._build(cut, release)
        return self._models[key]

    def _build(self, cut: Cut, release: HalVersion) -> PartitionModel | DelegationError:
        model = PartitionModel(cut, [], {})
        members = [self._operators[index] for index in cut.operators]
        unpacked = set(_unpacked(members))
        for op in sorted(members, key=lambda op: not op.widens_weights):
            densifies = op.name == "CONV_2D" and op.input(1).index in unpacked
            try:
                handover = self._hand_over(op, release, densifies)
            except Unbuildable as error:
                return DelegationError.of(error.cause, op.spot(error.tensor))
            model.steps.append(Contribution(handover, _join(handover, model.operands)))
        return model

    def _hand_over(self, op: SeenOperator, release: HalVersion, densifies: bool) -> Handover:
        change = self._changes[op.position]
        key = (op.position, change is not None and release >= change, densifies)
        if key not in self._handovers:
            handover = Handover(op, release, self._catalog, densifies=densifies)
            RECIPES[op.variant](handover)
            self._handovers[key] = handover
        return self._handovers[key]


def _recipe_change(op: SeenOperator) -> HalVersion | None:
    """The release from which the delegate describes an operator in another way, if there is one."""
    has_int8 = "int8" in [tensor.type for tensor in op.tensors()]
    return _RECIPE_CHANGES.get(op.name, HalVersion.V1_3 if has_int8 else None)


def missing_io(model: PartitionModel) -> DelegationError | None:
    """The error for a partition that has no input, or no output, with any elements."""
    first = model.steps[0].handover.op
    tensors = first.graph
    fed = [tensors[i] for i in model.cut.inputs if i in model.operands]
    if not any(math.prod(tensor.shape) for tensor in fed if not tensor.is_constant):
        return DelegationError.of(NO_INPUT, first.spot())
    has_state = any(step.handover.states for step in model.steps)
    if not has_state and not any(math.prod(tensors[i].shape) for i in model.cut.outputs):
        return DelegationError.of(NO_OUTPUT, first.spot())
    return None


def _unpacked(members: Sequence[SeenOperator]) -> Iterator[int]:
    """The tensors that a partition makes from sparse weights, by DENSIFY and then DEQUANTIZE."""
    dense = {op.output().index for op in members if op.name == "DENSIFY"}
    yield from dense
    for op in members:
        if op.name == "DEQUANTIZE" and op.input(0).type == "float16" and op.input(0).index in dense:
            yield op.output().index


def _join(handover: Handover, operands: dict[int, Handed]) -> Sequence[Node]:
    """An operator's nodes, using the operands that the partition already has for its tensors."""
    swaps: dict[Value, Value] = {
        wanted: operands[index]
        for index, wanted in handover.mentions.items()
        if operands.setdefault(index, wanted) is not wanted
    }
    return [swapped(node, swaps) for node in handover.nodes] if swaps else handover.nodes


def swapped(node: Node, swaps: dict[Value, Value]) -> Node:
    """A node with some of its operands replaced, or the same node if it has none of them."""
    if not swaps or swaps.keys().isdisjoint([*node.inputs, *node.outputs]):
        return node
    inputs, outputs = ([swaps.get(v, v) for v in side] for side in (node.inputs, node.outputs))
    return HandedNode(node.type, inputs, outputs, *node.origin)
