"""Operations that only regroup, repeat or reorder elements, or make them from nothing.

RESHAPE and PACK take int32 only from aidl-2, so that has rewrites of its own.
"""

import math

import numpy as np

from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.budget import SIZE_CAP
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.lowering import require
from nntypes.lowering.require import NEEDS_REAL
from nntypes.lowering.rewrites.layout import permute
from nntypes.lowering.rewrites.slicing import indexes
from nntypes.lowering.site import Site
from nntypes.validation.signatures.shorthand import F32, I32

_MOST_COPIES = 16

# A relaxed model may hold its floats in 16 bits, which are exact up to this.
_BASE = 2**11


def _is_nhwc(site: Site) -> bool:
    return site.flag("nchw") is False


@Site.rewrite(
    "SQUEEZE EXPAND_DIMS",
    needs=f"{NEEDS_REAL}, and a result that has at most one unknown size.",
)
def UNIT_AXES_TO_RESHAPE(site: Site) -> None:
    """Makes a RESHAPE of a SQUEEZE or an EXPAND_DIMS."""
    site.finish_reshaped(require.real(site["input"]))


@Site.rewrite(
    "PACK",
    needs=f"{NEEDS_REAL}, and a constant axis.",
    cost="An operation for each input.",
)
def PACK_TO_CONCATENATION(site: Site) -> None:
    """Gives each input the new axis, and joins them along it."""
    output, pieces = require.real(site.output), site.many("inputs")
    axis = site.setting("axis")
    if require.rank(output) <= 4:
        site.finish("CONCATENATION", [site.op("EXPAND_DIMS", x, axis) for x in pieces], axis)
        return
    sizes = require.sizes(output)
    rows = [
        site.reshape(x, [math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])]) for x in pieces
    ]
    site.reshape(site.op("CONCATENATION", rows, 1), sizes, output)


@Site.rewrite(
    "TILE",
    needs=f"{NEEDS_REAL}, and constant multiples.",
    cost="A CONCATENATION for each repeated axis, and a few more for a large multiple.",
)
def TILE_TO_CONCATENATION(site: Site) -> None:
    """Joins a tensor to itself."""
    x = require.real(site["input"])
    repeated = [(axis, n) for axis, n in enumerate(site.contents("multiples").tolist()) if n > 1]
    if not repeated:
        site.forward(x)
    for axis, times in repeated:
        pieces: list[Value] = []
        while times > _MOST_COPIES:
            times, left_over = divmod(times, _MOST_COPIES)
            pieces += [x] * left_over
            x = site.op("CONCATENATION", [x] * _MOST_COPIES, axis)
        out = site.output if axis == repeated[-1][0] else None
        x = site.op("CONCATENATION", pieces + [x] * times, axis, out=out)


@Site.rewrite(
    "CHANNEL_SHUFFLE",
    needs="Known sizes, and a constant axis and number of groups.",
    cost="A TRANSPOSE between two RESHAPEs.",
)
def CHANNEL_SHUFFLE_TO_TRANSPOSE(site: Site) -> None:
    """Splits the axis in two, and swaps the halves."""
    sizes, axis, groups = require.sizes(site["input"]), site.axis(), site.setting("groups")
    split = math.prod(sizes[:axis]), groups, sizes[axis] // groups, math.prod(sizes[axis + 1 :])
    permute(site, site["input"], split, (0, 2, 1, 3), site.output)


@Site.rewrite(
    "SPACE_TO_BATCH_ND",
    when=_is_nhwc,
    needs="Known sizes, and constant blocks and paddings.",
    cost="A PAD, and up to two TRANSPOSEs between RESHAPEs.",
)
def SPACE_TO_BATCH_TO_TRANSPOSE(site: Site) -> None:
    """Pads the image, and moves each block's rows and columns in front of the batch."""
    image, (rows, columns) = site["input"], site.contents("block_shape").tolist()
    if (paddings := site.contents("paddings")).any():
        image = site.op("PAD", image, np.pad(paddings, [(1, 1), (0, 0)]))
    batch, height, width, depth = require.sizes(image)
    split = batch, height // rows, rows, width // columns, columns, depth
    permute(site, image, split, (2, 4, 0, 1, 3, 5), site.output)


@Site.rewrite(
    "BATCH_TO_SPACE_ND",
    when=_is_nhwc,
    needs="Known sizes, and constant blocks.",
    cost="Up to two TRANSPOSEs between RESHAPEs.",
)
def BATCH_TO_SPACE_TO_TRANSPOSE(site: Site) -> None:
    """Moves each block's rows and columns from the batch back into the image."""
    rows, columns = site.contents("block_shape").tolist()
    batch, height, width, depth = require.sizes(site["input"])
    split = rows, columns, batch // (rows * columns), height, width, depth
    permute(site, site["input"], split, (2, 3, 0, 4, 1, 5), site.output)


@Site.rewrite(
    "FILL",
    needs=f"A constant value, known sizes in the result, and {SIZE_CAP}.",
    cost="The result is stored in the model.",
)
def FILL_TO_CONSTANT(site: Site) -> None:
    """Makes a constant of a FILL whose shape is not constant, but is declared in its output."""
    site.forward(site.filled(require.sizes(site.output), site.real("value"), site.output))


@Site.rewrite("RANK", needs="A known rank, and a result that is no output of the model.")
def RANK_TO_CONSTANT(site: Site) -> None:
    """Makes a constant of a RANK."""
    site.forward(constant(require.rank(site["input"]), OperandType.INT32))


@Site.rewrite(
    "RESHAPE",
    when=lambda site: site.output.type == I32 and len(site["input"].shape or ()) == 1,
    needs="An int32 input of rank 1, known sizes, and a target that has GATHER.",
    cost="A constant of indexes.",
)
def INTEGER_RESHAPE_TO_GATHER(site: Site) -> None:
    """Gathers every element, with indexes that have the result's shape."""
    every = indexes(site, require.size(site["input"], 0))
    site.finish("GATHER", site["input"], 0, every.reshape(require.sizes(site.output)))


def _digits(site: Site, x: Value) -> list[Value]:
    """Three digits as floats, the highest first. DIV rounds down, so only that one has a sign."""
    digits = []
    for _ in range(2):
        quotient = site.op("DIV", x, [_BASE])
        digits.append(site.op("SUB", x, site.op("MUL", quotient, [_BASE])))
        x = quotient
    return [site.op("CAST", digit, out=Value(F32)) for digit in (x, *reversed(digits))]


@Site.rewrite(
    "RESHAPE PACK",
    when=lambda site: site.output.type == I32 and site.target.has(OperationType.ADD, I32),
    needs="int32 tensors of rank 4 or less, and a target that has integer arithmetic, as 1.3 does.",
    cost="Nine operations for each input, and ten or more besides. The result is exact.",
)
def INTEGER_MOVE_BY_DIGITS(site: Site) -> None:
    """Splits each integer into three digits, moves those as floats, and adds them up again."""

    def moved(sources: tuple[Value, ...]) -> Value:
        real = Value(F32, site.output.shape)
        if site.type == OperationType.PACK:
            site.again(real, inputs=list(sources))
        else:
            site.again(real, input=sources[0])
        return site.op("CAST", real, out=Value(I32))

    inputs = site.many("inputs") if site.type == OperationType.PACK else [site["input"]]
    high, middle, low = map(moved, zip(*(_digits(site, x) for x in inputs), strict=True))
    upper = site.op("ADD", site.op("MUL", high, [_BASE]), middle)
    site.finish("ADD", site.op("MUL", upper, [_BASE]), low)
