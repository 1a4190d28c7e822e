"""Reductions as poolings."""

import math
from itertools import groupby

from nntypes.hal.enums import OperationType
from nntypes.ir.core import Value
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.algebra import SATURATES, mirrored, negate, scalar
from nntypes.lowering.site import Site, rank_of, shape_of, size_at
from nntypes.validation.shapes.sizes import product

_NEEDS = "Constant axes, and known sizes along them."


def _axes(site: Site) -> set[int]:
    return {axis % rank_of(site["input"]) for axis in site.contents("axes").ravel().tolist()}


@rewrite("sum-to-mean", "REDUCE_SUM", needs=_NEEDS, cost=f"A MUL, and its rounding. {SATURATES}")
def SUM_TO_MEAN(site: Site) -> None:
    """Multiplies the mean by the number of elements."""
    x = site["input"]
    count = math.prod(size_at(x, axis) for axis in _axes(site))
    mean = site.op("MEAN", x, site["axes"], site.setting("keep_dims"))
    site.finish("MUL", mean, scalar(count, x))


@rewrite(
    "reduction-to-pooling",
    "MEAN REDUCE_MAX",
    needs=f"{_NEEDS} At most one other size may be unknown.",
    cost="A pooling for each run of adjacent axes, between RESHAPEs. A quantized mean can move "
    "by one step.",
)
def REDUCTION_TO_POOLING(site: Site) -> None:
    """Takes an AVERAGE_POOL_2D or a MAX_POOL_2D whose window covers the reduced axes."""
    pooling = "AVERAGE_POOL_2D" if site.type == OperationType.MEAN else "MAX_POOL_2D"
    x, axes = site["input"], _axes(site)
    sizes = list(shape_of(x))

    def pool(image: Value) -> Value:
        height, width = size_at(image, 1), size_at(image, 2)
        return site.op(pooling, image, filter_height=height, filter_width=width)

    if len(sizes) == 4 and axes == {1, 2}:
        x, axes = pool(x), set()
    for is_reduced, group in groupby(range(len(sizes)), axes.__contains__):
        if is_reduced:
            run = list(group)
            start, end = run[0], run[-1] + 1
            length = math.prod(size_at(site["input"], axis) for axis in run)
            x = pool(site.reshape(x, [product(sizes[:start]), length, 1, product(sizes[end:])]))
            sizes[start:end] = [1] * len(run)
    site.reshape(x, shape_of(site.output), site.output)


@rewrite(
    "reduce-min-to-max",
    "REDUCE_MIN",
    needs="What reduction-to-pooling needs.",
    cost=f"Two MULs. {SATURATES}",
)
def REDUCE_MIN_TO_MAX(site: Site) -> None:
    """Negates the largest of the negatives."""
    negative = negate(site, site["input"])
    largest = site.op("REDUCE_MAX", negative, *site.inputs[1:], out=mirrored(site.output))
    negate(site, largest, site.output)
