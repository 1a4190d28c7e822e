"""Operators that reshape, reorder, repeat or join tensors."""

import numpy as np

from nntypes.formats.onnx.frames import Frame, batches, reshaped, transposed, with_rank, with_size
from nntypes.formats.onnx.open_sizes import (
    Extent,
    Open,
    as_sizes,
    broadcast_extents,
    is_fixed,
    quotient,
    spelt,
    volume,
)
from nntypes.formats.onnx.operators.slicing import sliced
from nntypes.formats.onnx.operators.windows import NHWC, from_nhwc
from nntypes.formats.onnx.step import Malformed, Step, axes_in, axis_in, maps
from nntypes.formats.onnx.tensors import BOOL, FLOAT32, Known, Operand, View, is_byte
from nntypes.ir.patterns.failures import fixed
from nntypes.ir.patterns.moves import broadcast
from nntypes.ir.patterns.pieces import concatenate


@maps("Identity")
def _identity(op: Step) -> Operand:
    """Nothing."""
    return op.input()


@maps("Reshape")
def _reshape(op: Step) -> Operand:
    """A RESHAPE where the next operation needs one, at rank 4 or less."""
    x, given = op.input(), op.extents(1, "sizes")
    shape = list(given)
    if not op.integer("allowzero", 0):
        shape = [x.shape[i] if n == 0 and i < len(x.shape) else n for i, n in enumerate(given)]
    total = volume(x.shape)
    free = [axis for axis, size in enumerate(shape) if size == -1]
    if not free and volume(shape) != total:
        # An open size that came of a sum must be whatever is left.
        free = [axis for axis, size in enumerate(shape) if isinstance(size, Open)]
    if len(free) == 1:
        rest = quotient(total, volume(with_size(tuple(shape), free[0])))
        shape[free[0]] = Open.new() if rest is None and isinstance(total, Open) else rest or 0
    is_negative = any(isinstance(size, int) and size < 0 for size in shape)
    if is_negative or (volume(shape) != total and not isinstance(total, Open)):
        raise Malformed(f"{spelt(x.shape)} can't be reshaped to {spelt(given)}")
    return reshaped(op, x, shape)


@maps("Flatten")
def _flatten(op: Step) -> Operand:
    """As Reshape. The weights of a Gemm after it are reordered in place of the elements."""
    x, axis = op.input(), op.integer("axis", 1)
    axis = axis if axis == len(x.shape) else axis_in(axis, len(x.shape))
    return reshaped(op, x, (volume(x.shape[:axis]), volume(x.shape[axis:])))


