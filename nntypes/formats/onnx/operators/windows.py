"""What convolutions and poolings share: images in NHWC, and the way of a window over them."""

from collections.abc import Sequence
from typing import NamedTuple

from nntypes.formats.onnx.element_order import Layout
from nntypes.formats.onnx.frames import reshaped
from nntypes.formats.onnx.open_sizes import Extent, Open, as_extents, as_sizes, spelt
from nntypes.formats.onnx.step import Malformed, Step
from nntypes.formats.onnx.tensors import Operand, View
from nntypes.hal.enums import Padding
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.validation.shapes.windows import DIRECTIONS, Slide, same_padding

NHWC = (0, 2, 3, 1)
AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


class Window(NamedTuple):
    """A window's way along each axis of an image but the batch and the channels."""

    slides: Sequence[Slide]
    is_same: bool = False
    """Whether it pads as NNAPI's SAME does, which is all that is known beside an open size."""

    def in_plane(self) -> "Window":
        """The window over what `as_planar` gives."""
        return self._replace(slides=[Slide(1, 1, 1, 0, 0), *self.slides][-2:])


def spatial_rank(x: Operand) -> int:
    """How many axes an image has beside its batch and its channels."""
    if len(x.shape) < 3:
        raise Malformed(f"its input is {spelt(x.shape)}, which is no batch of images")
    return len(x.shape) - 2


def as_planar(op: Step, x: Operand) -> Operand:
    """An image or a filter of one or two spatial axes as one of two."""
    if spatial_rank(x) > 2:
        raise op.unmapped("in three dimensions", "Build the layer from two-dimensional ones.")
    return reshaped(op, x, (*x.shape[:2], *(1, *x.shape[2:])[-2:]))


def from_nhwc(op: Step, value: Value, source: Operand) -> Operand:
    """The tensor that an operation's result holds, with the batch, rank and dtype of its source."""
    _, height, width, channels = as_extents(ranked(value))
    shape = source.shape[0], channels, height, width
    image: View = op.view(value, Layout.of(shape, NHWC), source.dtype)
    return image if len(source.shape) == 4 else reshaped(op, image, (*shape[:2], width))


def plain_slides(op: Step, kernel: Sequence[int]) -> list[Slide]:
    """The slides that an operator's attributes give, whatever its `auto_pad`."""
    rank = len(kernel)
    strides, dilations = (op.integers(name, [1] * rank) for name in ("strides", "dilations"))
    is_explicit = op.word("auto_pad", *AUTO_PADS) in ("NOTSET", "")
    pads = op.integers("pads", [0] * 2 * rank) if is_explicit else [0] * 2 * rank
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise Malformed("it has a size, stride or dilation below 1, or a negative pad")
    dilations = [
        dilation if taps > 1 else 1 for taps, dilation in zip(kernel, dilations, strict=True)
    ]
    return list(map(Slide, kernel, strides, dilations, pads[:rank], pads[rank:]))


def window_of(op: Step, x: Operand, kernel: Sequence[int]) -> Window:
    """An operator's window over an image, with any `auto_pad` made explicit."""
    if len(kernel) != spatial_rank(x):
        raise Malformed(f"its window is {spelt(kernel)}, but its input is {spelt(x.shape)}")
    slides, scheme = plain_slides(op, kernel), op.word("auto_pad", *AUTO_PADS)
    if not scheme.startswith("SAME"):
        return Window(slides)
    padded = []
    for slide, size in zip(slides, x.shape[2:], strict=True):
        if isinstance(size, Open) and slide.stride > 1 and scheme == "SAME_LOWER":
            fixed(as_sizes(x.shape))
        is_spare = isinstance(size, int) and (size - 1) % slide.stride > slide.span
        if is_spare and op.name.endswith("Pool"):
            # The padding would be negative, which ONNX Runtime's poolings take in different ways.
            raise op.unmapped("whose auto_pad is negative", "Give it explicit pads.", is_ours=True)
        pads = same_padding(1 if isinstance(size, Open) else size, slide.span, slide.stride)
        before, after = pads if scheme == "SAME_UPPER" else pads[::-1]
        padded.append(slide._replace(before=before, after=after))
    return Window(padded, scheme == "SAME_UPPER")


def window_arguments(window: Window, sizes: Sequence[Extent]) -> dict[str, int]:
    """A planar window's strides and padding, which is implicit where that is the same."""
    slides = [_reached(slide, size) for slide, size in zip(window.slides, sizes, strict=True)]
    arguments = {f"stride_{d.extent}": s.stride for d, s in zip(DIRECTIONS, slides, strict=True)}
    is_open = any(isinstance(size, Open) for size in sizes)
    if window.is_same and is_open:
        return {**arguments, "padding": Padding.SAME}
    if not any(slide.before or slide.after for slide in slides):
        return {**arguments, "padding": Padding.VALID}
    if all(map(_is_same, slides, sizes)):
        return {**arguments, "padding": Padding.SAME}
    for direction, slide in zip(DIRECTIONS, slides, strict=True):
        arguments.update(zip(direction.edges, (slide.before, slide.after), strict=True))
    return arguments


def _reached(slide: Slide, size: Extent) -> Slide:
    """A slide without the padding at its end that no window covers."""
    if isinstance(size, Open) or slide.places(size) < 1:
        return slide
    return slide._replace(after=max(slide.covered(slide.places(size)) + slide.after - size, 0))


def _is_same(slide: Slide, size: Extent) -> bool:
    if isinstance(size, Open) and slide.stride > 1:
        return False
    size = 1 if isinstance(size, Open) else size
    return (slide.before, slide.after) == same_padding(size, slide.span, slide.stride)


def padded_first(op: Step, x: Operand, slides: Sequence[Slide]) -> tuple[Operand, list[Slide]]:
    """An image with its slides' padding added to it as zeros, and the slides without any."""
    pads = [0, 0, *(slide.before for slide in slides), 0, 0, *(slide.after for slide in slides)]
    return op.apply("Pad", x, pads), [slide._replace(before=0, after=0) for slide in slides]
