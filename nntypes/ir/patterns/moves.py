"""Copying, reshaping and broadcasting a tensor of any type."""

import math
from collections.abc import Sequence

from nntypes._plumbing.wording import sizes
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import (
    USUAL_MAX_RANK,
    SeveralOpenSizes,
    ShapeMismatch,
    fixed,
    ranked,
)
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.literals import full, twin
from nntypes.ir.tape import Tape
from nntypes.validation.shapes.call import Size, Sizes
from nntypes.validation.signatures.shorthand import B8, F32, REAL


def is_classic(value: Value) -> bool:
    """Whether the operations of 1.0 and 1.1 that move elements take this type and rank."""
    return value.type in REAL.allowed and len(value.shape or ()) <= USUAL_MAX_RANK


def copy(tape: Tape, x: Value, out: Value | None = None) -> Value:
    """Copy the tensor `x` with one operation, into `out` or else into a new value."""
    out = out or x.like()
    if x.type == B8:
        return tape.op("LOGICAL_OR", x, x, out=out)
    if not (x.shape and is_classic(x)):
        return tape.op("CAST", x, out=out)
    if x.shape.count(None) > 1:
        return tape.op("CONCATENATION", [x], 0, out=out)
    return tape.op("RESHAPE", x, [size or -1 for size in x.shape], out=out)


def reshape(tape: PatternTape, x: Value, shape: Sequence[Size], out: Value | None = None) -> Value:
    """`x` in another shape, where () stands for [1]. The result is `out` if that is given.

    Otherwise it takes no operation if `x` has the shape or is a constant. One size may be unknown,
    or several if only axes of size 1 come and go.
    """
    shape = tuple(shape) or (1,)
    if shape.count(None) > 1 or shape == x.shape:
        result = x if shape == x.shape else _with_unit_axes(tape, x, shape)
        return copy(tape, result, out) if out else result
    is_view = out is None and x.is_constant and x.region is None and x.channel_quant is None
    if is_view and None not in shape and math.prod(fixed(shape)) == math.prod(fixed(ranked(x))):
        view = twin(x)
        view.shape = shape
        return view
    if x.type == B8:
        moved = reshape(tape, choose(tape, x, Value(F32), 1, 0), shape)
        return tape.op("GREATER", moved, [0.0], out=out)
    return tape.op("RESHAPE", x, [size or -1 for size in shape], out=out or x.like(shape))


def _with_unit_axes(tape: PatternTape, x: Value, shape: Sizes) -> Value:
    """Reach a shape with several open sizes, which RESHAPE can't, by adding or dropping ones."""
    before = ranked(x)
    if [size for size in before if size != 1] != [size for size in shape if size != 1]:
        raise SeveralOpenSizes(before, shape)
    if ones := [axis for axis, size in enumerate(before) if size == 1]:
        x = tape.op("SQUEEZE", x, ones)
    for axis, size in enumerate(shape):
        if size == 1:
            x = tape.op("EXPAND_DIMS", x, axis)
    return x


def choose(tape: PatternTape, condition: Value, like: Value, on: float, off: float) -> Value:
    """One of two stored elements of `like`'s type for each element of a bool tensor."""
    shape = fixed(ranked(condition))
    return tape.op("SELECT", condition, full(tape, like, shape, on), full(tape, like, shape, off))


def broadcast(tape: PatternTape, x: Value, shape: Sizes) -> Value:
    """`x` repeated to fill a shape that it broadcasts to."""
    before, shape = ranked(x), shape or (1,)
    if before == shape:
        return x
    if x.type == B8:
        return tape.op("LOGICAL_OR", x, full(tape, x, fixed(shape), False))
    padded = (1,) * (len(shape) - len(before)) + before
    if len(padded) != len(shape) or any(
        a not in (1, b) for a, b in zip(padded, shape, strict=True)
    ):
        raise ShapeMismatch(f"{sizes(fixed(before))} does not broadcast to {sizes(fixed(shape))}")
    repeats = fixed([1 if a == b else b for a, b in zip(padded, shape, strict=True)])
    x = reshape(tape, x, padded)
    return tape.op("TILE", x, repeats) if set(repeats) != {1} else x
