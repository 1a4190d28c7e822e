"""Element-wise operations and activation functions, in older ones."""

import math

import numpy as np

from nntypes.ir.core import Value
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.algebra import SATURATES, mirrored, negate, requantize, scalar
from nntypes.lowering.site import Site, constant_like, is_float, require_real, sizes_of


def _of_floats(site: Site) -> bool:
    return is_float(site.output)


@rewrite("neg-to-mul", "NEG", when=_of_floats, needs="Floats.", cost=SATURATES)
def NEG_TO_MUL(site: Site) -> None:
    """Multiplies by -1."""
    negate(site, site["input"], site.output)


@rewrite(
    "sub-to-add",
    "SUB",
    needs="Float or quantized tensors.",
    cost=f"A MUL, unless b is constant. {SATURATES}",
)
def SUB_TO_ADD(site: Site) -> None:
    """Adds the negative. That of a quantized tensor is exact, as its range is mirrored too."""
    site.finish("ADD", site["a"], negate(site, site["b"]), site["activation"])


@rewrite(
    "div-to-mul",
    "DIV",
    when=_of_floats,
    needs="A constant float divisor whose reciprocals are finite and not subnormal.",
    cost="One more rounding.",
)
def DIV_TO_MUL(site: Site) -> None:
    """Multiplies by the reciprocal."""
    divisor = site.contents("b")
    smallest = np.finfo(divisor.dtype).smallest_normal
    if not ((np.abs(divisor) >= smallest) & (np.abs(divisor) <= 1 / smallest)).all():
        raise Unmet("a divisor whose reciprocals are finite and not subnormal")
    site.finish("MUL", site["a"], constant_like(1 / divisor, site["b"]), site["activation"])


@rewrite(
    "abs-to-relu",
    "ABS",
    when=_of_floats,
    needs="Floats.",
    cost=f"Three operations. {SATURATES}",
)
def ABS_TO_RELU(site: Site) -> None:
    """Computes relu(x) + relu(-x), of which one is always 0."""
    x = site["input"]
    site.finish("ADD", site.op("RELU", x), negate(site, x, activation="relu"))


@rewrite(
    "integer-abs-to-maximum",
    "ABS",
    when=lambda site: not _of_floats(site),
    needs="A target that has NEG and MAXIMUM of integers.",
    cost="Two operations.",
)
def INTEGER_ABS_TO_MAXIMUM(site: Site) -> None:
    """Computes max(x, -x)."""
    site.finish("MAXIMUM", site["input"], site.op("NEG", site["input"]))


@rewrite(
    "prelu-to-relu",
    "PRELU",
    needs="Finite slopes. If quantized, an output scale above the input's times the slopes'.",
    cost=f"Four operations, or five if the slopes are not constant. {SATURATES}",
)
def PRELU_TO_RELU(site: Site) -> None:
    """Computes relu(x) + relu(-x) * -alpha, of which one term is always 0."""
    x, slopes = site["input"], site["alpha"].array()
    if slopes is not None and not np.isfinite(slopes).all():
        raise Unmet("finite slopes")
    below = negate(site, x, activation="relu")
    sloped = site.op("MUL", below, negate(site, site["alpha"]), out=site.output.like())
    site.finish("ADD", site.op("RELU", x), sloped)


@rewrite(
    "hard-swish-to-mul",
    "HARD_SWISH",
    when=_of_floats,
    needs="Floats, of rank 4 or less.",
    cost=f"Three operations. {SATURATES}",
)
def HARD_SWISH_TO_MUL(site: Site) -> None:
    """Computes x * (relu6(x + 3) * 1/6)."""
    x = site["input"]
    gate = site.op("MUL", site.op("ADD", x, scalar(3, x), "relu6"), scalar(1 / 6, x))
    site.finish("MUL", x, gate)


@rewrite(
    "elu-to-tanh",
    "ELU",
    needs="A constant, finite alpha of 0 or more, rank 4 or less, and a target that has DIV.",
    cost=f"Seven operations. {SATURATES}",
)
def ELU_TO_TANH(site: Site) -> None:
    """Computes relu(x) + alpha * t / (-t/2 - 1/2), where t is tanh(relu(-x/2)). That neither
    overflows nor cancels.
    """
    x, alpha = site["input"], site.real("alpha")
    if not 0 <= alpha < math.inf:
        raise Unmet("a finite alpha of 0 or more")
    t = site.op("TANH", site.op("MUL", x, scalar(-0.5, x), "relu"))
    divisor = site.op("MUL", site.op("ADD", t, scalar(1, x)), scalar(-0.5, x))
    below = site.op("MUL", site.op("DIV", t, divisor), scalar(alpha, x))
    site.finish("ADD", site.op("RELU", x), below)


@rewrite(
    "maximum-to-pooling",
    "MAXIMUM",
    needs="Float or quantized tensors of known sizes and of rank 4 or less.",
    cost="Five operations, and more to broadcast an input or to change its scale.",
)
def MAXIMUM_TO_POOLING(site: Site) -> None:
    """Stacks the two inputs, and takes a MAX_POOL_2D over each pair. Unlike b + relu(a - b), that
    is exact at any magnitude.
    """
    output = require_real(site.output)
    sizes = sizes_of(output)
    row = [1, 1, math.prod(sizes[:-1]), sizes[-1]]
    pair = [
        site.reshape(_broadcast(site, requantize(site, value, output), sizes), row)
        for value in site.inputs
    ]
    stacked = site.op("CONCATENATION", pair, 1)
    site.reshape(site.op("MAX_POOL_2D", stacked, filter_width=1, filter_height=2), sizes, output)


def _broadcast(site: Site, value: Value, sizes: tuple[int, ...]) -> Value:
    own = (1,) * (len(sizes) - len(sizes_of(value))) + sizes_of(value)
    if own == sizes:
        return value
    multiples = [size // had for size, had in zip(sizes, own, strict=True)]
    return site.op("TILE", site.reshape(value, own), multiples)


@rewrite(
    "minimum-to-maximum",
    "MINIMUM",
    needs="What maximum-to-pooling needs.",
    cost=f"Up to three MULs. {SATURATES}",
)
def MINIMUM_TO_MAXIMUM(site: Site) -> None:
    """Computes -max(-a, -b)."""
    negatives = [negate(site, value) for value in site.inputs]
    negate(site, site.op("MAXIMUM", *negatives, out=mirrored(site.output)), site.output)
