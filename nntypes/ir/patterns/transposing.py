"""Transposing a tensor of any rank and type, with operations that see at most four dimensions."""

import math
from collections.abc import Sequence

import numpy as np

from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, SeveralOpenSizes, fixed, ranked
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.moves import choose, reshape
from nntypes.validation.shapes.call import Size, Sizes
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import B8, F32, I32


def transpose(tape: PatternTape, x: Value, shape: Sizes, order: Sequence[int]) -> Value:
    """The elements of `x`, taken as a tensor of `shape`, with its axes put in some order.

    Up to rank 4 the result has the transposed shape. Above that it has the same elements in some
    shape of rank 4 or less, as `x` must.
    """
    if len(shape) <= USUAL_MAX_RANK:
        return _directly(tape, reshape(tape, x, shape), order)
    sizes, pending = _merged(shape, order)
    if len(sizes) <= USUAL_MAX_RANK:
        return x if len(sizes) < 2 else _directly(tape, _regrouped(tape, x, sizes), pending)
    # Bring the axis that belongs first, of those that are out of place, to its place.
    start = next(place for place, axis in enumerate(pending) if place != axis)
    moved = pending[start]
    groups = sizes[:start], sizes[start:moved], sizes[moved : moved + 1], sizes[moved + 1 :]
    x = _directly(tape, _regrouped(tape, x, tuple(map(product, groups))), (0, 2, 1, 3))
    now = [*range(start), moved, *range(start, moved), *range(moved + 1, len(sizes))]
    return transpose(tape, x, tuple(sizes[axis] for axis in now), list(map(now.index, pending)))


def _merged(shape: Sizes, order: Sequence[int]) -> tuple[Sizes, list[int]]:
    """The same move without axes of size 1, and with neighbours that stay together as one."""
    long = [axis for axis, size in enumerate(shape) if size != 1]
    runs: list[list[int]] = []
    for place in [long.index(axis) for axis in order if axis in long]:
        if runs and runs[-1][-1] + 1 == place:
            runs[-1].append(place)
        else:
            runs.append([place])
    stored = sorted(runs)
    sizes = tuple(product([shape[long[place]] for place in run]) for run in stored)
    return sizes, list(map(stored.index, runs))


def _regrouped(tape: PatternTape, x: Value, shape: Sequence[Size]) -> Value:
    # Two shapes can look alike and yet share their elements out differently among open sizes.
    if shape.count(None) > 1:
        raise SeveralOpenSizes(ranked(x), tuple(shape))
    return reshape(tape, x, shape)


def _directly(tape: PatternTape, x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    if x.type == B8:
        return tape.op("GREATER", _directly(tape, choose(tape, x, Value(F32), 1, 0), order), [0.0])
    if x.type == I32:
        shape = fixed(ranked(x))
        tape.budget.spend(4 * math.prod(shape))
        places = np.arange(math.prod(shape), dtype=np.int32).reshape(shape).transpose(order)
        return tape.op("GATHER", reshape(tape, x, [places.size]), 0, places)
    return tape.op("TRANSPOSE", x, list(order))
