"""Lazy constants, whose bytes are computed only if they are read, and streamed where possible."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import numpy.typing as npt

from nntypes._plumbing.bulk import (
    PIECE_BYTES,
    Bulk,
    Piece,
    Streamed,
    joined,
    note_passed,
    pieces_of,
    whole,
)
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.core import Value

_MAX_DEPTH = 8

Conversion = Callable[[Array, int], Array]
"""Gets a flat run of a constant's elements and the index of the first, and gives new ones."""


class Deferred(Value):
    """A constant that makes its bytes when `data` is first read. `_contents` does not make them."""

    __slots__ = ("_bytes", "uniformly_from")

    def __init__(self, like: Value, contents: Bulk | None) -> None:
        super().__init__(like.type, like.shape, like.scale, like.zero_point)
        self.name, self.channel_quant = like.name, like.channel_quant
        self._bytes = contents
        self.uniformly_from: tuple[Value, Conversion] | None = None
        """The constant that this one is converted from, if all elements are converted alike."""

    @property
    def data(self) -> Piece | None:
        """The constant's bytes."""
        return None if self._bytes is None else whole(self._bytes)

    @data.setter
    def data(self, data: Piece | None) -> None:
        self._bytes, self.uniformly_from = data, None

    @property
    def _contents(self) -> Bulk | None:
        """The constant's bytes, which may not be made yet."""
        return self._bytes


def byte_count(value: Value) -> int:
    """The bytes that a value of known sizes takes."""
    return math.prod([size or 0 for size in value.shape or ()]) * dtype_of(value.type).itemsize


def deferred(like: Value, make: Callable[[], npt.ArrayLike]) -> Value:
    """A constant described as `like` is, whose elements are made when they are first read."""
    return _in_pieces(like, lambda: [make()])


def _in_pieces(
    like: Value, make: Callable[[], Iterable[npt.ArrayLike]], depth: int = 0
) -> Deferred:
    """As `deferred`, for elements that are made as a run of arrays, so that few exist at once."""
    dtype = dtype_of(like.type)

    def pieces() -> Iterator[Piece]:
        # The error state must not outlast a step: the reader runs between two of them.
        with np.errstate(all="ignore"):
            blocks = iter(make())
        while True:
            with np.errstate(all="ignore"):
                if (block := next(blocks, None)) is None:
                    return
                array = np.ascontiguousarray(block, dtype)
            yield array.reshape(-1).view(np.uint8).data

    return Deferred(like, Streamed(byte_count(like), pieces, depth))


def _source_of(constant: Value) -> tuple[Bulk, int]:
    """A constant's bytes, and their `Streamed.depth`. A long chain is evaluated, to save stack."""
    contents = constant._contents
    assert contents is not None
    if isinstance(contents, Streamed) and contents.depth < _MAX_DEPTH:
        return contents, contents.depth
    return whole(contents), 0


def converted(
    source: Value, like: Value, convert: Conversion, *, is_uniform: bool = False
) -> Value:
    """A constant described as `like` is, with one element for each of another constant's.

    `is_uniform` says that `convert` ignores an element's index.
    """
    (contents, depth), dtype = _source_of(source), dtype_of(source.type)

    def blocks() -> Iterator[Array]:
        start = 0
        for piece in pieces_of(contents):
            yield convert(np.frombuffer(piece, dtype), start)
            start += len(piece) // dtype.itemsize

    made = _in_pieces(like, blocks, depth + 1)
    if is_uniform:
        made.uniformly_from = Deferred(source, contents), convert
    return made


def rearranged(source: Value, like: Value, arrange: Callable[[Array], Array]) -> Value:
    """A constant described as `like` is, whose elements are a numpy view of another constant's."""
    if isinstance(source, Deferred) and source.uniformly_from:
        # Rearranging needs the whole array in memory, so do it first, on the narrower type.
        narrow, convert = source.uniformly_from
        moved = rearranged(
            Deferred(narrow.like(source.shape), narrow._contents), narrow.like(like.shape), arrange
        )
        return converted(moved, like, convert, is_uniform=True)
    (contents, depth), dtype = _source_of(source), dtype_of(source.type)
    shape = [size or 0 for size in source.shape or ()]

    def blocks() -> Iterable[Array]:
        stored = joined(contents) if isinstance(contents, Streamed) else contents
        yield from _in_blocks(arrange(np.frombuffer(stored, dtype).reshape(shape)))
        note_passed(stored, len(stored))

    return _in_pieces(like, blocks, depth + 1)


def _in_blocks(array: Array) -> Iterator[Array]:
    """An array as runs along its first axes, each of which is small enough to copy."""
    if array.nbytes <= PIECE_BYTES:
        yield array
    elif rows := PIECE_BYTES // (array.nbytes // len(array)):
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        yield from (block for row in array for block in _in_blocks(row))


def along_axis(numbers: Array, shape: Sequence[int], axis: int, start: int, count: int) -> Array:
    """For a flat run of a tensor's elements, each one's entry in a table with one per channel."""
    inner = math.prod(shape[axis + 1 :])
    rows = np.arange(start // inner, (start + count - 1) // inner + 1)
    repeats = np.full(len(rows), inner)
    repeats[0] -= start % inner
    repeats[-1] -= -(start + count) % inner
    return np.repeat(numbers[rows % len(numbers)], repeats)
