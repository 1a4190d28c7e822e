"""Operators that read or write at indices."""

import math

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, axis_in, maps
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.layout_propagation import (
    AxisMap,
    elementwise,
    reshaped,
    with_size,
)
from nntypes.formats.onnx.operators.slicing import sliced
from nntypes.formats.onnx.symbolic_shapes import Dim, shape_text, static, volume
from nntypes.formats.onnx.tensors import BOOL, FLOAT32, INT64, Computed, Constant, Tensor
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.validation.signatures.shorthand import F32, I32

_EXACT_IN_FLOAT = 2**24
_MISMATCH = "its indices are {}, and its data {}"


def _indices(op: NodeContext, position: int = 1) -> Tensor:
    indices = op.input(position)
    if indices.dtype.kind != "i" or indices.dtype.itemsize < 4:
        raise Malformed(f"its indices are {indices.dtype}")
    return indices


def _non_negative(op: NodeContext, indices: Tensor, size: Dim) -> Tensor:
    """Normalize indices that may count from the end, which NNAPI's can't."""
    if isinstance(indices, Constant):
        numbers = indices.numbers
        if numbers.min(initial=0) < 0 or isinstance(size, int):
            (size,) = static([size])
            if numbers.size and not -size <= numbers.min() <= numbers.max() < size:
                raise Malformed(f"it has an index beyond a size of {size}")
            op.reserve(indices.shape)
            return Constant.of(numbers + (numbers < 0) * size, INT64)
        return indices
    (length,) = static([size])
    if length > _EXACT_IN_FLOAT:
        wrapped = op.apply("Add", indices, length)
        return op.apply("Where", op.apply("Less", indices, 0), wrapped, indices)

    def compute(value: Value) -> Value:
        # In floats, since arithmetic on integers needs Android 11.
        number = op.emit("CAST", value, out=Value(F32))
        minus_one = op.emit("FLOOR", op.emit("MUL", number, [0.5 / _EXACT_IN_FLOAT]))
        wrapped = op.emit("ADD", number, op.emit("MUL", minus_one, [-float(length)]))
        return op.emit("CAST", wrapped, out=Value(I32))

    return elementwise(op, compute, indices)


def _as_range(indices: Array) -> slice | None:
    """The slice that takes the same elements, if one does."""
    flat = indices.ravel().astype(np.int64)
    step = int(flat[1] - flat[0]) if flat.size > 1 else 1
    is_range = flat.size and step > 0 and (np.diff(flat) == step).all()
    return slice(int(flat[0]), int(flat[-1]) + 1, step) if is_range else None


@maps("Gather")
def _gather(op: NodeContext) -> Tensor:
    """GATHER, or STRIDED_SLICE for constant indices at even steps."""
    x = op.input()
    axis = axis_in(op.integer("axis", 0), len(x.shape))
    return _take(op, x, _non_negative(op, _indices(op), x.shape[axis]), axis)


