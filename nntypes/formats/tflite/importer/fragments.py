"""Importing some operators of a graph on their own, to put something else in their place."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nntypes.errors import Diagnostic
from nntypes.formats.refusal import Refusal
from nntypes.formats.tflite.format.records import OMITTED, Operator
from nntypes.formats.tflite.importer.graphs import file_tensor
from nntypes.formats.tflite.importer.registry import runs_subgraphs
from nntypes.formats.tflite.importer.state import FileImport, GraphImport, Held, bound_of
from nntypes.formats.tflite.importer.translation import import_operator
from nntypes.formats.tflite.operators.terms.preparing import PreparedGraph
from nntypes.formats.tflite.view import GraphView, TensorView
from nntypes.hal.catalog import INT32_RANGE
from nntypes.hal.enums import OperationType
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Node, Value, has_static_shape
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.ir.patterns.high_rank import merged
from nntypes.ir.patterns.tape import constant_like
from nntypes.ir.source import FileTensor
from nntypes.ir.traversal import live_nodes
from nntypes.rules import IMPORT_DIFFERS, IMPORT_LIMIT
from nntypes.validation.signatures.shorthand import I32


class Fragment(NamedTuple):
    """Some operators as NNAPI's nodes. Each node's `origin` is the index of its operator."""

    block: Block
    inputs: list[int]
    """The tensor that each input of `block` stands for."""
    outputs: list[int]
    """The tensor that each output of `block` stands for: the results that are used elsewhere."""
    tensors: Mapping[int, FileTensor]
    """For those tensors, how the file's type or shape differs from the value's."""
    differences: dict[int, Diagnostic]
    """By operator, how its results may differ from LiteRT's, beyond rounding."""
    derived: Mapping[Value, int]
    """The constants that operators outside the fragment compute, with the tensor of each."""


class FragmentRefused(Refusal):
    """Some operators of a fragment can't be imported. `diagnostic` is the refusal of the first."""

    def __init__(self, notes: Mapping[int, Diagnostic]) -> None:
        first = next(iter(notes.values()))
        super().__init__(first.cause.summary)
        self.diagnostic = first
        self.notes = notes
        """The refusals of all its operators, by step."""


