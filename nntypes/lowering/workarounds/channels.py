"""Running an operation that treats each channel alone on a few channels at a time."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.budget import SIZE_CAP
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site, few_enough, is_float, shape_of, size_at
from nntypes.validation.releases.conditions import MOST_DEPTHWISE_CHANNELS
from nntypes.validation.shapes.sizes import product

_MOST_CHANNELS = min(MOST_DEPTHWISE_CHANNELS.values())
_SPARE_GROUPS = 8
"""How many more groups than necessary are worth making, to have them all of one size."""
# A quantized filter's scale must be below 1, and with a power of two the copy is exact.
_STEPS_IN_ONE = 2
# gemmlowp is told that no stored weight is 0.
_ZERO_POINT = 128


@rewrite(
    "split-channels",
    "DEPTHWISE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D",
    needs=f"A known depth, a constant layout and multiplier, a constant bias if quantized, and "
    f"{SIZE_CAP}.",
    cost="Two operations for each group, and a CONCATENATION. A target that has no STRIDED_SLICE "
    "picks each group with a convolution, which makes NaN of what lies beside an infinity.",
)
def SPLIT_CHANNELS(site: Site) -> None:
    """Runs the operation on groups of at most 1,024 output channels, and joins the results."""
    x, axis = site["input"], 1 if site.setting("nchw") else 3
    multiplier = site.setting("depth_multiplier") if "filter" in site else 1
    if multiplier > _MOST_CHANNELS:
        raise Unmet(f"a depth_multiplier of at most {_MOST_CHANNELS:,}")
    depth = size_at(x, axis)
    fewest = -(-depth // (_MOST_CHANNELS // multiplier))
    few_enough(fewest, "groups of channels")
    can_slice = site.target.has(OperationType.STRIDED_SLICE)
    even = (n for n in range(fewest, fewest + _SPARE_GROUPS) if depth % n == 0)
    step = -(-depth // (fewest if can_slice else next(even, fewest)))
    results = []
    for start in range(0, depth, step):
        length = min(step, depth - start)
        is_sliced = can_slice or axis == 1 or x._contents is not None
        group = site.part(x, axis, start, length) if is_sliced else _picked(site, x, start, length)
        changes = {
            name: site.part(site[name], along, start * multiplier, length * multiplier)
            for name, along in (("filter", 3), ("bias", 0))
            if name in site
        }
        results.append(site.again(input=group, **changes))
    site.finish("CONCATENATION", results, axis)


def _picked(site: Site, x: Value, start: int, length: int) -> Value:
    """A run of an image's channels, copied by a convolution whose filter holds ones and zeros."""
    batch, height, width, _ = shape = shape_of(x)
    depth, dtype = size_at(x, 3), dtype_of(x.type)
    groups, rest = divmod(depth, length)
    bias = np.zeros(length, np.int32)
    if rest or start % length or shape.count(None) > 1:
        site.ledger.budget.spend(length * depth * dtype.itemsize)
        ones = np.eye(length, depth, start, dtype).reshape(length, 1, 1, depth)
        return site.op("CONV_2D", x, _as_filter(ones, x), bias)
    # Seen as neighbouring pixels, equal groups can be picked at far less cost.
    ones = np.zeros((1, 1, groups, length), dtype)
    ones[:, :, start // length] = 1
    wide = site.reshape(x, [batch, height, product([width, groups]), length])
    return site.op("DEPTHWISE_CONV_2D", wide, _as_filter(ones, x), bias, stride_width=groups)


def _as_filter(ones: Array, x: Value) -> Value:
    if is_float(x):
        return constant(ones, x.type)
    return constant(ones * _STEPS_IN_ONE + _ZERO_POINT, x.type, 1 / _STEPS_IN_ONE, _ZERO_POINT)
