"""Which sizes in a graph depend on which sizes of its inputs.

The operators' own shape rules and value rules are run on symbolic sizes. A size counts as static
only if it comes out as one number on every way through them on which LiteRT does not fail.
"""

import math
import struct
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

from nntypes.formats.tflite.operators import entry_of
from nntypes.formats.tflite.operators.terms.entry import Entry
from nntypes.formats.tflite.operators.terms.preparing import CallRule, PreparedGraph, ShapeRule
from nntypes.formats.tflite.operators.terms.symbolic import (
    Axis,
    Equality,
    Outcome,
    Size,
    Solver,
    axes_of,
    bounds,
    key_of,
)
from nntypes.formats.tflite.view import (
    GraphView,
    Numbers,
    OperatorView,
    Shape,
    TensorView,
    UnknownValueError,
)

Axes = frozenset[Axis]

_NONE: Axes = frozenset()
# A rule that indexes or counts with a symbolic size raises one of these.
_UNDECIDED = (UnknownValueError, TypeError, ValueError, IndexError, ArithmeticError, struct.error)
# Each pass may find more inputs' sizes that the graph forces. Stopping early only proves less.
_MOST_PASSES = 4


class Dependence(NamedTuple):
    """How a graph's tensors change when an app resizes some axes of its inputs.

    Nothing is said of the tensors whose shapes depend on the data.
    """

    free: Axes
    """The axes that were asked about, less those at whose other sizes LiteRT fails."""
    shapes: Sequence[tuple[int | None, ...]]
    """Each tensor's shape, with None for a size that is not proved to be static."""
    shape_axes: Mapping[int, Axes]
    """The axes on which a tensor's shape depends, if there are any."""
    value_axes: Mapping[int, Axes]
    """The same for the elements of a tensor that follows from constants and shapes alone."""
    unranked: frozenset[int]
    """The tensors whose rank may change too."""
    carriers: Mapping[int, Mapping[int, Axis]]
    """By tensor, those of its axes that have the very size of an input's axis."""


def dependence_on(prepared: PreparedGraph, axes: Collection[Axis]) -> Dependence:
    """Follow the sizes of some axes through a graph that is prepared without an error."""
    graph = prepared.graph
    stands_for = {axis: axis for axis in axes}
    for _ in range(_MOST_PASSES):
        solver, used = Solver(), dict(stands_for)
        sizes = {
            (position, axis): solver.input_size(
                used[position, axis], min(prepared.shapes[graph.inputs[position]][axis], 1)
            )
            for position, axis in sorted(used)
        }
        inputs = [
            tuple([sizes.get((position, axis), n) for axis, n in enumerate(prepared.shapes[index])])
            for position, index in enumerate(graph.inputs)
        ]
        walk = _Walk(solver, prepared, frozenset(used.values()), {}).run(inputs)
        if not walk.equalities:
            break
        forced = {axis for axis, other in walk.equalities if isinstance(other, int)}
        equal = {axis: other for axis, other in walk.equalities if isinstance(other, tuple)}
        stands_for = {a: equal.get(b, b) for a, b in used.items() if b not in forced}
    names = {key_of(size): used[axis] for axis, size in sizes.items()}
    shapes = [tensor.shape for tensor in walk.tensors.values()]
    return Dependence(
        frozenset(used),
        [tuple([None if _is_symbolic(size) else size for size in shape]) for shape in shapes],
        walk.shape_axes,
        {index: found for index, found in walk.value_axes.items() if found},
        frozenset(walk.unranked),
        {
            index: {a: names[k] for a, k in enumerate(map(key_of, shapes[index])) if k in names}
            for index in walk.shape_axes.keys() - walk.unranked
        },
    )


def _is_symbolic(number: object) -> bool:
    return isinstance(number, Size)


class _SymbolicView(OperatorView):
    __slots__ = ()

    def integers(self, position: int) -> Shape:
        numbers = self.numbers(position)
        return cast("Shape", tuple([n if _is_symbolic(n) else int(n) for n in numbers]))


