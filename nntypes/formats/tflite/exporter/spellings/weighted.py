"""Convolutions and matrix products."""

from collections.abc import Callable

import numpy as np

from nntypes.formats.tflite.exporter.draft import (
    Draft,
    Lacks,
    TfliteCall,
    dims,
    integers,
    other_sign,
    spells,
)
from nntypes.formats.tflite.exporter.spellings.windows import window
from nntypes.ir.constants import channel_quant
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import I32, Q8, Q8_SIGNED

# XNNPACK fails to prepare a layer from 256 on, by its own float32 arithmetic.
_LARGEST_RESCALE = 255.99
_BASIC_GATES = "input", "cell", "forget", "output"
_HALVES = "recurrent", "input"


def _layer(draft: Draft, x: Value, write: Callable[[Value, Value, Value, Value], Value]) -> None:
    """Call `write` with an input, weights, a bias and an output of types that TFLite takes.

    It has weights with a zero point only for uint8, and with a scale for each channel only for
    int8. Changing sign before and after loses nothing.
    """
    weights, bias = draft.inputs[1:3]
    if is_8_bit(x):
        scales = weights.channel_quant.scales if weights.channel_quant else [weights.scale]
        if x.scale * max(scales) / draft.output.scale >= _LARGEST_RESCALE:
            raise Lacks(f"{draft.name} that scales its sums up by {_LARGEST_RESCALE:g} or more")
    if (channels := weights.channel_quant) and bias.data is not None:
        # NNAPI implies these scales. XNNPACK wants them stated.
        bias, stored = bias.like(bias.shape), bias
        bias.channel_quant = channel_quant(np.array(channels.scales) * x.scale, 0)
        bias.data, bias.name = stored.data, stored.name
    if (x.type == Q8 and channels) or (x.type == Q8_SIGNED and weights.zero_point):
        weights = weights if channels else draft.flipped(weights)
        result = write(draft.flipped(x), weights, bias, other_sign(draft.output))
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


@spells("QUANTIZED_16BIT_LSTM")
def _basic_lstm(draft: Draft) -> None:
    """LSTM with the basic kernel, after CONCATENATIONs that join its weights."""
    (batch, width), (_, units) = dims(draft["input"]), dims(draft.output)
    if width is None or units is None:
        raise Lacks(f"{draft.name} of unknown width")

    def joined(parts: list[Value], axis: int, *shape: int) -> Value:
        return draft.add("CONCATENATION", *parts, out=parts[0].like(shape), axis=axis)

    # Android puts the recurrent half first too, although it meets the input.
    rows = [
        joined([draft[f"{half}_to_{gate}_weights"] for half in _HALVES], 1, units, units + width)
        for gate in _BASIC_GATES
    ]
    weights = joined(rows, 0, 4 * units, units + width)
    bias = joined([draft[f"{gate}_gate_bias"] for gate in _BASIC_GATES], 0, 4 * units)
    # The kernel writes the next states over these, so it gets copies.
    previous, cell = (
        draft.add("CAST", state, out=state.like(state.shape))
        for state in (draft["output_state_in"], draft["cell_state_in"])
    )
    next_cell, output = draft.outputs
    scratch = [output.like((batch, units + width)), next_cell.like((batch, 4 * units))]
    inputs = [draft["input"], previous, weights, bias, cell]
    options = {"fused_activation_function": "TANH", "kernel_type": "BASIC"}
    draft.calls.append(TfliteCall("LSTM", inputs, [output, next_cell, *scratch], options))
