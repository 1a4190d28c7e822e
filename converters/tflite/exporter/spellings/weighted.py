"""Convolutions and matrix products."""

from collections.abc import Callable

import numpy as np

from nntypes.converters.lowering.retyping import SIGN_OFFSET, flip_sign
from nntypes.converters.tflite.exporter.draft import Draft, Lacks, dims, integers, spells
from nntypes.converters.tflite.exporter.spellings.windows import window
from nntypes.ir.constants import channel_quant
from nntypes.ir.core import Value
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import I32, Q8, Q8_SIGNED


def _other_sign(value: Value) -> Value:
    """A temporary for the same real numbers: uint8 for int8, and int8 for uint8."""
    type, offset = (Q8_SIGNED, -SIGN_OFFSET) if value.type == Q8 else (Q8, SIGN_OFFSET)
    return Value(type, value.shape, value.scale, value.zero_point + offset)


def _flipped(draft: Draft, value: Value) -> Value:
    flipped = _other_sign(value)
    if (array := value.array()) is None:
        return draft.add("QUANTIZE", value, out=flipped)
    flipped.data, flipped.name = flip_sign(array).tobytes(), value.name
    return flipped


def _layer(draft: Draft, x: Value, write: Callable[[Value, Value, Value, Value], Value]) -> None:
    """Call `write` with an input, weights, a bias and an output of types that TFLite takes.

    It has weights with a zero point only for uint8, and with a scale for each channel only for
    int8. Changing sign before and after loses nothing.
    """
    weights, bias = draft.inputs[1:3]
    if (channels := weights.channel_quant) and bias.data is not None:
        # NNAPI implies these scales. XNNPACK wants them stated.
        bias, stored = bias.like(bias.shape), bias
        bias.channel_quant = channel_quant(np.array(channels.scales) * x.scale, 0)
        bias.data, bias.name = stored.data, stored.name
    if (x.type == Q8 and channels) or (x.type == Q8_SIGNED and weights.zero_point):
        weights = weights if channels else _flipped(draft, weights)
        result = write(_flipped(draft, x), weights, bias, _other_sign(draft.output))
        draft.finish("QUANTIZE", result)
    else:
        write(x, weights, bias, draft.output)


@spells("CONV_2D GROUPED_CONV_2D")
def _convolution(draft: Draft) -> None:
    """CONV_2D."""
    _convolve(draft, "CONV_2D")


@spells("DEPTHWISE_CONV_2D")
def _depthwise_convolution(draft: Draft) -> None:
    """DEPTHWISE_CONV_2D."""
    _convolve(draft, draft.name, depth_multiplier=draft.setting("depth_multiplier"))


def _convolve(draft: Draft, name: str, **options: object) -> None:
    options |= window(draft) | {"fused_activation_function": draft.activation}

    def write(x: Value, filter: Value, bias: Value, out: Value) -> Value:
        return draft.add(name, x, filter, bias, out=out, **options)

    _layer(draft, draft["input"], write)


@spells("TRANSPOSE_CONV_2D")
def _transposed_convolution(draft: Draft) -> None:
    """TRANSPOSE_CONV to a known height and width, and then the activation."""
    options, activation = window(draft), draft.activation
    batch, *rest = dims(draft.output)
    if len(known := [size for size in rest if size]) < len(rest):
        raise Lacks(f"{draft.name} to a size that is known only at run time")
    shape = integers([batch, *known]) if batch else _batch_and(draft, known)

    def write(x: Value, filter: Value, bias: Value, out: Value) -> Value:
        # A fused activation needs version 4, which runtimes before TFLite 2.12 lack.
        result = out if activation == "NONE" else out.like(out.shape)
        draft.add("TRANSPOSE_CONV", shape, filter, x, bias, out=result, **options)
        return out if result is out else draft.add(activation, result, out=out)

    _layer(draft, draft["input"], write)


def _batch_and(draft: Draft, sizes: list[int]) -> Value:
    """A shape that starts with the input's first size, whatever that is when it runs."""
    whole = draft.add("SHAPE", draft["input"], out=Value(I32, (4,)), out_type="int32")
    batch = draft.add("SLICE", whole, integers([0]), integers([1]), out=Value(I32, (1,)))
    return draft.add("CONCATENATION", batch, integers(sizes), out=Value(I32, (4,)), axis=0)


@spells("FULLY_CONNECTED")
def _fully_connected(draft: Draft) -> None:
    """FULLY_CONNECTED, after a RESHAPE of an input whose rows are not its last axis."""
    x, depth, activation = draft["input"], dims(draft["weights"])[1], draft.activation
    if dims(x)[-1] != depth:
        size = product(dims(x))
        x = draft.reshape(x, (size and depth and size // depth, depth))

    def write(x: Value, weights: Value, bias: Value, out: Value) -> Value:
        options = {"fused_activation_function": activation}
        return draft.add("FULLY_CONNECTED", x, weights, bias, out=out, **options)

    _layer(draft, x, write)


@spells("BATCH_MATMUL")
def _batch_matmul(draft: Draft) -> None:
    """BATCH_MATMUL, of floats or int8."""
    if draft.output.type == I32:
        raise Lacks("int32 BATCH_MATMUL")
    flags = {"adj_x": bool(draft.setting("adjoint_a")), "adj_y": bool(draft.setting("adjoint_b"))}
    draft.finish("BATCH_MATMUL", draft["a"], draft["b"], **flags)
