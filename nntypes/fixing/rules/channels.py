"""Convolutions with a scale for each channel, for a target that has only one for each tensor."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.lowering.retyping import SIGN_OFFSET, flip_sign
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site
from nntypes.validation.signatures.shorthand import I32, Q8

_MOST_SCALES = 8


def _with_scale(site: Site, weights: Array, bias: Array, scale: float) -> Value:
    """Add the convolution with some weights that all have one scale."""
    return site.again(
        filter=constant(flip_sign(np.ascontiguousarray(weights)), Q8, scale, SIGN_OFFSET),
        bias=constant(bias, I32, site["input"].scale * scale),
    )


def _reordered(site: Site, x: Value, order: Array) -> None:
    """Finish with channel `i` of an image as channel `order[i]`."""
    site.ledger.budget.spend(len(order) ** 2)
    picks = SIGN_OFFSET * (np.arange(len(order))[:, None] == order).astype(np.uint8)
    weights = constant(picks[:, None, None], Q8, 1 / SIGN_OFFSET)
    bias = site.filled([len(order)], 0, Value(I32, None, x.scale * weights.scale))
    site.finish("CONV_2D", x, weights, bias)


@rewrite(
    "split-by-scale",
    "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV_2D",
    when=lambda site: site["filter"].channel_quant and site.output.type == Q8,
    needs=f"A constant filter and bias, and at most {_MOST_SCALES} different scales.",
    cost="A convolution for each scale, and up to two operations to join their results. A "
    "depthwise one is repeated in full, with an ADD each time. A tie may round the other way.",
)
def SPLIT_BY_SCALE(site: Site) -> None:
    """Convolves on their own the channels that share a scale, which keeps every weight as it is."""
    weights, bias, params = site.contents("filter"), site.contents("bias"), site["filter"]
    assert params.channel_quant is not None
    scales = np.array(params.channel_quant.scales)
    if len(distinct := list(dict.fromkeys(scales.tolist()))) > _MOST_SCALES:
        raise Unmet(f"at most {_MOST_SCALES} different scales, not {len(distinct)}")
    masks = {scale: scales == scale for scale in distinct}
    if site.type == OperationType.DEPTHWISE_CONV_2D:
        # Where a part has no weights it gives exactly 0, which every activation leaves as it is.
        total, *rest = (_with_scale(site, weights * m, bias * m, s) for s, m in masks.items())
        for part in rest:
            total = site.op("ADD", total, part, out=total.like())
    else:
        parts = [_with_scale(site, weights[m], bias[m], s) for s, m in masks.items()]
        total = site.op("CONCATENATION", parts, 3) if parts[1:] else parts[0]
        order = np.concatenate([np.flatnonzero(mask) for mask in masks.values()])
        if (np.diff(order) < 0).any():
            _reordered(site, total, order)
            return
    site.tape.nodes[-1].outputs = [site.output]
