"""Shape rules of the operations that reduce, rank or sample along axes."""

from collections.abc import Collection

from nntypes._plumbing.wording import sizes
from nntypes.hal.enums import OperationType
from nntypes.validation.shapes.axes import along_axis, axis_set, common, up_to_rank, without
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Sizes, shape_rule
from nntypes.validation.shapes.sizes import at_least, not_empty, with_rank, with_sizes


@shape_rule("REDUCE_SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY")
@shape_rule("MEAN")
def _reduction(call: AnyCall) -> list[Shape]:
    is_mean = call.type == OperationType.MEAN
    shape = call.shape("input") if is_mean else up_to_rank(call, "input", 4)
    (count,) = with_rank(call, "axes", 1)
    not_empty(call, "axes")
    if shape is None:
        return [None]
    keep_dims = call.integer("keep_dims")
    keeps = (False, True) if keep_dims is None else (keep_dims > 0,)
    if (axes := axis_set(call, len(shape))) is not None:
        _check_filled(shape, axes)
        return [common([_reduced(shape, axes, keep) for keep in keeps])]
    choices: list[Collection[int]] = [[axis] for axis in range(len(shape))]
    if count != 1:
        # Whatever holds for each single axis and for all at once holds for any set of them.
        choices.append(range(len(shape)))
    return [common([_reduced(shape, axes, keep) for axes in choices for keep in keeps])]


def _reduced(shape: Sizes, axes: Collection[int], keep_dims: bool) -> Sizes:
    if keep_dims:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return without(shape, axes)


def _check_filled(shape: Sizes, axes: Collection[int]) -> None:
    for axis in axes:
        if shape[axis] == 0:
            raise ShapeError("input", f"is {sizes(shape)}; it must not be empty along axis {axis}")


@shape_rule("ARGMAX", "ARGMIN")
def _arg_extreme(call: AnyCall) -> list[Shape]:
    shape = call.shape("input")
    if shape is None:
        return [None]

    def result(axis: int) -> Sizes:
        _check_filled(shape, [axis])
        return without(shape, [axis])

    return [along_axis(call, len(shape), result)]


@shape_rule("TOPK_V2")
def _top_k(call: AnyCall) -> list[Shape]:
    shape, k = call.shape("input"), at_least(call, "k", 1)
    if shape is None:
        return [None, None]
    if k is not None and shape[-1] is not None and k > shape[-1]:
        raise ShapeError("k", f"is {k}; it must be at most the input's last size, {shape[-1]}")
    return [(*shape[:-1], k)] * 2


@shape_rule("RANDOM_MULTINOMIAL")
def _random_multinomial(call: AnyCall) -> list[Shape]:
    shape = with_rank(call, "input", 2)
    _check_filled(shape, [1])
    with_sizes(call, "seeds", 2)
    return [(shape[0], at_least(call, "samples", 0))]
