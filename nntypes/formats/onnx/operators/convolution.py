"""Convolutions and poolings."""

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, maps
from nntypes.formats.onnx.operators import windows
from nntypes.formats.onnx.operators.layout_propagation import reshaped
from nntypes.formats.onnx.operators.windows import NHWC, Window, as_planar, from_nhwc
from nntypes.formats.onnx.symbolic_shapes import SymbolicDim, is_static, shape_text, static
from nntypes.formats.onnx.tensors import FLOAT32, Constant, Tensor
from nntypes.ir.core import Value
from nntypes.validation.shapes.windows import DIRECTIONS, Slide


def bias_value(op: NodeContext, bias: Tensor | None, units: int) -> Value:
    """A layer's bias, or zeros."""
    if bias is None:
        bias = Constant.of(np.broadcast_to(np.float32(0), op.reserve([units], 0)), FLOAT32)
    return op.materialize(bias)


def _filter_shape(op: NodeContext) -> tuple[int, ...]:
    shape, groups = static(op.input(1).shape), op.integer("group", 1)
    is_sound = len(shape) == len(op.input().shape) and groups > 0 and shape[0] % groups == 0
    if not is_sound or op.integers("kernel_shape", shape[2:]) != list(shape[2:]):
        raise Malformed(
            f"its filter, {shape_text(shape)}, does not fit its input or its attributes"
        )
    return shape


@maps("Conv")
def _convolution(op: NodeContext) -> Tensor:
    """CONV_2D, DEPTHWISE_CONV_2D or GROUPED_CONV_2D, in one or two dimensions."""
    source, groups = op.floats(), op.integer("group", 1)
    x, kernel = as_planar(op, source), as_planar(op, op.input(1))
    units, depth, *taps = _filter_shape(op)
    if x.shape[1] != depth * groups and not isinstance(x.shape[1], SymbolicDim):
        raise Malformed(f"its input has {x.shape[1]} channels, and its filter {depth * groups}")
    window = windows.window_of(op, source, taps).in_plane()
    if any(max(slide.before, slide.after) >= slide.span for slide in window.slides):
        x, slides = windows.padded_first(op, x, window.slides)
        window = Window(slides)
    arguments = windows.window_arguments(window, x.shape[2:])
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
    operands = op.materialize(x, NHWC), op.materialize(kernel, order)
    bias = bias_value(op, op.optional(2), units)
    result = op.emit(operation, *operands, bias, out=None, **arguments, **dilations)
    return from_nhwc(op, result, source)


