"""Running an operation on tensors as they are stored, and at a rank that NNAPI takes."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from nntypes.formats.onnx.element_order import Layout
from nntypes.formats.onnx.open_sizes import (
    Extent,
    Extents,
    as_sizes,
    broadcast_extents,
    is_fixed,
    spelt,
    volume,
)
from nntypes.formats.onnx.step import Malformed, Step
from nntypes.formats.onnx.stored import DType
from nntypes.formats.onnx.tensors import Known, Operand, View
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, RankTooHigh


def reshaped(op: Step, x: Operand, shape: Sequence[Extent]) -> Operand:
    """A tensor in another shape that has as many elements. It seldom takes an operation."""
    shape = tuple(shape)
    if shape == x.shape:
        return x
    if isinstance(x, Known):
        if not x.array.flags.c_contiguous and any(x.array.strides):
            op.reserve(x.shape, x.array.itemsize)
        return x.moved(x.array.reshape(op.reserve(shape, 0)))
    _check_movable(x)
    if layout := x.layout.reshaped(shape):
        return op.relaid(x, layout)
    stored = shape if len(shape) <= USUAL_MAX_RANK else (volume(shape),)
    return op.view(op.shop.place(x, None, stored), Layout.of(shape, None, stored), x.dtype)


def transposed(op: Step, x: Operand, order: Sequence[int]) -> Operand:
    """A tensor with its axes in another order. It takes no operation."""
    if isinstance(x, Known):
        return x.moved(x.array.transpose(order))
    if list(order) != sorted(order):
        _check_movable(x)
    return op.relaid(x, x.layout.transposed(order))


def _check_movable(x: View) -> None:
    if len(x.layout.stored) > USUAL_MAX_RANK:
        raise RankTooHigh("no operation lowers a rank above 4", as_sizes(x.layout.stored))


def order_of(x: Operand) -> Sequence[int]:
    """The order of a tensor's axes in which it costs the least to have it."""
    return x.layout.order if isinstance(x, View) else range(len(x.shape))


def with_rank(op: Step, x: Operand, rank: int) -> Operand:
    """A tensor with axes of size 1 in front, as broadcasting adds them."""
    return reshaped(op, x, (1,) * (rank - len(x.shape)) + x.shape)


def with_size(shape: Extents, axis: int, *sizes: Extent) -> Extents:
    """A shape with none, one or more sizes in the place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def batches(axes: Sequence[int], rank: int) -> Iterator[Sequence[int]]:
    """Axes to work along at once: all, or one at a time where the others must be merged."""
    if axes:
        yield from [axes] if rank <= USUAL_MAX_RANK else ([axis] for axis in axes)


class Frame(NamedTuple):
    """The axes of a file's tensor that make up each axis of a value."""

    groups: Sequence[Sequence[int]]

    @classmethod
    def around(cls, tensors: Sequence[Operand], apart: Collection[int] = ()) -> "Frame":
        """The frame that moves the least of some tensors, which have one rank.

        Above rank 4 it merges neighbours that broadcast alike, but none that must stay `apart`.
        """
        lead = _lead(tensors)
        order = order_of(lead)
        is_high = isinstance(lead, View) and len(lead.layout.stored) > USUAL_MAX_RANK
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

    def sizes(self, shape: Extents) -> Extents:
        """The shape of the value that holds a tensor of some shape."""
        return tuple([volume([shape[axis] for axis in group]) for group in self.groups]) or (1,)

    def load(self, op: Step, x: Operand) -> Value:
        """A value that holds a tensor in this frame."""
        return op.shop.place(x, self.order, self.sizes(x.shape))

    def view(self, op: Step, value: Value, shape: Extents, dtype: DType) -> View:
        """The tensor of some shape that a value in this frame holds."""
        return op.view(value, Layout.of(shape, self.order, self.sizes(shape)), dtype)


def _merged(
    order: Sequence[int], shapes: Sequence[Extents], apart: Collection[int]
) -> list[list[int]]:
    """Axes in groups of neighbours that broadcast alike. One that stays apart has only 1s by it."""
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


