"""Moving the elements of int32 tensors, which RESHAPE and PACK do only from aidl-2."""

from nntypes.hal.enums import OperationType
from nntypes.ir.core import Value
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.slicing import indexes
from nntypes.lowering.site import Site, size_at, sizes_of
from nntypes.validation.signatures.shorthand import F32, I32

# A relaxed model may hold its floats in 16 bits, which are exact up to this.
_BASE = 2**11


@rewrite(
    "integer-reshape-to-gather",
    "RESHAPE",
    when=lambda site: site.output.type == I32 and len(site["input"].shape or ()) == 1,
    needs="An int32 input of rank 1, known sizes, and a target that has GATHER.",
    cost="A constant of indexes.",
)
def INTEGER_RESHAPE_TO_GATHER(site: Site) -> None:
    """Gathers every element, with indexes that have the result's shape."""
    every = indexes(site, size_at(site["input"], 0))
    site.finish("GATHER", site["input"], 0, every.reshape(sizes_of(site.output)))


def _digits(site: Site, x: Value) -> list[Value]:
    """Three digits as floats, the highest first. DIV rounds down, so only that one has a sign."""
    digits = []
    for _ in range(2):
        quotient = site.op("DIV", x, [_BASE])
        digits.append(site.op("SUB", x, site.op("MUL", quotient, [_BASE])))
        x = quotient
    return [site.op("CAST", digit, out=Value(F32)) for digit in (x, *reversed(digits))]


@rewrite(
    "integer-move-by-digits",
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
