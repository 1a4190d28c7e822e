"""Short sequences of NNAPI's operations that several mappers use, each in its oldest form."""

import math
from collections.abc import Sequence

import numpy as np

from nntypes._plumbing.wording import sizes
from nntypes.converters.tflite.importer.mapping import Mapping
from nntypes.converters.tflite.importer.refusal import FIX_SIZES, Refusal
from nntypes.converters.tflite.importer.tensors import empty, holding, retyped
from nntypes.hal.enums import Activation
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.shapes.call import Size, Sizes
from nntypes.validation.signatures.shorthand import B8, F32, I32, Q8, Q8_SIGNED, REAL

MAX_RANK = 4
"""The highest rank that most operations take."""

Cut = slice | int
"""What is taken along one axis, as in Python: a range, or one index, which drops the axis."""


def is_classic(value: Value) -> bool:
    """Whether the operations of 1.0 and 1.1 that move elements take this type and rank."""
    return value.type in REAL.allowed and len(value.shape or ()) <= MAX_RANK


def copy(op: Mapping, x: Value) -> Value:
    """A new value that an operation fills with the elements of `x`."""
    if x.shape and is_classic(x) and x.shape.count(None) < 2:
        return op.emit("RESHAPE", x, [size or -1 for size in x.shape], out=x.like(x.shape))
    if x.type == B8:
        return op.emit("LOGICAL_OR", x, x)
    return op.emit("CAST", x, out=x.like())


def reshape(op: Mapping, x: Value, shape: Sequence[Size]) -> Value:
    """`x` in another shape, where one size may be unknown. It is `x` itself if that has it."""
    shape = tuple(shape) or (1,)
    if shape == x.shape:
        return x
    if shape.count(None) > 1:
        return _with_unit_axes(op, x, shape)
    if x.data is not None and x.channel_quant is None:
        known = math.prod(size for size in shape if size is not None)
        total = math.prod(op.fixed(op.sizes(x)))
        if None not in shape and known == total:
            view = retyped(x, x.type, x.scale, x.zero_point)
            view.shape = shape
            return view
    if x.type == B8:
        moved = reshape(op, choose(op, x, Value(F32), 1, 0), shape)
        return op.emit("GREATER", moved, [0.0])
    return op.emit("RESHAPE", x, [size or -1 for size in shape], out=x.like(shape))


def _with_unit_axes(op: Mapping, x: Value, shape: Sizes) -> Value:
    """Reach a shape with several open sizes, which RESHAPE can't, by adding or dropping ones."""
    before = op.sizes(x)
    if [size for size in before if size != 1] != [size for size in shape if size != 1]:
        cause = "NNAPI's RESHAPE can work out only one open size"
        raise Refusal(
            cause, f"{op.name} needs one from {sizes(before)} to {sizes(shape)}", FIX_SIZES
        )
    if ones := [axis for axis, size in enumerate(before) if size == 1]:
        x = op.emit("SQUEEZE", x, ones)
    for axis, size in enumerate(shape):
        if size == 1:
            x = op.emit("EXPAND_DIMS", x, axis)
    return x


def choose(op: Mapping, condition: Value, like: Value, on: float, off: float) -> Value:
    """One of two stored elements for each element of a bool tensor."""
    shape = op.fixed(op.sizes(condition))
    return op.emit("SELECT", condition, op.full(like, shape, on), op.full(like, shape, off))


def broadcast(op: Mapping, x: Value, shape: Sizes) -> Value:
    """`x` repeated to fill a shape that it broadcasts to."""
    before, shape = op.sizes(x), shape or (1,)
    if before == shape:
        return x
    if x.type == B8:
        return op.emit("LOGICAL_OR", x, op.full(x, op.fixed(shape), False))
    padded = (1,) * (len(shape) - len(before)) + before
    if len(padded) != len(shape) or any(
        a not in (1, b) for a, b in zip(padded, shape, strict=True)
    ):
        op.fixed(before)
        op.fixed(shape)
        raise op.malformed(f"{sizes(before)} does not broadcast to {sizes(shape)}")
    repeats = op.fixed(tuple(1 if a == b else b for a, b in zip(padded, shape, strict=True)))
    x = reshape(op, x, padded)
    return op.emit("TILE", x, repeats) if set(repeats) != {1} else x


