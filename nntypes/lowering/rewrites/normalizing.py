"""Normalizations in terms of reductions and transposes."""

from nntypes.hal.enums import OperationType
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites import layout
from nntypes.lowering.site import Site


@rewrite(
    "instance-normalization-to-means",
    "INSTANCE_NORMALIZATION",
    when=lambda site: site.target.has(OperationType.RSQRT),
    needs="A target that has RSQRT, and constant arguments.",
    cost="Nine operations.",
)
def INSTANCE_NORMALIZATION_TO_MEANS(site: Site) -> None:
    """Takes each channel's mean and variance with MEAN, and scales and shifts by them."""
    space = [2, 3] if site.setting("nchw") else [1, 2]
    centered = site.op("SUB", site["input"], site.op("MEAN", site["input"], space, 1))
    variance = site.op("MEAN", site.op("MUL", centered, centered), space, 1)
    inverse = site.op("RSQRT", site.op("ADD", variance, [site.real("epsilon")]))
    scaled = site.op("MUL", centered, site.op("MUL", inverse, [site.real("gamma")]))
    site.finish("ADD", scaled, [site.real("beta")])


@rewrite(
    "log-softmax-axis-to-last",
    "LOG_SOFTMAX",
    when=lambda site: (
        site.target.has(OperationType.LOG_SOFTMAX)
        and not site.target.has_argument(site.type, "axis")
    ),
    needs="A constant axis, and rank 4 or less.",
    cost="A TRANSPOSE before and after.",
)
def LOG_SOFTMAX_AXIS_TO_LAST(site: Site) -> None:
    """As axis-to-last, for a target whose LOG_SOFTMAX has no axis."""
    layout.AXIS_TO_LAST.apply(site)
