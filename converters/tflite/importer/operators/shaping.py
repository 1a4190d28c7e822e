"""Operators that reshape, reorder, join or pad tensors."""

import math

import numpy as np

from nntypes._plumbing.wording import sizes
from nntypes.converters.refusal import empty
from nntypes.converters.tflite.importer.file import RANK_LIMIT
from nntypes.converters.tflite.importer.mapping import Mapping, maps
from nntypes.hal.enums import Activation
from nntypes.ir.core import Value
from nntypes.ir.idioms.failures import USUAL_MAX_RANK, fixed, ranked
from nntypes.ir.idioms.moves import is_classic, reshape
from nntypes.ir.idioms.pieces import concatenate
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import B8, I32


@maps("RESHAPE", selects=True)
def _reshape(op: Mapping) -> Value:
    """RESHAPE. A result of rank 0 has the shape [1]."""
    x = op.kept()
    if op.has(1) and len(op.tensor(1).shape) == 1:
        if not op.input(1).is_constant:
            return op.emit("RESHAPE", x, op.input(1))
        target = op.integers(1, "shape")
    else:
        # Old files write the shape of a scalar as [0].
        target = [] if op.options["new_shape"] == (0,) else list(op.options["new_shape"])
    if 0 in target:
        raise empty(op.output_tensor().mention)
    if len(target) > RANK_LIMIT or target.count(-1) > 1 or min(target, default=1) < -1:
        raise op.malformed(f"it makes the shape {sizes(target)}")
    elements = None if x.shape is None else product(x.shape)
    known = product(size for size in target if size > 0) or 1
    rest = elements // known if elements and elements % known == 0 else None
    return reshape(op.tape, x, [rest if size == -1 else size for size in target])


@maps("SQUEEZE", selects=True)
def _squeeze(op: Mapping) -> Value:
    """SQUEEZE, or RESHAPE for the types and ranks that it doesn't take."""
    x, shape = op.kept(), op.shape()
    axes = sorted({op.axis(axis, len(shape)) for axis in op.options["axes"]})
    axes = axes or [axis for axis, size in enumerate(fixed(shape)) if size == 1]
    if axes and len(axes) < len(shape) and is_classic(x):
        return op.emit("SQUEEZE", x, axes)
    return reshape(op.tape, x, [size for axis, size in enumerate(shape) if axis not in axes])


@maps("EXPAND_DIMS", selects=True)
def _expand_dims(op: Mapping) -> Value:
    """EXPAND_DIMS, with a constant axis."""
    x, shape = op.kept(), op.shape()
    axis = op.axis(op.integer(1, "axis"), len(shape) + 1)
    if not shape or x.type == B8:
        return reshape(op.tape, x, (*shape[:axis], 1, *shape[axis:]))
    return op.emit("EXPAND_DIMS", x, axis)


@maps("TRANSPOSE", selects=True)
def _transpose(op: Mapping) -> Value:
    """TRANSPOSE. For int32, which it doesn't take, a GATHER from the flattened input."""
    if op.has(1) and not op.input(1).is_constant:
        return op.emit("TRANSPOSE", op.kept(), op.input(1))
    rank = len(op.shape())
    order = [op.axis(axis, rank) for axis in op.integers(1, "permutation", rank)]
    if not rank:
        return op.kept()
    if op.input().type != I32:
        return op.emit("TRANSPOSE", op.kept(), order)
    if len(set(order)) < rank:
        raise op.malformed(f"its permutation is {sizes(order)}")
    shape = fixed(op.shape())
    total = math.prod(shape)
    op.tape.budget.spend(12 * total)
    places = np.arange(total).reshape(shape).transpose(order)
    return op.emit("GATHER", reshape(op.tape, op.kept(), [total]), 0, places)


@maps("REVERSE_V2", selects=True)
def _reverse(op: Mapping) -> Value:
    """A REVERSE for each axis, which must be constant."""
    x = op.kept()
    for axis in sorted({op.axis(axis, len(op.shape())) for axis in op.integers(1, "axis")}):
        x = op.emit("REVERSE", x, [axis])
    return x


@maps("TILE", selects=True)
def _tile(op: Mapping) -> Value:
    """TILE."""
    return op.emit("TILE", op.kept(), op.input(1))


@maps("CONCATENATION", selects=True)
def _concatenation(op: Mapping) -> Value:
    """CONCATENATION, without an activation. For int32, GATHERs that are masked and summed."""
    op.activation(highest=Activation.NONE)
    parts = [op.input(i) for i in range(len(op.operator.inputs)) if op.has(i)] or [op.input()]
    axis = op.axis(op.options["axis"], len(ranked(parts[0])))
    return concatenate(op.tape, parts, axis, op.result())


@maps("PACK", selects=True)
def _pack(op: Mapping) -> Value:
    """RESHAPE and CONCATENATION, or PACK for the types and ranks that they don't take."""
    shape = op.shape()
    parts = [op.kept(i) for i in range(len(op.operator.inputs))]
    axis = op.axis(op.options["axis"], len(shape) + 1)
    if not shape:
        return concatenate(op.tape, parts, 0, op.result())
    if is_classic(parts[0]) and shape.count(None) < 2:
        if axis < len(shape):
            joined = concatenate(op.tape, parts, axis, op.result())
            return reshape(op.tape, joined, (*shape[:axis], len(parts), *shape[axis:]))
        if len(shape) < USUAL_MAX_RANK:
            return concatenate(
                op.tape, [reshape(op.tape, x, (*shape, 1)) for x in parts], axis, op.result()
            )
    return op.emit("PACK", axis, parts)


@maps("PAD PADV2", selects=True)
def _pad(op: Mapping) -> Value:
    """PAD, or PAD_V2 for a constant value other than zero."""
    x = op.kept()
    fill = op.array(2, "padding value").flat[0].item() if op.has(2) else x.zero_point
    if fill == x.zero_point:
        return op.emit("PAD", x, op.input(1))
    return op.emit("PAD_V2", x, op.input(1), fill)


@maps("MIRROR_PAD", selects=True)
def _mirror_pad(op: Mapping) -> Value:
    """MIRROR_PAD."""
    return op.emit("MIRROR_PAD", op.kept(), op.input(1), **op.options)