class Fragments:
    """Imports fragments of one prepared graph, each at a cost in proportion to its own size.

    A tensor that follows from constants and shapes alone, such as dequantized weights, is a
    constant in a fragment even if its operator is outside it. Fragments share their constants.
    """

    def __init__(self, prepared: PreparedGraph, budget: Budget) -> None:
        graph = self._graph = prepared.graph
        self._prepared, self._whole = prepared, FileImport(budget)
        self._tensors = GraphView.of_all(graph.tensors)
        for index, shape in enumerate(prepared.shapes):
            if index not in prepared.unsized:
                self._tensors[index].resize(shape)
        self._own_tensors = len(self._tensors)
        self._readers: dict[int, set[int | None]] = {index: {None} for index in graph.outputs}
        self._writers: dict[int, list[int | None]] = {index: [None] for index in graph.inputs}
        for step, operator in enumerate(graph.operators):
            for index in operator.inputs:
                self._readers.setdefault(index, set()).add(step)
            for index in operator.outputs:
                self._writers.setdefault(index, []).append(step)
        with np.errstate(all="ignore"):
            self._known = dict(self._derived_constants())

    def _derived_constants(self) -> Iterator[tuple[int, Held]]:
        scope = GraphImport(self._whole, self._tensors, is_main=False)
        scope.varying.update(self._writers)
        scope.varying.update(t.index for t in self._tensors.values() if t.record.is_variable)
        for step, operator in enumerate(self._graph.operators):
            if any(len(self._writers[index]) > 1 for index in operator.outputs):
                continue
            if operator.inputs and scope.varying.isdisjoint(operator.inputs):
                imported = import_operator(scope, step, operator, (), ())
                if any(note.rule == IMPORT_DIFFERS.id for note in imported.warnings):
                    continue
            for index in operator.outputs:
                held = scope.held.get(index) or self._prepared_constant(self._tensors[index])
                if isinstance(held, Held) and held.value.is_constant:
                    scope.held[index] = held
                    scope.varying.discard(index)
                    yield index, held

    def _prepared_constant(self, tensor: TensorView) -> Held | None:
        numbers = self._prepared.values.get(tensor.index)
        if not numbers or len(numbers) != tensor.size or tensor.type not in ("int32", "int64"):
            return None
        if min(numbers) not in INT32_RANGE or max(numbers) not in INT32_RANGE:
            return None
        value = constant_like(Value(I32), np.reshape(numbers, tensor.shape))
        value.name = tensor.record.name or None
        return Held(value, None if tensor.shape else (), bound_of(value))

    def constant(self, index: int) -> Value | None:
        """A tensor that operators compute from constants and shapes alone, as a constant."""
        return self._known[index].value if index in self._known else None

    def fragment(self, steps: Sequence[int], *, merge_io: bool = False) -> Fragment:
        """The operators at `steps`, in that order, with prepared shapes. Raises `FragmentRefused`.

        With `merge_io`, an input or output above rank 4 may be held at a lower rank, which
        `Fragment.tensors` shows. The caller must then reshape it outside NNAPI.
        """
        operators = {step: self._graph.operators[step] for step in steps}
        return self.fragment_of(operators, merge_io=merge_io)

    def fragment_of(
        self,
        operators: Mapping[int, Operator],
        *,
        merge_io: bool = False,
        all_results: bool = False,
    ) -> Fragment:
        """As `fragment`, for operators that stand in for the graph's own at some steps.

        They may use tensors that were appended to the graph's. With `all_results`, each of their
        results is an output, whichever operators read it.
        """
        tensors = self._tensors
        scope = GraphImport(self._whole, tensors, is_main=True)
        written = dict.fromkeys(i for operator in operators.values() for i in operator.outputs)
        outputs = [
            index for index in written if all_results or self._is_read_outside(index, operators)
        ]
        wanted = set(outputs)
        held_low = written.keys() - (() if merge_io else wanted)
        inputs: list[int] = []
        nodes: list[Node] = []
        refusals: dict[int, Diagnostic] = {}
        differences: dict[int, Diagnostic] = {}
        for step, operator in operators.items():
            for index in operator.inputs:
                if index in self._known and index not in scope.held:
                    scope.held[index] = self._known[index]
                elif self._is_computed(index) and index not in scope.held:
                    _declare(scope, tensors[index], merge_io)
                    inputs.append(index)
            if effect := self._effect(operator):
                refusals[step] = effect
                continue
            with np.errstate(all="ignore"):
                imported = import_operator(scope, step, operator, wanted, held_low)
            nodes += imported.nodes
            if imported.refusal:
                refusals[step] = imported.refusal
            for note in imported.warnings:
                if note.rule == IMPORT_DIFFERS.id:
                    differences[step] = note
        if refusals:
            raise FragmentRefused(refusals)

        try:
            results = [scope[index].value for index in outputs]
        except Refusal as refusal:
            raise FragmentRefused({max(operators): refusal.diagnostic}) from None
        nodes = _tidied(nodes, results)
        read = {value for node in nodes for value in node.inputs}
        held = {index: found for index, found in scope.held.items() if isinstance(found, Held)}
        inputs = [index for index in inputs if index in held and held[index].value in read]
        return Fragment(
            Block([held[index].value for index in inputs], nodes, results),
            inputs,
            outputs,
            {index: file_tensor(tensors[index], held[index]) for index in inputs + outputs},
            differences,
            {h.value: index for index, h in held.items() if h is self._known.get(index)},
        )

    def _is_read_outside(self, index: int, steps: Container[int | None]) -> bool:
        return not all(step in steps for step in self._readers.get(index, ()))

    def _is_computed(self, index: int) -> bool:
        is_new = index >= self._own_tensors
        return self._tensors[index].record.data is None if is_new else index in self._writers

    def _effect(self, operator: Operator) -> Diagnostic | None:
        """The refusal of an operator that has more effects than its results."""
        used = [self._tensors[i] for i in operator.inputs + operator.outputs if i != OMITTED]
        reasons = {
            "runs a subgraph": runs_subgraphs(operator),
            "keeps state in a variable": any(tensor.record.is_variable for tensor in used),
            "uses a tensor that is set twice": any(
                len(self._writers.get(tensor.index, ())) > 1 for tensor in used
            ),
        }
        for reason, applies in reasons.items():
            if applies:
                cause = f"nntypes does not replace an operator that {reason}"
                return IMPORT_LIMIT.because(cause)
        return None


def _declare(scope: GraphImport, tensor: TensorView, may_merge: bool) -> None:
    shape = tensor.signature if tensor.has_rank else None
    # A RESHAPE can work out only one dynamic size.
    if not (may_merge and shape and len(shape) > USUAL_MAX_RANK and shape.count(None) <= 1):
        scope.declare(tensor, shape)
        return
    split = len(shape) - USUAL_MAX_RANK + 1
    runs = [range(split), *([axis] for axis in range(split, len(shape)))]
    scope.declare(tensor, tuple(merged(shape, runs)))
    if isinstance(held := scope.held[tensor.index], Held):
        scope.held[tensor.index] = held._replace(own_shape=shape)


def _tidied(nodes: Sequence[Node], results: Sequence[Value]) -> list[Node]:
    """The nodes that `results` need, with each chain of RESHAPEs merged into one.

    A chain that ends in the shape that it began with is dropped.
    """
    origins: dict[Value, Value] = {}
    for node in nodes:
        is_reshape = node.type == OperationType.RESHAPE and has_static_shape(node.outputs[0])
        inputs = [
            origins[x] if x in origins and origins[x].shape == x.shape else x for x in node.inputs
        ]
        if is_reshape and has_static_shape(inputs[0]):
            inputs[0] = origins[node.outputs[0]] = origins.get(inputs[0], inputs[0])
        node.inputs = inputs
    return live_nodes(nodes, results)
