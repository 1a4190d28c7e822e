"""The delegate's recipes for convolutions, pools and dense layers."""

import math

from nntypes.backends.tflite.handed import OPERAND_TYPES, Handed, Style, boolean, integer, vector
from nntypes.backends.tflite.handover import Handover
from nntypes.backends.tflite.requirement_kinds import advice_on_type
from nntypes.backends.tflite.views import EIGHT_BITS, SeenTensor
from nntypes.errors import Cause
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.enums import Padding
from nntypes.hal.fields import to_float32
from nntypes.hal.versions import HalVersion
from nntypes.validation.signatures.shorthand import F32, I32, Q8_SIGNED

_PADDINGS: dict[object, int] = {"SAME": Padding.SAME, "VALID": Padding.VALID}

WRONG_TENSOR_2 = Cause(
    "transpose-conv-sign",
    "before Android 11, the delegate shifts an int8 TRANSPOSE_CONV's output to uint8 only if the "
    "graph's tensor 2 happens to be int8",
    "Keep this operator in float32.",
)
SPARSE_HYBRID = Cause(
    "sparse-hybrid",
    "the delegate unpacks a sparse 8-bit filter, and then loses it while dequantizing",
    "Export without the sparsity optimization.",
)


def dequantized(h: Handover, value: Handed) -> Handed:
    """An 8-bit operand as float32, through a DEQUANTIZE of its own."""
    shape = [size or 0 for size in value.shape or ()]
    return h.through(Op.DEQUANTIZE, [value], Handed(F32, shape))


def weights(h: Handover, position: int) -> Handed:
    """A layer's weights or bias, dequantized if they have 8 bits and its input is float32."""
    value = h.input(position)
    is_hybrid = h.op.input(0).type == "float32" and h.op.input(position).type in EIGHT_BITS
    return dequantized(h, value) if is_hybrid else value


def _steps(h: Handover) -> list[Handed]:
    padding = _PADDINGS.get(h.op.option("padding"), 0)
    return [integer(n) for n in (padding, h.op.integer("stride_w"), h.op.integer("stride_h"))]


def _ending(h: Handover) -> list[Handed]:
    dilation = [] if h.op.dilation == (1, 1) else [boolean(False), *map(integer, h.op.dilation)]
    return [integer(h.op.activation), *dilation]


def _zero_bias(data: SeenTensor, filter: SeenTensor, size: int) -> Handed:
    if data.type == "float32":
        return Handed(F32, [size], is_stored=True)
    return Handed(I32, [size], to_float32(data.scale * filter.scale), is_stored=True)


def pooling_arguments(h: Handover) -> list[Handed]:
    """The inputs of any of the three pools."""
    window = [integer(h.op.integer(name)) for name in ("filter_width", "filter_height")]
    return [h.input(0), *_steps(h), *window, integer(h.op.activation)]


def convolution(h: Handover) -> None:
    """CONV_2D, or GROUPED_CONV_2D if the filter covers only some of the channels."""
    data, stored = h.op.input(0), h.op.input(1)
    source = h.input(0)
    if h.densifies:
        type = Q8_SIGNED if stored.type == "int8" else F32
        filter = Handed(type, stored.shape, *stored.quantization, is_stored=True)
        if Style.HYBRID in h.style:
            h.garbles.append((SPARSE_HYBRID, stored))
    else:
        filter = weights(h, 1)
    operands = [source, filter, weights(h, 2), *_steps(h)]
    depth, covered = h.op.size(data, 3), h.op.size(stored, 3)
    if depth == covered:
        h.emit(Op.CONV_2D, [*operands, *_ending(h)])
    else:
        h.emit(Op.GROUPED_CONV_2D, [*operands, integer(depth // (covered or 1)), *_ending(h)])


def depthwise_convolution(h: Handover) -> None:
    """DEPTHWISE_CONV_2D, with the multiplier that the file states, which TFLite itself ignores."""
    multiplier = integer(h.op.integer("depth_multiplier"))
    h.emit(Op.DEPTHWISE_CONV_2D, [*h.inputs(), *_steps(h), multiplier, *_ending(h)])


def transposed_convolution(h: Handover) -> None:
    """TRANSPOSE_CONV_2D. Float16 weights are not widened, and int8 ones are always per-channel."""
    op = h.op
    if strange := [tensor for tensor in op.inputs if tensor and tensor.type not in OPERAND_TYPES]:
        # The delegate overlooks this failure, and numbers all later operands wrongly.
        h.outputs()
        h.input(2, Style.PLAIN)
        summary = f"the delegate garbles a TRANSPOSE_CONV that has a tensor of {strange[0].type}"
        h.garbles.append(
            (Cause("garbled-operands", summary, advice_on_type(op.input(2).type)), strange[0])
        )
        return
    is_early = h.release < HalVersion.V1_3
    source = h.input(2, Style.SHIFTED if is_early else Style.SIGNED)
    filter = h.input(1, Style.PER_CHANNEL)
    if op.has(3):
        bias = h.input(3, Style.PLAIN)
    else:
        bias = _zero_bias(op.input(2), op.input(1), op.integer_element(0, 3))
    rest = [h.input(0, Style.PLAIN), *_steps(h), integer(op.activation), boolean(False)]
    if is_early and op.output().type == "int8" and Style.SHIFTED not in h.style:
        h.garbles.append((WRONG_TENSOR_2, op.output()))
    h.emit(Op.TRANSPOSE_CONV_2D, [source, filter, bias, *rest])


def fully_connected(h: Handover) -> None:
    """FULLY_CONNECTED, and with keep_num_dims a RESHAPE of its result."""
    op = h.op
    operands = [h.input(0), weights(h, 1)]
    if op.has(2):
        operands.append(weights(h, 2))
    else:
        operands.append(_zero_bias(op.input(0), op.input(1), op.size(op.input(1), 0)))
    operands.append(integer(op.activation))
    if not op.option("keep_num_dims"):
        h.emit(Op.FULLY_CONNECTED, operands)
        return
    result = op.output()
    matrix = h.temporary(result, [math.prod(result.shape[:-1]), op.size(result, -1)])
    h.emit(Op.FULLY_CONNECTED, operands, [matrix])
    h.emit(Op.RESHAPE, [matrix, vector(result.shape)], h.outputs(Style.SIGNED))
