"""Shape rules of the operations that reshape, reorder, join, make or look up tensors."""

import math
from collections.abc import Sequence
from typing import cast

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import count, sizes
from nntypes.hal.enums import LshType
from nntypes.validation.shapes.axes import (
    along_axis,
    axis_set,
    check_forward_axis,
    check_rank,
    common,
    entries,
    ranked_input,
    replaced,
    representable,
    up_to_rank,
    without,
)
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes, shape_rule
from nntypes.validation.shapes.sizes import (
    agree,
    at_least,
    describe,
    merge,
    product,
    with_rank,
    with_sizes,
)


@shape_rule("RESHAPE")
def _reshape(call: AnyCall) -> list[Shape]:
    listed = call.shape("shape")
    rank = None if listed is None else product(listed)
    if rank is None:
        return [None]
    check_rank("shape", rank)
    target = call.integers("shape")
    if target is None:
        return [_stretched(call.shape("input"), [-1]) if rank == 1 else (None,) * rank]
    if min(target) < -1 or target.count(-1) > 1:
        raise ShapeError("shape", f"is {sizes(target)}; its only negative size may be one -1")
    if -1 in target and 0 in target:
        raise ShapeError("shape", f"is {sizes(target)}; beside a 0, a -1 could be any size")
    return [representable("shape", _stretched(call.shape("input"), target))]


