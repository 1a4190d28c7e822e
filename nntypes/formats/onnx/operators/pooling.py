"""Poolings."""

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, maps
from nntypes.formats.onnx.operators.arithmetic import floats
from nntypes.formats.onnx.operators.windows import (
    NHWC,
    Taps,
    Window,
    as_planar,
    blend,
    from_nhwc,
    padded_first,
    pick,
    spatial_rank,
    window_arguments,
    window_of,
)
from nntypes.formats.onnx.symbolic_shapes import as_sizes
from nntypes.formats.onnx.tensors import Tensor
from nntypes.ir.patterns.failures import fixed
from nntypes.validation.shapes.windows import Slide


@maps("MaxPool AveragePool")
def _pool(op: NodeContext) -> Tensor:
    """MAX_POOL_2D or AVERAGE_POOL_2D, after a PAD for `count_include_pad`. Dilated, GATHERs."""
    if op.wants(1):
        raise op.unsupported(
            "that gives indices", "Export it without them, and unpool with Resize."
        )
    x = op.input() if op.name == "MaxPool" else floats(op)
    window = window_of(op, x, op.integers("kernel_shape"))
    slides, is_same = window
    overhangs = [0] * len(slides)
    if op.integer("ceil_mode", 0) and any(slide.stride > 1 for slide in slides):
        overhangs = list(map(_overhang, slides, fixed(as_sizes(x.shape[2:]))))
    if op.integer("count_include_pad", 0):
        if is_same and any(slide.stride > 1 for slide in slides):
            fixed(as_sizes(x.shape[2:]))
        (x, slides), is_same = padded_first(op, x, slides), False
    slides = [s._replace(after=s.after + more) for s, more in zip(slides, overhangs, strict=True)]
    if len(slides) > 2 or any(slide.dilation > 1 for slide in slides):
        for axis, slide in enumerate(slides, 2):
            x = _along(op, x, axis, slide)
        return x
    image, window = as_planar(op, x), Window(slides, is_same).in_plane()
    result = op.emit(
        "MAX_POOL_2D" if op.name == "MaxPool" else "AVERAGE_POOL_2D",
        op.context.materialize(image, NHWC),
        filter_height=window.slides[0].taps,
        filter_width=window.slides[1].taps,
        out=None,
        **window_arguments(window, image.shape[2:]),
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
    size = fixed(as_sizes(x.shape[2:]))[axis - 2]
    taps, places = op.reserve((slide.taps, slide.places(size)))
    starts = np.arange(places) * slide.stride - slide.before
    indices = np.add.outer(np.arange(taps) * slide.dilation, starts)
    inside = (indices >= 0) & (indices < size)
    if not places or not inside.any(0).all():
        raise Malformed("one of its windows holds no element")
    # In the padding, a tap takes another element of its window again.
    indices = np.where(inside, indices, indices[inside.argmax(0), np.arange(places)])
    if op.name == "MaxPool":
        return op.apply("Max", *[pick(op, x, axis, row) for row in indices])
    return blend(op, x, axis, Taps(indices, inside / inside.sum(0)))


@maps("LpPool")
def _norm_pool(op: NodeContext) -> Tensor:
    """AVERAGE_POOL_2D between powers."""
    x, power = floats(op), op.integer("p", 2)
    window = window_of(op, x, op.integers("kernel_shape"))
    slides = window.slides
    if op.integer("ceil_mode", 0):
        sizes = fixed(as_sizes(x.shape[2:]))
        slides = [
            s._replace(after=s.after + _overhang(s, n)) for s, n in zip(slides, sizes, strict=True)
        ]
    elif window.is_same:
        fixed(as_sizes(x.shape[2:]))
    powers, _ = padded_first(op, op.apply("Pow", op.apply("Abs", x), power), slides)
    kept = {k: v for k, v in op.attributes.items() if k in ("kernel_shape", "strides", "dilations")}
    area = int(np.prod([slide.taps for slide in slides]))
    return op.apply(
        "Pow", op.apply("Mul", op.apply("AveragePool", powers, **kept), area), 1 / power
    )


@maps("GlobalAveragePool GlobalMaxPool")
def _global_pool(op: NodeContext) -> Tensor:
    """A pooling whose window is the image, or for a dynamic shape a reduction."""
    axes = list(range(2, 2 + spatial_rank(op.input())))
    return op.apply("ReduceMax" if op.name == "GlobalMaxPool" else "ReduceMean", floats(op), axes)


@maps("GlobalLpPool")
def _global_norm_pool(op: NodeContext) -> Tensor:
    """REDUCE_SUM between powers."""
    x, power = floats(op), op.integer("p", 2)
    axes = list(range(2, 2 + spatial_rank(x)))
    total = op.apply("ReduceSum", op.apply("Pow", op.apply("Abs", x), power), axes)
    return op.apply("Pow", total, 1 / power)
