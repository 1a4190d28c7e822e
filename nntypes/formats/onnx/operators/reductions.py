"""Reductions, normalizations, running sums and ranking."""

from collections.abc import Sequence

import numpy as np

from nntypes.formats.onnx.context import FOLDERS, Malformed, NodeContext, axes_in, axis_in, maps
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.convolution import scaled
from nntypes.formats.onnx.operators.layout_propagation import (
    AxisMap,
    along_axes,
    order_of,
    reshaped,
    split_interleaved,
    with_size,
)
from nntypes.formats.onnx.operators.slicing import sliced
from nntypes.formats.onnx.operators.windows import NHWC, Taps, blend, from_nhwc, spatial_rank
from nntypes.formats.onnx.symbolic_shapes import is_static, quotient, static, volume
from nntypes.formats.onnx.tensors import BOOL, FLOAT32, INT64, Computed, Constant, Tensor, is_byte
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, NoElements
from nntypes.ir.patterns.formulas import standardize
from nntypes.ir.patterns.ties import stable_top_k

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
    is_numeric = x.dtype.kind in "biuf" and (op.name == "ReduceProd" or not x.is_symbolic)
    if not (x.array.size and is_numeric):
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

    def reduce(value: Value, held: list[int]) -> Value:
        places = [place for place, axis in enumerate(held) if axis in axes]
        return op.emit(operation, value, places, 1 if operation == "MEAN" else True)

    return _apply_keepdims(op, along_axes(op, x, dict.fromkeys(axes, 1), reduce), named)


def _halved(op: NodeContext, x: Tensor, axis: int) -> Tensor:
    """A reduction of integers, which NNAPI has none of, as operations on halves of an axis."""
    (size,), pairwise = static(x.shape[axis : axis + 1]), _REDUCTIONS[op.name][1]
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
        result = _mirrored(op, result, *static(x.shape[axis : axis + 1]))
    layout = Layout.of(shape, axis_map.order, with_size(axis_map.sizes(shape), place) or (1,))
    return _apply_keepdims(op, op.computed(result, layout, INT64), [axis])


@maps("TopK")
def _top_k(op: NodeContext) -> list[Tensor | None]:
    """TOPK_V2, for a constant k. It runs backwards, so that of equal values the first wins."""
    x, is_largest = op.input(), op.integer("largest", 1)
    (k,) = op.integer_list("sizes", 1) or [op.integer("k")]
    axis = axis_in(op.integer("axis", -1), len(x.shape))
    x = x if is_largest else _opposite(op, x)
    order = [*(other for other in range(len(x.shape)) if other != axis), axis]
    axis_map = AxisMap(
        [[each] for each in order] if len(order) <= USUAL_MAX_RANK else [order[:-1], [axis]]
    )
    rows, shape, places = axis_map.materialize(op, x), with_size(x.shape, axis, k), None
    if op.wants(1):
        values, indices = stable_top_k(op.tape, rows, k)
        places = axis_map.computed(op, indices, shape, INT64)
    else:
        values, _ = op.tape.multi("TOPK_V2", rows, k)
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
    (size,) = static(x.shape[axis : axis + 1])

    def shifted(x: Tensor, distance: int) -> Tensor:
        pads = [distance, -distance][:: -1 if op.integer("reverse", 0) else 1]
        return op.apply("Pad", x, pads, None, [axis])

    if op.integer("exclusive", 0):
        x = shifted(x, 1)
    for step in range((size - 1).bit_length()):
        x = op.apply("Add", x, shifted(x, 1 << step))
    return x


@maps("BatchNormalization")
def _batch_normalization(op: NodeContext) -> Tensor:
    """Part of the convolution or the Gemm before it, or else MUL and ADD."""
    if op.integer("training_mode", 0) or len(op.wanted) > 1 or not op.integer("spatial", 1):
        raise op.unsupported("in training mode", "Export the model in evaluation mode.")
    scale, bias, mean, variance = (op.cast(op.input(i), FLOAT32) for i in range(1, 5))
    deviation = op.apply("Sqrt", op.apply("Add", variance, op.number("epsilon", 1e-5)))
    factor = op.apply("Div", scale, deviation)
    return scaled(op, op.floats(), factor, op.apply("Sub", bias, op.apply("Mul", mean, factor)))


