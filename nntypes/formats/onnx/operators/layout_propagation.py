"""Running operations in their inputs' present layout, and at a rank that NNAPI supports."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from nntypes.formats.onnx.context import Malformed, NodeContext
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.reader import DType
from nntypes.formats.onnx.symbolic_shapes import (
    Dim,
    Shape,
    as_sizes,
    broadcast_shapes,
    is_static,
    shape_text,
    volume,
)
from nntypes.formats.onnx.tensors import Computed, Constant, Tensor
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, RankTooHigh


def reshaped(op: NodeContext, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """Reshape a tensor. As a rule that changes only its layout, and emits no operation."""
    shape = tuple(shape)
    if shape == x.shape:
        return x
    if isinstance(x, Constant):
        if not x.array.flags.c_contiguous and any(x.array.strides):
            op.reserve(x.shape, x.array.itemsize)
        return x.with_elements(x.array.reshape(op.reserve(shape, 0)))
    _check_movable(x)
    if layout := x.layout.reshaped(shape):
        return op.with_layout(x, layout)
    stored = shape if len(shape) <= USUAL_MAX_RANK else (volume(shape),)
    return op.computed(op.materialize(x, None, stored), Layout.of(shape, None, stored), x.dtype)


def transposed(op: NodeContext, x: Tensor, order: Sequence[int]) -> Tensor:
    """Transpose a tensor. That changes only its layout, and emits no operation."""
    if isinstance(x, Constant):
        return x.with_elements(x.array.transpose(order))
    if list(order) != sorted(order):
        _check_movable(x)
    return op.with_layout(x, x.layout.transposed(order))


def _check_movable(x: Computed) -> None:
    if len(x.layout.stored) > USUAL_MAX_RANK:
        raise RankTooHigh("no operation lowers a rank above 4", as_sizes(x.layout.stored))


def order_of(x: Tensor) -> Sequence[int]:
    """The order of a tensor's axes in which it is cheapest to materialize."""
    return x.layout.order if isinstance(x, Computed) else range(len(x.shape))


def with_rank(op: NodeContext, x: Tensor, rank: int) -> Tensor:
    """A tensor with axes of size 1 in front, as broadcasting adds them."""
    return reshaped(op, x, (1,) * (rank - len(x.shape)) + x.shape)


