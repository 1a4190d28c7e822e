"""Preparing a graph as LiteRT does before it offers the operators to a delegate."""

import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from nntypes._plumbing.wording import count, sizes
from nntypes.errors import FormatError
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, TfliteFile
from nntypes.formats.tflite.format.well_formedness import RANK_LIMIT
from nntypes.formats.tflite.preparation import allocation
from nntypes.formats.tflite.preparation.calls import CALL_RULES
from nntypes.formats.tflite.preparation.prepared import (
    Dynamic,
    DynamicCause,
    Misfit,
    PreparedGraph,
    Shape,
)
from nntypes.formats.tflite.preparation.result_shapes import shape_rule
from nntypes.formats.tflite.preparation.steps import (
    MisfitError,
    PreparingStep,
    UnknownValueError,
    require,
)
from nntypes.formats.tflite.preparation.values import VALUE_RULES, computed_values

_LARGEST_SIZE = 2**31 - 1
_DEEPEST_CALL = 64
_MOST_PASSES = 64
"""How many times one subgraph may be prepared, for calls with different shapes."""

# The rules index and divide freely. These come from an input of the wrong rank or length.
_MALFORMED = (IndexError, ValueError, ArithmeticError, struct.error)


def prepare_graph(
    file: TfliteFile, index: int = 0, input_shapes: Mapping[int, Sequence[int]] | None = None
) -> PreparedGraph:
    """A subgraph as LiteRT prepares it, after the inputs at some positions are resized.

    Raises `FormatError` for a shape that no tensor can have, or an input that the graph lacks.
    """
    inputs = file.subgraphs[index].inputs
    for position, shape in (input_shapes or {}).items():
        if not 0 <= position < len(inputs):
            raise FormatError(f"there is no input {position} among {count(len(inputs), 'input')}")
        if not _is_possible(shape):
            raise FormatError(f"an input can't have the shape {sizes(shape)}")
    resized = tuple((position, tuple(shape)) for position, shape in (input_shapes or {}).items())
    return _Preparer(file).prepare(index, resized, 0)


def _is_possible(shape: Sequence[int]) -> bool:
    return not shape or (
        len(shape) <= RANK_LIMIT and 0 <= min(shape) <= max(shape) <= _LARGEST_SIZE
    )


class _Preparer:
    """Prepares a file's graphs, each once for the same shapes."""

    def __init__(self, file: TfliteFile) -> None:
        self._graphs = file.subgraphs
        self._done: dict[tuple[int, tuple[tuple[int, Shape], ...]], PreparedGraph] = {}
        self._passes: Counter[int] = Counter()

    def prepare(
        self, index: int, resized: tuple[tuple[int, Shape], ...], depth: int
    ) -> PreparedGraph:
        if (index, resized) not in self._done:
            require(depth < _DEEPEST_CALL, "its subgraphs call each other without end")
            self._passes[index] += 1
            if self._passes[index] > _MOST_PASSES:
                raise UnknownValueError
            self._done[index, resized] = _Walk(self, self._graphs[index], depth).run(resized)
        return self._done[index, resized]


