"""Sliding windows for convolution and pooling: NHWC images, padding, and sampling by GATHER."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.layout_propagation import reshaped
from nntypes.formats.onnx.symbolic_shapes import Dim, SymbolicDim, as_dims, shape_text, static
from nntypes.formats.onnx.tensors import Computed, Constant, Tensor
from nntypes.hal.enums import Padding
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import ranked
from nntypes.validation.shapes.windows import DIRECTIONS, Slide, same_padding

NHWC = (0, 2, 3, 1)
AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


class Window(NamedTuple):
    """A window's size, stride, dilation and padding along each spatial axis."""

    slides: Sequence[Slide]
    is_same: bool = False
    """True for NNAPI's SAME padding, the only strided kind that suits a dynamic shape."""

    def in_plane(self) -> "Window":
        """The window over what `as_planar` gives."""
        return self._replace(slides=[Slide(1, 1, 1, 0, 0), *self.slides][-2:])


def spatial_rank(x: Tensor) -> int:
    """How many axes an image has beside its batch and its channels."""
    if len(x.shape) < 3:
        raise Malformed(f"its input is {shape_text(x.shape)}, which is no batch of images")
    return len(x.shape) - 2


def as_planar(op: NodeContext, x: Tensor) -> Tensor:
    """Reshape a 1-D image or filter to 2-D. A 3-D one is refused."""
    if spatial_rank(x) > 2:
        raise op.unsupported("in three dimensions", "Build the layer from two-dimensional ones.")
    return reshaped(op, x, (*x.shape[:2], *(1, *x.shape[2:])[-2:]))


def from_nhwc(op: NodeContext, value: Value, source: Tensor) -> Tensor:
    """The tensor that an operation's result holds, with the batch, rank and dtype of its source."""
    _, height, width, channels = as_dims(ranked(value))
    shape = source.shape[0], channels, height, width
    image: Computed = op.computed(value, Layout.of(shape, NHWC), source.dtype)
    return image if len(source.shape) == 4 else reshaped(op, image, (*shape[:2], width))


def plain_slides(op: NodeContext, kernel: Sequence[int]) -> list[Slide]:
    """The slides that an operator's attributes give, whatever its `auto_pad`."""
    rank = len(kernel)
    strides, dilations = (op.integers(name, [1] * rank) for name in ("strides", "dilations"))
    is_explicit = op.string("auto_pad", *AUTO_PADS) in ("NOTSET", "")
    pads = op.integers("pads", [0] * 2 * rank) if is_explicit else [0] * 2 * rank
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise Malformed("it has a size, stride or dilation below 1, or a negative pad")
    dilations = [
        dilation if taps > 1 else 1 for taps, dilation in zip(kernel, dilations, strict=True)
    ]
    return list(map(Slide, kernel, strides, dilations, pads[:rank], pads[rank:]))


def window_of(op: NodeContext, x: Tensor, kernel: Sequence[int]) -> Window:
    """An operator's window over an image, with any `auto_pad` made explicit."""
    if len(kernel) != spatial_rank(x):
        raise Malformed(
            f"its window is {shape_text(kernel)}, but its input is {shape_text(x.shape)}"
        )
    slides, scheme = plain_slides(op, kernel), op.string("auto_pad", *AUTO_PADS)
    if not scheme.startswith("SAME"):
        return Window(slides)
    padded = []
    for slide, size in zip(slides, x.shape[2:], strict=True):
        if isinstance(size, SymbolicDim) and slide.stride > 1 and scheme == "SAME_LOWER":
            static(x.shape)
        is_spare = isinstance(size, int) and (size - 1) % slide.stride > slide.span
        if is_spare and op.name.endswith("Pool"):
            # The padding would be negative, which ONNX Runtime's poolings take in different ways.
            raise op.unsupported(
                "whose auto_pad is negative", "Give it explicit pads.", is_ours=True
            )
        pads = same_padding(1 if isinstance(size, SymbolicDim) else size, slide.span, slide.stride)
        before, after = pads if scheme == "SAME_UPPER" else pads[::-1]
        padded.append(slide._replace(before=before, after=after))
    return Window(padded, scheme == "SAME_UPPER")


def window_arguments(window: Window, sizes: Sequence[Dim]) -> dict[str, int]:
    """A planar window's strides and padding, which is implicit where that is the same."""
    slides = [
        _without_unused_padding(slide, size)
        for slide, size in zip(window.slides, sizes, strict=True)
    ]
    arguments = {f"stride_{d.extent}": s.stride for d, s in zip(DIRECTIONS, slides, strict=True)}
    is_symbolic = any(isinstance(size, SymbolicDim) for size in sizes)
    if window.is_same and is_symbolic:
        return {**arguments, "padding": Padding.SAME}
    if not any(slide.before or slide.after for slide in slides):
        return {**arguments, "padding": Padding.VALID}
    if all(map(_is_same, slides, sizes)):
        return {**arguments, "padding": Padding.SAME}
    for direction, slide in zip(DIRECTIONS, slides, strict=True):
        arguments.update(zip(direction.edges, (slide.before, slide.after), strict=True))
    return arguments


def _without_unused_padding(slide: Slide, size: Dim) -> Slide:
    """A slide without the padding at its end that no window covers."""
    if isinstance(size, SymbolicDim) or slide.places(size) < 1:
        return slide
    return slide._replace(after=max(slide.covered(slide.places(size)) + slide.after - size, 0))


def _is_same(slide: Slide, size: Dim) -> bool:
    if isinstance(size, SymbolicDim) and slide.stride > 1:
        return False
    size = 1 if isinstance(size, SymbolicDim) else size
    return (slide.before, slide.after) == same_padding(size, slide.span, slide.stride)


def padded_first(op: NodeContext, x: Tensor, slides: Sequence[Slide]) -> tuple[Tensor, list[Slide]]:
    """An image with its slides' padding added to it as zeros, and the slides without any."""
    pads = [0, 0, *(slide.before for slide in slides), 0, 0, *(slide.after for slide in slides)]
    return op.apply("Pad", x, pads), [slide._replace(before=0, after=0) for slide in slides]


class Taps(NamedTuple):
    """Element `j` of the result is the sum over `i` of `weights[i, j] * x[indices[i, j]]`."""

    indices: Array
    weights: Array


def pick(op: NodeContext, x: Tensor, axis: int, indices: Array) -> Tensor:
    """Gather the elements at constant indices of an axis."""
    op.reserve_nodes(3)
    return op.apply("Gather", x, indices.astype(np.int64), axis=axis)


def blend(op: NodeContext, x: Tensor, axis: int, taps: Taps) -> Tensor:
    """Weighted sums of the elements along an axis, for what NNAPI's image operations can't do."""
    trailing = (1,) * (len(x.shape) - axis - 1)
    terms = [
        op.apply(
            "Mul", pick(op, x, axis, row), Constant.of(weights.reshape(-1, *trailing), x.dtype)
        )
        for row, weights in zip(*taps, strict=True)
        if weights.any()
    ]
    return op.apply("Sum", *terms)