def with_size(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """A shape with one axis replaced by none, one or more sizes."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class AxisMap(NamedTuple):
    """The axes of an ONNX tensor that are merged into each axis of an NNAPI value."""

    groups: Sequence[Sequence[int]]

    @classmethod
    def choose(cls, tensors: Sequence[Tensor], apart: Collection[int] = ()) -> "AxisMap":
        """The map that needs the least data movement for some tensors, which have one rank.

        Above rank 4 it merges neighbours that broadcast alike, but none that must stay `apart`.
        """
        lead = _lead(tensors)
        order = order_of(lead)
        is_high = isinstance(lead, Computed) and len(lead.layout.stored) > USUAL_MAX_RANK
        if len(order) <= USUAL_MAX_RANK or is_high:
            return cls([[axis] for axis in order])
        groups = _merged(order, [tensor.shape for tensor in tensors], apart)
        if len(groups) > USUAL_MAX_RANK:
            raise RankTooHigh("its axes can't be merged", as_sizes(lead.shape))
        return cls(groups)

    @property
    def order(self) -> list[int]:
        """The tensor's axes in the order in which the value has them."""
        return [axis for group in self.groups for axis in group]

    def axis(self, axis: int) -> int:
        """The value's axis that holds one of the tensor's."""
        return next(place for place, group in enumerate(self.groups) if axis in group)

    def sizes(self, shape: Shape) -> Shape:
        """The shape of the value that holds a tensor of some shape."""
        return tuple([volume([shape[axis] for axis in group]) for group in self.groups]) or (1,)

    def materialize(self, op: NodeContext, x: Tensor) -> Value:
        """An NNAPI value that holds a tensor with its axes mapped so."""
        return op.materialize(x, self.order, self.sizes(x.shape))

    def computed(self, op: NodeContext, value: Value, shape: Shape, dtype: DType) -> Computed:
        """The tensor of some shape that a value holds with its axes mapped so."""
        return op.computed(value, Layout.of(shape, self.order, self.sizes(shape)), dtype)


def _merged(
    order: Sequence[int], shapes: Sequence[Shape], apart: Collection[int]
) -> list[list[int]]:
    """Group neighbouring axes that broadcast alike. One in `apart` joins only axes of size 1."""
    groups: list[list[int]] = [[]]
    last = None
    for axis in order:
        kind = axis if axis in apart else [shape[axis] == 1 for shape in shapes]
        if kind != [True] * len(shapes):
            if last is not None and kind != last:
                groups.append([])
            last = kind
        groups[-1].append(axis)
    return groups


def _lead(tensors: Sequence[Tensor]) -> Tensor:
    """The tensor whose layout the others take: a computed one, and if possible one in NHWC."""
    if len(tensors) == 1:
        return tensors[0]

    def weight(tensor: Tensor) -> tuple[bool, int, bool]:
        if isinstance(tensor, Constant):
            return False, 0, False
        order = tensor.layout.order
        return True, sum(size != 1 for size in tensor.shape), list(order) != sorted(order)

    return max(tensors, key=weight)


def elementwise(
    op: NodeContext,
    compute: Callable[..., Value] | str,
    *tensors: Tensor,
    dtype: DType | None = None,
) -> Tensor:
    """Apply an NNAPI operation or a function of values. The dtype is by default the first's."""
    compute = partial(op.emit, compute) if isinstance(compute, str) else compute
    dtype = tensors[0].dtype if dtype is None else dtype
    shape = common_shape(*tensors)
    ranked = [with_rank(op, tensor, len(shape)) for tensor in tensors]
    lead = _lead(ranked)
    if isinstance(lead, Computed) and lead.shape == shape:
        forms = [_stored_like(tensor, lead.layout) for tensor in ranked]
        if None not in forms:
            values = [
                op.context.as_stored(tensor)
                if isinstance(tensor, Computed) and not form
                else op.materialize(tensor, None, form)
                for tensor, form in zip(ranked, forms, strict=True)
            ]
            return op.computed(compute(*values), lead.layout, dtype)
    if found := split_interleaved(op, lead, ranked) if lead.shape == shape else None:
        axis_map, factored = found
        result = compute(*[axis_map.materialize(op, tensor) for tensor in factored])
        return reshaped(op, axis_map.computed(op, result, common_shape(*factored), dtype), shape)
    axis_map = AxisMap.choose(ranked)
    return axis_map.computed(
        op, compute(*[axis_map.materialize(op, tensor) for tensor in ranked]), shape, dtype
    )


def along_axes(
    op: NodeContext,
    x: Tensor,
    sizes: Mapping[int, Dim],
    compute: Callable[[Value, list[int]], Value],
) -> Tensor:
    """Apply an operation that gives new `sizes` to some axes: above rank 4, to one at a time.

    `compute` gets a value, and for each of its axes the tensor's axis to work on there, or -1.
    """
    is_at_once = sizes and len(x.shape) <= USUAL_MAX_RANK
    for batch in [list(sizes)] if is_at_once else [[axis] for axis in sizes]:
        axis_map = AxisMap.choose([x], batch)
        axes = [next((axis for axis in group if axis in batch), -1) for group in axis_map.groups]
        shape = tuple(sizes[axis] if axis in batch else n for axis, n in enumerate(x.shape))
        x = axis_map.computed(op, compute(axis_map.materialize(op, x), axes), shape, x.dtype)
    return x


def split_interleaved(
    op: NodeContext, lead: Tensor, tensors: Sequence[Tensor], others: Sequence[Shape] = ()
) -> tuple[AxisMap, list[Tensor]] | None:
    """Split the tensors' axes as the interleaved `lead` stores its own, so that it need not move.

    Returns the axis map and the split tensors, or None if they can't be split. `others` are the
    shapes of further tensors that the map must fit.
    """
    if not (isinstance(lead, Computed) and lead.layout.is_interleaved and is_static(lead.shape)):
        return None
    if not all(is_static(tensor.shape) for tensor in tensors):
        return None
    shapes = [lead.layout.factored(shape) for shape in (*(x.shape for x in tensors), *others)]
    order = sorted(range(len(lead.layout.factors)), key=lead.layout.sequence.__getitem__)
    groups = _merged(order, shapes, ())
    if len(groups) > USUAL_MAX_RANK:
        return None
    return AxisMap(groups), [reshaped(op, x, s) for x, s in zip(tensors, shapes, strict=False)]


def _stored_like(x: Tensor, layout: Layout) -> Shape | None:
    """The shape in which a tensor broadcasts against a value of some layout, if that is plain.

    It is () if the tensor's own value does.
    """
    if isinstance(x, Computed) and x.layout == layout:
        return ()
    long = [axis for axis, size in enumerate(x.shape) if size != 1]
    if x.shape == layout.shape:
        is_plain = layout.is_in_order and (isinstance(x, Constant) or x.layout.is_in_order)
        return layout.stored if is_plain and len(layout.stored) <= USUAL_MAX_RANK else None
    if not long:
        return (1,)
    if isinstance(x, Computed) or len(long) > 1:
        return None
    size, factors = math.prod(x.array.shape), layout.axes[long[0]]
    innermost = tuple(range(len(layout.factors) - len(factors), len(layout.factors)))
    return (size,) if factors == innermost and layout.stored[-1] == size else None


def common_shape(*tensors: Tensor) -> Shape:
    """The shape that some tensors broadcast to."""
    shapes = [tensor.shape for tensor in tensors]
    shape = broadcast_shapes(shapes)
    if shape is None:
        raise Malformed(f"{' and '.join(map(shape_text, shapes))} do not broadcast to one shape")
    return shape
