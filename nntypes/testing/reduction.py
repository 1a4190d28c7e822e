"""Shrinking a model while it keeps showing a fault.

It works on the structs and not on the editable graph, since the model may be invalid in any way.
Each pass proposes smaller models, and the passes repeat until none is accepted.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar, overload

import numpy as np

from nntypes._plumbing.progress import stage
from nntypes.errors import ConversionError, ExecutionError, FormatError
from nntypes.formats.model_argument import File, model_of
from nntypes.hal.base import ModelBase, OperandBase, OperationBase, SubgraphBase, count_consumers
from nntypes.hal.constants import COMPUTED_LIFETIMES, CONSTANT_LIFETIMES, Constants
from nntypes.hal.enums import Lifetime, OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import Array, dtype_of, is_opaque
from nntypes.validation.inference import infer_graph
from nntypes.validation.model import analyze

_Model = TypeVar("_Model", bound=ModelBase)

_MOST_AXES = 32  # That of numpy 1.
_INTEGERS = OperandType.INT32, OperandType.TENSOR_INT32


@overload
def reduce(model: _Model, keep: Callable[[_Model], object]) -> _Model: ...
@overload
def reduce(model: File, keep: Callable[[ModelBase], object]) -> ModelBase: ...
def reduce(model: _Model | File, keep: Callable[[_Model], object]) -> ModelBase:
    """The smallest model found of which `keep(model)` is still true, in the same version.

    It removes operations, subgraphs and unused operands, and shrinks shapes. `keep` never gets a
    model that breaks a rule which the original does not break, so a valid model stays valid. A
    smaller model for which `keep` raises `ExecutionError` or `ConversionError` is not kept. Raises
    `ConversionError` if `keep` is false of the original.
    """
    original = model_of(model)
    if not isinstance(original, ModelBase) or not callable(keep):
        raise FormatError("expected a model, and a function that says whether to keep a model")
    with stage("Reducing"):
        return _Reducer(original, keep).run()


class _Reducer:
    """Holds the smallest model so far."""

    def __init__(self, model: ModelBase, keep: Callable[..., object]) -> None:
        if not keep(model):
            raise ConversionError(
                "the model does not show the fault, so there is nothing to reduce"
            )
        self.model, self._keep, self._broken = model, keep, _broken_rules(model)
        self._tried = {hash(model)}
        """Hashes and not models, since each candidate may have its own copy of the weights."""

    def run(self) -> ModelBase:
        before = None
        while self.model is not before:
            before = self.model
            self._first_of(_subgraphs_as_main(self.model))
            self._remove(lambda model: range(len(model.main.operations)), _without_operations)
            self._remove(_unused_operands, _without_operands)
            while self._first_of(_bypasses(self.model)) or self._first_of(_tidied(self.model)):
                pass
            while self._first_of(_smaller_shapes(self.model)):
                self._first_of(_tidied(self.model))
        return self.model

    def _accepts(self, candidate: ModelBase) -> bool:
        if (key := hash(candidate)) in self._tried:
            return False
        self._tried.add(key)
        with suppress(ConversionError, ExecutionError):
            if _broken_rules(candidate) <= self._broken and self._keep(candidate):
                self.model, self._tried = candidate, {key}
                return True
        return False

    def _first_of(self, candidates: Iterator[ModelBase]) -> bool:
        return any(map(self._accepts, candidates))

    def _remove(
        self,
        removable: Callable[[ModelBase], Sequence[int]],
        without: Callable[[ModelBase, Collection[int]], ModelBase | None],
    ) -> None:
        """Delta debugging: remove runs of items, and halve their length once none can go."""
        length = len(items := removable(self.model))
        while length and items:
            end = len(items)
            while end > 0:
                candidate = without(self.model, set(items[max(end - length, 0) : end]))
                if candidate and self._accepts(candidate):
                    items = removable(self.model)
                end -= length
            length = min(length, len(items) + 1) // 2


def _broken_rules(model: ModelBase) -> set[str]:
    findings = analyze(model, shapes=True).findings.entries
    return {finding.rule for finding in findings if finding.severity == "error"}


def _with_graph(model: ModelBase, position: int, graph: SubgraphBase) -> ModelBase:
    """A model with another main graph, at position 0, or another of its referenced ones."""
    if isinstance(graph, ModelBase):
        return graph  # Before 1.3, the main graph is the model.
    graphs = [model.main, *model.referenced]
    graphs[position] = graph
    return model.model_copy(update={"main": graphs[0], "referenced": graphs[1:]})


def _rebuilt(
    graph: SubgraphBase,
    operands: Mapping[int, OperandBase],
    operations: Sequence[OperationBase],
    inputs: Sequence[int],
    outputs: Sequence[int],
) -> SubgraphBase:
    """A graph of some operands, by their old indexes. Stray indexes and wrong counts stay wrong."""
    total, numbers = len(graph.operands), {old: new for new, old in enumerate(operands)}

    def renumbered(indexes: Sequence[int]) -> list[int]:
        return [numbers.get(i, i) for i in indexes if i in numbers or not 0 <= i < total]

    old, new = (count_consumers(each, total) for each in (graph.operations, operations))
    return graph.model_copy(
        update={
            "operands": [
                operand
                if operand.number_of_consumers is None or old[i] == new[i]
                else operand.model_copy(
                    update={
                        "number_of_consumers": max(operand.number_of_consumers + new[i] - old[i], 0)
                    }
                )
                for i, operand in operands.items()
            ],
            "operations": [
                op.model_copy(
                    update={"inputs": renumbered(op.inputs), "outputs": renumbered(op.outputs)}
                )
                for op in operations
            ],
            "input_indexes": renumbered(inputs),
            "output_indexes": renumbered(outputs),
        }
    )


def _mentioned(operations: Sequence[OperationBase]) -> set[int]:
    return {index for operation in operations for index in operation.inputs + operation.outputs}


def _without_operations(model: ModelBase, dropped: Collection[int]) -> ModelBase | None:
    """What the dropped operations wrote becomes an input, and what only they read an output."""
    graph = model.main
    kept = [op for step, op in enumerate(graph.operations) if step not in dropped]
    gone = [graph.operations[step] for step in dropped]
    orphans = _mentioned(gone) - _mentioned(kept)
    operands = {i: operand for i, operand in enumerate(graph.operands) if i not in orphans}
    read, written = ({i for op in kept for i in getattr(op, s)} for s in ("inputs", "outputs"))
    cut_off = {i for op in gone for i in op.outputs if i in operands} - written
    unread = {i for op in gone for i in op.inputs if i in operands} & written - read
    inputs = [*graph.input_indexes, *sorted(cut_off.difference(graph.input_indexes))]
    outputs = [i for i in graph.output_indexes if i not in cut_off]
    outputs += sorted(unread.difference(outputs))
    shapes = _inferred_dimensions(model) if cut_off or unread else {}
    for index in cut_off | unread:
        lifetime = Lifetime.SUBGRAPH_INPUT if index in cut_off else Lifetime.SUBGRAPH_OUTPUT
        dimensions = shapes.get(index, operands[index].dimensions)
        update = {"lifetime": int(lifetime), "dimensions": dimensions}
        operands[index] = operands[index].model_copy(update=update)
    return _with_graph(model, 0, _rebuilt(graph, operands, kept, inputs, outputs))


def _inferred_dimensions(model: ModelBase) -> dict[int, tuple[int, ...]]:
    scope = analyze(model, HalVersion.CANONICAL).scopes[0]
    return {i: each.dimensions for i, each in enumerate(infer_graph(scope, Constants(model)))}


def _unused_operands(model: ModelBase) -> list[int]:
    used = _mentioned(model.main.operations)
    return [index for index in range(len(model.main.operands)) if index not in used]


def _without_operands(model: ModelBase, dropped: Collection[int]) -> ModelBase:
    graph = model.main
    operands = {i: operand for i, operand in enumerate(graph.operands) if i not in dropped}
    rebuilt = _rebuilt(graph, operands, graph.operations, graph.input_indexes, graph.output_indexes)
    return _with_graph(model, 0, rebuilt)


def _subgraphs_as_main(model: ModelBase) -> Iterator[ModelBase]:
    for graph in model.referenced:
        candidate = _without_unused_subgraphs(_with_graph(model, 0, graph))
        if len(candidate.referenced) < len(model.referenced):
            yield candidate


def _without_unused_subgraphs(model: ModelBase) -> ModelBase:
    def callees(graph: SubgraphBase) -> list[int]:
        named = (o.location.offset for o in graph.operands if o.lifetime == Lifetime.SUBGRAPH)
        return [index for index in named if 0 <= index < len(model.referenced)]

    used = set(queue := callees(model.main))
    for index in queue:
        queue += (found := set(callees(model.referenced[index])) - used)
        used |= found
    if len(used) == len(model.referenced):
        return model
    numbers = {old: new for new, old in enumerate(sorted(used))}

    def renumbered(operand: OperandBase) -> OperandBase:
        if operand.lifetime != Lifetime.SUBGRAPH or operand.location.offset not in numbers:
            return operand
        return _moved(operand, offset=numbers[operand.location.offset])

    main, *referenced = (
        graph.model_copy(update={"operands": list(map(renumbered, graph.operands))})
        for graph in (model.main, *(model.referenced[index] for index in numbers))
    )
    return model.model_copy(update={"main": main, "referenced": referenced})


def _bypasses(model: ModelBase) -> Iterator[ModelBase]:
    """In any graph, an operation's readers get its first input in place of its result."""
    for position, (_, graph) in enumerate(model.subgraphs()):
        for operation in graph.operations:
            (source, *_), (result, *others) = operation.inputs or (-1,), operation.outputs or (-1,)
            if others or not all(0 <= index < len(graph.operands) for index in (source, result)):
                continue
            if graph.operands[result].lifetime != Lifetime.TEMPORARY_VARIABLE:
                continue
            kept = [
                op.model_copy(update={"inputs": [source if i == result else i for i in op.inputs]})
                for op in graph.operations
                if op is not operation
            ]
            orphans = _mentioned([operation]) - _mentioned(kept) - set(graph.input_indexes)
            operands = {i: each for i, each in enumerate(graph.operands) if i not in orphans}
            rebuilt = _rebuilt(graph, operands, kept, graph.input_indexes, graph.output_indexes)
            yield _with_graph(model, position, rebuilt)


