"""All that `fix` does beside lowering's own rewrites."""

from nntypes.fixing import patches
from nntypes.fixing.rules import OWN_RULES
from nntypes.fixing.substitutes.curing import SUBSTITUTES

FILE_REWRITES = (
    *(patches.LOWER_VERSION, patches.STORE_CONSTANTS, patches.WIDEN_WEIGHTS, patches.STATE_SIZES),
    *(patches.DROP_OMITTED, patches.KEEP_ON_CPU, patches.INLINE_COMPOSITE, patches.RESPELL),
    *(substitute.info for substitute in SUBSTITUTES),
    *(rule.info for rule in OWN_RULES),
)
