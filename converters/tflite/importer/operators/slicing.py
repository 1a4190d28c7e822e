"""Operators that take ranges out of a tensor."""

from itertools import accumulate, pairwise

from nntypes._plumbing.wording import count, sizes
from nntypes.converters.refusal import Refusal
from nntypes.converters.tflite.importer.file import RANK_LIMIT
from nntypes.converters.tflite.importer.mapping import Mapping, Results, maps
from nntypes.ir.core import Value
from nntypes.ir.idioms.failures import fixed, ranked
from nntypes.ir.idioms.moves import reshape
from nntypes.ir.idioms.pieces import Cut, cut

_ALL = slice(None)


def _along(op: Mapping, axis: int, taken: Cut, output: int) -> Value:
    cuts = [taken if other == axis else _ALL for other in range(len(op.shape()))]
    return cut(op.tape, op.kept(0, output), cuts)


@maps("SLICE", selects=True)
def _slice(op: Mapping) -> Value:
    """SLICE."""
    return op.emit("SLICE", op.kept(), op.input(1), op.input(2))


@maps("SPLIT", selects=True)
def _split(op: Mapping) -> Results:
    """SPLIT, with a constant axis."""
    axis = op.axis(op.integer(0, "axis"), len(op.shape(1)))
    return op.tape.multi("SPLIT", op.kept(1), axis, len(op.operator.outputs))


@maps("SPLIT_V", selects=True)
def _split_unevenly(op: Mapping) -> Results:
    """A STRIDED_SLICE for each part, with constant sizes and axis. For int32, a GATHER."""
    axis = op.axis(op.integer(2, "axis"), len(op.shape()))
    lengths = op.integers(1, "list of sizes", len(op.operator.outputs))
    whole = op.shape()[axis]
    if -1 in lengths:
        lengths[lengths.index(-1)] = fixed((whole,))[0] - sum(lengths) - 1
    if min(lengths, default=0) < 0 or whole not in (None, sum(lengths)):
        raise op.malformed(f"it splits {whole} into {sizes(lengths)}")
    edges = pairwise(accumulate(lengths, initial=0))
    return [_along(op, axis, slice(*edge), output) for output, edge in enumerate(edges)]


@maps("UNPACK", selects=True)
def _unpack(op: Mapping) -> Results:
    """A STRIDED_SLICE for each part. For int32, a GATHER and a RESHAPE."""
    axis, parts = op.axis(op.options["axis"], len(op.shape())), len(op.operator.outputs)
    if op.shape()[axis] not in (None, parts):
        raise op.malformed(f"it unpacks {sizes(op.shape())} into {count(parts, 'output')}")
    return [_along(op, axis, index, index) for index in range(parts)]


@maps("STRIDED_SLICE", selects=True)
def _strided_slice(op: Mapping) -> Value:
    """STRIDED_SLICE, with an ellipsis spelled out and a RESHAPE for new axes; for int32, GATHER."""
    options = dict(op.options)
    unknown_to_nnapi = [
        key for key in ("ellipsis_mask", "new_axis_mask", "offset") if options.pop(key)
    ]
    if unknown_to_nnapi:
        op.warn(
            f"TFLite's delegate can't pass on STRIDED_SLICE's {unknown_to_nnapi[0]}",
            advice="Write a plain range for every axis, and add axes with a reshape.",
        )
    bounds = [op.input(position) for position in (1, 2, 3)]
    if not all(bound.is_constant for bound in bounds):
        if unknown_to_nnapi:
            raise Refusal(
                f"NNAPI's STRIDED_SLICE has no {unknown_to_nnapi[0]}",
                "it can be spelled out only where the bounds are constants",
                "Write a plain range for every axis.",
            )
        return op.emit("STRIDED_SLICE", op.kept(), *bounds, **options)

    entries = _entries(op)
    cuts = [entry for entry in entries if entry is not None]
    x = cut(op.tape, op.kept(), cuts) if cuts else op.kept()
    if None not in entries:
        return x
    remaining = iter(ranked(x))
    kept = [entry for entry in entries if not isinstance(entry, int)]
    return reshape(op.tape, x, [1 if entry is None else next(remaining) for entry in kept])


def _entries(op: Mapping) -> list[Cut | None]:
    """The slice as a Python subscript, with a cut for every axis and None for a new one."""
    begins = op.integers(1, "begin")
    ends, strides = (op.integers(i, role, len(begins)) for i, role in ((2, "end"), (3, "strides")))
    entries: list[Cut | None] = []
    ellipsis = None
    for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        masks = {key for key, mask in op.options.items() if mask >> min(position, 32) & 1}
        if "ellipsis_mask" in masks and ellipsis is None:
            ellipsis = position
        elif "new_axis_mask" in masks:
            entries.append(None)
        elif not stride or "ellipsis_mask" in masks:
            raise op.malformed("it has a stride of 0, or a second ellipsis")
        elif "shrink_axis_mask" in masks:
            entries.append(0 if "begin_mask" in masks else begin)
        elif op.options["offset"] and (begin < 0 or begin + end < 0 or "begin_mask" in masks):
            raise Refusal(
                "NNAPI's STRIDED_SLICE has no offset",
                "it can be spelled out only where the bounds count from the start",
                "Give the end of each range, and not its length.",
            )
        else:
            end += begin if op.options["offset"] else 0
            start = None if "begin_mask" in masks else begin
            entries.append(slice(start, None if "end_mask" in masks else end, stride))
    spare = len(op.shape()) - sum(entry is not None for entry in entries)
    if spare < 0 or len(entries) > RANK_LIMIT:
        raise op.malformed(f"it has {count(len(begins), 'range')} for {sizes(op.shape())}")
    place = len(entries) if ellipsis is None else ellipsis
    entries[place:place] = [_ALL] * spare
    return entries
