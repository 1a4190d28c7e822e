"""Operators that reshape, reorder, repeat or join tensors."""

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, axes_in, axis_in, maps
from nntypes.formats.onnx.operators.layout_propagation import (
    AxisMap,
    along_axes,
    reshaped,
    transposed,
    with_rank,
    with_size,
)
from nntypes.formats.onnx.operators.slicing import sliced
from nntypes.formats.onnx.operators.windows import NHWC, from_nhwc
from nntypes.formats.onnx.symbolic_shapes import (
    Dim,
    SymbolicDim,
    as_dims,
    as_sizes,
    broadcast_shapes,
    is_static,
    quotient,
    shape_text,
    static,
    volume,
)
from nntypes.formats.onnx.tensors import BOOL, FLOAT32, Computed, Constant, Tensor, is_byte
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import ranked
from nntypes.ir.patterns.movement import broadcast, concatenate


@maps("Identity")
def _identity(op: NodeContext) -> Tensor:
    """Nothing."""
    return op.input()


@maps("Reshape")
def _reshape(op: NodeContext) -> Tensor:
    """A RESHAPE where the next operation needs one, at rank 4 or less."""
    x, given = op.input(), op.dims(1, "sizes")
    shape = list(given)
    if not op.integer("allowzero", 0):
        shape = [x.shape[i] if n == 0 and i < len(x.shape) else n for i, n in enumerate(given)]
    total = volume(x.shape)
    free = [axis for axis, size in enumerate(shape) if size == -1]
    if not free and volume(shape) != total:
        # A symbolic dimension that came from a sum is inferred, as -1 would be.
        free = [axis for axis, size in enumerate(shape) if isinstance(size, SymbolicDim)]
    if len(free) == 1:
        rest = quotient(total, volume(with_size(tuple(shape), free[0])))
        shape[free[0]] = (
            SymbolicDim.fresh() if rest is None and isinstance(total, SymbolicDim) else rest or 0
        )
    is_negative = any(isinstance(size, int) and size < 0 for size in shape)
    if is_negative or (volume(shape) != total and not isinstance(total, SymbolicDim)):
        raise Malformed(f"{shape_text(x.shape)} can't be reshaped to {shape_text(given)}")
    return reshaped(op, x, shape)


@maps("Flatten")
def _flatten(op: NodeContext) -> Tensor:
    """As Reshape. The weights of a Gemm after it are reordered in place of the elements."""
    x, axis = op.input(), op.integer("axis", 1)
    axis = axis if axis == len(x.shape) else axis_in(axis, len(x.shape))
    return reshaped(op, x, (volume(x.shape[:axis]), volume(x.shape[axis:])))