def _moved(operand: OperandBase, **location: object) -> OperandBase:
    return operand.model_copy(update={"location": operand.location.model_copy(update=location)})


def _tidied(model: ModelBase) -> Iterator[ModelBase]:
    """The model without subgraphs, bytes, pools, extensions or a flag that it may do without."""
    yield _without_unused_subgraphs(model)
    yield _repacked(model)
    for field in ("pools", "extension_name_to_prefix"):
        if getattr(model, field):
            yield model.model_copy(update={field: ()})
    if model.relax_computation_float32_to_float16:
        yield model.model_copy(update={"relax_computation_float32_to_float16": False})


def _repacked(model: ModelBase, changed: Mapping[int, Array] | None = None) -> ModelBase:
    """A model whose `operandValues` hold just its constants, some of the main graph's `changed`.

    A constant whose bytes can't be read keeps its location, which may be the fault.
    """
    constants, values, result = Constants(model), bytearray(), model
    for position, (_, graph) in enumerate(model.subgraphs()):
        operands = list(graph.operands)
        for index, operand in enumerate(operands):
            array = (changed or {}).get(index) if position == 0 else None
            data = _bytes_of(operand, model, constants) if array is None else array.tobytes()
            if data is not None:
                values += bytes(-len(values) % 4)
                place = {"offset": len(values), "length": len(data)}
                update = {"lifetime": int(Lifetime.CONSTANT_COPY), "location": place}
                operands[index] = operand.model_copy(update=update)
                values += data
        result = _with_graph(result, position, graph.model_copy(update={"operands": operands}))
    return result.model_copy(update={"operand_values": bytes(values)})


