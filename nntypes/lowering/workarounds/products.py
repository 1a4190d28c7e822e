"""Convolutions and matrix products in forms that old kernels get right."""

import numpy as np

from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site, constant_like, shape_of, size_at


@rewrite(
    "rescale-after-convolution",
    "CONV_2D DEPTHWISE_CONV_2D",
    needs="Nothing.",
    cost="An ADD. A tie may round the other way, by one step.",
)
def RESCALE_AFTER_CONVOLUTION(site: Site) -> None:
    """Lets a quantized convolution write its sums unscaled, and scales them up by adding 0. Any sum
    that does not fit in 8 bits would have saturated the finer output too.
    """
    sums = site.output.like()
    product = np.float32(site["input"].scale) * np.float32(site["filter"].scale)
    sums.scale = float(np.nextafter(product, np.float32(np.inf)))
    site.again(sums, activation="none")
    site.finish("ADD", sums, constant_like([sums.zero_point], sums), site["activation"])


def _is_oblong(site: Site) -> bool:
    rows = shape_of(site.output)[0]
    return rows is not None and rows != size_at(site["weights"], 1)


@rewrite(
    "flatten-rows",
    "FULLY_CONNECTED",
    when=_is_oblong,
    needs="A known number of rows that is not the depth.",
    cost="A RESHAPE.",
)
def FLATTEN_ROWS(site: Site) -> None:
    """Gives a FULLY_CONNECTED an input of the shape [rows, depth]."""
    shape = size_at(site.output, 0), size_at(site["weights"], 1)
    site.again(site.output, input=site.reshape(site["input"], shape))


@rewrite(
    "fully-connected-to-convolution",
    "FULLY_CONNECTED",
    needs="Known sizes in the weights.",
    cost="A RESHAPE before and after, and one of weights that are not constant.",
)
def FULLY_CONNECTED_TO_CONVOLUTION(site: Site) -> None:
    """Makes each row an image of one pixel, for a 1x1 CONV_2D."""
    weights, rows = site["weights"], shape_of(site.output)[0]
    units, depth = size_at(weights, 0), size_at(weights, 1)
    pixels = site.op(
        "CONV_2D",
        site.reshape(site["input"], [rows, 1, 1, depth]),
        site.reshape(weights, [units, 1, 1, depth]),
        site["bias"],
        activation=site["activation"],
        out=site.output.like(),
    )
    site.reshape(pixels, [rows, units], site.output)
