"""Transposed convolutions, for a target that lacks them, at no more work than they have."""

import numpy as np

from nntypes.ir.constants import channel_quant
from nntypes.ir.core import Value
from nntypes.ir.tape import Argument
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site, constant_like, size_at, slides_of
from nntypes.validation.shapes.windows import DIRECTIONS, Slide


def _reach(way: Slide) -> tuple[int, int]:
    """How many pixels before and after a pixel add to its block, as SAME padding would have it."""
    before, after = (way.taps - 1 - way.before) // way.stride, -(-way.before // way.stride)
    before = max(before, after - 1, 0)
    return before, max(before, after)


def _taps(way: Slide) -> np.ndarray:
    """For each place in a block and each pixel in reach, the filter's tap, or -1 for none."""
    before, after = _reach(way)
    taps = np.arange(way.stride)[:, None] + way.before - np.arange(-before, after + 1) * way.stride
    return np.where((taps >= 0) & (taps < way.taps), taps, -1)


def _block_filter(site: Site, rows: Slide, columns: Slide) -> Value:
    """A filter that has the channels of the result for each place in a block."""
    like, weights = site["filter"], site.contents("filter")
    down, across = _taps(rows), _taps(columns)
    size = down.size * across.size * weights[:, 0, 0].nbytes
    site.ledger.budget.spend(size, weights.nbytes)
    padded = np.pad(weights, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=like.zero_point)
    picked = padded[:, down[:, None, :, None], across[None, :, None, :]]
    blocks = np.moveaxis(picked, 0, 2).reshape(-1, *picked.shape[3:])
    filter = like.like(blocks.shape)
    filter.data = blocks.tobytes()
    if params := like.channel_quant:
        filter.channel_quant = channel_quant(np.tile(params.scales, rows.stride**2), 0)
    return filter


@rewrite(
    "transposed-convolution-to-blocks",
    "TRANSPOSE_CONV_2D",
    needs="A constant filter and bias, equal strides, and a known height and width.",
    cost="Up to three more operations. An infinite float input may meet new zeros in the filter.",
)
def TO_BLOCKS(site: Site) -> None:
    """Computes each block of the result as channels of one pixel, with a plain convolution, and
    spreads the blocks out with DEPTH_TO_SPACE.
    """
    ways, x = slides_of(site), site["input"]
    if (stride := ways[0].stride) != ways[1].stride or min(way.before for way in ways) < 0:
        raise Unmet("equal strides")
    padding, counts = dict[str, int](), [size_at(site.output, d.axis) for d in DIRECTIONS]
    for direction, way, count in zip(DIRECTIONS, ways, counts, strict=True):
        before, after = _reach(way)
        after += -(-count // stride) - size_at(x, direction.axis)
        if after < 0:
            raise Unmet("a result that every pixel adds to")
        padding.update(zip(direction.edges, (before, after), strict=True))
    bias = constant_like(np.tile(site.contents("bias"), stride**2), site["bias"])
    arguments: dict[str, Argument] = {"activation": site["activation"], **padding}
    image = site.op(
        "CONV_2D", x, _block_filter(site, *ways), bias, out=site.output.like(), **arguments
    )
    if stride > 1:
        image = site.op("DEPTH_TO_SPACE", image, stride)
    if any(count % stride for count in counts):
        site.op("SLICE", image, [0] * 4, [-1, *counts, -1])
    site.tape.nodes[-1].outputs = [site.output]
