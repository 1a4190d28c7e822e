"""Reductions, running sums and ranking."""

from collections.abc import Sequence

import numpy as np

from nntypes.formats.onnx.context import FOLDERS, Malformed, NodeContext, axes_in, axis_in, maps
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.layout_propagation import (
    AxisMap,
    axis_batches,
    order_of,
    reshaped,
    with_size,
)
from nntypes.formats.onnx.operators.slicing import sliced
from nntypes.formats.onnx.operators.windows import NHWC
from nntypes.formats.onnx.symbolic_shapes import as_sizes, is_static, volume
from nntypes.formats.onnx.tensors import BOOL, INT64, Constant, Tensor, is_byte
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, NoElements, fixed

_REDUCTIONS = {
    # NNAPI's operation, the element-wise operator that it repeats, and numpy's.
    "ReduceMax": ("REDUCE_MAX", "Max", np.maximum),
    "ReduceMin": ("REDUCE_MIN", "Min", np.minimum),
    "ReduceProd": ("REDUCE_PROD", "Mul", np.multiply),
    "ReduceSum": ("REDUCE_SUM", "Add", np.add),
}
_POOLINGS = {"ReduceMax": "MaxPool", "ReduceMean": "AveragePool"}
_OF_BOOLS = {"ReduceMax": "REDUCE_ANY", "ReduceMin": "REDUCE_ALL"}
_BACKWARDS = slice(None, None, -1)


def _axes(op: NodeContext) -> list[int]:
    rank = len(op.input().shape)
    axes = axes_in(sorted(set(op.integer_list("axes", 1) or [])), rank)
    return sorted(axes) or ([] if op.integer("noop_with_empty_axes", 0) else list(range(rank)))


