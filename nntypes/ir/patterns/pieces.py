"""Joining tensors and cutting ranges out of them, for int32 too."""

from collections.abc import Sequence

import numpy as np

from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import NoElements, ShapeMismatch, fixed, ranked
from nntypes.ir.patterns.formulas import total
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.merging import Shaped, around, shaped
from nntypes.ir.patterns.moves import is_classic, reshape
from nntypes.validation.signatures.shorthand import I32

Cut = slice | int
"""What is taken along one axis, as in Python: a range, or one index, which drops the axis."""


def concatenate(
    tape: PatternTape, parts: Sequence[Value], axis: int, like: Value | None = None
) -> Value:
    """CONCATENATION, or for int32, which it doesn't take, a sum of the parts spread out.

    The result has the type and quantization of `like`, or else of the first part.
    """
    like = like or parts[0]
    if like.type != I32:
        return tape.op("CONCATENATION", parts, axis, out=like.like())
    shapes = [ranked(part) for part in parts]
    if len({len(shape) for shape in shapes}) > 1:
        raise ShapeMismatch("its inputs differ in rank")
    lengths = fixed([shape[axis] for shape in shapes])
    tape.budget.spend(16 * sum(lengths) * len(parts))
    places = np.arange(sum(lengths))
    trailing = (1,) * (len(shapes[0]) - axis - 1)
    terms = []
    for part, length in zip(parts, lengths, strict=True):
        indices = np.clip(places, 0, length - 1)
        mask = (indices == places).reshape(-1, *trailing).astype(np.int32)
        terms.append(tape.op("MUL", tape.op("GATHER", part, axis, indices), mask))
        places = places - length
    return total(tape, terms)


def cut(tape: PatternTape, x: Value, cuts: Sequence[Cut]) -> Value:
    """`x` with a cut along each of its axes."""
    shape = ranked(x)
    ranges = [c if isinstance(c, slice) else slice(c, c + 1 or None) for c in cuts]
    dropped = [axis for axis, c in enumerate(cuts) if not isinstance(c, slice)]
    if any(n is not None and not range(n)[r] for n, r in zip(shape, ranges, strict=True)):
        raise NoElements
    if is_classic(x):
        return tape.op(
            "STRIDED_SLICE",
            x,
            [r.start or 0 for r in ranges],
            [r.stop or 0 for r in ranges],
            [r.step or 1 for r in ranges],
            sum(1 << axis for axis, r in enumerate(ranges) if r.start is None),
            sum(1 << axis for axis, r in enumerate(ranges) if r.stop is None),
            sum(1 << axis for axis in dropped),
        )
    for axis, taken in enumerate(ranges):
        if (taken.start or 0, taken.stop, taken.step or 1) != (0, None, 1):
            (length,) = fixed(shape[axis : axis + 1])
            indices = range(length)[taken]
            if indices != range(length):
                tape.budget.spend(8 * len(indices))
                x = tape.op("GATHER", x, axis, np.arange(indices.start, indices.stop, indices.step))
    return reshape(tape, x, [n for axis, n in enumerate(ranked(x)) if axis not in dropped])


def cut_at_any_rank(tape: PatternTape, x: Shaped, cuts: Sequence[Cut]) -> Shaped:
    """As `cut`, for a tensor whose axes can be merged."""
    shape, value = list(fixed(x.shape)), x.value
    for axis, taken in enumerate(cuts):
        span = taken if isinstance(taken, slice) else slice(taken, taken + 1 or None)
        if range(shape[axis])[span] != range(shape[axis]):
            rows = around(tape, Shaped(value, tuple(shape)), axis)
            value = cut(tape, rows, [slice(None), span, slice(None)])
            shape[axis] = len(range(shape[axis])[span])
    left = [size for size, taken in zip(shape, cuts, strict=True) if isinstance(taken, slice)]
    return shaped(tape, value, left)