@maps("Squeeze")
def _squeeze(op: NodeContext) -> Tensor:
    """As Reshape."""
    x = op.input()
    axes = axes_in(op.integer_list("axes", 1) or [], len(x.shape))
    axes = axes or [axis for axis, size in enumerate(static(x.shape)) if size == 1]
    if set(static(x.shape[axis] for axis in axes)) - {1}:
        raise Malformed(f"it drops an axis of {shape_text(x.shape)} whose size is not 1")
    return reshaped(op, x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@maps("Unsqueeze")
def _unsqueeze(op: NodeContext) -> Tensor:
    """As Reshape."""
    x, listed = op.input(), op.integer_list("axes", 1) or []
    rank, sizes = len(x.shape) + len(listed), iter(x.shape)
    axes = set(axes_in(listed, rank))
    return reshaped(op, x, [1 if axis in axes else next(sizes) for axis in range(rank)])


@maps("Transpose")
def _transpose(op: NodeContext) -> Tensor:
    """A TRANSPOSE where the next operation needs one, at rank 4 or less."""
    rank = len(op.input().shape)
    return transposed(op, op.input(), axes_in(op.integers("perm", range(rank)[::-1]), rank))


@maps("Expand")
def _expand(op: NodeContext) -> Tensor:
    """TILE, or for a constant a larger one. To an input's dynamic dimension, MAXIMUM or ADD."""
    x, target = op.input(), op.dims(1, "sizes")
    shape = broadcast_shapes([x.shape, target])
    if shape is None:
        raise Malformed(f"{shape_text(x.shape)} does not broadcast to {shape_text(target)}")
    x = with_rank(op, x, len(shape))
    if x.shape == shape:
        return x
    for axis, size in enumerate(shape):
        if isinstance(size, SymbolicDim) and x.shape[axis] == 1 and size in op.context.dim_sources:
            return _expand_dynamic_axis(
                op, op.apply("Expand", x, with_size(shape, axis, 1)), axis, size
            )
    if isinstance(x, Constant):
        return x.with_elements(np.broadcast_to(x.array, op.reserve(shape, 0)))
    grown = {axis: size for axis, size in enumerate(shape) if size != x.shape[axis]}
    static(size * x.shape[axis] for axis, size in grown.items())

    def grow(value: Value, axes: list[int]) -> Value:
        sizes = as_sizes(map(grown.get, axes, as_dims(ranked(value))))
        return broadcast(op.tape, value, sizes)

    return along_axes(op, x, grown, grow)


def _expand_dynamic_axis(op: NodeContext, x: Tensor, axis: int, size: SymbolicDim) -> Tensor:
    """Broadcast to a dynamic dimension, against zeros that are made of an input that has it."""
    source, along = op.context.dim_sources[size]
    firsts = {other: slice(1) for other in range(len(source.shape)) if other != along}
    line = op.cast(sliced(op, op.context.without_float16(source), firsts), FLOAT32)
    line = reshaped(op, line, with_size((1,) * len(x.shape), axis, size))
    zeros = op.apply("Mul", op.apply("Clip", line, -1, 1), 0)
    if x.dtype == BOOL:
        return op.apply("Or", x, op.cast(zeros, BOOL))
    if x.dtype.kind == "f":
        # The larger of it and minus infinity, since ADD would stop short of a mask's infinities.
        return op.apply("Max", op.cast(op.apply("Log", zeros), x.dtype), x)
    return op.apply("Add", x, op.cast(zeros, x.dtype))


@maps("Tile")
def _tile(op: NodeContext) -> Tensor:
    """TILE."""
    x, repeats = op.input(), op.integer_list("repeats", 1) or []
    if len(repeats) != len(x.shape) or min(repeats, default=1) < 0:
        raise Malformed(f"it repeats {shape_text(x.shape)} by {shape_text(repeats)}")
    if isinstance(x, Constant):
        op.reserve([size * times for size, times in zip(x.shape, repeats, strict=True)])
        return x.with_elements(np.tile(x.array, repeats))
    if x.dtype == BOOL:
        return op.cast(op.apply("Tile", op.cast(x, FLOAT32), repeats), BOOL)
    sizes = {axis: x.shape[axis] * times for axis, times in enumerate(repeats) if times != 1}

    def tile(value: Value, axes: list[int]) -> Value:
        return op.emit("TILE", value, [repeats[axis] if axis in sizes else 1 for axis in axes])

    return along_axes(op, x, sizes, tile)


@maps("Concat")
def _concatenate(op: NodeContext) -> Tensor:
    """CONCATENATION, or for integers a sum of GATHERs."""
    parts = op.all_inputs()
    parts = [part for part in parts if 0 not in part.shape] or parts
    first, axis = parts[0], axis_in(op.integer("axis"), len(parts[0].shape))
    if len({len(part.shape) for part in parts}) > 1:
        raise Malformed("its inputs differ in rank")
    if len(parts) == 1:
        return first
    lengths = [part.shape[axis] for part in parts]
    length: Dim = sum(static(lengths)) if is_static(lengths) else SymbolicDim.fresh()
    shape = with_size(_shared_dims(parts, axis), axis, length)
    computed = [part for part in parts if isinstance(part, Computed)]
    if not computed:
        op.reserve(shape, first.dtype.itemsize)
        arrays = [part.array for part in parts if isinstance(part, Constant)]
        return Constant.of(np.concatenate(arrays, axis), first.dtype)
    if first.dtype == BOOL:
        joined = op.apply("Concat", *[op.cast(part, FLOAT32) for part in parts], axis=axis)
        return op.cast(joined, BOOL)
    axis_map = AxisMap.choose(parts, [axis])
    values = [axis_map.materialize(op, part) for part in parts]
    if is_byte(first):
        values = [op.context.reinterpreted(value, computed[0].value) for value in values]
    return axis_map.computed(
        op, concatenate(op.tape, values, axis_map.axis(axis)), shape, first.dtype
    )


def _shared_dims(parts: list[Tensor], axis: int) -> tuple[Dim, ...]:
    """The sizes that the parts must share, fixed where any part has them fixed."""
    shape: list[Dim] = []
    for other, sizes in enumerate(zip(*[part.shape for part in parts], strict=True)):
        known = {size for size in sizes if isinstance(size, int)}
        if len(known) > 1 and other != axis:
            raise Malformed(f"its inputs differ in size along axis {other}")
        shape.append(min(known, default=sizes[0]))
    return tuple(shape)


@maps("DepthToSpace SpaceToDepth")
def _move_depth(op: NodeContext) -> Tensor:
    """DEPTH_TO_SPACE or SPACE_TO_DEPTH, with the channels reordered for the mode CRD."""
    x, block = op.input(), op.integer("blocksize")
    if len(x.shape) != 4 or block < 1:
        raise Malformed(f"it moves blocks of {block} in {shape_text(x.shape)}")
    is_by_channel = op.string("mode", "DCR", "CRD") == "CRD"

    def swapped(image: Tensor, is_block_first: bool) -> Tensor:
        (channels,) = static(image.shape[1:2])
        pair = [block**2, channels // block**2][:: 1 if is_block_first else -1]
        split = op.apply("Reshape", image, with_size(image.shape, 1, *pair))
        return reshaped(op, transposed(op, split, (0, 2, 1, 3, 4)), image.shape)

    if op.name == "DepthToSpace":
        image = op.materialize(swapped(x, False) if is_by_channel else x, NHWC)
        return from_nhwc(op, op.emit("DEPTH_TO_SPACE", image, block), x)
    result = from_nhwc(op, op.emit("SPACE_TO_DEPTH", op.materialize(x, NHWC), block), x)
    return swapped(result, True) if is_by_channel else result
