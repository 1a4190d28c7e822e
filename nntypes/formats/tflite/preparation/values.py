"""Computing the small tensors with which a graph works out its own shapes."""

import math
import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, product

from nntypes.formats.tflite.preparation.move_shapes import broadcast
from nntypes.formats.tflite.preparation.prepared import Shape
from nntypes.formats.tflite.preparation.result_shapes import reduced_axes
from nntypes.formats.tflite.preparation.slices import slice_selection, strided_selection
from nntypes.formats.tflite.preparation.steps import (
    NUMBER_CODES,
    Numbers,
    PreparingStep,
    UnknownValueError,
    axis_in,
)

_LARGEST_VALUE = 64

_ValueRule = Callable[[PreparingStep, Shape], Iterable[float]]
"""Given the first output's shape, gives the elements of all outputs, one after the other."""


def _taken(step: PreparingStep, position: int, picks: Sequence[Sequence[int]]) -> list[float]:
    """An input's elements at every combination of the indexes picked along its axes."""
    numbers, shape = step.numbers(position), step.shape(position)
    found = []
    for place in product(*picks):
        offset = 0
        for index, size in zip(place, shape, strict=True):
            if not 0 <= index < size:
                raise UnknownValueError
            offset = offset * size + index
        found.append(numbers[offset])
    return found


def _along(step: PreparingStep, position: int, axis: int, indexes: Sequence[int]) -> list[float]:
    picks: list[Sequence[int]] = list(map(range, step.shape(position)))
    picks[axis] = indexes
    return _taken(step, position, picks)


def _repeated(step: PreparingStep, position: int, result: Shape) -> list[float]:
    """An input tiled or broadcast to a shape."""
    shape = step.shape(position)
    leading = len(result) - len(shape)
    picks = [[i % size for i in range(n)] for size, n in zip(shape, result[leading:], strict=True)]
    return _taken(step, position, picks) * math.prod(result[:leading])


def _elementwise(function: Callable[..., float], arity: int = 2) -> _ValueRule:
    def rule(step: PreparingStep, result: Shape) -> Iterable[float]:
        return map(function, *[_repeated(step, position, result) for position in range(arity)])

    return rule


