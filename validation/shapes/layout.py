"""The two orders of an image's axes: NHWC, and NCHW."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import TypeVar

from nntypes.validation.shapes.axes import common, each_that_works
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeRule, Sizes

_T = TypeVar("_T")


def to_nhwc(items: Sequence[_T], nchw: bool) -> tuple[_T, _T, _T, _T]:
    """Four things, one for each axis of some layout, as batch, height, width and channels."""
    return (items[0], items[2], items[3], items[1]) if nchw else _four(items)


def from_nhwc(items: Sequence[_T], nchw: bool) -> tuple[_T, _T, _T, _T]:
    """The inverse of `to_nhwc`."""
    return (items[0], items[3], items[1], items[2]) if nchw else _four(items)


def _four(items: Sequence[_T]) -> tuple[_T, _T, _T, _T]:
    return items[0], items[1], items[2], items[3]


def any_layout(rule: Callable[[AnyCall, bool], Sequence[Sizes]]) -> ShapeRule:
    """Make a shape rule of a function that is told whether the layout is NCHW.

    If only a run can tell, both layouts are tried, and the sizes on which they agree are kept.
    """

    @wraps(rule)
    def in_any_layout(call: AnyCall) -> Sequence[Shape]:
        if (nchw := call.flag("nchw")) is not None:
            return rule(call, nchw)
        results = each_that_works(partial(rule, call), (False, True))
        return [common(shapes) for shapes in zip(*results, strict=True)]

    return in_any_layout
