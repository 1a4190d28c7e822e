"""Operators that cut a tensor or pad it."""

import itertools
from collections.abc import Mapping

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, axes_in, axis_in, maps
from nntypes.formats.onnx.operators.layout_propagation import along_axes, with_size
from nntypes.formats.onnx.operators.windows import pick
from nntypes.formats.onnx.symbolic_shapes import Dim, SymbolicDim, shape_text, static
from nntypes.formats.onnx.tensors import (
    BOOL,
    FLOAT32,
    Computed,
    Constant,
    Tensor,
    is_byte,
    scalar_of,
)
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value
from nntypes.ir.patterns.movement import strided_slice

_FAR = 2**31 - 1


def sliced(op: NodeContext, x: Tensor, cuts: Mapping[int, slice]) -> Tensor:
    """A tensor with a range, as Python means it, taken along some of its axes."""
    if isinstance(x, Constant):
        return x.with_elements(
            x.array[tuple(cuts.get(axis, slice(None)) for axis in range(len(x.shape)))]
        )
    shape, plain = list(x.shape), {}
    for axis, taken in cuts.items():
        size = x.shape[axis]
        if isinstance(size, int):
            indices = range(size)[taken]
            if indices != range(size):
                stop = indices.stop if 0 <= indices.stop < size else None
                step = indices.step if len(indices) > 1 else 1
                plain[axis] = slice(
                    indices.start, stop if len(indices) > 1 else indices.start + 1, step
                )
                shape[axis] = len(indices)
        elif (taken.start or 0, taken.stop, taken.step or 1) != (0, None, 1):
            plain[axis], shape[axis] = taken, SymbolicDim.fresh()
    if 0 in shape:
        return Constant.of(np.zeros(op.reserve(shape, 0), x.dtype))
    if x.dtype == BOOL and plain:
        return op.cast(sliced(op, op.cast(x, FLOAT32), plain), BOOL)

    def cut(value: Value, axes: list[int]) -> Value:
        return strided_slice(op.tape, value, [plain.get(axis, slice(None)) for axis in axes])

    return along_axes(op, x, {axis: shape[axis] for axis in plain}, cut)


@maps("Slice")
def _slice(op: NodeContext) -> Tensor:
    """STRIDED_SLICE, or for integers GATHER."""
    x = op.input()
    starts, ends = op.integer_list("starts", 1) or [], op.integer_list("ends", 2) or []
    axes = axes_in(op.integer_list("axes", 3) or range(len(starts)), len(x.shape))
    steps = op.integer_list("steps", 4) or [1] * len(starts)
    if 0 in steps or not len(starts) == len(ends) == len(axes) == len(steps):
        raise Malformed("it has a step of 0, or lists of different lengths")
    cuts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if isinstance(size := x.shape[axis], int):
            # Going backwards from before the start, Python takes nothing and ONNX the first.
            cuts[axis] = slice(max(start, -size), end, step)
        else:
            is_to_end = end >= _FAR if step > 0 else end <= -_FAR
            start, end, step = (max(min(number, _FAR), -_FAR) for number in (start, end, step))
            cuts[axis] = slice(start, None if is_to_end else end, step)
    return sliced(op, x, cuts)


@maps("Split")
def _split(op: NodeContext) -> list[Tensor | None]:
    """A STRIDED_SLICE for each part."""
    x, parts = op.input(), len(op.wanted)
    axis = axis_in(op.integer("axis", 0), len(x.shape))
    (size,) = static(x.shape[axis : axis + 1])
    share = -(-size // parts)
    lengths = op.integer_list("split", 1) or [
        min(share, max(size - i * share, 0)) for i in range(parts)
    ]
    if len(lengths) != parts or sum(lengths) != size or min(lengths) < 0:
        raise Malformed(
            f"it splits a size of {size} into {shape_text(lengths)} for {parts} outputs"
        )
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [
        sliced(op, x, {axis: slice(*ends)}) if op.wants(position) else None
        for position, ends in enumerate(bounds)
    ]


@maps("Pad")
def _pad(op: NodeContext) -> Tensor:
    """PAD or PAD_V2 for a constant, and GATHERs to reflect, wrap or repeat the edge."""
    x, mode = op.input(), op.string("mode", "constant", "reflect", "edge", "wrap")
    axes = axes_in(op.integer_list("axes", 3) or range(len(x.shape)), len(x.shape))
    pads = op.integer_list("pads", 1) or []
    if len(pads) != 2 * len(axes):
        raise Malformed(f"it has {len(pads)} pads for {len(axes)} axes")
    cuts, edges = {}, {}
    for axis, head, tail in zip(axes, pads, pads[len(axes) :], strict=False):
        cuts[axis] = slice(max(-head, 0), min(tail, 0) or None)
        if isinstance(size := x.shape[axis], int):
            # A negative pad that takes more than the input has goes on into the other end's.
            head, tail = head + min(size + tail, 0), tail + min(size + head, 0)
        if max(head, tail) > 0:
            edges[axis] = max(head, 0), max(tail, 0)
    x = sliced(op, x, cuts)
    if mode != "constant":
        for axis, (head, tail) in edges.items():
            x = pick(op, x, axis, _padding_indices(op, x.shape[axis], head, tail, mode))
        return x
    filler = op.optional(2) or Constant.of(op.number("value", 0.0), x.dtype)
    number = scalar_of(filler)
    if isinstance(x, Computed) and number is not None and (x.dtype.kind == "f" or is_byte(x)):
        return _padded(op, x, edges, number)
    for axis, (head, tail) in edges.items():
        ends = [
            op.apply("Expand", filler, with_size(x.shape, axis, n)) if n else None
            for n in (head, tail)
        ]
        x = op.apply("Concat", *filter(None, (ends[0], x, ends[1])), axis=axis)
    return x


def _padding_indices(op: NodeContext, extent: Dim, head: int, tail: int, mode: str) -> Array:
    """The indices of an axis that is reflected, wrapped or repeated at its ends."""
    (size,) = static([extent])
    op.reserve([head + size + tail])
    places = np.arange(-head, size + tail)
    if mode == "reflect" and size > 1:
        return size - 1 - np.abs(places % (2 * size - 2) - (size - 1))
    return places % max(size, 1) if mode == "wrap" else places.clip(0, size - 1)


def _padded(
    op: NodeContext, x: Tensor, edges: Mapping[int, tuple[int, int]], filler: float
) -> Tensor:
    def pad(value: Value, axes: list[int]) -> Value:
        table = [edges.get(axis, (0, 0)) for axis in axes]
        if filler == value.zero_point:
            return op.emit("PAD", value, table)
        return op.emit("PAD_V2", value, table, filler)

    sizes = {
        axis: n + sum(pair) if isinstance(n := x.shape[axis], int) else SymbolicDim.fresh()
        for axis, pair in edges.items()
    }
    return along_axes(op, x, sizes, pad)


@maps("Trilu")
def _triangle(op: NodeContext) -> Tensor:
    """SELECT by a constant mask."""
    x, (offset,) = op.input(), op.integer_list("k", 1) or [0]
    rows, columns = op.reserve(x.shape[-2:])
    distances = np.arange(columns) - np.arange(rows)[:, None]
    mask = distances >= offset if op.integer("upper", 1) else distances <= offset
    return op.apply("Where", mask, x, 0)
