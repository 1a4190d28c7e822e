"""Operators on truth values, few of which the delegate takes."""

import numpy as np

from nntypes.fixing.integer_ranges import MOVES
from nntypes.fixing.substitutes.sketch import Sketch, substitute
from nntypes.formats.tflite.format.records import Quantization

# LiteRT's 8-bit comparisons need a scale below 1.
_HALVES, _TRUE = Quantization((0.5,), (0,)), 2
_MOST_ELEMENTS = 2**20


def _as_bytes(sketch: Sketch, x: int) -> int:
    if (array := sketch.array(x)) is not None:
        return sketch.constant((array != 0) * _TRUE, "uint8", _HALVES)
    if not (shape := sketch[x].shape):
        # SELECT's constants can't have rank 0.
        x = sketch.op("NOT_EQUAL", x, sketch.constant([False], "bool"), out=sketch.twin(x, [1]))
    choices = [sketch.constant(np.full(shape or 1, n), "uint8", _HALVES) for n in (_TRUE, 0)]
    chosen = sketch.op("SELECT", x, *choices, out=sketch.like(x, "uint8", _HALVES))
    return chosen if shape else sketch.reshape(chosen, shape)


@substitute(
    "truth-values-as-bytes",
    " ".join(MOVES),
    needs=f"Computed inputs of fixed sizes, and of at most {_MOST_ELEMENTS:,} elements.",
    cost="For each input a SELECT between constants of its size, and for each result a GREATER.",
)
def AS_BYTES(sketch: Sketch) -> None:
    """Moves truth values as uint8."""
    operator, inputs = sketch.operator, list(sketch.operator.inputs)
    data = [sketch[index] for index in inputs[MOVES[operator.name]]]
    if all(
        t.type == "bool" and None not in t.open_shape and t.size <= _MOST_ELEMENTS for t in data
    ):
        inputs[MOVES[operator.name]] = [_as_bytes(sketch, x) for x in inputs[MOVES[operator.name]]]
        results = [sketch.like(index, "uint8", _HALVES) for index in operator.outputs]
        sketch.add(operator._replace(inputs=tuple(inputs), outputs=tuple(results)))
        for moved, out in zip(results, operator.outputs, strict=True):
            sketch.with_number("GREATER", moved, 0, out)


@substitute("all-to-any", "REDUCE_ALL", needs="Nothing.", cost="Two LOGICAL_NOTs.")
def ALL_TO_ANY(sketch: Sketch) -> None:
    """Asks whether any element is false."""
    opposite, options = sketch.op("LOGICAL_NOT", sketch.source), sketch.operator.options
    axes, found = sketch.operator.inputs[1:], sketch.twin(sketch.result)
    sketch.op("REDUCE_ANY", opposite, *axes, out=found, keep_dims=options["keep_dims"])
    sketch.op("LOGICAL_NOT", found, out=sketch.result)


@substitute(
    "constant-choice",
    "SELECT SELECT_V2",
    needs="A constant condition that is the same throughout, and at most one open size.",
    cost="Nothing.",
)
def CONSTANT_CHOICE(sketch: Sketch) -> None:
    """Copies the input that a SELECT always picks."""
    condition, inputs = sketch.array(sketch.source), sketch.operator.inputs
    if condition is not None and len(inputs) == 3 and (condition.all() or not condition.any()):
        chosen, shape = inputs[1 if condition.all() else 2], sketch[sketch.result].open_shape
        # Another input could broadcast an open size of 1 to a larger one.
        shapes = {sketch[i].open_shape for i in inputs if None in sketch[i].open_shape}
        if shapes | {sketch[chosen].open_shape} == {shape} and shape.count(None) < 2:
            sketch.reshape(chosen, shape, sketch.result)
