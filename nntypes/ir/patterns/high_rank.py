"""Working at rank 4 or less on tensors of a higher rank, by merging neighbouring axes.

RESHAPE can give a tensor more than 4 dimensions, but no operation can take them away again. So
such a tensor is held as a `Shaped`: a value of a low rank, beside the shape that it stands for.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from nntypes._plumbing.wording import sizes
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, NoElements, ShapeMismatch, fixed
from nntypes.ir.patterns.movement import AxisSlice, broadcast, reshape, strided_slice
from nntypes.ir.patterns.tape import PatternTape
from nntypes.validation.shapes import sizes as shape_arithmetic
from nntypes.validation.shapes.call import ShapeError, Size, Sizes


class Shaped(NamedTuple):
    """A tensor of `shape`, whose elements `value` holds in the same order. () is rank 0."""

    value: Value
    shape: Sizes

    @property
    def can_merge(self) -> bool:
        """Whether its shape is static and its value can be reshaped, as the functions here need."""
        value = self.value
        if None in self.shape or value.shape is None or value.channel_quant is not None:
            return False
        return len(value.shape) <= USUAL_MAX_RANK or value.is_constant


def shaped(tape: PatternTape, x: Value, shape: Sequence[Size]) -> Shaped:
    """`x` with another shape. Above rank 4, no RESHAPE is added unless a later merge needs it."""
    result = Shaped(x, tuple(shape))
    if len(shape) <= USUAL_MAX_RANK or not result.can_merge:
        return Shaped(reshape(tape, x, shape), result.shape)
    if None in (x.shape or ()):
        return Shaped(reshape(tape, x, [math.prod(fixed(shape))]), result.shape)
    if math.prod(fixed(shape)) != math.prod(fixed(x.shape or ())):
        raise ShapeMismatch(f"it can't reshape {sizes(x.shape or ())} to {sizes(shape)}")
    return result


def common_shape(shapes: Sequence[Sizes]) -> Sizes:
    """The shape that several broadcast to."""
    result = shapes[0]
    for shape in shapes[1:]:
        try:
            result = shape_arithmetic.broadcast(result, shape, "") or ()
        except ShapeError:
            raise ShapeMismatch(f"{sizes(shape)} does not broadcast with {sizes(result)}") from None
    return result


def runs_of(shape: Sequence[int], kinds: Sequence[object]) -> list[list[int]]:
    """The axes that can be merged: runs of one kind, leaving out the axes of size 1."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    return [list(run) for _, run in groupby(axes, lambda axis: kinds[axis])]


def merged(shape: Sequence[int], runs: Sequence[Sequence[int]]) -> list[int]:
    """The size of each run of axes."""
    return [math.prod(shape[axis] for axis in run) for run in runs]


def _padded(x: Shaped, rank: int) -> tuple[int, ...]:
    return (1,) * (rank - len(x.shape)) + fixed(x.shape)


def aligned(tape: PatternTape, operands: Sequence[Shaped]) -> list[Value]:
    """Values of rank 4 or less that broadcast with one another as the operands do."""
    shape = fixed(common_shape([x.shape for x in operands]))
    operands = list(operands)
    # Axes merge where the same operands repeat. If too many are left, repeat one operand in full.
    pending = sorted(range(len(operands)), key=lambda i: math.prod(fixed(operands[i].shape)))
    while True:
        padded = [_padded(x, len(shape)) for x in operands]
        runs = runs_of(shape, [[size == 1 for size in axis] for axis in zip(*padded, strict=True)])
        if len(runs) <= USUAL_MAX_RANK:
            pairs = zip(operands, padded, strict=True)
            return [reshape(tape, x.value, merged(own, runs)) for x, own in pairs]
        largest = pending.pop()
        operands[largest] = repeated(tape, operands[largest], shape)


def repeated(tape: PatternTape, x: Shaped, shape: Sequence[int]) -> Shaped:
    """`x` repeated to fill a shape of any rank that it broadcasts to."""
    if 0 in shape:
        raise NoElements
    if common_shape([x.shape, tuple(shape)]) != tuple(shape):
        raise ShapeMismatch(f"{sizes(x.shape)} does not broadcast to {sizes(shape)}")
    own, value = _padded(x, len(shape)), x.value
    runs = runs_of(shape, [size == 1 for size in own])
    now, wanted = merged(own, runs), merged(shape, runs)
    while now != wanted:
        # Fill in the last runs. Those before them count as one, and wait for the next round.
        split = 0 if len(now) <= USUAL_MAX_RANK else len(now) - USUAL_MAX_RANK + 1
        head = [math.prod(now[:split])] if split else []
        value = reshape(tape, value, head + now[split:])
        value = broadcast(tape, value, tuple(head + wanted[split:]))
        done = math.prod(wanted[split:])
        now, wanted = [*now[:split], done], [*wanted[:split], done]
    return shaped(tape, value, shape)


def around(tape: PatternTape, x: Shaped, axis: int) -> Value:
    """`x` at rank 3: all that comes before one axis, that axis, and all that comes after."""
    shape = fixed(x.shape)
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return reshape(tape, x.value, (before, shape[axis], after))


def strided_slice_at_any_rank(tape: PatternTape, x: Shaped, slices: Sequence[AxisSlice]) -> Shaped:
    """As `strided_slice`, for a tensor whose axes can be merged."""
    shape, value = list(fixed(x.shape)), x.value
    for axis, taken in enumerate(slices):
        span = taken if isinstance(taken, slice) else slice(taken, taken + 1 or None)
        if range(shape[axis])[span] != range(shape[axis]):
            rows = around(tape, Shaped(value, tuple(shape)), axis)
            value = strided_slice(tape, rows, [slice(None), span, slice(None)])
            shape[axis] = len(range(shape[axis])[span])
    left = [size for size, taken in zip(shape, slices, strict=True) if isinstance(taken, slice)]
    return shaped(tape, value, left)
