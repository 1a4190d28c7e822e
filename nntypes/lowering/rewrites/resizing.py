"""Resizing by a scale, to the nearest neighbour, or with the sampling options of 1.3."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.budget import SIZE_CAP
from nntypes.ir.core import Value
from nntypes.lowering import require
from nntypes.lowering.site import Site, constant_like, is_float
from nntypes.runtime.quantization import round_away
from nntypes.validation.signatures.shorthand import F32, Q8

_POSITION_BYTES = 4


def _image_axes(site: Site) -> tuple[int, int]:
    return (2, 3) if site.setting("nchw") else (1, 2)


def sampled_positions(site: Site, axis: int) -> Array:
    """Where each output index falls in the input. It is float32, since rounding picks the pixel."""
    size, count = require.size(site["input"], axis), require.size(site.output, axis)
    site.state.budget.spend(count * _POSITION_BYTES)
    corner = site.setting("align_corners") if count > 1 else 0
    step = np.float32(size - corner) / np.float32(count - corner)
    offset = np.float32(site.setting("half_pixel_centers") / 2)
    positions: Array = (np.arange(count).astype(np.float32) + offset) * step
    return positions


def blended_positions(site: Site, axis: int) -> Array:
    """As `sampled_positions`, with each pixel's centre at its index."""
    offset = np.float32(site.setting("half_pixel_centers") / 2)
    return np.asarray(sampled_positions(site, axis) - offset)


def _take(site: Site, image: Value, axis: int, whole: Array, out: Value | None = None) -> Value:
    indexes = np.minimum(whole, require.size(image, axis) - 1).astype(np.int32)
    return site.op("GATHER", image, axis, indexes, out=out)


@Site.rewrite(
    "RESIZE_BILINEAR",
    when=lambda site: (
        "width_scale" in site and not site.target.has_argument(site.type, "width_scale")
    ),
    needs="A known height and width in the result.",
)
def RESIZE_SCALE_TO_SIZE(site: Site) -> None:
    """Gives a resize the size that its scales come to."""
    arguments = site.arguments()
    for extent, axis in zip(("height", "width"), _image_axes(site), strict=True):
        del arguments[f"{extent}_scale"]
        arguments[f"output_{extent}"] = require.size(site.output, axis)
    site.finish(site.type, **arguments)


@Site.rewrite(
    "RESIZE_NEAREST_NEIGHBOR",
    needs="Constant arguments, and a known height and width.",
    cost="Two GATHERs.",
)
def NEAREST_NEIGHBOR_TO_GATHER(site: Site) -> None:
    """Picks the rows, and then the columns, that a nearest-neighbour resize would."""
    snap = round_away if site.setting("align_corners") else np.floor
    rows, columns = _image_axes(site)
    image = _take(site, site["input"], rows, snap(sampled_positions(site, rows)))
    _take(site, image, columns, snap(sampled_positions(site, columns)), site.output)


@Site.rewrite(
    "RESIZE_BILINEAR",
    when=lambda site: is_float(site.output),
    needs=f"Floats, constant arguments, a known height and width, and {SIZE_CAP}.",
    cost="Ten operations.",
    rounds=True,
)
def BILINEAR_TO_GATHER(site: Site) -> None:
    """Blends the two nearest rows, and then columns."""
    image, axes = site["input"], _image_axes(site)
    for axis in axes:
        positions = np.maximum(blended_positions(site, axis), 0)
        share = (positions - np.floor(positions)).reshape(-1, *[1] * (3 - axis))
        terms = []
        for snap, weights in (np.floor, 1 - share), (np.ceil, share):
            factors = constant_like(weights.astype(dtype_of(image.type)), image)
            terms.append(site.op("MUL", _take(site, image, axis, snap(positions)), factors))
        image = site.op("ADD", *terms, out=site.output if axis == axes[-1] else None)


@Site.rewrite(
    "RESIZE_BILINEAR",
    when=lambda site: (
        "align_corners" in site and site.output.type == Q8 and site.target.has(OperationType.CAST)
    ),
    needs="A quantized input, a target that has CAST, and what bilinear-to-gather needs.",
    cost="Three more operations. A result that lies halfway between two steps may take the other.",
    rounds=True,
)
def BLEND_STORED_VALUES(site: Site) -> None:
    """Resizes a quantized image's stored values as floats and rounds once, as Android's own
    kernel does, for align_corners or half_pixel_centers.
    """
    steps = site.op("CAST", site["input"], out=Value(F32))
    blended = site.again(Value(F32, site.output.shape), input=steps)
    site.finish("CAST", site.op("ADD", blended, [0.5]))