def _standardized(op: NodeContext, x: Tensor, axes: Sequence[int]) -> list[Tensor]:
    """The tensor standardized over its last axes, their mean, and their inverse deviation."""
    shape, first = x.shape, axes[0]
    small = (*shape[:first], *[1] * len(axes))
    if (
        isinstance(x, Computed)
        and small != shape
        and (found := split_interleaved(op, x, [x], [small]))
    ):
        kept, (axis_map, (x,)) = x.layout.factored(small), found
    else:
        if len(shape) > USUAL_MAX_RANK:
            x = reshaped(op, x, (*shape[:first], volume(shape[first:])))
        kept, axis_map = small[: len(x.shape)], AxisMap.choose([x], axes)
    spans = axis_map.sizes(x.shape)
    units = [place for place, size in enumerate(axis_map.sizes(kept)) if size == 1]
    places = [place for place in units if spans[place] != 1] or units
    epsilon = op.number("epsilon", 1e-5)
    result, *statistics = standardize(op.tape, axis_map.materialize(op, x), places, epsilon)
    return [
        reshaped(op, axis_map.computed(op, result, x.shape, x.dtype), shape),
        *(reshaped(op, axis_map.computed(op, each, kept, FLOAT32), small) for each in statistics),
    ]


@maps("LayerNormalization")
def _layer_normalization(op: NodeContext) -> list[Tensor]:
    """MEANs, RSQRT and arithmetic."""
    rank = len(op.floats().shape)
    axes = range(axis_in(op.integer("axis", -1), rank), rank)
    result, *statistics = _standardized(op, op.input(), axes)
    result = op.apply("Mul", result, op.input(1))
    return [op.apply("Add", result, op.input(2)) if op.has(2) else result, *statistics]


@maps("InstanceNormalization")
def _instance_normalization(op: NodeContext) -> Tensor:
    """MEANs, RSQRT and arithmetic."""
    axes = range(2, 2 + spatial_rank(op.floats()))
    return scaled(op, _standardized(op, op.input(), axes)[0], op.input(1), op.input(2))


@maps("GroupNormalization")
def _group_normalization(op: NodeContext) -> Tensor:
    """MEANs, RSQRT and arithmetic."""
    x, groups = op.floats(), op.integer("num_groups")
    share = quotient(x.shape[1], groups) if groups > 0 else None
    if share is None:
        raise Malformed(f"its channels do not divide into {groups} groups")
    split = reshaped(op, x, (x.shape[0], groups, share, volume(x.shape[2:])))
    result = _standardized(op, split, (2, 3))[0]
    if op.opset < 21:
        return reshaped(op, scaled(op, result, op.input(1), op.input(2)), x.shape)
    return scaled(op, reshaped(op, result, x.shape), op.input(1), op.input(2))


@maps("LpNormalization")
def _unit_norm(op: NodeContext) -> Tensor:
    """A reduction and DIV."""
    x, power = op.floats(), op.integer("p", 2)
    if power not in (1, 2):
        raise Malformed(f"its p is {power}")
    norm = op.apply(f"ReduceL{power}", x, [op.integer("axis", -1)])
    return op.apply("Div", x, op.apply("Max", norm, float(np.finfo(np.float32).tiny)))


@maps("LRN")
def _local_response(op: NodeContext) -> Tensor:
    """LOCAL_RESPONSE_NORMALIZATION, or for an even size or another rank than 4 its formula."""
    x, size = op.floats(), op.integer("size")
    if size < 1:
        raise Malformed(f"its size is {size}")
    bias, alpha, beta = op.number("bias", 1.0), op.number("alpha", 1e-4), op.number("beta", 0.75)
    if size % 2 and len(x.shape) == 4:
        arguments = size // 2, bias, alpha / size, beta
        result = op.emit("LOCAL_RESPONSE_NORMALIZATION", op.materialize(x, NHWC), *arguments)
        return from_nhwc(op, result, x)
    _, channels = op.reserve((size, *x.shape[1:2]))
    indices = np.add.outer(np.arange(size) - (size - 1) // 2, np.arange(channels))
    inside = indices.clip(0, channels - 1)
    energy = blend(op, op.apply("Mul", x, x), 1, Taps(inside, (inside == indices) * alpha / size))
    return op.apply("Div", x, op.apply("Pow", op.apply("Add", energy, bias), beta))
