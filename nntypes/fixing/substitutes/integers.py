"""Moving int32 and computing on it by way of float32, which NNAPI does far more with."""

import math
from collections.abc import Sequence

import numpy as np

from nntypes.fixing.integer_ranges import EXACT_IN_FLOAT, MOVES
from nntypes.fixing.substitutes.sketch import Sketch, substitute

_NO_RELAXING = "The app must not let NNAPI compute float32 in 16 bits."
_BASE = 2**16
# A quotient that is this much too small is never too large after three roundings.
_SHORTFALL = 1 - 2**-20
# Up to here, (n + 1/2) / d in float32 stays on the right side of every whole number.
_EXACT_DIVIDEND = 2**20

_COMPUTED = {
    **dict.fromkeys(("ADD", "SUB", "MUL"), slice(2)),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), slice(1)),
}
_CARRIED = MOVES | _COMPUTED


def _as_floats(sketch: Sketch, x: int) -> int:
    if (array := sketch.array(x)) is not None:
        return sketch.constant(array, "float32")
    return sketch.cast(x, "float32")


def _as_integers(sketch: Sketch, x: int, out: int | None = None) -> int:
    """The int32 tensor for floats that hold small whole numbers."""
    sketch.ranges.whole_floats.add(x)
    return sketch.cast(x, "int32", out)


def _carried(sketch: Sketch) -> tuple[int, ...]:
    """The inputs whose elements make up the results, if all of these are int32."""
    operator = sketch.operator
    data = operator.inputs[_CARRIED[operator.name]]
    return data if all(sketch[i].type == "int32" for i in data + operator.outputs) else ()


def _on_floats(sketch: Sketch, floats: Sequence[int]) -> list[int]:
    """Add the operator itself with floats for what it carries, and return its results."""
    operator, inputs = sketch.operator, list(sketch.operator.inputs)
    inputs[_CARRIED[operator.name]] = floats
    results = [sketch.like(index, "float32") for index in operator.outputs]
    sketch.add(operator._replace(inputs=tuple(inputs), outputs=tuple(results)))
    return results


@substitute(
    "small-integers-as-floats",
    " ".join(_CARRIED),
    needs=f"int32 that is sure to stay within {EXACT_IN_FLOAT:,}, as the indexes from an ARG_MAX "
    "and what follows from them do.",
    cost=f"A CAST before and after, unless two of them meet. {_NO_RELAXING}",
)
def SMALL_AS_FLOATS(sketch: Sketch) -> None:
    """Moves small integers, or computes on them, as floats."""
    data, outputs = _carried(sketch), sketch.operator.outputs
    if data and all(map(sketch.ranges.of, data + outputs)):
        results = _on_floats(sketch, [_as_floats(sketch, x) for x in data])
        for floats, out in zip(results, outputs, strict=True):
            _as_integers(sketch, floats, out)


def _rough_division(sketch: Sketch, x: int, divisor: int) -> tuple[int, int]:
    """A quotient that may be a little too near to 0, and the remainder that goes with it."""
    scaled = sketch.with_number("MUL", sketch.cast(x, "float32"), _SHORTFALL / divisor)
    quotient = sketch.cast(scaled, "int32")
    return quotient, sketch.op("SUB", x, sketch.with_number("MUL", quotient, divisor))


def _halves(sketch: Sketch, x: int) -> list[int]:
    if (array := sketch.array(x)) is not None:
        return [sketch.constant(half, "float32") for half in divmod(array, _BASE)]
    return [sketch.cast(half, "float32") for half in _rough_division(sketch, x, _BASE)]


@substitute(
    "integers-by-halves",
    " ".join(MOVES),
    needs="int32, and Android 11, which has integer arithmetic.",
    cost=f"Seven operators for each input, and four for each result. {_NO_RELAXING}",
)
def BY_HALVES(sketch: Sketch) -> None:
    """Splits each integer into two halves, moves those as floats, and adds them up again."""
    if data := _carried(sketch):
        halves = zip(*(_halves(sketch, x) for x in data), strict=True)
        upper, lower = (_on_floats(sketch, floats) for floats in halves)
        for high, low, out in zip(upper, lower, sketch.operator.outputs, strict=True):
            shifted = sketch.with_number("MUL", sketch.cast(high, "int32"), _BASE)
            sketch.op("ADD", shifted, sketch.cast(low, "int32"), out=out)


def _floor_of_quotient(sketch: Sketch, x: int, divisor: int, out: int | None = None) -> int:
    centered = sketch.with_number("ADD", sketch.cast(x, "float32"), 0.5)
    floor = sketch.op("FLOOR", sketch.with_number("MUL", centered, 1 / divisor))
    return _as_integers(sketch, floor, out)


@substitute(
    "integer-division-by-floats",
    "FLOOR_DIV",
    needs=f"int32, and one constant divisor from 1 to {_BASE:,}. Unless the dividend is sure to be "
    "small, Android 11.",
    cost=f"Five operators for a small dividend, and eleven for any. {_NO_RELAXING}",
)
def DIVISION(sketch: Sketch) -> None:
    """Divides integers as floats, and corrects the quotient where that is not yet exact."""
    x, divisors = sketch.source, sketch.array(sketch.operator.inputs[-1])
    is_alike = (
        sketch[x].type == "int32" and sketch[x].open_shape == sketch[sketch.result].open_shape
    )
    if not is_alike or divisors is None or not 0 < divisors.min() == divisors.max() <= _BASE:
        return
    divisor, known = int(divisors.min()), sketch.ranges.of(x)
    if known and max(map(abs, known)) <= _EXACT_DIVIDEND:
        _floor_of_quotient(sketch, x, divisor, sketch.result)
    else:
        quotient, rest = _rough_division(sketch, x, divisor)
        sketch.op("ADD", quotient, _floor_of_quotient(sketch, rest, divisor), out=sketch.result)


@substitute(
    "offsets-by-product",
    "GATHER_ND",
    needs=f"Computed int32 indexes into at most {EXACT_IN_FLOAT:,} slices, and fixed sizes.",
    cost=f"Up to seven operators. {_NO_RELAXING}",
)
def OFFSETS(sketch: Sketch) -> None:
    """Makes a GATHER of a GATHER_ND, at offsets that a FULLY_CONNECTED works out."""
    x, indexes = sketch.source, sketch.operator.inputs[-1]
    shape, index_shape = sketch[x].shape, sketch[indexes].shape
    is_fixed = None not in sketch[x].open_shape + sketch[indexes].open_shape
    if sketch[indexes].data is not None or sketch[indexes].type != "int32" or not is_fixed:
        return
    depth, count = sum(index_shape[-1:]), math.prod(index_shape[:-1])
    if not 0 < depth <= len(shape) or (slices := math.prod(shape[:depth])) > EXACT_IN_FLOAT:
        return
    strides = [[math.prod(shape[axis + 1 : depth]) for axis in range(depth)]]
    weights, bias = (sketch.constant(each, "float32") for each in (strides, np.zeros(1)))
    floats = sketch.cast(indexes, "float32")
    column = sketch.op(
        "FULLY_CONNECTED", floats, weights, bias, out=sketch.twin(floats, [count, 1])
    )
    offsets = _as_integers(sketch, sketch.reshape(column, index_shape[:-1] or [1]))
    table = sketch.reshape(x, [slices, *shape[depth:]])
    if index_shape[:-1]:
        sketch.op("GATHER", table, offsets, out=sketch.result)
    else:
        one = sketch.op("GATHER", table, offsets, out=sketch.twin(x, [1, *shape[depth:]]))
        sketch.reshape(one, shape[depth:], sketch.result)