class _Walk:
    """One walk over a graph's operators."""

    def __init__(self, preparer: _Preparer, graph: Subgraph, depth: int) -> None:
        self._preparer, self._graph, self._depth = preparer, graph, depth
        self._step = PreparingStep(graph)
        self._dynamic: dict[int, Dynamic] = {}
        self._callees: dict[int, list[PreparedGraph]] = {}

    def run(self, resized: tuple[tuple[int, Shape], ...]) -> PreparedGraph:
        graph, step, misfit = self._graph, self._step, None
        for position, shape in resized:
            require(position < len(graph.inputs), "its subgraph has too few inputs")
            step.shapes[graph.inputs[position]] = shape
        for number, step.operator in enumerate(map(Operator.with_defaults, graph.operators)):
            outputs = step.operator.outputs
            is_guess = not step.unsized.isdisjoint(step.operator.inputs)
            try:
                self._prepare(number, is_guess)
            except UnknownValueError:
                step.unsized.update(outputs)
            except (MisfitError, *_MALFORMED) as error:
                step.unsized.update(outputs)
                if not is_guess and not misfit:
                    is_worded = isinstance(error, MisfitError | FormatError)
                    misfit = Misfit(number, str(error) if is_worded else self._generic_reason())
        self._mark_strings(None, graph.outputs)
        values = {
            index: tuple(map(int, numbers))
            for index, numbers in step.computed.items()
            if "int" in graph.tensors[index].type
        }
        folded, unsized = frozenset(step.folded), frozenset(step.unsized)
        return PreparedGraph(
            graph, step.shapes, self._dynamic, folded, values, unsized, misfit, self._callees
        )

    def _generic_reason(self) -> str:
        step = self._step
        shapes = [sizes(step.shapes[i]) for i in step.operator.inputs[:4] if i != OMITTED]
        return f"its options and arguments don't suit inputs of {', '.join(shapes) or 'nothing'}"

    def _prepare(self, number: int, is_guess: bool) -> None:
        step = self._step
        name, outputs = step.operator.name, step.operator.outputs
        for index in outputs:
            # A tensor may be set twice.
            step.computed.pop(index, None)
        if name != "VAR_HANDLE":
            self._mark_strings(number, outputs)
        blame = allocation.dynamic_cause(step) if name in allocation.MAY_BE_DYNAMIC else None
        if blame:
            marked = outputs[:-1] if name in allocation.STATIC_LAST_OUTPUT else outputs
            self._dynamic.update(dict.fromkeys(marked, Dynamic(number, *blame)))
            if blame[0] is DynamicCause.DATA_DEPENDENT:
                step.unsized.update(marked)
        try:
            self._resize(number)
        finally:
            if not blame and outputs and name in allocation.FOLDS and allocation.FOLDS[name](step):
                step.folded.add(outputs[0])
        if is_guess and name not in ("RANK", "SHAPE"):
            step.unsized.update(outputs)
        elif name in VALUE_RULES:
            with suppress(UnknownValueError, MisfitError, *_MALFORMED):
                step.computed.update(computed_values(step))

    def _mark_strings(self, number: int | None, indexes: Sequence[int]) -> None:
        for index in indexes:
            tensor = self._graph.tensors[index]
            if tensor.type in allocation.UNSIZED_TYPES and tensor.data is None:
                self._dynamic.setdefault(index, Dynamic(number, DynamicCause.STRINGS))

    def _resize(self, number: int) -> None:
        step = self._step
        operator = step.operator
        if rule := shape_rule(operator):
            found = rule(step)
        elif operator.name in CALL_RULES:
            found = self._call(number)
        else:
            # The stored shapes are right for the inputs that the file stores.
            inputs = [index for index in operator.inputs if index != OMITTED]
            if any(step.shapes[index] != step.tensors[index].fixed_shape for index in inputs):
                raise UnknownValueError
            return
        shapes = found if isinstance(found, list) else [found]
        require(len(shapes) <= len(operator.outputs), "it has too few outputs")
        for index, shape in zip(operator.outputs, shapes, strict=False):
            if shape != step.shapes[index]:
                require(_is_possible(shape), "its result would have the shape {}", shape)
                step.shapes[index] = shape

    def _call(self, number: int) -> list[Shape]:
        step = self._step
        operator = step.operator
        first_argument, results = CALL_RULES[operator.name]
        resized = tuple(enumerate(step.all_shapes()[first_argument:]))
        callees = [self._preparer.prepare(i, resized, self._depth + 1) for i in operator.subgraphs]
        self._callees[number] = callees
        for callee in callees:
            if callee.misfit:
                raise MisfitError(callee.misfit.reason)
        shapes = results(callees)
        if shapes is None:
            dynamic = Dynamic(number, DynamicCause.SUBGRAPH)
            self._dynamic.update(dict.fromkeys(operator.outputs, dynamic))
        if shapes is None or any(not c.unsized.isdisjoint(c.graph.outputs) for c in callees):
            raise UnknownValueError
        return shapes
