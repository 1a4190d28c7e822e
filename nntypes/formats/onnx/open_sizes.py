"""Sizes that a file leaves open, with enough algebra to follow them through reshapes."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import sizes
from nntypes.validation.shapes.call import Sizes

_serial = itertools.count()


@dataclass(frozen=True)
class Open:
    """A size that only a run can tell: a number times some unknowns, such as 12 * batch."""

    unknowns: tuple[str, ...]
    """In sorted order, so that equal products compare equal."""
    factor: int = 1

    @classmethod
    def new(cls) -> "Open":
        """A size that is not known to equal any other."""
        return cls((f"\0{next(_serial)}",))

    @property
    def is_new(self) -> bool:
        """Whether it came of `new`, as opposed to a name in the file."""
        return self.unknowns[0].startswith("\0")

    def __mul__(self, other: "Extent") -> "Extent":
        other = other if isinstance(other, Open) else Open((), int(other))
        unknowns, factor = tuple(sorted(self.unknowns + other.unknowns)), self.factor * other.factor
        if len(unknowns) > MAX_RANK or abs(factor) >= 2**64:
            return Open.new()  # No tensor is that large, and repeated squaring must stay cheap.
        return Open(unknowns, factor) if factor else 0

    __rmul__ = __mul__


Extent = int | Open
Extents = tuple[Extent, ...]


def volume(shape: Iterable[Extent]) -> Extent:
    """The product of some sizes."""
    return math.prod(cast("Iterable[int]", shape))


def quotient(whole: Extent, part: Extent) -> Extent | None:
    """`whole` divided by `part`, or None unless that is sure to leave no remainder."""
    if isinstance(whole, int):
        return whole // part if isinstance(part, int) and part and not whole % part else None
    divisor = part if isinstance(part, Open) else Open((), part)
    left = Counter(whole.unknowns)
    left.subtract(divisor.unknowns)
    factor = quotient(whole.factor, divisor.factor)
    if factor is None or min(left.values()) < 0:
        return None
    return Open(tuple(sorted(left.elements()))) * factor if +left else factor


def as_sizes(shape: Iterable[Extent]) -> Sizes:
    """A shape as a `Value` has it, with None for each open size."""
    return tuple([size if isinstance(size, int) else None for size in shape])


def as_extents(shape: Sizes) -> Extents:
    """A `Value`'s shape, with a new unknown for each open size."""
    return tuple([Open.new() if size is None else size for size in shape])


def is_fixed(shape: Iterable[Extent]) -> bool:
    """Whether no size is open."""
    return not any(isinstance(size, Open) for size in shape)


def spelt(shape: Iterable[Extent]) -> str:
    """A shape as messages give it."""
    return sizes(as_sizes(shape))


def broadcast_extents(shapes: Iterable[Extents]) -> Extents | None:
    """The shape that some shapes broadcast to, or None if there is none."""
    result: list[Extent] = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        found = set(column) - {1}
        fixed = [size for size in found if isinstance(size, int)]
        if len(fixed) > 1:
            return None
        result.append(fixed[0] if fixed else Open.new() if len(found) > 1 else (*found, 1)[0])
    return tuple(reversed(result))
