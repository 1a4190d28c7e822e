"""Rules of lowering that are offered to the delegate's target alone, and are tried before the rest.

They suit what the delegate takes, which is less than what NNAPI has.
"""

from nntypes.converters.tflite.fixing.rules import channels, products, resizing

DELEGATE_RULES = (
    resizing.TO_PLAIN_RESIZE,
    resizing.TO_MATRICES,
    channels.SPLIT_BY_SCALE,
    products.MATMUL_TO_SUM,
    products.POWER_TO_PRODUCTS,
)