def _take(op: NodeContext, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    shape = with_size(x.shape, axis, *indices.shape)
    if isinstance(indices, Constant):
        if isinstance(x, Constant):
            op.reserve(shape, x.array.itemsize)
            return x.with_elements(np.take(x.array, indices.array, axis))
        if isinstance(x.shape[axis], int) and (taken := _as_range(indices.array)):
            return reshaped(op, sliced(op, x, {axis: taken}), shape)
    if x.dtype == BOOL:
        return op.cast(_take(op, op.cast(x, FLOAT32), indices, axis), BOOL)
    axis_map, count = AxisMap.choose([x], [axis]), volume(indices.shape)
    listed = indices.layout.stored if isinstance(indices, Computed) else (count,)
    if len(axis_map.groups) + len(listed) - 1 > USUAL_MAX_RANK:
        listed = (count,)
    place, flat = axis_map.axis(axis), with_size(x.shape, axis, count)
    result = op.emit(
        "GATHER", axis_map.materialize(op, x), place, op.materialize(indices, None, listed)
    )
    layout = Layout.of(flat, axis_map.order, with_size(axis_map.sizes(flat), place, *listed))
    return reshaped(op, op.computed(result, layout, x.dtype), shape)


def _checked(op: NodeContext, indices: Tensor, size: int) -> Tensor:
    """As `_non_negative`, but a run fails on an index beyond the axis.

    Once it is part of a flat index, it would silently pick an element of another row.
    """
    indices = _non_negative(op, indices, size)
    if isinstance(indices, Constant):
        return indices
    return _take(op, Constant.of(np.arange(*op.reserve([size])), indices.dtype), indices, 0)


def _flat_indices(op: NodeContext, shape: tuple[int, ...], indices: Tensor, axis: int) -> Tensor:
    """For indices along one axis, each element's index in the flattened tensor."""
    if len(indices.shape) != len(shape):
        raise Malformed(_MISMATCH.format(shape_text(indices.shape), shape_text(shape)))
    strides = [math.prod(shape[other + 1 :]) for other in range(len(shape))]
    grids = np.indices(op.reserve(indices.shape), sparse=True)
    base = sum(grids[other] * strides[other] for other in range(len(shape)) if other != axis)
    along = op.apply("Mul", _checked(op, indices, shape[axis]), strides[axis])
    return op.apply("Add", along, Constant.of(base, indices.dtype))


def _row_indices(op: NodeContext, shape: tuple[int, ...], indices: Tensor, skipped: int) -> Tensor:
    """For tuples of indices into the axes after some skipped ones, each tuple's flat index."""
    (depth,) = static(indices.shape[-1:])
    if not 0 <= skipped < len(indices.shape) or not 0 < depth <= len(shape) - skipped:
        raise Malformed(_MISMATCH.format(shape_text(indices.shape), shape_text(shape)))
    (batches,) = op.reserve([math.prod(shape[:skipped])])
    trailing = (1,) * (len(indices.shape) - 1 - skipped)
    places: Tensor = Constant.of(
        np.arange(batches).reshape(shape[:skipped] + trailing), indices.dtype
    )
    for column, size in enumerate(shape[skipped : skipped + depth]):
        along = _checked(op, op.apply("Gather", indices, Constant.of(column), axis=-1), size)
        places = op.apply("Add", op.apply("Mul", places, size), along)
    return places


def _rows_and_indices(op: NodeContext) -> tuple[Tensor, Tensor]:
    """The data flattened to the elements or rows that are indexed, and the flat indices."""
    x, indices = op.input(), _indices(op)
    shape = static(x.shape)
    if not op.name.endswith("ND"):
        axis = axis_in(op.integer("axis", 0), len(shape))
        return reshaped(op, x, [math.prod(shape)]), _flat_indices(op, shape, indices, axis)
    skipped = op.integer("batch_dims", 0)
    places = _row_indices(op, shape, indices, skipped)
    named = skipped + static(indices.shape[-1:])[0]
    return reshaped(op, x, [math.prod(shape[:named]), *shape[named:]]), places


@maps("GatherElements GatherND")
def _gather_anywhere(op: NodeContext) -> Tensor:
    """GATHER from the flattened data, where the sizes are fixed."""
    return _take(op, *_rows_and_indices(op), 0)


@maps("Scatter ScatterElements ScatterND")
def _scatter(op: NodeContext) -> Tensor:
    """GATHER from the data and the updates joined, for constant indices and no reduction."""
    if not isinstance(op.input(1), Constant) or op.attributes.get("reduction", "none") != "none":
        raise op.unsupported(
            "at computed indices or with a reduction",
            "Use a mask with Where, or a product with a one-hot matrix.",
        )
    rows, places = _rows_and_indices(op)
    assert isinstance(places, Constant)
    (length,) = op.reserve(rows.shape[:1])
    updates = op.apply("Reshape", op.input(2), (places.array.size, *rows.shape[1:]), allowzero=1)
    sources = np.arange(length)
    sources[places.array.ravel()] = length + np.arange(places.array.size)
    joined = op.apply("Concat", rows, updates, axis=0)
    return reshaped(op, _take(op, joined, Constant.of(sources), 0), op.input().shape)


@maps("OneHot")
def _one_hot(op: NodeContext) -> Tensor:
    """EQUAL and SELECT, for a constant depth."""
    indices, values = op.cast(op.input(), INT64), op.input(2)
    (depth,) = op.reserve([int(op.constant(1, "depth").numbers.item())])
    axis = axis_in(op.integer("axis", -1), len(indices.shape) + 1)
    column = reshaped(op, indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    places = np.arange(depth).reshape(-1, *[1] * (len(indices.shape) - axis))
    is_hot = op.apply("Or", *[op.apply("Equal", column, p) for p in (places, places - depth)])
    off, on = (op.apply("Gather", values, Constant.of(position)) for position in (0, 1))
    return op.apply("Where", is_hot, on, off)
