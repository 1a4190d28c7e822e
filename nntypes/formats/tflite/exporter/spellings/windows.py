"""Pooling, resizing, and moving blocks of an image."""

import math

from nntypes.formats.tflite.exporter.draft import Draft, Lacks, dims, integers, other_sign, spells
from nntypes.hal.enums import OperationType, Padding
from nntypes.validation.shapes.windows import Slide, same_padding, slides
from nntypes.validation.signatures.shorthand import Q8_SIGNED

# LiteRT's kernels hold a window's strides, dilations and padding in 16 bits.
_LARGEST_STEP = 2**15 - 1
_STEPS_IN_A_PIXEL = 2**10
# Between neighbours that are 255 steps apart, this is worth less than one step.
_HARMLESS_DRIFT = 2**-8


def window(draft: Draft) -> dict[str, object]:
    """The padding and strides of a convolution or a pooling, as TFLite's options."""
    draft.require_nhwc()
    steps = {f"stride_{e[0]}": draft.setting(f"stride_{e}") for e in ("width", "height")}
    if "dilation_width" in draft:
        for extent, taps in zip(("height", "width"), dims(draft["filter"])[1:3], strict=True):
            dilation = draft.setting(f"dilation_{extent}")
            steps[f"dilation_{extent[0]}_factor"] = 1 if taps == 1 else dilation
    ways = slides(draft)
    if max(*steps.values(), *(way.before for way in ways or ())) > _LARGEST_STEP:
        raise Lacks(f"stride, dilation or padding above {_LARGEST_STEP:,}")
    return {"padding": _scheme(draft, ways).name, **steps}


def _scheme(draft: Draft, ways: tuple[Slide, Slide] | None) -> Padding:
    is_transposed = draft.type == OperationType.TRANSPOSE_CONV_2D
    if "padding" in draft and not is_transposed:
        return Padding(draft.setting("padding"))
    if ways is None:
        raise Lacks(f"{draft.name} whose padding is known only at run time")
    # A transposed convolution has the padding of the plain one from its output to its input.
    image, result = draft["input"], draft.output
    image, result = (result, image) if is_transposed else (image, result)
    for scheme in Padding.VALID, Padding.SAME:
        axes = zip(ways, dims(image)[1:3], dims(result)[1:3], strict=True)
        if all(_amounts_to(scheme, *axis) for axis in axes):
            return scheme
    raise Lacks("padding other than SAME or VALID")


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


@spells("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def _pool(draft: Draft) -> None:
    """{}."""
    extents = {name: draft.setting(name) for name in ("filter_width", "filter_height")}
    options = window(draft) | extents
    draft.finish(draft.name, draft["input"], **options, fused_activation_function=draft.activation)


@spells("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def _resize(draft: Draft) -> None:
    """{}, to a known size. A bilinear one of int8 is done in uint8 where that is more exact."""
    draft.require_nhwc()
    _, height, width, _ = dims(draft.output)
    if height is None or width is None:
        raise Lacks(f"{draft.name} to a size that is known only at run time")
    flags = {name: bool(draft.setting(name)) for name in ("align_corners", "half_pixel_centers")}
    x, size = draft["input"], integers([height, width])
    is_coarse = draft.type == OperationType.RESIZE_BILINEAR and x.type == Q8_SIGNED
    axes = zip(dims(x)[1:3], (height, width), strict=True)
    if is_coarse and sum(_drift(*axis, **flags) for axis in axes) > _HARMLESS_DRIFT:
        resized = draft.add(
            draft.name, draft.flipped(x), size, out=other_sign(draft.output), **flags
        )
        draft.finish("QUANTIZE", resized)
    else:
        draft.finish(draft.name, x, size, **flags)


def _drift(size: int | None, count: int, align_corners: bool, half_pixel_centers: bool) -> float:
    """By how many pixels LiteRT's int8 kernel can miss a position, as it rounds its step."""
    if size is None:
        return math.inf
    corner = align_corners and count > 1
    step = (size - corner) / (count - corner) * _STEPS_IN_A_PIXEL
    halving = half_pixel_centers * (round(step) % 2) / 2
    return (abs(step - round(step)) * count + halving) / _STEPS_IN_A_PIXEL


@spells("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def _move_depth(draft: Draft) -> None:
    """{}."""
    draft.require_nhwc()
    draft.finish(draft.name, draft["input"], block_size=draft.setting("block_size"))


@spells("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def _move_batch(draft: Draft) -> None:
    """{}."""
    draft.require_nhwc()
    edges = draft["paddings"] if "paddings" in draft else integers([[0, 0], [0, 0]])
    draft.finish(draft.name, draft["input"], draft["block_shape"], edges)
