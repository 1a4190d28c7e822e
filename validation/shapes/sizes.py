"""Arithmetic on dynamic shapes, and the checks of arguments that the shape rules share."""

import math
from collections.abc import Iterable
from itertools import zip_longest

from nntypes._plumbing.wording import series, sizes
from nntypes.hal.fields import short_float32
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes


def describe(shape: Shape) -> str:
    """A shape as messages write it."""
    return "of unknown rank" if shape is None else sizes(shape)


def product(factors: Iterable[Size]) -> Size:
    """The product of sizes: 0 if any is 0, and otherwise unknown if any is."""
    factors = list(factors)
    known = [factor for factor in factors if factor is not None]
    return math.prod(known) if len(known) == len(factors) or 0 in known else None


def with_rank(call: AnyCall, name: str, rank: int) -> Sizes:
    """The sizes of an argument that must have one rank."""
    shape = call.shape(name, unknown := (None,) * rank)
    if shape is None:
        return unknown
    if len(shape) != rank:
        raise ShapeError(name, f"is {sizes(shape)}; it must have rank {rank}")
    return shape


def with_ranks(call: AnyCall, name: str, *ranks: int) -> Shape:
    """The shape of an argument that must have one of several ranks."""
    shape = call.shape(name)
    if shape is not None and len(shape) not in ranks:
        raise ShapeError(name, f"is {sizes(shape)}; it must have rank {series(ranks)}")
    return shape


def with_sizes(call: AnyCall, name: str, *expected: Size) -> Sizes:
    """The sizes of an argument that must have the expected ones, with what either side knows."""
    shape = call.shape(name, expected)
    if not agree(shape, expected):
        raise ShapeError(name, f"is {describe(shape)}; it must be {sizes(expected)}")
    return merge(shape, expected) or ()


def agree(a: Shape, b: Shape) -> bool:
    """Whether two shapes could be those of one tensor."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(x == y or None in (x, y) for x, y in zip(a, b, strict=True))


def merge(a: Shape, b: Shape) -> Shape:
    """All that two shapes that agree say of their tensor."""
    if a is None or b is None or a == b:
        return b if a is None else a
    return tuple([y if x is None else x for x, y in zip(a, b, strict=True)])


def broadcast(a: Shape, b: Shape, name: str) -> Shape:
    """The shape that two shapes broadcast to. An error blames `name`, whose shape is `b`."""
    if a is None or b is None:
        return None
    if a == b:
        return a
    result: list[Size] = []
    for x, y in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if x == 1 or (x is None and y != 1):
            result.append(y)
        elif y in (1, None, x):
            result.append(x)
        else:
            raise ShapeError(name, f"is {sizes(b)}, which does not broadcast with {sizes(a)}")
    return tuple(reversed(result))


def at_least(call: AnyCall, name: str, least: int) -> int | None:
    """The value of an INT32 argument that has a lower limit."""
    value = call.integer(name)
    if value is not None and value < least:
        raise ShapeError(name, f"is {value}; it must be {least} or more")
    return value


def check_axis(name: str, axis: int, rank: int) -> int:
    """An axis that may count from the end, as one that counts from the start."""
    if not -rank <= axis < rank:
        raise ShapeError(name, f"is {axis}; for rank {rank} it must be from {-rank} to {rank - 1}")
    return axis % rank


def positive(call: AnyCall, *names: str) -> None:
    """Float scalars must be above 0."""
    for name in names:
        if (value := call.number(name)) is not None and not value > 0:
            raise ShapeError(name, f"is {value:g}; it must be above 0")


def not_negative(call: AnyCall, *names: str) -> None:
    """Float scalars must be 0 or more."""
    for name in names:
        if (value := call.number(name)) is not None and not value >= 0:
            raise ShapeError(name, f"is {value:g}; it must be 0 or more")


def not_empty(call: AnyCall, *names: str) -> None:
    """Tensors must have elements: these, or without names, all inputs."""
    for name in names or call.form.index_of:
        if 0 in ((shape := call.shape(name)) or ()):
            raise ShapeError(name, f"is {describe(shape)}; it must have no size of 0")


def quantized_as(call: AnyCall, name: str, scale: float, zero_point: int) -> None:
    """An input must have one scale and zero point."""
    tensor = call[name]
    if (tensor.scale, tensor.zero_point) != (scale, zero_point):
        raise ShapeError(
            name,
            f"has the scale {short_float32(tensor.scale)} and zero point {tensor.zero_point}; it "
            f"must have {short_float32(scale)} and {zero_point}",
        )


class NamedSizes(dict[str, Size]):
    """What is known so far of each size. The first argument that knows a size sets it."""

    def __init__(self, call: AnyCall) -> None:
        super().__init__()
        self.call = call

    def __missing__(self, name: str) -> Size:
        return None

    def shape(self, *pattern: str | Size) -> Sizes:
        """The shape that a pattern of names and plain sizes stands for."""
        return tuple([self[size] if isinstance(size, str) else size for size in pattern])

    def fit(self, argument: str, *pattern: str | Size) -> None:
        """Check an argument against a pattern, unless it is omitted, and learn from it."""
        found = with_sizes(self.call, argument, *self.shape(*pattern))
        for name, size in zip(pattern, found, strict=True):
            if isinstance(name, str) and self[name] is None:
                self[name] = size
        if found != self.shape(*pattern):
            # A name that stands twice has only now become known.
            with_sizes(self.call, argument, *self.shape(*pattern))
