"""Shape rules of the operations that look elements up, by index, by key or by hash."""

from nntypes._plumbing.wording import sizes
from nntypes.hal.enums import LshType
from nntypes.validation.shapes.axes import along_axis, common, replaced, representable
from nntypes.validation.shapes.call import Call, OperandFacts, Shape, ShapeError
from nntypes.validation.shapes.registry import shape_rule
from nntypes.validation.shapes.sizes import product, with_rank, with_sizes

_MOST_HASH_BITS = 32


@shape_rule("GATHER")
def _gather(call: Call[OperandFacts]) -> list[Shape]:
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
def _embedding_lookup(call: Call[OperandFacts]) -> list[Shape]:
    (lookups,), values = with_rank(call, "lookups", 1), call.shape("values")
    if values is not None and len(values) < 2:
        raise ShapeError("values", f"is {sizes(values)}; it must have rank 2 or more")
    return [None if values is None else (lookups, *values[1:])]


@shape_rule("HASHTABLE_LOOKUP")
def _hashtable_lookup(call: Call[OperandFacts]) -> list[Shape]:
    (lookups,), values = with_rank(call, "lookups", 1), call.shape("values")
    with_sizes(call, "keys", values[0] if values else None)
    return [None if values is None else (lookups, *values[1:]), (lookups,)]


@shape_rule("LSH_PROJECTION")
def _lsh_projection(call: Call[OperandFacts]) -> list[Shape]:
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
