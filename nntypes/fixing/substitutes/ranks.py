"""RESHAPEs that the delegate refuses for a rank, or that Android then rejects."""

import math

import numpy as np

from nntypes.fixing.substitutes.sketch import Sketch, substitute
from nntypes.ir.patterns.failures import USUAL_MAX_RANK

_RESHAPES = "RESHAPE SQUEEZE EXPAND_DIMS"
_MOST_INDEXES = 2**16


@substitute(
    "reshape-to-scalar",
    _RESHAPES,
    needs="Android 10, as earlier releases have no tensor of rank 0.",
    cost="A RESHAPE to [1], if the input has another shape.",
)
def TO_SCALAR(sketch: Sketch) -> None:
    """Makes a tensor of rank 0 with a STRIDED_SLICE that drops its one axis."""
    if not sketch[sketch.result].shape and None not in sketch[sketch.source].open_shape:
        bounds = [sketch.constant([number], "int32") for number in (0, 1, 1)]
        vector = sketch.reshape(sketch.source, [1])
        sketch.op("STRIDED_SLICE", vector, *bounds, out=sketch.result, shrink_axis_mask=1)


@substitute("reshape-from-scalar", _RESHAPES, needs="A number.", cost="Nothing.")
def FROM_SCALAR(sketch: Sketch) -> None:
    """Gives axes to a tensor of rank 0 by adding a zero that has them, which any release takes."""
    x, shape = sketch[sketch.source], sketch[sketch.result].open_shape
    if not x.shape and set(shape) == {1} and x.type in ("float32", "int32", "uint8", "int8"):
        # Only the negative zero leaves every float as it is.
        element = -0.0 if x.type == "float32" else x.quantization.zero_point % 256
        zero = sketch.constant(
            np.full([1] * len(shape), element).astype(x.type), x.type, x.quantization
        )
        sketch.op("ADD", sketch.source, zero, out=sketch.result)


@substitute(
    "reshape-to-gather",
    _RESHAPES,
    needs="A result above rank 4 or of int32, and at most one open size.",
    cost="A RESHAPE, and a constant with an index for each slice of the added axes.",
)
def TO_GATHER(sketch: Sketch) -> None:
    """Splits an axis with a GATHER whose indexes have several, as GATHER takes any rank."""
    x, shape = sketch[sketch.source], sketch[sketch.result].open_shape
    rank = len(x.shape) if x.type == "int32" else USUAL_MAX_RANK
    added = len(shape) - rank
    if added < 1 or shape.count(None) > 1:
        return
    ways = []
    for axis in range(rank):
        split = [size for size in shape[axis : axis + added + 1] if size]
        if len(split) > added and (count := math.prod(split)) <= _MOST_INDEXES:
            merged = (*shape[:axis], count, *shape[axis + added + 1 :])
            # Best of all needs no RESHAPE. Next best moves the fewest and longest slices.
            slices = math.prod(size or 1 for size in merged[: axis + 1])
            ways.append((merged != x.open_shape, slices, axis, merged, split))
    if ways:
        *_, axis, merged, split = min(ways, key=lambda way: way[:2])
        indexes = sketch.constant(np.arange(math.prod(split)).reshape(split), "int32")
        flat = sketch.reshape(sketch.source, merged)
        sketch.op("GATHER", flat, indexes, out=sketch.result, axis=axis)


@substitute(
    "lift-scalar-operands",
    "MAXIMUM MINIMUM",
    needs="An operand of rank 0.",
    cost="A RESHAPE of each such operand, and of such a result.",
)
def LIFT_OPERANDS(sketch: Sketch) -> None:
    """Gives each operand of rank 0 the shape [1]."""
    inputs, result = sketch.operator.inputs, sketch.result
    if not all(sketch[x].shape for x in inputs):
        lifted = [x if sketch[x].shape else sketch.reshape(x, [1]) for x in inputs]
        out = result if sketch[result].shape else sketch.twin(result, [1])
        if sketch.op(sketch.operator.name, *lifted, out=out) != result:
            sketch.reshape(out, (), result)
