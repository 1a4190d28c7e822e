"""Exporters of pooling, resizing, and the operations that move blocks of an image."""

import math

from nntypes.formats.tflite.exporter.builder import (
    OperatorBuilder,
    Unsupported,
    dims,
    exports,
    integers,
    other_sign,
)
from nntypes.hal.enums import OperationType, Padding
from nntypes.validation.shapes.windows import Slide, same_padding, slides
from nntypes.validation.signatures.shorthand import Q8_SIGNED

# LiteRT's kernels hold a window's strides, dilations and padding in 16 bits.
_LARGEST_STEP = 2**15 - 1
_STEPS_IN_A_PIXEL = 2**10
# Between neighbours that are 255 steps apart, this is worth less than one step.
_HARMLESS_DRIFT = 2**-8


def window(builder: OperatorBuilder) -> dict[str, object]:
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
    options = window(builder) | extents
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
