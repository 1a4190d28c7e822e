"""The two orders of an image's axes: NHWC, and NCHW."""

from collections.abc import Sequence
from typing import TypeVar

_T = TypeVar("_T")


def to_nhwc(items: Sequence[_T], nchw: bool) -> tuple[_T, _T, _T, _T]:
    """Four things, one for each axis of some layout, as batch, height, width and channels."""
    return (items[0], items[2], items[3], items[1]) if nchw else _four(items)


def from_nhwc(items: Sequence[_T], nchw: bool) -> tuple[_T, _T, _T, _T]:
    """The inverse of `to_nhwc`."""
    return (items[0], items[3], items[1], items[2]) if nchw else _four(items)


def _four(items: Sequence[_T]) -> tuple[_T, _T, _T, _T]:
    return items[0], items[1], items[2], items[3]
