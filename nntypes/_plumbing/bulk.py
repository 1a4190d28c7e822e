"""Bytes that are too many to hold at once: a mapped file's, and those that are made in pieces."""

import io
import mmap
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeAlias

Piece: TypeAlias = bytes | memoryview

PIECE_BYTES = 3 << 19
"""A multiple of every element's size, and of base64's three bytes."""
CAN_RELEASE = hasattr(mmap, "MADV_DONTNEED")
"""False on Windows, which also can't replace a file while it is mapped."""
SMALL_BYTES = 4096
"""Up to this size, bytes are held and never streamed, as checks may read them as arguments."""
_MOST_RESIDENT = 8 << 20


class MappedFile(mmap.mmap):
    """A file that is mapped read-only. Views of it change with the file, so no result keeps one."""

    _resident = 0

    def passed(self, size: int) -> None:
        """Note that so many more bytes were gone through, and now and then give their pages back.

        The system would keep them all, and counts them as the process's memory.
        """
        self._resident += size
        if self._resident > _MOST_RESIDENT and CAN_RELEASE:
            self._resident = 0
            self.madvise(mmap.MADV_DONTNEED)


class Streamed:
    """Bytes of a known size, which are made anew whenever they are gone through.

    `make` gives them as flat pieces, none of which ends within an element.
    """

    __slots__ = ("_kept", "_make", "_size", "depth")

    def __init__(self, size: int, make: Callable[[], Iterable[Piece]], depth: int = 0) -> None:
        self._size, self._make = size, make
        self._kept: bytes | None = None
        self.depth = depth
        """Through how many others, one from the next, its bytes are made."""

    def __len__(self) -> int:
        return self._size

    def pieces(self) -> Iterable[Piece]:
        """The bytes, in order."""
        return self._make() if self._kept is None else [self._kept]

    def kept(self) -> bytes:
        """All of the bytes, which are made only once."""
        if self._kept is None:
            self._kept = joined(self)
        return self._kept


Bulk: TypeAlias = bytes | memoryview | Streamed


def pieces_of(data: Bulk) -> Iterator[Piece]:
    """Some bytes in small pieces. Going through them takes little memory, wherever they lie."""
    for part in data.pieces() if isinstance(data, Streamed) else [data]:
        view = memoryview(part)
        for start in range(0, len(view), PIECE_BYTES):
            yield (piece := view[start : start + PIECE_BYTES])
            note_passed(view, len(piece))


def note_passed(data: Piece, size: int) -> None:
    """As `MappedFile.passed`, if some bytes are a view of one."""
    if isinstance(data, memoryview) and isinstance(data.obj, MappedFile):
        data.obj.passed(size)


def chained(parts: Iterable[Bulk]) -> Streamed:
    """Some runs of bytes, one after another, uncopied."""
    runs = list(parts)
    return Streamed(sum(map(len, runs)), lambda: chain.from_iterable(map(pieces_of, runs)))


def joined(data: Bulk) -> bytes:
    """Some bytes as an object of their own, which needs no more memory than its size to make."""
    if isinstance(data, bytes):
        return data
    if len(data) <= PIECE_BYTES:
        return b"".join(pieces_of(data))
    # With its room taken at once, the buffer is never moved, and `getvalue` does not copy it.
    buffer = io.BytesIO(bytes(len(data)))
    buffer.writelines(pieces_of(data))
    return buffer.getvalue()


def held_if_small(data: Bulk) -> Bulk:
    """Some bytes, in one piece if they are few."""
    return whole(data) if len(data) <= SMALL_BYTES else data


def whole(data: Bulk) -> Piece:
    """Some bytes in one piece, which is a copy only if they are streamed."""
    return data.kept() if isinstance(data, Streamed) else data