def _joined(step: PreparingStep, result: Shape) -> Iterable[float]:
    rows = math.prod(result[: axis_in(step.option("axis"), len(result))])
    parts = [step.numbers(position) for position in range(len(step.operator.inputs))]
    for row in range(rows):
        for part in parts:
            yield from part[row * len(part) // rows : (row + 1) * len(part) // rows]


def _parted(
    step: PreparingStep, position: int, axis: int, lengths: Sequence[int]
) -> Iterable[float]:
    ends = zip(lengths, accumulate(lengths), strict=True)
    return chain(*[_along(step, position, axis, range(end - n, end)) for n, end in ends])


def _split(step: PreparingStep, position: int, axis: int) -> Iterable[float]:
    return _parted(step, position, axis, [step.shapes[i][axis] for i in step.operator.outputs])


def _gathered(step: PreparingStep, result: Shape) -> Iterable[float]:
    if step.option("batch_dims"):
        raise UnknownValueError
    return _along(step, 0, step.option("axis"), step.integers(1))


def _reduced(function: Callable[[Sequence[float]], float]) -> _ValueRule:
    def rule(step: PreparingStep, result: Shape) -> Iterable[float]:
        axes = reduced_axes(step)
        groups = [
            [range(size)] if axis in axes else [range(i, i + 1) for i in range(size)]
            for axis, size in enumerate(step.shape(0))
        ]
        return [function(_taken(step, 0, picks)) for picks in product(*groups)]

    return rule


def _transposed(step: PreparingStep, result: Shape) -> Iterable[float]:
    shape, numbers = step.shape(0), step.numbers(0)
    strides = [math.prod(shape[axis % len(shape) + 1 :]) for axis in step.integers(1)]
    return [numbers[sum(map(operator.mul, at, strides))] for at in product(*map(range, result))]


def _shape(step: PreparingStep, result: Shape) -> Shape:
    if step.index(0) in step.unsized:
        raise UnknownValueError
    return step.shape(0)


def _divide(a: float, b: float) -> float:
    """Integers are divided toward zero."""
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (-1 if a * b < 0 else 1)


_RULES: dict[str, _ValueRule] = {
    "ADD": _elementwise(operator.add),
    "BROADCAST_ARGS": lambda s, _: broadcast(s.integers(0), s.integers(1)),
    "BROADCAST_TO TILE": lambda s, result: _repeated(s, 0, result),
    "CAST EXPAND_DIMS RESHAPE SQUEEZE": lambda s, _: s.numbers(0),
    "CEIL": _elementwise(math.ceil, 1),
    "CONCATENATION PACK": _joined,
    "DIV": _elementwise(_divide),
    "FILL": lambda s, result: s.numbers(1) * math.prod(result),
    "FLOOR": _elementwise(math.floor, 1),
    "FLOOR_DIV": _elementwise(lambda a, b: math.floor(a / b) if isinstance(a, float) else a // b),
    "FLOOR_MOD": _elementwise(operator.mod),
    "GATHER": _gathered,
    "MAXIMUM": _elementwise(max),
    "MINIMUM": _elementwise(min),
    "MUL": _elementwise(operator.mul),
    "NEG": _elementwise(operator.neg, 1),
    "RANGE": lambda s, result: [s.numbers(0)[0] + i * s.numbers(2)[0] for i in range(*result)],
    "RANK": lambda s, result: [len(_shape(s, result))],
    "REDUCE_MAX": _reduced(max),
    "REDUCE_MIN": _reduced(min),
    "REDUCE_PROD": _reduced(math.prod),
    "SHAPE": _shape,
    "SLICE": lambda s, _: _taken(s, 0, slice_selection(s).picks),
    "SPLIT": lambda s, _: _split(s, 1, s.integer(0)),
    "SPLIT_V": lambda s, _: _split(s, 0, s.integer(2)),
    "STRIDED_SLICE": lambda s, _: _taken(s, 0, strided_selection(s).picks),
    "SUB": _elementwise(operator.sub),
    "SUM": _reduced(sum),
    "TRANSPOSE": _transposed,
    "UNPACK": lambda s, _: _parted(s, 0, s.option("axis"), [1] * len(s.operator.outputs)),
}
VALUE_RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}


def _is_small(shape: Shape) -> bool:
    # A tensor of no elements can still have a huge axis.
    return math.prod(size or 1 for size in shape) <= _LARGEST_VALUE


def _has_small_plain_inputs(step: PreparingStep) -> bool:
    for index in step.operator.inputs:
        tensor = step.tensors[index]
        if (tensor.data is None and index not in step.computed) or tensor.quantization.scales:
            return False
    return all(_is_small(step.shapes[index]) for index in step.operator.inputs)


def computed_values(step: PreparingStep) -> dict[int, Numbers]:
    """The outputs of one of `VALUE_RULES` by index, if they are small and known before it runs."""
    name, outputs, options = step.operator.name, step.operator.outputs, step.operator.options
    if name not in ("RANK", "SHAPE") and not _has_small_plain_inputs(step):
        return {}
    shapes, code = [step.shapes[index] for index in outputs], NUMBER_CODES.get(step.result().type)
    activation = options.get("fused_activation_function", "NONE")
    if not code or activation != "NONE" or not all(map(_is_small, shapes)):
        return {}
    lengths = list(map(math.prod, shapes))
    layout = struct.Struct(f"<{sum(lengths)}{code}")
    # Storing the numbers rounds floats as the type does. An overflow is left for LiteRT to show.
    convert = float if code in "f?" else int
    try:
        numbers = layout.unpack(layout.pack(*map(convert, VALUE_RULES[name](step, shapes[0]))))
    except (struct.error, ArithmeticError):
        return {}
    places = zip(outputs, lengths, accumulate(lengths), strict=True)
    return {index: numbers[end - length : end] for index, length, end in places}
