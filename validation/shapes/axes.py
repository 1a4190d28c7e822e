"""Arguments that name axes or give one number for each, whose values may come only at run time."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from nntypes._plumbing.limits import MAX_RANK, MAX_SIZE
from nntypes._plumbing.wording import sizes
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes
from nntypes.validation.shapes.sizes import check_axis, with_sizes

_MOST_ADDRESSABLE = 2**60

_Choice = TypeVar("_Choice")
_Result = TypeVar("_Result")


def up_to_rank(call: AnyCall, name: str, most: int) -> Shape:
    """The shape of an argument whose rank has a limit."""
    shape = call.shape(name)
    if shape is not None and len(shape) > most:
        raise ShapeError(name, f"is {sizes(shape)}; it may have at most rank {most}")
    return shape


def check_rank(name: str, rank: int) -> None:
    """Refuse an output's rank that no tensor can have. `name` is the argument that leads to it."""
    if not 1 <= rank <= MAX_RANK:
        raise ShapeError(name, f"gives the output rank {rank:,}; it must be from 1 to {MAX_RANK}")


def representable(name: str, shape: Iterable[Size]) -> Sizes:
    """An output's sizes, unless no tensor can have them, even an empty one."""
    shape = tuple(shape)
    check_rank(name, len(shape))
    known = [size for size in shape if size]
    if max(known, default=0) > MAX_SIZE or math.prod(known) >= _MOST_ADDRESSABLE:
        raise ShapeError(name, f"makes the output {sizes(shape)}, beyond the limit of any tensor")
    return shape


def common(shapes: Sequence[Shape]) -> Shape:
    """What is known of a tensor that will have one of these shapes."""
    if len(shapes) == 1:
        return shapes[0]
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) != 1:
        return None
    return tuple([c[0] if len(set(c)) == 1 else None for c in zip(*known, strict=True)])


def along_axis(call: AnyCall, rank: int, result: Callable[[int], Sizes]) -> Shape:
    """The result for the argument `axis`, or if that is unknown, for any axis that works."""
    if (axis := call.integer("axis")) is not None:
        return result(check_axis("axis", axis, rank))
    return common(each_that_works(result, range(rank)))


def each_that_works(
    rule: Callable[[_Choice], _Result], choices: Iterable[_Choice]
) -> list[_Result]:
    """A rule's results for the choices that it accepts. If there are none, its first error."""
    results, errors = [], []
    for choice in choices:
        try:
            results.append(rule(choice))
        except ShapeError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    return results


def check_forward_axis(axis: int | None, rank: int | None) -> None:
    """Check the `axis` of an operation that does not count axes from the end."""
    if axis is None:
        return
    if rank is None and axis < 0:
        raise ShapeError("axis", f"is {axis}; it must be 0 or more")
    if rank is not None and not 0 <= axis < rank:
        raise ShapeError("axis", f"is {axis}; for rank {rank} it must be from 0 to {rank - 1}")


def axis_set(call: AnyCall, rank: int) -> set[int] | None:
    """The argument `axes`, counted from the start. An axis may be named more than once."""
    axes = call.integers("axes")
    if axes is None:
        return None
    for axis in (min(axes, default=0), max(axes, default=0)):
        if not -rank <= axis < rank:
            clause = f"has {axis}; for rank {rank} each must be from {-rank} to {rank - 1}"
            raise ShapeError("axes", clause)
    return {axis % rank for axis in axes}


def ranked_input(call: AnyCall, most: int, *names: str, row: Sizes = ()) -> Shape:
    """The input's shape, once the arguments in `names` are checked against its rank.

    Each of them has one number for each dimension, or one `row` of numbers.
    """
    shape = up_to_rank(call, "input", most)
    rank = None if shape is None else len(shape)
    for name in names:
        rank = with_sizes(call, name, rank, *row)[0]
        if rank is not None and not 1 <= rank <= most:
            raise ShapeError(name, f"is for rank {rank:,}; the input's must be from 1 to {most}")
    return (None,) * rank if shape is None and rank is not None else shape


def entries(call: AnyCall, name: str, length: int, least: int | None = None) -> Sequence[Size]:
    """The elements of an argument of a known length, or that many Nones."""
    values = call.integers(name)
    if values is None:
        return [None] * length
    if least is not None and min(values) < least:
        raise ShapeError(name, f"is {sizes(values)}; each must be {least} or more")
    return values


def replaced(shape: Sizes, axis: int, *new: Size) -> Sizes:
    """A shape with any number of sizes in place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def without(shape: Sizes, axes: Iterable[int]) -> Sizes:
    """A shape less some axes. With none left it is [1], since no tensor has rank 0."""
    dropped = set(axes)
    return tuple([size for axis, size in enumerate(shape) if axis not in dropped]) or (1,)
