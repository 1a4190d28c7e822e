"""Exporters of convolutions and matrix products."""

from collections.abc import Callable

import numpy as np

from nntypes.formats.tflite.exporter.builder import (
    OperatorBuilder,
    TfliteCall,
    Unsupported,
    dims,
    exports,
    integers,
    other_sign,
)
from nntypes.formats.tflite.exporter.operators.images import window
from nntypes.ir.constants import channel_quant
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import I32, Q8, Q8_SIGNED

# XNNPACK fails to prepare a layer from 256 on, by its own float32 arithmetic.
_LARGEST_RESCALE = 255.99
_BASIC_GATES = "input", "cell", "forget", "output"
_HALVES = "recurrent", "input"


def _layer(
    builder: OperatorBuilder, x: Value, write: Callable[[Value, Value, Value, Value], Value]
) -> None:
    """Call `write` with an input, weights, a bias and an output of types that TFLite takes.

    It has weights with a zero point only for uint8, and with a scale for each channel only for
    int8. Changing sign before and after loses nothing.
    """
    weights, bias = builder.inputs[1:3]
    if is_8_bit(x):
        scales = weights.channel_quant.scales if weights.channel_quant else [weights.scale]
        if x.scale * max(scales) / builder.output.scale >= _LARGEST_RESCALE:
            raise Unsupported(
                f"{builder.name} that scales its sums up by {_LARGEST_RESCALE:g} or more"
            )
    if (channels := weights.channel_quant) and bias.data is not None:
        # NNAPI implies these scales. XNNPACK wants them stated.
        bias, stored = bias.like(bias.shape), bias
        bias.channel_quant = channel_quant(np.array(channels.scales) * x.scale, 0)
        bias.data, bias.name = stored.data, stored.name
    if (x.type == Q8 and channels) or (x.type == Q8_SIGNED and weights.zero_point):
        weights = weights if channels else builder.sign_flipped(weights)
        result = write(builder.sign_flipped(x), weights, bias, other_sign(builder.output))
        builder.emit_outputs("QUANTIZE", result)
    else:
        write(x, weights, bias, builder.output)


@exports("CONV_2D GROUPED_CONV_2D")
def _convolution(builder: OperatorBuilder) -> None:
    """CONV_2D."""
    _convolve(builder, "CONV_2D")


@exports("DEPTHWISE_CONV_2D")
def _depthwise_convolution(builder: OperatorBuilder) -> None:
    """DEPTHWISE_CONV_2D."""
    _convolve(builder, builder.name, depth_multiplier=builder.int_option("depth_multiplier"))


def _convolve(builder: OperatorBuilder, name: str, **options: object) -> None:
    options |= window(builder) | {"fused_activation_function": builder.activation}

    def write(x: Value, filter: Value, bias: Value, out: Value) -> Value:
        return builder.emit(name, x, filter, bias, out=out, **options)

    _layer(builder, builder["input"], write)


@exports("TRANSPOSE_CONV_2D")
def _transposed_convolution(builder: OperatorBuilder) -> None:
    """TRANSPOSE_CONV to a known height and width, and then the activation."""
    options, activation = window(builder), builder.activation
    batch, *rest = dims(builder.output)
    if len(known := [size for size in rest if size]) < len(rest):
        raise Unsupported(f"{builder.name} to a size that is known only at run time")
    shape = integers([batch, *known]) if batch else _batch_and(builder, known)

    def write(x: Value, filter: Value, bias: Value, out: Value) -> Value:
        # A fused activation needs version 4, which runtimes before TFLite 2.12 lack.
        result = out if activation == "NONE" else out.like(out.shape)
        builder.emit("TRANSPOSE_CONV", shape, filter, x, bias, out=result, **options)
        return out if result is out else builder.emit(activation, result, out=out)

    _layer(builder, builder["input"], write)


def _batch_and(builder: OperatorBuilder, sizes: list[int]) -> Value:
    """A shape that starts with the input's first size, whatever that is when it runs."""
    whole = builder.emit("SHAPE", builder["input"], out=Value(I32, (4,)), out_type="int32")
    batch = builder.emit("SLICE", whole, integers([0]), integers([1]), out=Value(I32, (1,)))
    return builder.emit("CONCATENATION", batch, integers(sizes), out=Value(I32, (4,)), axis=0)


@exports("FULLY_CONNECTED")
def _fully_connected(builder: OperatorBuilder) -> None:
    """FULLY_CONNECTED, after a RESHAPE of an input whose rows are not its last axis."""
    x, depth, activation = builder["input"], dims(builder["weights"])[1], builder.activation
    if dims(x)[-1] != depth:
        size = product(dims(x))
        x = builder.reshape(x, (size and depth and size // depth, depth))

    def write(x: Value, weights: Value, bias: Value, out: Value) -> Value:
        options = {"fused_activation_function": activation}
        return builder.emit("FULLY_CONNECTED", x, weights, bias, out=out, **options)

    _layer(builder, x, write)


@exports("BATCH_MATMUL")
def _batch_matmul(builder: OperatorBuilder) -> None:
    """BATCH_MATMUL, of floats or int8."""
    if builder.output.type == I32:
        raise Unsupported("int32 BATCH_MATMUL")
    flags = {
        "adj_x": bool(builder.int_option("adjoint_a")),
        "adj_y": bool(builder.int_option("adjoint_b")),
    }
    builder.emit_outputs("BATCH_MATMUL", builder["a"], builder["b"], **flags)


@exports("QUANTIZED_16BIT_LSTM")
def _basic_lstm(builder: OperatorBuilder) -> None:
    """LSTM with the basic kernel, after CONCATENATIONs that join its weights."""
    (batch, width), (_, units) = dims(builder["input"]), dims(builder.output)
    if width is None or units is None:
        raise Unsupported(f"{builder.name} of unknown width")

    def joined(parts: list[Value], axis: int, *shape: int) -> Value:
        return builder.emit("CONCATENATION", *parts, out=parts[0].like(shape), axis=axis)

    # Android puts the recurrent half first too, although it meets the input.
    rows = [
        joined([builder[f"{half}_to_{gate}_weights"] for half in _HALVES], 1, units, units + width)
        for gate in _BASIC_GATES
    ]
    weights = joined(rows, 0, 4 * units, units + width)
    bias = joined([builder[f"{gate}_gate_bias"] for gate in _BASIC_GATES], 0, 4 * units)
    # The kernel writes the next states over these, so it gets copies.
    previous, cell = (
        builder.emit("CAST", state, out=state.like(state.shape))
        for state in (builder["output_state_in"], builder["cell_state_in"])
    )
    next_cell, output = builder.outputs
    scratch = [output.like((batch, units + width)), next_cell.like((batch, 4 * units))]
    inputs = [builder["input"], previous, weights, bias, cell]
    options = {"fused_activation_function": "TANH", "kernel_type": "BASIC"}
    builder.calls.append(TfliteCall("LSTM", inputs, [output, next_cell, *scratch], options))
