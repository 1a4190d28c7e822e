"""Dynamic shapes as symbolic dimensions, with enough algebra to follow them through reshapes."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import sizes
from nntypes.ir.patterns.failures import fixed
from nntypes.validation.shapes.call import Sizes

_serial = itertools.count()


@dataclass(frozen=True)
class SymbolicDim:
    """A dynamic dimension: an integer times some symbols, such as 12 * batch."""

    symbols: tuple[str, ...]
    """In sorted order, so that equal products compare equal."""
    factor: int = 1

    @classmethod
    def fresh(cls) -> "SymbolicDim":
        """A dimension that is not known to equal any other."""
        return cls((f"\0{next(_serial)}",))

    @property
    def is_anonymous(self) -> bool:
        """True if it came from `fresh`, and not from a name in the file."""
        return self.symbols[0].startswith("\0")

    def __mul__(self, other: "Dim") -> "Dim":
        other = other if isinstance(other, SymbolicDim) else SymbolicDim((), int(other))
        symbols, factor = tuple(sorted(self.symbols + other.symbols)), self.factor * other.factor
        if len(symbols) > MAX_RANK or abs(factor) >= 2**64:
            # No tensor is that large, and repeated squaring must stay cheap.
            return SymbolicDim.fresh()
        return SymbolicDim(symbols, factor) if factor else 0

    __rmul__ = __mul__


Dim = int | SymbolicDim
Shape = tuple[Dim, ...]


def volume(shape: Iterable[Dim]) -> Dim:
    """The product of some sizes."""
    return math.prod(cast("Iterable[int]", shape))


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """`whole` divided by `part`, or None unless that is sure to leave no remainder."""
    if isinstance(whole, int):
        return whole // part if isinstance(part, int) and part and not whole % part else None
    divisor = part if isinstance(part, SymbolicDim) else SymbolicDim((), part)
    left = Counter(whole.symbols)
    left.subtract(divisor.symbols)
    factor = quotient(whole.factor, divisor.factor)
    if factor is None or min(left.values()) < 0:
        return None
    return SymbolicDim(tuple(sorted(left.elements()))) * factor if +left else factor


def as_sizes(shape: Iterable[Dim]) -> Sizes:
    """A shape as a `Value` has it, with None for each dynamic dimension."""
    return tuple([size if isinstance(size, int) else None for size in shape])


def static(shape: Iterable[Dim]) -> tuple[int, ...]:
    """A shape that must be static. Raises `DynamicShape`."""
    return fixed(as_sizes(shape))


def as_dims(shape: Sizes) -> Shape:
    """A `Value`'s shape, with a fresh symbol for each dynamic dimension."""
    return tuple([SymbolicDim.fresh() if size is None else size for size in shape])


def is_static(shape: Iterable[Dim]) -> bool:
    """True if no dimension is dynamic."""
    return not any(isinstance(size, SymbolicDim) for size in shape)


def shape_text(shape: Iterable[Dim]) -> str:
    """A shape as messages give it."""
    return sizes(as_sizes(shape))


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape | None:
    """The shape that some shapes broadcast to, or None if there is none."""
    result: list[Dim] = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        found = set(column) - {1}
        known = [size for size in found if isinstance(size, int)]
        if len(known) > 1:
            return None
        if known or len(found) < 2:
            result.append((*known, *found, 1)[0])
        else:
            result.append(SymbolicDim.fresh())
    return tuple(reversed(result))