def _lead(tensors: Sequence[Operand]) -> Operand:
    """The tensor whose layout the others take: a computed one, and if possible one in NHWC."""
    if len(tensors) == 1:
        return tensors[0]

    def weight(tensor: Operand) -> tuple[bool, int, bool]:
        if isinstance(tensor, Known):
            return False, 0, False
        order = tensor.layout.order
        return True, sum(size != 1 for size in tensor.shape), list(order) != sorted(order)

    return max(tensors, key=weight)


def elementwise(
    op: Step, compute: Callable[..., Value], *tensors: Operand, dtype: DType | None = None
) -> Operand:
    """Apply a function of values that broadcast. The result has the first's dtype by default."""
    dtype = tensors[0].dtype if dtype is None else dtype
    shape = common_shape(*tensors)
    ranked = [with_rank(op, tensor, len(shape)) for tensor in tensors]
    lead = _lead(ranked)
    if isinstance(lead, View) and lead.shape == shape:
        forms = [_stored_like(tensor, lead.layout) for tensor in ranked]
        if None not in forms:
            values = [
                op.shop.as_stored(tensor)
                if isinstance(tensor, View) and not form
                else op.shop.place(tensor, None, form)
                for tensor, form in zip(ranked, forms, strict=True)
            ]
            return op.view(compute(*values), lead.layout, dtype)
    if found := unravelled(op, lead, ranked) if lead.shape == shape else None:
        frame, factored = found
        result = compute(*[frame.load(op, tensor) for tensor in factored])
        return reshaped(op, frame.view(op, result, common_shape(*factored), dtype), shape)
    frame = Frame.around(ranked)
    return frame.view(op, compute(*[frame.load(op, tensor) for tensor in ranked]), shape, dtype)


def unravelled(
    op: Step, lead: Operand, tensors: Sequence[Operand], others: Sequence[Extents] = ()
) -> tuple[Frame, list[Operand]] | None:
    """Tensors that broadcast to an interleaved one, split so that it need not move, and the frame.

    It is None if they can't be. `others` are the shapes of further tensors that the frame must fit.
    """
    if not (isinstance(lead, View) and lead.layout.is_interleaved and is_fixed(lead.shape)):
        return None
    if not all(is_fixed(tensor.shape) for tensor in tensors):
        return None
    shapes = [lead.layout.factored(shape) for shape in (*(x.shape for x in tensors), *others)]
    order = sorted(range(len(lead.layout.factors)), key=lead.layout.sequence.__getitem__)
    groups = _merged(order, shapes, ())
    if len(groups) > USUAL_MAX_RANK:
        return None
    return Frame(groups), [reshaped(op, x, s) for x, s in zip(tensors, shapes, strict=False)]


def _stored_like(x: Operand, layout: Layout) -> Extents | None:
    """The shape in which a tensor broadcasts against a value of some layout, if that is plain.

    It is () if the tensor's own value does.
    """
    if isinstance(x, View) and x.layout == layout:
        return ()
    long = [axis for axis, size in enumerate(x.shape) if size != 1]
    if x.shape == layout.shape:
        is_plain = layout.is_in_order and (isinstance(x, Known) or x.layout.is_in_order)
        return layout.stored if is_plain and len(layout.stored) <= USUAL_MAX_RANK else None
    if not long:
        return (1,)
    if isinstance(x, View) or len(long) > 1:
        return None
    size, factors = math.prod(x.array.shape), layout.axes[long[0]]
    innermost = tuple(range(len(layout.factors) - len(factors), len(layout.factors)))
    return (size,) if factors == innermost and layout.stored[-1] == size else None


def common_shape(*tensors: Operand) -> Extents:
    """The shape that some tensors broadcast to."""
    shapes = [tensor.shape for tensor in tensors]
    shape = broadcast_extents(shapes)
    if shape is None:
        raise Malformed(f"{' and '.join(map(spelt, shapes))} do not broadcast to one shape")
    return shape