def requantize(op: Mapping, x: Value, result: Value, activation: int = Activation.NONE) -> Value:
    """A quantized value under another scale and zero point, or in the other 8-bit type."""
    shift = max(math.frexp(x.scale / result.scale)[1], 0) if result.scale else 0
    if is_8_bit(x) and x.type == result.type and is_classic(x) and shift < 8:
        # A product with 1 rounds as TFLite does. MUL demands that the scales' product be small.
        zero_point = 0 if x.type == Q8 else -128
        one = holding(Value(x.type, None, 2.0**-shift, zero_point), np.array(2**shift + zero_point))
        return op.emit("MUL", x, one, activation, out=result)
    real = op.real(x)
    if activation:
        real = op.emit(Activation(activation).name, real)
    return op.emit("QUANTIZE", real, out=result)


def concatenate(op: Mapping, parts: Sequence[Value], axis: int, result: Value) -> Value:
    """CONCATENATION, or for int32, which it doesn't take, a sum of the parts spread out."""
    if result.type != I32:
        return op.emit("CONCATENATION", parts, axis, out=result)
    shapes = [op.sizes(part) for part in parts]
    if len({len(shape) for shape in shapes}) > 1:
        raise op.malformed("its inputs differ in rank")
    lengths = op.fixed(tuple(shape[axis] for shape in shapes))
    op.scope.whole.allowance.spend(16 * sum(lengths) * len(parts))
    places = np.arange(sum(lengths))
    trailing = (1,) * (len(shapes[0]) - axis - 1)
    terms = []
    for part, length in zip(parts, lengths, strict=True):
        indices = np.clip(places, 0, length - 1)
        mask = (indices == places).reshape(-1, *trailing).astype(np.int32)
        terms.append(op.emit("MUL", op.emit("GATHER", part, axis, indices), mask))
        places = places - length
    return total(op, terms)


def total(op: Mapping, terms: Sequence[Value]) -> Value:
    """The sum of one or more values, from left to right."""
    result = terms[0]
    for term in terms[1:]:
        result = op.emit("ADD", result, term)
    return result


def cut(op: Mapping, x: Value, cuts: Sequence[Cut]) -> Value:
    """`x` with a cut along each of its axes."""
    shape = op.sizes(x)
    ranges = [c if isinstance(c, slice) else slice(c, c + 1 or None) for c in cuts]
    dropped = [axis for axis, c in enumerate(cuts) if not isinstance(c, slice)]
    if any(n is not None and not range(n)[r] for n, r in zip(shape, ranges, strict=True)):
        raise empty(op.output_tensor())
    if is_classic(x):
        return op.emit(
            "STRIDED_SLICE",
            x,
            [r.start or 0 for r in ranges],
            [r.stop or 0 for r in ranges],
            [r.step or 1 for r in ranges],
            sum(1 << axis for axis, r in enumerate(ranges) if r.start is None),
            sum(1 << axis for axis, r in enumerate(ranges) if r.stop is None),
            sum(1 << axis for axis in dropped),
        )
    for axis, taken in enumerate(ranges):
        if (taken.start or 0, taken.stop, taken.step or 1) != (0, None, 1):
            (length,) = op.fixed(shape[axis : axis + 1])
            indices = range(length)[taken]
            if indices != range(length):
                op.scope.whole.allowance.spend(8 * len(indices))
                x = op.emit("GATHER", x, axis, np.arange(indices.start, indices.stop, indices.step))
    return reshape(op, x, [n for axis, n in enumerate(op.sizes(x)) if axis not in dropped])


def weights(op: Mapping, position: int, source: Value) -> Value:
    """An input that is applied to `source`: float32 if that is, even if stored in 8 bits."""
    value = op.input(position)
    if source.type != F32 or value.type in (F32, I32):
        return value
    op.array(position, "8-bit or float16 weight tensor beside float32 activations")
    if value.zero_point:
        title = op.tensor(position).title
        raise op.malformed(f"its activations are float32, yet {title} has a zero point")
    if value.type == Q8:
        # The first converters stored symmetric int8 weights under the type uint8.
        value = retyped(value, Q8_SIGNED, value.scale)
    return op.as_float(value)