def _stretched(shape: Shape, target: Sequence[int]) -> Sizes:
    """RESHAPE's target with its -1 worked out, if it can hold the input."""
    shape = (None,) if shape is None else shape
    total, wanted = product(shape), abs(math.prod(target))
    least = math.prod([size for size in shape if size is not None])
    if -1 in target:
        fits = total is None or total % wanted == 0
    else:
        fits = wanted % least == 0 if total is None else wanted == total
    if not fits:
        held = ("a multiple of " if total is None else "") + count(least, "element")
        raise ShapeError("shape", f"is {sizes(target)}, which does not fit an input of {held}")
    return tuple([size if size >= 0 else total and total // wanted for size in target])


@shape_rule("SQUEEZE")
def _squeeze(call: AnyCall) -> list[Shape]:
    shape, (length,) = up_to_rank(call, "input", 4), with_rank(call, "axes", 1)
    if shape is None:
        return [None]
    candidates = [axis for axis, size in enumerate(shape) if size in (1, None)]
    if not call.present("axes") and len(shape) == 1:
        return [shape]
    if call.present("axes") is False:
        return [None if None in shape else without(shape, candidates)]
    if (axes := axis_set(call, len(shape))) is None:
        if length == 1 or (length and len(candidates) == 1):
            return [common([without(shape, [axis]) for axis in candidates])]
        return [None]
    for axis in axes.difference(candidates):
        raise ShapeError("axes", f"has {axis}; there the input, {sizes(shape)}, must have size 1")
    return [without(shape, axes)]


@shape_rule("EXPAND_DIMS")
def _expand_dims(call: AnyCall) -> list[Shape]:
    shape = call.shape("input")
    return [None if shape is None else _inserted(call, "input", shape, 1)]


def _inserted(call: AnyCall, name: str, shape: Sizes, size: int) -> Shape:
    check_rank(name, len(shape) + 1)
    return along_axis(call, len(shape) + 1, lambda axis: (*shape[:axis], size, *shape[axis:]))


@shape_rule("TRANSPOSE")
def _transpose(call: AnyCall) -> list[Shape]:
    if call.present("permutation") is False:
        shape = call.shape("input")
        if shape is not None and len(shape) != 2:
            clause = f"is {sizes(shape)}; without a permutation it must have rank 2"
            raise ShapeError("input", clause)
        return [(shape or (None, None))[::-1]]
    shape = ranked_input(call, 4, "permutation")
    if shape is None:
        return [None]
    order = call.integers("permutation")
    if order is None:
        return [shape if len(set(shape)) == 1 else (None,) * len(shape)]
    if sorted(order) != list(range(len(shape))):
        clause = f"is {sizes(order)}; it must have each axis from 0 to {len(shape) - 1} once"
        raise ShapeError("permutation", clause)
    return [tuple([shape[axis] for axis in order])]


@shape_rule("CHANNEL_SHUFFLE")
def _channel_shuffle(call: AnyCall) -> list[Shape]:
    _divided(call, "groups", at_least(call, "groups", 1) or 1)
    return [call.shape("input")]


@shape_rule("SPLIT")
def _split(call: AnyCall) -> list[Shape]:
    parts, splits = len(call.outputs), at_least(call, "splits", 1)
    if not parts:
        raise ShapeError("outputs", "are missing; there must be one or more", is_output=True)
    if splits not in (None, parts):
        raise ShapeError("splits", f"is {splits}; it must be the number of outputs, {parts}")
    return [_divided(call, "splits", parts)] * parts


def _divided(call: AnyCall, name: str, parts: int) -> Shape:
    """The shape of one of the input's equal parts along `axis`."""
    shape = call.shape("input")
    if shape is None:
        return None

    def result(axis: int) -> Sizes:
        size = shape[axis]
        if size and size % parts:
            clause = f"is {parts}; it must divide the input's size along axis {axis}, {size}"
            raise ShapeError(name, clause)
        return replaced(shape, axis, size and size // parts)

    return along_axis(call, len(shape), result)


@shape_rule("REVERSE")
def _reverse(call: AnyCall) -> list[Shape]:
    shape = up_to_rank(call, "input", 8)
    with_sizes(call, "axis", 1)
    check_forward_axis(entries(call, "axis", 1)[0], None if shape is None else len(shape))
    return [shape]


@shape_rule("TILE")
def _tile(call: AnyCall) -> list[Shape]:
    shape = ranked_input(call, MAX_RANK, "multiples")
    if shape is None:
        return [None]
    multiples = entries(call, "multiples", len(shape), least=0)
    return [representable("multiples", map(product, zip(shape, multiples, strict=True)))]


@shape_rule("CONCATENATION")
def _concatenation(call: AnyCall) -> list[Shape]:
    tensors = call.many("inputs")
    shapes = [tensor.shape for tensor in tensors if tensor.shape is not None]
    check_forward_axis(call.integer("axis"), len(shapes[0]) if shapes else None)
    if not shapes:
        return [None]
    rank = len(shapes[0])
    if rank > 4:
        raise ShapeError("inputs", f"include {sizes(shapes[0])}; each may have at most rank 4")

    def result(axis: int) -> Sizes:
        expected: Sizes = (None,) * rank
        for shape in dict.fromkeys(shapes):
            if not agree(shape, expected):
                clause = (
                    f"include {sizes(shape)}; to join the others along axis {axis}, it must be "
                    f"{sizes(expected)}"
                )
                raise ShapeError("inputs", clause)
            expected = replaced(merge(shape, expected) or (), axis, None)
        lengths = [shape[axis] for shape in shapes]
        total: Size = None
        if len(lengths) == len(tensors) and None not in lengths:
            total = sum(cast("list[int]", lengths))
        return representable("inputs", replaced(expected, axis, total))

    return [along_axis(call, rank, result)]


@shape_rule("PACK")
def _pack(call: AnyCall) -> list[Shape]:
    tensors = call.many("inputs")
    shape: Shape = None
    for tensor in tensors:
        if not agree(tensor.shape, shape):
            clause = f"include {describe(shape)} and {describe(tensor.shape)}; they must be alike"
            raise ShapeError("inputs", clause)
        shape = merge(tensor.shape, shape)
    check_forward_axis(call.integer("axis"), None if shape is None else len(shape) + 1)
    return [None if shape is None else _inserted(call, "inputs", shape, len(tensors))]


@shape_rule("FILL")
def _fill(call: AnyCall) -> list[Shape]:
    (rank,) = with_rank(call, "shape", 1)
    if rank is None:
        return [None]
    check_rank("shape", rank)
    return [representable("shape", entries(call, "shape", rank, least=0))]


@shape_rule("RANK")
def _rank(call: AnyCall) -> list[Shape]:
    return [()]


_MOST_HASH_BITS = 32


@shape_rule("GATHER")
def _gather(call: AnyCall) -> list[Shape]:
    shape, indices = call.shape("input"), call.shape("indices")
    if shape is None:
        return [None]
    result = along_axis(
        call,
        len(shape),
        lambda axis: representable("indices", replaced(shape, axis, *(indices or [None]))),
    )
    return [None if indices is None else result]


@shape_rule("EMBEDDING_LOOKUP")
def _embedding_lookup(call: AnyCall) -> list[Shape]:
    (lookups,), values = with_rank(call, "lookups", 1), call.shape("values")
    if values is not None and len(values) < 2:
        raise ShapeError("values", f"is {sizes(values)}; it must have rank 2 or more")
    return [None if values is None else (lookups, *values[1:])]


@shape_rule("HASHTABLE_LOOKUP")
def _hashtable_lookup(call: AnyCall) -> list[Shape]:
    (lookups,), values = with_rank(call, "lookups", 1), call.shape("values")
    with_sizes(call, "keys", values[0] if values else None)
    return [None if values is None else (lookups, *values[1:]), (lookups,)]


@shape_rule("LSH_PROJECTION")
def _lsh_projection(call: AnyCall) -> list[Shape]:
    functions, bits = seeds = with_rank(call, "hash", 2)
    if bits is not None and bits > _MOST_HASH_BITS:
        raise ShapeError("hash", f"is {sizes(seeds)}; a row may have at most {_MOST_HASH_BITS}")
    # Only a dense projection has weights, so either argument settles the other.
    dense = call.present("weights")
    if (projection := call.integer("projection")) is not None:
        wanted = projection == LshType.DENSE
        if dense not in (None, wanted):
            has, needs = ("no value", "one") if wanted else ("a value", "none")
            raise ShapeError("weights", f"has {has}; {LshType(projection)} must have {needs}")
        dense = wanted
    items = call.shape("input")
    with_sizes(call, "weights", items[0] if items else None)
    choices = (False, True) if dense is None else (dense,)
    return [common([(product(seeds) if choice else functions,) for choice in choices])]
