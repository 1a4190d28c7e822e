"""Convolutions."""

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, maps
from nntypes.formats.onnx.operators.arithmetic import floats
from nntypes.formats.onnx.operators.layout_propagation import reshaped
from nntypes.formats.onnx.operators.windows import (
    AUTO_PADS,
    NHWC,
    Window,
    as_planar,
    from_nhwc,
    padded_first,
    plain_slides,
    spatial_rank,
    window_arguments,
    window_of,
)
from nntypes.formats.onnx.symbolic_shapes import SymbolicDim, as_sizes, is_static, shape_text
from nntypes.formats.onnx.tensors import FLOAT32, Constant, Tensor
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import fixed
from nntypes.validation.shapes.windows import DIRECTIONS, Slide


def bias_value(op: NodeContext, bias: Tensor | None, units: int) -> Value:
    """A layer's bias, or zeros."""
    if bias is None:
        bias = Constant.of(np.broadcast_to(np.float32(0), op.reserve([units], 0)), FLOAT32)
    return op.context.materialize(bias)


def _filter_shape(op: NodeContext) -> tuple[int, ...]:
    shape, groups = fixed(as_sizes(op.input(1).shape)), op.integer("group", 1)
    is_sound = len(shape) == len(op.input().shape) and groups > 0 and shape[0] % groups == 0
    if not is_sound or op.integers("kernel_shape", shape[2:]) != list(shape[2:]):
        raise Malformed(
            f"its filter, {shape_text(shape)}, does not fit its input or its attributes"
        )
    return shape


@maps("Conv")
def _convolution(op: NodeContext) -> Tensor:
    """CONV_2D, DEPTHWISE_CONV_2D or GROUPED_CONV_2D, in one or two dimensions."""
    source, groups = floats(op), op.integer("group", 1)
    x, kernel = as_planar(op, source), as_planar(op, op.input(1))
    units, depth, *taps = _filter_shape(op)
    if x.shape[1] != depth * groups and not isinstance(x.shape[1], SymbolicDim):
        raise Malformed(f"its input has {x.shape[1]} channels, and its filter {depth * groups}")
    window = window_of(op, source, taps).in_plane()
    if any(max(slide.before, slide.after) >= slide.span for slide in window.slides):
        x, slides = padded_first(op, x, window.slides)
        window = Window(slides)
    arguments = window_arguments(window, x.shape[2:])
    dilations = {
        f"dilation_{direction.extent}": slide.dilation
        for direction, slide in zip(DIRECTIONS, window.slides, strict=True)
    }
    operation, order = "CONV_2D", NHWC
    if groups > 1 and depth == 1:
        operation, order = "DEPTHWISE_CONV_2D", (1, 2, 3, 0)
        arguments["depth_multiplier"] = units // groups
    elif groups > 1 and set(dilations.values()) == {1}:
        operation, dilations = "GROUPED_CONV_2D", {"groups": groups}
    elif groups > 1:
        kernel = _without_groups(op, kernel, groups)
    operands = op.context.materialize(x, NHWC), op.context.materialize(kernel, order)
    bias = bias_value(op, op.optional(2), units)
    result = op.emit(operation, *operands, bias, out=None, **arguments, **dilations)
    return from_nhwc(op, result, source)


def _without_groups(op: NodeContext, kernel: Tensor, groups: int) -> Tensor:
    """A filter whose second axis spans all the groups, with zeros between different ones."""
    first, second, *taps = fixed(as_sizes(kernel.shape))
    op.reserve((groups, groups), 1)
    mask = Constant.of(np.eye(groups, dtype=bool).reshape(groups, 1, groups, 1))
    blocks = reshaped(op, kernel, (groups, first // groups, 1, second * taps[0] * taps[1]))
    spread = reshaped(op, op.apply("Where", mask, blocks, 0), (first, groups * second, *taps))
    return (
        kernel.with_elements(spread.array)
        if isinstance(kernel, Constant) and isinstance(spread, Constant)
        else spread
    )


def _undilated(op: NodeContext, slides: list[Slide]) -> Constant:
    """The filter with zeros between its taps."""
    kernel = op.constant(1, "weights where it is dilated")
    spread = np.zeros(op.reserve((*kernel.shape[:2], *(s.span for s in slides))), kernel.dtype)
    steps = [1, 1, *(slide.dilation for slide in slides)]
    spread[tuple(slice(None, None, step) for step in steps)] = kernel.array
    return kernel.with_elements(spread)


@maps("ConvTranspose")
def _transposed_convolution(op: NodeContext) -> Tensor:
    """TRANSPOSE_CONV_2D, in one or two dimensions. Groups and dilation become filter zeros."""
    source, kernel, groups = floats(op), op.input(1), op.integer("group", 1)
    x = as_planar(op, source)
    _, units, *taps = _filter_shape(op)
    slides = _output_crop(op, source, plain_slides(op, taps))
    if any(slide.dilation > 1 for slide in slides):
        kernel = _undilated(op, slides)
    kernel = as_planar(op, kernel)
    if groups > 1:
        kernel = _without_groups(op, kernel, groups)
    arguments = {}
    for direction, slide in zip(DIRECTIONS, Window(slides).in_plane().slides, strict=True):
        arguments[f"stride_{direction.extent}"] = slide.stride
        arguments.update(zip(direction.edges, (slide.before, slide.after), strict=True))
    operands = op.context.materialize(x, NHWC), op.context.materialize(kernel, (1, 2, 3, 0))
    bias = bias_value(op, op.optional(2), units * groups)
    return from_nhwc(
        op, op.emit("TRANSPOSE_CONV_2D", *operands, bias, out=None, **arguments), source
    )


def _output_crop(op: NodeContext, x: Tensor, slides: list[Slide]) -> list[Slide]:
    """A transposed convolution's slides, with what is cut from each end of its output."""
    rank, scheme = spatial_rank(x), op.string("auto_pad", *AUTO_PADS)
    extras = op.integers("output_padding", [0] * rank)
    targets = op.integers("output_shape")[-rank:] if "output_shape" in op.attributes else None
    trimmed = []
    for axis, (slide, extra) in enumerate(zip(slides, extras, strict=True)):
        before, after = slide.before, slide.after
        if targets or scheme.startswith("SAME"):
            total = slide.span + extra - slide.stride
            if targets:
                total += fixed(as_sizes(x.shape[2:]))[axis] * slide.stride - targets[axis]
            before = max(total, 0) // 2 if scheme == "SAME_UPPER" else (max(total, 0) + 1) // 2
            after = (total if targets else max(total, 0)) - before
        trimmed.append(slide._replace(before=before, after=after - extra))
    return trimmed


def scaled(op: NodeContext, x: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
    """x * factor + offset, where those are numbers or have an element for each index of axis 1.

    For a quantized tensor this is a depthwise convolution, which has no result in between.
    """
    is_constant = isinstance(factor, Constant) and isinstance(offset, Constant)
    if (
        is_constant
        and op.context.is_dequantized(x)
        and 2 <= len(x.shape) <= 4
        and is_static(x.shape[1:2])
    ):
        channels = x.shape[1]
        image = reshaped(op, x, (*x.shape, 1, 1)[:4])
        weights, bias = (op.apply("Expand", each, [channels]) for each in (factor, offset))
        kernel = reshaped(op, weights, (channels, 1, 1, 1))
        return reshaped(op, op.apply("Conv", image, kernel, bias, group=channels), x.shape)
    trailing = (1,) * (len(x.shape) - 2)
    factor, offset = (reshaped(op, each, each.shape + trailing) for each in (factor, offset))
    return op.apply("Add", op.apply("Mul", x, factor), offset)
