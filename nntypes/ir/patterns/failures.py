"""Why a pattern can't be emitted. Each error holds as data what a caller needs to explain it."""

from collections.abc import Sequence
from typing import cast

from nntypes._plumbing.wording import sizes
from nntypes.errors import BuildError
from nntypes.ir.core import Value
from nntypes.validation.shapes.call import Size, Sizes

USUAL_MAX_RANK = 4
"""The highest rank that most operations take."""


class UnknownRank(BuildError):
    """The pattern depends on a rank that is not known."""

    def __init__(self) -> None:
        super().__init__("a tensor's rank is not known")


class DynamicShape(BuildError):
    """The pattern needs a static shape, but `shape` has a dynamic size."""

    def __init__(self, shape: Sequence[Size]) -> None:
        super().__init__(f"the sizes of {sizes(shape)} are not all known")
        self.shape = tuple(shape)


class SeveralDynamicSizes(DynamicShape):
    """A RESHAPE from `before` to `shape` would have to work out more than one size."""

    def __init__(self, before: Sizes, shape: Sizes) -> None:
        super().__init__(shape)
        self.before = before


class NoElements(BuildError):
    """The result would be empty, which NNAPI can't declare."""

    def __init__(self) -> None:
        super().__init__("the result has no elements")


class ShapeMismatch(BuildError):
    """The operands' shapes make no sense together, in any format."""


class RankTooHigh(BuildError):
    """An operation would have to take a tensor of `shape`, which has too many dimensions for it."""

    def __init__(self, message: str, shape: Sizes) -> None:
        super().__init__(message)
        self.shape = shape


class Rejected(BuildError):
    """Android's validator or a shape rule rejects an operation on tensors of these `types`."""

    def __init__(self, message: str, types: Sequence[int]) -> None:
        super().__init__(message)
        self.types = frozenset(types)


def ranked(value: Value) -> Sizes:
    """The shape of a value whose rank must be known."""
    if value.shape is None:
        raise UnknownRank
    return value.shape


def fixed(shape: Sequence[Size]) -> tuple[int, ...]:
    """A shape that must be static."""
    if None in shape:
        raise DynamicShape(shape)
    return cast("tuple[int, ...]", tuple(shape))
