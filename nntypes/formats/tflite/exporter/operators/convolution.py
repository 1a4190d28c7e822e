"""Exporters of convolutions, matrix products, pooling, resizing, and moves of image blocks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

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
from nntypes.hal.enums import OperationType, Padding
from nntypes.ir.constants import channel_quant
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.shapes.sizes import product
from nntypes.validation.shapes.windows import Slide, same_padding, slides
from nntypes.validation.signatures.shorthand import I32, Q8, Q8_SIGNED

# XNNPACK fails to prepare a layer from 256 on, by its own float32 arithmetic.
_LARGEST_RESCALE = 255.99
_BASIC_GATES = "input", "cell", "forget", "output"
_HALVES = "recurrent", "input"
# LiteRT's kernels hold a window's strides, dilations and padding in 16 bits.
_LARGEST_STEP = 2**15 - 1
_STEPS_IN_A_PIXEL = 2**10
# Between neighbours that are 255 steps apart, this is worth less than one step.
_HARMLESS_DRIFT = 2**-8


def _layer(builder: OperatorBuilder, x: Value, write: Callable[..., Value]) -> None:
    """Call `write` with an input, weights, a bias and `out`, of types that TFLite takes.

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
        result = write(builder.sign_flipped(x), weights, bias, out=other_sign(builder.output))
        builder.emit_outputs("QUANTIZE", result)
    else:
        write(x, weights, bias, out=builder.output)


@exports("CONV_2D GROUPED_CONV_2D")
def _convolution(builder: OperatorBuilder) -> None:
    """CONV_2D."""
    options: dict[str, Any] = _window(builder) | {"fused_activation_function": builder.activation}
    _layer(builder, builder["input"], partial(builder.emit, "CONV_2D", **options))


@exports("DEPTHWISE_CONV_2D")
def _depthwise_convolution(builder: OperatorBuilder) -> None:
    """DEPTHWISE_CONV_2D."""
    options = {"depth_multiplier": builder.int_option("depth_multiplier"), **_window(builder)}
    options["fused_activation_function"] = builder.activation
    _layer(builder, builder["input"], partial(builder.emit, builder.name, **options))


@exports("TRANSPOSE_CONV_2D")
def _transposed_convolution(builder: OperatorBuilder) -> None:
    """TRANSPOSE_CONV to a known height and width, and then the activation."""
    options, activation = _window(builder), builder.activation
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
    _layer(builder, x, partial(builder.emit, builder.name, fused_activation_function=activation))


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


def _window(builder: OperatorBuilder) -> dict[str, Any]:
    """The padding and strides of a convolution or a pooling, as TFLite's options."""
    builder.require_nhwc()
    steps = {f"stride_{e[0]}": builder.int_option(f"stride_{e}") for e in ("width", "height")}
    if "dilation_width" in builder:
        for extent, taps in zip(("height", "width"), dims(builder["filter"])[1:3], strict=True):
            dilation = builder.int_option(f"dilation_{extent}")
            steps[f"dilation_{extent[0]}_factor"] = 1 if taps == 1 else dilation
    ways = slides(builder)
    if max(*steps.values(), *(way.before for way in ways or ())) > _LARGEST_STEP:
        raise Unsupported(f"stride, dilation or padding above {_LARGEST_STEP:,}")
    return {"padding": _scheme(builder, ways).name, **steps}


def _scheme(builder: OperatorBuilder, ways: tuple[Slide, Slide] | None) -> Padding:
    is_transposed = builder.type == OperationType.TRANSPOSE_CONV_2D
    if "padding" in builder and not is_transposed:
        return Padding(builder.int_option("padding"))
    if ways is None:
        raise Unsupported(f"{builder.name} whose padding is known only at run time")
    # A transposed convolution has the padding of the plain one from its output to its input.
    image, result = builder["input"], builder.output
    image, result = (result, image) if is_transposed else (image, result)
    for scheme in Padding.VALID, Padding.SAME:
        axes = zip(ways, dims(image)[1:3], dims(result)[1:3], strict=True)
        if all(_amounts_to(scheme, *axis) for axis in axes):
            return scheme
    raise Unsupported("padding other than SAME or VALID")


def _amounts_to(scheme: Padding, way: Slide, size: int | None, places: int | None) -> bool:
    """Whether a scheme puts the window in the same places as explicit padding does."""
    if size is None and scheme == Padding.SAME and way.stride > 1:
        return False
    before, after = same_padding(size or 1, way.span, way.stride)
    implied = way._replace(before=before, after=after)
    if scheme == Padding.VALID:
        implied = way._replace(before=0, after=0)
    if size is None:
        return implied == way
    return implied.before == way.before and implied.places(size) == places


@exports("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def _pool(builder: OperatorBuilder) -> None:
    """{}."""
    extents = {name: builder.int_option(name) for name in ("filter_width", "filter_height")}
    options = _window(builder) | extents
    builder.emit_outputs(
        builder.name, builder["input"], **options, fused_activation_function=builder.activation
    )


@exports("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def _resize(builder: OperatorBuilder) -> None:
    """{}, to a known size. A bilinear one of int8 is done in uint8 where that is more exact."""
    builder.require_nhwc()
    _, height, width, _ = dims(builder.output)
    if height is None or width is None:
        raise Unsupported(f"{builder.name} to a size that is known only at run time")
    flags = {
        name: bool(builder.int_option(name)) for name in ("align_corners", "half_pixel_centers")
    }
    x, size = builder["input"], integers([height, width])
    is_coarse = builder.type == OperationType.RESIZE_BILINEAR and x.type == Q8_SIGNED
    axes = zip(dims(x)[1:3], (height, width), strict=True)
    if is_coarse and sum(_drift(*axis, **flags) for axis in axes) > _HARMLESS_DRIFT:
        resized = builder.emit(
            builder.name, builder.sign_flipped(x), size, out=other_sign(builder.output), **flags
        )
        builder.emit_outputs("QUANTIZE", resized)
    else:
        builder.emit_outputs(builder.name, x, size, **flags)


def _drift(size: int | None, count: int, align_corners: bool, half_pixel_centers: bool) -> float:
    """By how many pixels LiteRT's int8 kernel can miss a position, as it rounds its step."""
    if size is None:
        return math.inf
    corner = align_corners and count > 1
    step = (size - corner) / (count - corner) * _STEPS_IN_A_PIXEL
    halving = half_pixel_centers * (round(step) % 2) / 2
    return (abs(step - round(step)) * count + halving) / _STEPS_IN_A_PIXEL


@exports("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def _move_depth(builder: OperatorBuilder) -> None:
    """{}."""
    builder.require_nhwc()
    builder.emit_outputs(
        builder.name, builder["input"], block_size=builder.int_option("block_size")
    )


@exports("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def _move_batch(builder: OperatorBuilder) -> None:
    """{}."""
    builder.require_nhwc()
    edges = builder["paddings"] if "paddings" in builder else integers([[0, 0], [0, 0]])
    builder.emit_outputs(builder.name, builder["input"], builder["block_shape"], edges)
