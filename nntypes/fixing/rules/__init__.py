"""Rules of lowering that are offered to the delegate's target alone, and are tried before the rest.

They suit what the delegate takes, which is less than what NNAPI has.
"""

from dataclasses import replace

from nntypes.fixing.rules import channels, convolutions, products, resizing
from nntypes.hal.fields import to_float32
from nntypes.lowering.rewriter import Rewriter
from nntypes.lowering.site import Site
from nntypes.lowering.workarounds import pooling
from nntypes.lowering.workarounds.products import (
    FULLY_CONNECTED_TO_CONVOLUTION,
    RESCALE_AFTER_CONVOLUTION,
)
from nntypes.validation.releases.conditions import MOST_AVERAGED

OWN_RULES = (
    resizing.TO_PLAIN_RESIZE,
    resizing.TO_MATRICES,
    convolutions.TO_BLOCKS,
    channels.SPLIT_BY_SCALE,
    products.MATMUL_TO_SUM,
    products.POWER_TO_PRODUCTS,
    products.TANH_TO_LOGISTIC,
)


def _magnifies(site: Site) -> bool:
    return 0 < site.output.scale <= to_float32(site.inputs[0].scale * site.inputs[1].scale)


def _averages_too_many(site: Site) -> bool:
    height, width = (site.integer(f"filter_{extent}") or 0 for extent in ("height", "width"))
    return site.output.scale > 0 and height * width > MOST_AVERAGED


def _for_large_windows(rule: Rewriter) -> Rewriter:
    return replace(rule, when=lambda site: _averages_too_many(site) and rule.when(site))


DELEGATE_RULES = (
    *OWN_RULES,
    # What Android 9's kernels get wrong, its delegate refuses, so the detours are needed here too.
    replace(RESCALE_AFTER_CONVOLUTION, when=_magnifies),
    replace(FULLY_CONNECTED_TO_CONVOLUTION, when=_magnifies),
    *map(_for_large_windows, (pooling.POOL_ROWS_THEN_COLUMNS, pooling.POOL_IN_STAGES)),
)
