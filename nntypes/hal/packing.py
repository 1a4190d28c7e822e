"""Laying constants out one after another in a buffer."""

from typing import cast

from nntypes._plumbing.bulk import Bulk, Streamed, chained, joined

POOL_ALIGNMENT = 64
MAX_OFFSET = 2**32 - 1


class Packer:
    """Gathers values. Each starts at a multiple of `alignment`, or else of its element's size."""

    def __init__(self, alignment: int | None = None) -> None:
        self._alignment = alignment
        self._chunks: list[Bulk] = []
        self.values: dict[int, Bulk] = {}
        """What was added, by offset."""
        self.size = 0

    def add(self, data: Bulk) -> int:
        """Append a value, and return its offset."""
        length = len(data)
        if gap := -self.size % (self._alignment or (4 if length >= 4 else 2 if length >= 2 else 1)):
            self._chunks.append(bytes(gap))
        self._chunks.append(data)
        self.values[self.size + gap] = data
        self.size += gap + length
        return self.size - length

    def streamed(self) -> Streamed:
        """The buffer so far, uncopied."""
        return chained(self._chunks)

    def contents(self) -> bytes:
        """The buffer so far."""
        if all(isinstance(chunk, bytes) for chunk in self._chunks):
            return b"".join(cast("list[bytes]", self._chunks))
        return joined(self.streamed())