@maps("Squeeze")
def _squeeze(op: Step) -> Operand:
    """As Reshape."""
    x = op.input()
    axes = axes_in(op.listed("axes", 1) or [], len(x.shape))
    axes = axes or [axis for axis, size in enumerate(fixed(as_sizes(x.shape))) if size == 1]
    if set(fixed(as_sizes(x.shape[axis] for axis in axes))) - {1}:
        raise Malformed(f"it drops an axis of {spelt(x.shape)} whose size is not 1")
    return reshaped(op, x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@maps("Unsqueeze")
def _unsqueeze(op: Step) -> Operand:
    """As Reshape."""
    x, listed = op.input(), op.listed("axes", 1) or []
    rank, sizes = len(x.shape) + len(listed), iter(x.shape)
    axes = set(axes_in(listed, rank))
    return reshaped(op, x, [1 if axis in axes else next(sizes) for axis in range(rank)])


@maps("Transpose")
def _transpose(op: Step) -> Operand:
    """A TRANSPOSE where the next operation needs one, at rank 4 or less."""
    rank = len(op.input().shape)
    return transposed(op, op.input(), axes_in(op.integers("perm", range(rank)[::-1]), rank))


@maps("Expand")
def _expand(op: Step) -> Operand:
    """TILE, or for a constant a larger one. To an input's open size, MAXIMUM or ADD."""
    x, target = op.input(), op.extents(1, "sizes")
    shape = broadcast_extents([x.shape, target])
    if shape is None:
        raise Malformed(f"{spelt(x.shape)} does not broadcast to {spelt(target)}")
    x = with_rank(op, x, len(shape))
    if x.shape == shape:
        return x
    for axis, size in enumerate(shape):
        if isinstance(size, Open) and x.shape[axis] == 1 and size in op.shop.carriers:
            return _along_open_axis(
                op, op.apply("Expand", x, with_size(shape, axis, 1)), axis, size
            )
    if isinstance(x, Known):
        return x.moved(np.broadcast_to(x.array, op.reserve(shape, 0)))
    grown = [axis for axis, size in enumerate(x.shape) if size != shape[axis]]
    fixed(as_sizes(shape[axis] * x.shape[axis] for axis in grown))
    for axes in batches(grown, len(shape)):
        frame = Frame.around([x], axes)
        after = tuple(shape[axis] if axis in axes else n for axis, n in enumerate(x.shape))
        result = broadcast(op.tape, frame.load(op, x), as_sizes(frame.sizes(after)))
        x = frame.view(op, result, after, x.dtype)
    return x


def _along_open_axis(op: Step, x: Operand, axis: int, size: Open) -> Operand:
    """A tensor repeated to an open size, against zeros that are made of an input of that size."""
    carrier, along = op.shop.carriers[size]
    firsts = {other: slice(1) for other in range(len(carrier.shape)) if other != along}
    line = op.cast(sliced(op, op.shop.computable(carrier), firsts), FLOAT32)
    line = reshaped(op, line, with_size((1,) * len(x.shape), axis, size))
    zeros = op.apply("Mul", op.apply("Clip", line, -1, 1), 0)
    if x.dtype == BOOL:
        return op.apply("Or", x, op.cast(zeros, BOOL))
    if x.dtype.kind == "f":
        # The larger of it and minus infinity, since ADD would stop short of a mask's infinities.
        return op.apply("Max", op.cast(op.apply("Log", zeros), x.dtype), x)
    return op.apply("Add", x, op.cast(zeros, x.dtype))


@maps("Tile")
def _tile(op: Step) -> Operand:
    """TILE."""
    x, repeats = op.input(), op.listed("repeats", 1) or []
    if len(repeats) != len(x.shape) or min(repeats, default=1) < 0:
        raise Malformed(f"it repeats {spelt(x.shape)} by {spelt(repeats)}")
    if isinstance(x, Known):
        op.reserve([size * times for size, times in zip(x.shape, repeats, strict=True)])
        return x.moved(np.tile(x.array, repeats))
    if x.dtype == BOOL:
        return op.cast(op.apply("Tile", op.cast(x, FLOAT32), repeats), BOOL)
    for axes in batches([axis for axis, times in enumerate(repeats) if times != 1], len(repeats)):
        frame = Frame.around([x], axes)
        times = tuple(repeats[axis] if axis in axes else 1 for axis in range(len(repeats)))
        result = op.emit("TILE", frame.load(op, x), list(fixed(as_sizes(frame.sizes(times)))))
        shape = tuple(size * n for size, n in zip(x.shape, times, strict=True))
        x = frame.view(op, result, shape, x.dtype)
    return x


@maps("Concat")
def _concatenate(op: Step) -> Operand:
    """CONCATENATION, or for integers a sum of GATHERs."""
    parts = op.all_inputs()
    parts = [part for part in parts if 0 not in part.shape] or parts
    first, axis = parts[0], axis_in(op.integer("axis"), len(parts[0].shape))
    if len({len(part.shape) for part in parts}) > 1:
        raise Malformed("its inputs differ in rank")
    if len(parts) == 1:
        return first
    lengths = [part.shape[axis] for part in parts]
    length: Extent = sum(fixed(as_sizes(lengths))) if is_fixed(lengths) else Open.new()
    shape = with_size(_agreed(parts, axis), axis, length)
    views = [part for part in parts if isinstance(part, View)]
    if not views:
        op.reserve(shape, first.dtype.itemsize)
        arrays = [part.array for part in parts if isinstance(part, Known)]
        return Known.of(np.concatenate(arrays, axis), first.dtype)
    if first.dtype == BOOL:
        joined = op.apply("Concat", *[op.cast(part, FLOAT32) for part in parts], axis=axis)
        return op.cast(joined, BOOL)
    frame = Frame.around(parts, [axis])
    values = [frame.load(op, part) for part in parts]
    if is_byte(first):
        values = [op.shop.relabelled(value, views[0].value) for value in values]
    return frame.view(op, concatenate(op.tape, values, frame.axis(axis)), shape, first.dtype)


def _agreed(parts: list[Operand], axis: int) -> tuple[Extent, ...]:
    """The sizes that the parts must share, fixed where any part has them fixed."""
    shape: list[Extent] = []
    for other, sizes in enumerate(zip(*[part.shape for part in parts], strict=True)):
        known = {size for size in sizes if isinstance(size, int)}
        if len(known) > 1 and other != axis:
            raise Malformed(f"its inputs differ in size along axis {other}")
        shape.append(min(known, default=sizes[0]))
    return tuple(shape)


@maps("DepthToSpace SpaceToDepth")
def _move_depth(op: Step) -> Operand:
    """DEPTH_TO_SPACE or SPACE_TO_DEPTH, with the channels reordered for the mode CRD."""
    x, block = op.input(), op.integer("blocksize")
    if len(x.shape) != 4 or block < 1:
        raise Malformed(f"it moves blocks of {block} in {spelt(x.shape)}")
    is_by_channel = op.word("mode", "DCR", "CRD") == "CRD"

    def swapped(image: Operand, is_block_first: bool) -> Operand:
        (channels,) = fixed(as_sizes(image.shape[1:2]))
        pair = [block**2, channels // block**2][:: 1 if is_block_first else -1]
        split = op.apply("Reshape", image, with_size(image.shape, 1, *pair))
        return reshaped(op, transposed(op, split, (0, 2, 1, 3, 4)), image.shape)

    if op.name == "DepthToSpace":
        image = op.shop.place(swapped(x, False) if is_by_channel else x, NHWC)
        return from_nhwc(op, op.emit("DEPTH_TO_SPACE", image, block), x)
    result = from_nhwc(op, op.emit("SPACE_TO_DEPTH", op.shop.place(x, NHWC), block), x)
    return swapped(result, True) if is_by_channel else result