class _Walk:
    """One walk over a graph's operators. What depends on no axis is taken from `prepared`."""

    def __init__(
        self, solver: Solver, prepared: PreparedGraph, axes: Axes, calls: dict[Hashable, "_Walk"]
    ) -> None:
        self._solver, self._prepared, self._axes, self._calls = solver, prepared, axes, calls
        self.tensors = GraphView.of_all(prepared.graph.tensors)
        self.tensors.folded = prepared.tensors.folded
        self.shape_axes: dict[int, Axes] = {}
        self.value_axes: dict[int, Axes] = {}
        """It has every computed tensor that follows from constants and shapes alone."""
        self.unranked: set[int] = set()
        self.equalities: set[Equality] = set()

    def run(self, inputs: Sequence[Shape]) -> "_Walk":
        graph, prepared = self._prepared.graph, self._prepared
        for index, tensor in self.tensors.items():
            tensor.shape, tensor.values = prepared.shapes[index], prepared.tensors[index].values
        for index, shape in zip(graph.inputs, inputs, strict=False):
            self._set_shape(self.tensors[index], shape)
        for step, record in enumerate(graph.operators):
            op, entry = _SymbolicView(self.tensors, step, record), entry_of(record)
            of_shapes = _NONE.union(*[self.shape_axes.get(i, _NONE) for i in record.inputs])
            of_values = _NONE.union(*[self.value_axes.get(i, _NONE) for i in record.inputs])
            # A variable has the shape of whatever was last assigned to it, in any graph.
            is_variable = not entry.shape and any(t and t.type == "resource" for t in op.inputs)
            axes = self._axes if is_variable else of_shapes | of_values
            if axes and not prepared.unsized.issuperset(record.outputs):
                self._resize(op, entry, axes)
            if entry.reads_only_shape or all(map(self._is_derived, op.inputs)):
                self._evaluate(op, entry, axes)
        return self

    def _is_derived(self, tensor: TensorView | None) -> bool:
        return not tensor or tensor.is_constant or tensor.index in self.value_axes

    def _set_shape(self, tensor: TensorView, shape: Shape) -> None:
        tensor.shape = shape
        if axes := axes_of(shape):
            self.shape_axes[tensor.index] = axes

    def _resize(self, op: OperatorView, entry: Entry, axes: Axes) -> None:
        known = [tensor.shape for tensor in op.outputs]
        try:
            if not self.unranked.isdisjoint(op.record.inputs):
                raise UnknownValueError
            if entry.shape or entry.call:
                own = self._call(op, entry.call) if entry.call else entry.shape
                rules = filter(None, [own, entry.xnnpack_shape])
                ways = (self._solver.outcomes(partial(_shapes_by, rule, op)) for rule in rules)
                outcomes = [each for found in ways for each in found]
                shapes = self._joined(outcomes, known)
                self.equalities |= frozenset.intersection(*[each.equalities for each in outcomes])
            else:
                # The shape signature is no proof, since a file may hold a stale one.
                shapes = [self._unknowns(len(shape), axes, 0) for shape in known]
        except _UNDECIDED:
            shapes = [self._unknowns(len(shape), axes, 0) for shape in known]
            self.unranked.update(op.record.outputs)
            self.shape_axes.update(dict.fromkeys(op.record.outputs, axes))
        for tensor, shape in zip(op.outputs, shapes, strict=False):
            self._set_shape(tensor, shape)

    def _call(self, op: OperatorView, rule: CallRule) -> ShapeRule:
        """The shape rule of an operator whose subgraphs have been walked with its shapes."""
        inputs, callees = op.all_shapes()[rule.first_argument :], []
        for callee in self._prepared.callees[op.position]:
            key = id(callee), *[tuple(map(key_of, shape)) for shape in inputs]
            if key not in self._calls:
                self._calls[key] = _Walk(self._solver, callee, self._axes, self._calls).run(inputs)
            walk = self._calls[key]
            if not walk.unranked.isdisjoint(callee.graph.outputs):
                raise UnknownValueError
            callees.append(callee._replace(shapes=[t.shape for t in walk.tensors.values()]))

        def shapes(op: OperatorView) -> list[Shape]:
            if (found := rule.results(callees)) is None:
                raise UnknownValueError
            return found

        return shapes

    def _evaluate(self, op: OperatorView, entry: Entry, axes: Axes) -> None:
        """Work out how the elements of results that follow from constants and shapes change."""
        self.value_axes.update(dict.fromkeys(op.record.outputs, axes))
        known = [tensor.values for tensor in op.outputs if tensor.values is not None]
        if not axes or not known:
            return
        if any(index in self.shape_axes for index in op.record.outputs):
            for tensor in op.outputs:
                tensor.values = None
            return
        flat, rule = [number for numbers in known for number in numbers], entry.values
        try:
            if not rule or not self.unranked.isdisjoint(op.record.inputs):
                raise UnknownValueError
            outcomes = self._solver.outcomes(lambda: [tuple(rule(op, op.outputs[0].shape))])
            (found,) = self._joined(outcomes, [flat])
        except _UNDECIDED:
            found = self._unknowns(len(flat), axes)
        start = 0
        for tensor, numbers in zip(op.outputs, known, strict=True):
            own, start = found[start : start + len(numbers)], start + len(numbers)
            if tensor.type not in ("int32", "int64"):
                # Other types round or wrap, which polynomials don't.
                own = tuple([self._solver.unknown([n]) if _is_symbolic(n) else n for n in own])
            tensor.values, self.value_axes[tensor.index] = own, axes_of(own)

    def _joined(self, outcomes: Sequence[Outcome], known: Sequence[Sequence[float]]) -> list[Shape]:
        """The numbers on which all ways through a rule agree, and unknown ones for the others.

        `known` has them as prepared, which is also how they are rounded.
        """
        ways = [cast("Sequence[Numbers]", each.numbers) for each in outcomes]
        branches = _NONE.union(*[each.axes for each in outcomes])
        if not ways:
            raise UnknownValueError

        def joined(prepared: float, *numbers: float) -> int:
            if len(numbers) == 1 or len(set(map(key_of, numbers))) == 1:
                return cast("int", numbers[0] if _is_symbolic(numbers[0]) else prepared)
            least = min(bounds(number)[0] for number in numbers)
            return self._solver.depending_on(branches | axes_of(numbers), least)

        # Ways that differ in rank raise `ValueError` here.
        return [
            tuple([joined(*numbers) for numbers in zip(prepared, *rows, strict=True)])
            for prepared, rows in zip(known, zip(*ways, strict=True), strict=False)
        ]

    def _unknowns(self, count: int, axes: Axes, least: float = -math.inf) -> Shape:
        return tuple([self._solver.depending_on(axes, least) for _ in range(count)])


def _shapes_by(rule: ShapeRule, op: OperatorView) -> list[Shape]:
    shapes = rule(op)
    return shapes if isinstance(shapes, list) else [shapes]