def _without_groups(op: NodeContext, kernel: Tensor, groups: int) -> Tensor:
    """A filter whose second axis spans all the groups, with zeros between different ones."""
    first, second, *taps = static(kernel.shape)
    op.reserve((groups, groups), 1)
    mask = Constant.of(np.eye(groups, dtype=bool).reshape(groups, 1, groups, 1))
    blocks = reshaped(op, kernel, (groups, first // groups, 1, second * taps[0] * taps[1]))
    spread = reshaped(op, op.apply("Where", mask, blocks, 0), (first, groups * second, *taps))
    if isinstance(kernel, Constant) and isinstance(spread, Constant):
        return kernel.with_elements(spread.array)
    return spread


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
    source, kernel, groups = op.floats(), op.input(1), op.integer("group", 1)
    x = as_planar(op, source)
    _, units, *taps = _filter_shape(op)
    slides = _output_crop(op, source, windows.plain_slides(op, taps))
    if any(slide.dilation > 1 for slide in slides):
        kernel = _undilated(op, slides)
    kernel = as_planar(op, kernel)
    if groups > 1:
        kernel = _without_groups(op, kernel, groups)
    arguments = {}
    for direction, slide in zip(DIRECTIONS, Window(slides).in_plane().slides, strict=True):
        arguments[f"stride_{direction.extent}"] = slide.stride
        arguments.update(zip(direction.edges, (slide.before, slide.after), strict=True))
    operands = op.materialize(x, NHWC), op.materialize(kernel, (1, 2, 3, 0))
    bias = bias_value(op, op.optional(2), units * groups)
    return from_nhwc(
        op, op.emit("TRANSPOSE_CONV_2D", *operands, bias, out=None, **arguments), source
    )


def _output_crop(op: NodeContext, x: Tensor, slides: list[Slide]) -> list[Slide]:
    """A transposed convolution's slides, with what is cut from each end of its output."""
    rank, scheme = windows.spatial_rank(x), op.string("auto_pad", *windows.AUTO_PADS)
    extras = op.integers("output_padding", [0] * rank)
    targets = op.integers("output_shape")[-rank:] if "output_shape" in op.attributes else None
    trimmed = []
    for axis, (slide, extra) in enumerate(zip(slides, extras, strict=True)):
        before, after = slide.before, slide.after
        if targets or scheme.startswith("SAME"):
            total = slide.span + extra - slide.stride
            if targets:
                total += static(x.shape[2:])[axis] * slide.stride - targets[axis]
            before = max(total, 0) // 2 if scheme == "SAME_UPPER" else (max(total, 0) + 1) // 2
            after = (total if targets else max(total, 0)) - before
        trimmed.append(slide._replace(before=before, after=after - extra))
    return trimmed


def scaled(op: NodeContext, x: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
    """x * factor + offset, where those are numbers or have an element for each index of axis 1.

    For a quantized tensor this is a depthwise convolution, which has no result in between.
    """
    is_constant = isinstance(factor, Constant) and isinstance(offset, Constant)
    fits = 2 <= len(x.shape) <= 4 and is_static(x.shape[1:2])
    if is_constant and fits and op.context.is_dequantized(x):
        channels = x.shape[1]
        image = reshaped(op, x, (*x.shape, 1, 1)[:4])
        weights, bias = (op.apply("Expand", each, [channels]) for each in (factor, offset))
        kernel = reshaped(op, weights, (channels, 1, 1, 1))
        return reshaped(op, op.apply("Conv", image, kernel, bias, group=channels), x.shape)
    trailing = (1,) * (len(x.shape) - 2)
    factor, offset = (reshaped(op, each, each.shape + trailing) for each in (factor, offset))
    return op.apply("Add", op.apply("Mul", x, factor), offset)


@maps("MaxPool AveragePool")
def _pool(op: NodeContext) -> Tensor:
    """MAX_POOL_2D or AVERAGE_POOL_2D, after a PAD for `count_include_pad`. Dilated, GATHERs."""
    if op.wants(1):
        raise op.unsupported(
            "that gives indices", "Export it without them, and unpool with Resize."
        )
    x = op.input() if op.name == "MaxPool" else op.floats()
    window = windows.window_of(op, x, op.integers("kernel_shape"))
    slides, is_same = window
    overhangs = [0] * len(slides)
    if op.integer("ceil_mode", 0) and any(slide.stride > 1 for slide in slides):
        overhangs = list(map(_overhang, slides, static(x.shape[2:])))
    if op.integer("count_include_pad", 0):
        if is_same and any(slide.stride > 1 for slide in slides):
            static(x.shape[2:])
        (x, slides), is_same = windows.padded_first(op, x, slides), False
    slides = [s._replace(after=s.after + more) for s, more in zip(slides, overhangs, strict=True)]
    if len(slides) > 2 or any(slide.dilation > 1 for slide in slides):
        for axis, slide in enumerate(slides, 2):
            x = _along(op, x, axis, slide)
        return x
    image, window = as_planar(op, x), Window(slides, is_same).in_plane()
    result = op.emit(
        "MAX_POOL_2D" if op.name == "MaxPool" else "AVERAGE_POOL_2D",
        op.materialize(image, NHWC),
        filter_height=window.slides[0].taps,
        filter_width=window.slides[1].taps,
        out=None,
        **windows.window_arguments(window, image.shape[2:]),
    )
    return from_nhwc(op, result, x)


def _overhang(slide: Slide, size: int) -> int:
    """What `ceil_mode` adds to the padding at the end. No window may start in that padding."""
    places = slide._replace(after=slide.after + slide.stride - 1).places(size)
    if (places - 1) * slide.stride >= slide.before + size:
        places -= 1
    return max(slide.covered(places) - size, 0)


def _along(op: NodeContext, x: Tensor, axis: int, slide: Slide) -> Tensor:
    """A pooling along one axis, tap by tap."""
    size = static(x.shape[2:])[axis - 2]
    taps, places = op.reserve((slide.taps, slide.places(size)))
    starts = np.arange(places) * slide.stride - slide.before
    indices = np.add.outer(np.arange(taps) * slide.dilation, starts)
    inside = (indices >= 0) & (indices < size)
    if not places or not inside.any(0).all():
        raise Malformed("one of its windows holds no element")
    # In the padding, a tap takes another element of its window again.
    indices = np.where(inside, indices, indices[inside.argmax(0), np.arange(places)])
    if op.name == "MaxPool":
        return op.apply("Max", *[windows.pick(op, x, axis, row) for row in indices])
    return windows.blend(op, x, axis, windows.Taps(indices, inside / inside.sum(0)))


@maps("LpPool")
def _norm_pool(op: NodeContext) -> Tensor:
    """AVERAGE_POOL_2D between powers."""
    x, power = op.floats(), op.integer("p", 2)
    window = windows.window_of(op, x, op.integers("kernel_shape"))
    slides = window.slides
    if op.integer("ceil_mode", 0):
        sizes = static(x.shape[2:])
        slides = [
            s._replace(after=s.after + _overhang(s, n)) for s, n in zip(slides, sizes, strict=True)
        ]
    elif window.is_same:
        static(x.shape[2:])
    powers, _ = windows.padded_first(op, op.apply("Pow", op.apply("Abs", x), power), slides)
    kept = {k: v for k, v in op.attributes.items() if k in ("kernel_shape", "strides", "dilations")}
    area = int(np.prod([slide.taps for slide in slides]))
    return op.apply(
        "Pow", op.apply("Mul", op.apply("AveragePool", powers, **kept), area), 1 / power
    )


@maps("GlobalAveragePool GlobalMaxPool")
def _global_pool(op: NodeContext) -> Tensor:
    """A pooling whose window is the image, or for a dynamic shape a reduction."""
    axes = list(range(2, 2 + windows.spatial_rank(op.input())))
    return op.apply("ReduceMax" if op.name == "GlobalMaxPool" else "ReduceMean", op.floats(), axes)


@maps("GlobalLpPool")
def _global_norm_pool(op: NodeContext) -> Tensor:
    """REDUCE_SUM between powers."""
    x, power = op.floats(), op.integer("p", 2)
    axes = list(range(2, 2 + windows.spatial_rank(x)))
    total = op.apply("ReduceSum", op.apply("Pow", op.apply("Abs", x), power), axes)
    return op.apply("Pow", total, 1 / power)
