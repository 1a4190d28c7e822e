"""Shape rules of the matrix products, and the checks that convolutions share with them."""

from nntypes._plumbing.wording import sizes
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import short_float32, to_float32
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes, shape_rule
from nntypes.validation.shapes.sizes import (
    describe,
    not_empty,
    product,
    with_rank,
    with_ranks,
    with_sizes,
)

_BIAS_SCALE_TOLERANCE = 1e-6


def biased_size(call: AnyCall, weights: str, units: Size, batch: Size) -> Size:
    """The number of units, from the weights or from a bias, which must fit them."""
    (units,) = with_sizes(call, "bias", units)
    not_empty(call, weights, "bias")
    bias = call["bias"]
    # Android compares the scales only once it has something to compute.
    if bias.type == OperandType.TENSOR_INT32 and not call[weights].channel_quant and batch != 0:
        wanted = to_float32(call["input"].scale * call[weights].scale)
        if not abs(wanted - bias.scale) <= _BIAS_SCALE_TOLERANCE * min(wanted, bias.scale):
            raise ShapeError(
                "bias",
                f"has the scale {short_float32(bias.scale)}; it must have the product of the "
                f"scales of the input and the {weights}, {short_float32(wanted)}",
            )
    return units


@shape_rule("FULLY_CONNECTED")
def _fully_connected(call: AnyCall) -> list[Shape]:
    shape = with_ranks(call, "input", 2, 3, 4)
    units, depth = with_rank(call, "weights", 2)
    elements = None if shape is None else product(shape)
    batch = 0 if elements == 0 else None
    if elements and depth:
        batch, rest = divmod(elements, depth)
        if rest:
            clause = f"is {describe(shape)}; it must divide into the weights' rows of {depth}"
            raise ShapeError("input", clause)
    return [(batch, biased_size(call, "weights", units, batch))]


@shape_rule("BATCH_MATMUL")
def _batch_matmul(call: AnyCall) -> list[Shape]:
    known = with_ranks(call, "a", 2, 3, 4) or with_ranks(call, "b", 2, 3, 4)
    if known is None:
        return [None]
    a, b = with_rank(call, "a", len(known)), with_rank(call, "b", len(known))
    not_empty(call, "a", "b")
    rows, depth = _matrix_sizes(a, call.flag("adjoint_a"))
    b_depth, columns = _matrix_sizes(b, call.flag("adjoint_b"))
    if depth and b_depth and depth != b_depth:
        raise ShapeError(
            "b",
            f"is {sizes(b)}, which gives columns of {b_depth}; they must be as long as the rows "
            f"that a gives, {depth}",
        )
    batch = []
    # Android takes the batch sizes from a, so only b's can be broadcast.
    for ours, theirs in zip(a[:-2], b[:-2], strict=True):
        if ours is not None and theirs not in (None, 1, ours):
            clause = f"is {sizes(b)}; each batch size must be 1 or as in a, which is {sizes(a)}"
            raise ShapeError("b", clause)
        batch.append(ours if theirs in (None, 1) else theirs)
    return [(*batch, rows, columns)]


def _matrix_sizes(shape: Sizes, adjoint: bool | None) -> tuple[Size, Size]:
    rows, columns = shape[-2:]
    if adjoint is None and rows != columns:
        return None, None
    return (columns, rows) if adjoint else (rows, columns)