def _apply_keepdims(op: NodeContext, x: Tensor, axes: Sequence[int]) -> Tensor:
    if op.integer("keepdims", 1):
        return x
    return reshaped(op, x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def _fold(op: NodeContext) -> Tensor | None:
    x, axes = op.constant(0, "inputs"), _axes(op)
    if (
        not x.array.size
        or x.dtype.kind not in "biuf"
        or (x.is_symbolic and op.name != "ReduceProd")
    ):
        return None
    op.reserve(x.shape, 1)
    result = _REDUCTIONS[op.name][2].reduce(x.array, tuple(axes), keepdims=True)
    return _apply_keepdims(op, Constant.of(result, x.dtype), axes)


FOLDERS.update(dict.fromkeys(_REDUCTIONS, _fold))


@maps("ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
def _reduce(op: NodeContext) -> Tensor:
    """MEAN or a REDUCE operation, a pooling over a whole image, or for integers halving."""
    x, named = op.input(), _axes(op)
    if 0 in x.shape:
        raise NoElements
    axes = [axis for axis in named if x.shape[axis] != 1]
    if x.dtype.kind != "f" and op.name == "ReduceMean":
        count = Constant.of(np.array(volume(x.shape[axis] for axis in named), object), x.dtype)
        return _apply_keepdims(op, op.apply("Div", op.apply("ReduceSum", x, named), count), named)
    is_image = len(x.shape) == 4 and tuple(order_of(x)) == NHWC and is_static(x.shape[2:])
    if named == [2, 3] and axes and is_image and op.name in _POOLINGS and x.dtype.kind == "f":
        return _apply_keepdims(op, op.apply(_POOLINGS[op.name], x, kernel_shape=x.shape[2:]), named)
    if x.dtype.kind in "iu" and not (is_byte(x) and op.name in _OF_BOOLS):
        for axis in axes:
            x = _halved(op, x, axis)
        return _apply_keepdims(op, x, named)
    operation = "MEAN" if op.name == "ReduceMean" else _REDUCTIONS[op.name][0]
    if x.dtype == BOOL:
        operation = _OF_BOOLS.get(op.name, operation)
    for batch in axis_batches(axes, len(x.shape)):
        axis_map = AxisMap.choose([x], batch)
        places = sorted(map(axis_map.axis, batch))
        result = op.emit(
            operation, axis_map.materialize(op, x), places, 1 if operation == "MEAN" else True
        )
        shape = tuple(1 if axis in batch else size for axis, size in enumerate(x.shape))
        x = axis_map.computed(op, result, shape, x.dtype)
    return _apply_keepdims(op, x, named)


def _halved(op: NodeContext, x: Tensor, axis: int) -> Tensor:
    """A reduction of integers, which NNAPI has none of, as operations on halves of an axis."""
    (size,), pairwise = fixed(as_sizes(x.shape[axis : axis + 1])), _REDUCTIONS[op.name][1]
    if size == 1:
        return x
    half = size // 2
    halves = [sliced(op, x, {axis: slice(start, start + half)}) for start in (0, half)]
    result = _halved(op, op.apply(pairwise, *halves), axis)
    return (
        op.apply(pairwise, result, sliced(op, x, {axis: slice(-1, None)})) if size % 2 else result
    )


@maps("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare")
def _sum_between(op: NodeContext) -> Tensor:
    """REDUCE_SUM between element-wise operations."""
    x, axes = op.input(), _axes(op)

    def over(name: str, terms: Tensor) -> Tensor:
        return op.apply(name, terms, axes, noop_with_empty_axes=1)

    if op.name == "ReduceL1":
        result = over("ReduceSum", op.apply("Abs", x))
    elif op.name == "ReduceLogSum":
        result = op.apply("Log", over("ReduceSum", x))
    elif op.name == "ReduceLogSumExp":
        # Taking the largest out keeps exp in range. An infinite one would leave NaN.
        largest = float(np.finfo(np.float32).max)
        shift = op.apply("Min", op.apply("Max", over("ReduceMax", x), -largest), largest)
        total = over("ReduceSum", op.apply("Exp", op.apply("Sub", x, shift)))
        result = op.apply("Add", op.apply("Log", total), shift)
    else:
        result = over("ReduceSum", op.apply("Mul", x, x))
        result = op.apply("Sqrt", result) if op.name == "ReduceL2" else result
    return _apply_keepdims(op, result, axes)


def _mirrored(op: NodeContext, indices: Value, size: int) -> Value:
    """Indices into an axis that was reversed, as those into the axis itself."""
    op.reserve([size])
    return op.emit("GATHER", np.arange(size, dtype=np.int32)[::-1], 0, indices)


@maps("ArgMax ArgMin")
def _arg_extreme(op: NodeContext) -> Tensor:
    """ARGMAX or ARGMIN."""
    x = op.input()
    axis, is_last = axis_in(op.integer("axis", 0), len(x.shape)), op.integer("select_last_index", 0)
    if is_last:
        x = sliced(op, x, {axis: _BACKWARDS})
    # The axes are put in the file's order first, as integers are costly to move afterwards.
    axis_map = AxisMap.choose([x], [axis])
    others = [other for other in axis_map.order if other != axis]
    if len(x.shape) <= USUAL_MAX_RANK and others != sorted(others):
        axis_map = AxisMap([[each] for each in range(len(x.shape))])
    place, shape = axis_map.axis(axis), with_size(x.shape, axis, 1)
    result = op.emit(op.name.upper(), axis_map.materialize(op, x), place)
    if is_last:
        result = _mirrored(op, result, *fixed(as_sizes(x.shape[axis : axis + 1])))
    layout = Layout.of(shape, axis_map.order, with_size(axis_map.sizes(shape), place) or (1,))
    return _apply_keepdims(op, op.computed(result, layout, INT64), [axis])


@maps("TopK")
def _top_k(op: NodeContext) -> list[Tensor | None]:
    """TOPK_V2, for a constant k. It runs backwards, so that of equal values the first wins."""
    x, is_largest = op.input(), op.integer("largest", 1)
    (k,) = op.integer_list("sizes", 1) or [op.integer("k")]
    axis = axis_in(op.integer("axis", -1), len(x.shape))
    x = x if is_largest else _opposite(op, x)
    if op.wants(1):
        x = sliced(op, x, {axis: _BACKWARDS})
    order = [*(other for other in range(len(x.shape)) if other != axis), axis]
    axis_map = AxisMap(
        [[each] for each in order] if len(order) <= USUAL_MAX_RANK else [order[:-1], [axis]]
    )
    values, indices = op.tape.multi("TOPK_V2", axis_map.materialize(op, x), k)
    shape, places = with_size(x.shape, axis, k), None
    if op.wants(1):
        indices = _mirrored(op, indices, *fixed(as_sizes(x.shape[axis : axis + 1])))
        places = axis_map.computed(op, indices, shape, INT64)
    best: Tensor = axis_map.computed(op, values, shape, x.dtype)
    return [best if is_largest else _opposite(op, best), places]


def _opposite(op: NodeContext, x: Tensor) -> Tensor:
    """A tensor whose order is the reverse. For integers that is -1 - x, which can't overflow."""
    return op.apply("Neg", x) if x.dtype.kind == "f" else op.apply("Sub", -1, x)


@maps("CumSum")
def _running_sum(op: NodeContext) -> Tensor:
    """ADDs of the tensor shifted by 1, 2, 4 and so on."""
    x, listed = op.input(), op.integer_list("axis", 1) or []
    if len(listed) != 1:
        raise Malformed("it must have one axis")
    axis = axis_in(listed[0], len(x.shape))
    (size,) = fixed(as_sizes(x.shape[axis : axis + 1]))

    def shifted(x: Tensor, distance: int) -> Tensor:
        pads = [distance, -distance][:: -1 if op.integer("reverse", 0) else 1]
        return op.apply("Pad", x, pads, None, [axis])

    if op.integer("exclusive", 0):
        x = shifted(x, 1)
    for step in range((size - 1).bit_length()):
        x = op.apply("Add", x, shifted(x, 1 << step))
    return x
