"""Bilinear resizes that the delegate refuses, in a few operations that move no short rows."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.ir.tape import Tape
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.resizing import sampled_positions
from nntypes.lowering.site import Site, is_float, shape_of, size_at
from nntypes.validation.signatures.shorthand import F32, I32

_AXES = 1, 2
# Shares of 8-bit pixels are counted in these parts.
_PARTS = 64


def _blend(
    site: Site, operation: str, x: Value, shares: Array, units: int, out: Value | None = None
) -> Value:
    """Add a layer whose weights are exactly some shares, and that has no bias."""
    if is_float(x):
        weights, bias = constant(shares, F32), site.filled([units], 0, x)
    elif (shares * _PARTS % 1).any():
        raise Unmet(f"floats, or pixels that are blended in {_PARTS}ths")
    else:
        weights = constant((shares * _PARTS).astype(np.uint8), x.type, 1 / _PARTS)
        bias = site.filled([units], 0, Value(I32, None, x.scale * weights.scale))
    return site.op(operation, x, weights, bias, out=out or x.like())


def _plain_resize(site: Site, x: Value, sizes: list[int], out: Value | None = None) -> Value:
    height, width = sizes
    (trial := Tape()).op(site.type, x, output_height=height, output_width=width)
    if not site.target.fits(trial.nodes[0]):
        raise Unmet("a plain resize that fits")
    return site.op(site.type, x, out=out, output_height=height, output_width=width)


@rewrite(
    "resize-to-plain-resize",
    "RESIZE_BILINEAR",
    when=lambda site: site.flag("align_corners") or site.flag("half_pixel_centers"),
    needs="A whole factor along each axis, and a plain resize that fits.",
    cost="Two operations for align_corners, and six or seven for half_pixel_centers. An 8-bit "
    "result can move by one step.",
)
def TO_PLAIN_RESIZE(site: Site) -> None:
    """Enlarges a little more than is wanted, without either option, and keeps the part in which
    the samples lie where the option puts them.
    """
    x, corner = site["input"], site.setting("align_corners")
    sizes, counts = ([size_at(value, axis) for axis in _AXES] for value in (x, site.output))
    if all(size in (1, count) for size, count in zip(sizes, counts, strict=True)):
        _plain_resize(site, x, counts, site.output)
        return
    ratios = [
        divmod(count - corner, size - corner) if size > 1 else (count, 0)
        for size, count in zip(sizes, counts, strict=True)
    ]
    if any(rest or not factor for factor, rest in ratios):
        raise Unmet("a whole factor along each axis")
    factors = [factor for factor, _ in ratios]
    for axis in () if corner else _AXES:
        x = site.op("CONCATENATION", [site.part(x, axis, 0, 1), x], axis)
    large = _plain_resize(site, x, [size_at(x, a) * k for a, k in zip(_AXES, factors, strict=True)])
    if corner:
        site.finish("SLICE", large, [0] * 4, [-1, *counts, -1])
    elif factors == [2, 2]:
        # One operation both skips the first samples and averages the next.
        depth, taps = size_at(x, 3), np.pad(np.full((2, 2), 0.25), (1, 0))
        shares = np.broadcast_to(taps[None, :, :, None], (1, 3, 3, depth))
        _blend(site, "DEPTHWISE_CONV_2D", large, shares, depth, site.output)
    else:
        # With an even factor, a wanted sample lies halfway between two that were made.
        height, width = (2 - factor % 2 for factor in factors)
        begin = [0, *((factor + 1) // 2 for factor in factors), 0]
        size = [-1, counts[0] + height - 1, counts[1] + width - 1, -1]
        if height == width == 1:
            site.finish("SLICE", large, begin, size)
        else:
            kept = site.op("SLICE", large, begin, size)
            site.finish("AVERAGE_POOL_2D", kept, filter_height=height, filter_width=width)


def _shares(site: Site, axis: int) -> Array:
    """For each index of the result along an axis, its share of each index of the input."""
    size, count = size_at(site["input"], axis), size_at(site.output, axis)
    site.ledger.budget.spend(4 * size * count)
    offset = np.float32(site.setting("half_pixel_centers") / 2)
    positions = np.clip(sampled_positions(site, axis) - offset, 0, size - 1)
    shares: Array = np.maximum(1 - np.abs(positions[:, None] - np.arange(size)), 0)
    return shares


@rewrite(
    "resize-to-matrices",
    "RESIZE_BILINEAR",
    when=lambda site: (
        site.target.has(OperationType.TRANSPOSE) and not site.target.has(OperationType.GATHER)
    ),
    needs=f"A known height, width and depth. For 8 bits, pixels that are blended in {_PARTS}ths.",
    cost="Seven operations. An infinite pixel makes NaN of its rows and columns, and an 8-bit "
    "result can move by one step.",
)
def TO_MATRICES(site: Site) -> None:
    """Resizes the width and then the height, each as a FULLY_CONNECTED, on Android 9."""
    x = site["input"]
    for axis, order in (2, (0, 3, 1, 2)), (1, (0, 1, 3, 2)):
        x, count = site.transpose(x, order), size_at(site.output, axis)
        blended = _blend(site, "FULLY_CONNECTED", x, _shares(site, axis), count)
        x = site.reshape(blended, (*shape_of(x)[:3], count))
    site.transpose(x, (0, 3, 2, 1), site.output)
