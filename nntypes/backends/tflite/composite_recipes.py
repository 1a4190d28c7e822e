"""The delegate's recipes for operators that it spells out in several operations."""

import math
from itertools import accumulate

from nntypes.backends.tflite.handed import Handed, Style, integer, vector
from nntypes.backends.tflite.handover import Handover
from nntypes.backends.tflite.views import EIGHT_BITS
from nntypes.hal.enums import Activation
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.fields import to_float32
from nntypes.hal.versions import HalVersion
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_SIGNED

_NONE = integer(Activation.NONE)


def axes(h: Handover) -> Handed:
    """A reduction's axes. A scalar becomes a vector, with the value that it has at that moment."""
    tensor = h.op.input(1)
    return h.input(1) if tensor.shape else vector(tensor.integers()[:1] or (0,))


def mean(h: Handover) -> None:
    """MEAN, and where the output has another scale an ADD of zero that rescales it."""
    data, result = h.op.input(0), h.op.output()
    operands = [h.input(0), axes(h), integer(h.op.integer("keep_dims"))]
    if data.quantization == result.quantization:
        h.emit(Op.MEAN, operands)
        return
    if result.type not in EIGHT_BITS:
        raise h.cannot_build(result)
    unscaled = h.through(Op.MEAN, operands, h.temporary(data, result.shape))
    h.emit(Op.ADD, [unscaled, Handed(unscaled.type, [1], 1.0, is_stored=True), _NONE])


def cosine(h: Handover) -> None:
    """The sine of a quarter turn less the input."""
    shape = h.op.input(0).shape
    operands = [Handed(F32, shape, is_stored=True), h.input(0, Style.PLAIN), _NONE]
    h.emit(Op.SIN, [h.through(Op.SUB, operands, Handed(F32, shape))])


def squared_difference(h: Handover) -> None:
    """SUB and MUL. A quantized difference spans the square root of the output's range."""
    kind, result = h.op.input(0).type, h.op.output()
    type, top, middle = {"uint8": (Q8, 255, 128), "int8": (Q8_SIGNED, 127, 0)}.get(
        kind, (I32 if kind == "int32" else F32, result.zero_point, 0)
    )
    largest = to_float32((top - result.zero_point) * result.scale)
    scale = to_float32(to_float32(math.sqrt(largest)) / 127) if largest > 0 else 0.0
    operands = [*h.inputs(Style.SIGNED | Style.LIFTED), _NONE]
    difference = h.through(Op.SUB, operands, Handed(type, result.shape, scale, middle))
    h.emit(Op.MUL, [difference, difference, _NONE], h.outputs(Style.SIGNED))


def hard_swish(h: Handover) -> None:
    """Before Android 11: with half = x / 2, the sum of half and half * RELU1(x / 3)."""
    if h.release >= HalVersion.V1_3:
        h.emit(Op.HARD_SWISH, h.inputs())
        return
    data, x = h.op.input(0), h.input(0, h.style)
    if data.type == "float32":
        factors = [Handed(F32, [1], is_stored=True) for _ in range(2)]
        gate, half, product = (Handed(F32, data.shape) for _ in range(3))
    else:
        # Each factor is the stored number 64, under the scale that gives it its value.
        factors = [Handed(Q8, [1], to_float32(1 / n) / 64, is_stored=True) for n in (3, 2)]
        low, high = (to_float32((end - x.zero_point) * data.scale) for end in (0, 255))
        gate_low, gate_high = max(to_float32(low / 3), -1), min(to_float32(high / 3), 1)
        gate = _spanning(data.shape, gate_low, gate_high)
        half = Handed(Q8, data.shape, data.scale / 2, x.zero_point)
        product = _spanning(data.shape, 0, to_float32(max(gate_low * low, gate_high * high) / 2))
    h.emit(Op.MUL, [x, factors[0], integer(Activation.RELU1)], [gate])
    h.emit(Op.MUL, [x, factors[1], _NONE], [half])
    h.emit(Op.MUL, [gate, half, _NONE], [product])
    h.emit(Op.ADD, [half, product, _NONE])


def _spanning(shape: tuple[int, ...], low: float, high: float) -> Handed:
    """A uint8 temporary for a range of values."""
    scale = to_float32(to_float32(high - low) / 255)
    zero_point = to_float32(-low / scale) if 0 < scale < math.inf else 0
    return Handed(Q8, shape, scale, int(min(max(zero_point, 0), 255)))


def pack(h: Handover) -> None:
    """PACK, or before feature level 6 a CONCATENATION and a RESHAPE."""
    first, result = h.op.input(0), h.op.output()
    axis = h.op.axis_of(result, h.op.integer("axis"))
    if h.release >= HalVersion.AIDL_2:
        h.emit(Op.PACK, [integer(axis), *h.inputs()])
        return
    shape = [size * (len(h.op.inputs) if i == axis else 1) for i, size in enumerate(first.shape)]
    operands = [*h.inputs(Style.SIGNED), integer(axis)]
    joined = h.through(Op.CONCATENATION, operands, h.temporary(first, shape))
    h.emit(Op.RESHAPE, [joined, vector(result.shape)])


def unpack(h: Handover) -> None:
    """A RESHAPE that merges the axis with the next one, and a SPLIT."""
    data = h.op.input(0)
    axis = h.op.axis_of(data, h.op.integer("axis"))
    shape = [*data.shape[:axis], math.prod(data.shape[axis : axis + 2]), *data.shape[axis + 2 :]]
    source = h.input(0, Style.SIGNED)
    merged = Handed(source.type, shape, source.scale, source.zero_point)
    h.emit(Op.RESHAPE, [source, vector(shape)], [merged])
    h.emit(Op.SPLIT, [merged, integer(axis), integer(h.op.integer("num"))])


def uneven_split(h: Handover) -> None:
    """A SLICE for each part."""
    data, stated = h.op.input(0), h.op.input(1).integers()
    axis = h.op.axis_of(data, h.op.integer_element(2))
    rest = data.shape[axis] - sum(size for size in stated if size != -1)
    parts = [rest if size == -1 else size for size in stated]
    source = h.input(0, Style.SIGNED)
    for output, start, part in zip(h.outputs(), accumulate(parts, initial=0), parts, strict=False):
        begin = [start * (i == axis) for i in range(len(data.shape))]
        size = [part if i == axis else whole for i, whole in enumerate(data.shape)]
        h.emit(Op.SLICE, [source, vector(begin), vector(size)], [output])