def _bytes_of(operand: OperandBase, model: ModelBase, constants: Constants) -> memoryview | None:
    place = operand.location
    is_pooled = operand.lifetime == Lifetime.CONSTANT_REFERENCE
    if min(place.offset, place.length) < 0 or (
        is_pooled and not 0 <= place.pool_index < len(model.pools)
    ):
        return None
    return constants.peek(operand)


def _smaller_shapes(model: ModelBase) -> Iterator[ModelBase]:
    """The model with one size made smaller wherever it occurs, or else on a single axis."""
    operands = model.main.operands
    axes = [
        (index, axis, size)
        for index, operand in enumerate(operands)
        if operand.lifetime not in COMPUTED_LIFETIMES
        for axis, size in enumerate(operand.dimensions)
        if size > 1
    ]
    sizes = sorted({size for _, _, size in axes}, reverse=True)
    groups = [[each for each in axes if each[2] == size] for size in sizes]
    for group in (*groups, *([each] for each in axes)):
        size = group[0][2]
        for smaller in dict.fromkeys(n for n in (1, 2, 4, size // 2) if n < size):
            for in_arguments in (False, True):
                yield _resized(model, {each[:2] for each in group}, size, smaller, in_arguments)


def _resized(
    model: ModelBase, axes: Collection[tuple[int, int]], old: int, new: int, in_arguments: bool
) -> ModelBase:
    """A model with a size changed on some operands' axes, and its results' shapes inferred anew.

    `in_arguments` also changes it in integer constants, and frees each RESHAPE's largest size.
    """
    graph, constants = model.main, Constants(model)
    reshapes = {
        i for op in graph.operations if op.type == OperationType.RESHAPE for i in op.inputs[1:]
    }
    operands, arrays = list(graph.operands), {}
    for index, operand in enumerate(graph.operands):
        before = operand.dimensions
        after = [new if (index, axis) in axes else size for axis, size in enumerate(before)]
        update: dict[str, object] = {"dimensions": after}
        if operand.lifetime in COMPUTED_LIFETIMES:
            update["dimensions"] = [0] * len(before)
        elif (array := _array_of(operand, model, constants)) is not None:
            array = array[tuple(map(slice, after))]
            if in_arguments and operand.type in _INTEGERS:
                array = np.where(array == old, new, array).astype(array.dtype)
                if index in reshapes and array.min() > 0:
                    array.flat[array.argmax()] = -1
            arrays[index] = np.asarray(array)
        elif operand.lifetime in CONSTANT_LIFETIMES and all(before):
            length = operand.location.length * math.prod(after) // math.prod(before)
            operand = _moved(operand, length=length)
        if (scales := operand.channel_quant) and (index, scales.channel_dim) in axes:
            fewer = scales.model_copy(update={"scales": scales.scales[:new]})
            update["extra_params"] = {"channel_quant": fewer}
        operands[index] = operand.model_copy(update=update)
    model = _repacked(
        _with_graph(model, 0, graph.model_copy(update={"operands": operands})), arrays
    )
    operands, inferred = list(model.main.operands), _inferred_dimensions(model)
    for index, operand in enumerate(graph.operands):
        if operand.lifetime in COMPUTED_LIFETIMES:
            # Where nothing can be inferred, as after an invalid operation, the size is replaced.
            replaced = [new if size == old else size for size in operand.dimensions]
            pairs = zip(inferred[index], replaced, strict=False)
            dimensions = [declared and (found or declared) for found, declared in pairs]
            operands[index] = operands[index].model_copy(update={"dimensions": dimensions})
    return _with_graph(model, 0, model.main.model_copy(update={"operands": operands}))


def _array_of(operand: OperandBase, model: ModelBase, constants: Constants) -> Array | None:
    data = _bytes_of(operand, model, constants)
    if data is None or is_opaque(operand.type) or not 0 < len(data) == operand.byte_size:
        return None
    array = np.frombuffer(data, dtype_of(operand.type))
    # An invalid scalar may have dimensions, which its size in bytes leaves out.
    fits = array.size == math.prod(operand.dimensions) and len(operand.dimensions) <= _MOST_AXES
    return array.reshape(operand.dimensions) if fits else None
