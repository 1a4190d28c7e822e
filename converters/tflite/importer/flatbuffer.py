"""Reading a flatbuffer that can't be trusted. The package's own tables check no offset."""

import struct
from typing import Any, NamedTuple

from flatbuffers import packer  # type: ignore[import-untyped]

from nntypes.errors import FormatError

_SCALARS: dict[str, struct.Struct] = {
    "?": packer.boolean,
    "b": packer.int8,
    "B": packer.uint8,
    "H": packer.uint16,
    "i": packer.int32,
    "I": packer.uint32,
    "q": packer.int64,
    "Q": packer.uint64,
    "f": packer.float32,
}

# An honest file has each of its bytes read about once, or a few times where a writer shares them.
_READS_PER_BYTE = 8


def corrupt(fault: str) -> FormatError:
    """The error for a file that no TFLite runtime would load."""
    return FormatError(
        f"this TFLite file is truncated or corrupt: {fault}. Download or export it again"
    )


class Buffer:
    """A file's bytes. Reading is limited in all, since many offsets can lead to one large table."""

    def __init__(self, data: bytes) -> None:
        self._view = memoryview(data)
        self._budget = _READS_PER_BYTE * len(data) + 4096

    def root(self) -> "Table":
        """The table that the file starts from."""
        return self.table(0)

    def table(self, pointer: int) -> "Table":
        """The table that the offset stored at `pointer` leads to."""
        self.charge(32)
        start = pointer + self.scalar("I", pointer)
        vtable = start - self.scalar("i", start)
        return Table(self, start, vtable, self.scalar("H", vtable))

    def span(self, start: int, length: int) -> memoryview:
        """Some of the bytes, uncopied."""
        if start < 0 or start + length > len(self._view):
            raise corrupt(
                f"it refers to bytes {start:,} to {start + length:,}, but has {len(self._view):,}"
            )
        return self._view[start : start + length]

    def scalar(self, code: str, start: int) -> Any:
        """The number of a `struct` code at some position."""
        layout = _SCALARS[code]
        return layout.unpack(self.span(start, layout.size))[0]

    def charge(self, size: int) -> None:
        """Count bytes that are about to be decoded."""
        self._budget -= size
        if self._budget < 0:
            raise corrupt("its tables describe far more than a file of its size can hold")


class Table(NamedTuple):
    """A table, whose fields are known by their slots: their positions in the schema."""

    buffer: Buffer
    start: int
    vtable: int
    vtable_size: int

    def _position(self, slot: int) -> int | None:
        entry = 4 + 2 * slot
        offset = entry < self.vtable_size and self.buffer.scalar("H", self.vtable + entry)
        return self.start + offset if offset else None

    def _vector(self, slot: int, element_size: int) -> tuple[int, memoryview]:
        pointer = self._position(slot)
        if pointer is None:
            return 0, memoryview(b"")
        start = pointer + self.buffer.scalar("I", pointer)
        length = self.buffer.scalar("I", start)
        return start + 4, self.buffer.span(start + 4, length * element_size)

    def scalar(self, slot: int, code: str, default: float = 0) -> Any:
        """A number, by its `struct` code."""
        position = self._position(slot)
        return default if position is None else self.buffer.scalar(code, position)

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        """A vector of numbers, which is empty if it is absent."""
        size = _SCALARS[code].size
        _, view = self._vector(slot, size)
        self.buffer.charge(len(view))
        return struct.unpack(f"<{len(view) // size}{code}", view)

    def view(self, slot: int) -> memoryview:
        """A vector of bytes, uncopied."""
        return self._vector(slot, 1)[1]

    def text(self, slot: int) -> str:
        """A string, which is empty if it is absent."""
        view = self.view(slot)
        self.buffer.charge(len(view))
        return str(view, "utf-8", "replace")

    def table(self, slot: int) -> "Table | None":
        """A table, or None if it is absent."""
        pointer = self._position(slot)
        return None if pointer is None else self.buffer.table(pointer)

    def tables(self, slot: int) -> list["Table"]:
        """A vector of tables."""
        start, view = self._vector(slot, 4)
        return [self.buffer.table(pointer) for pointer in range(start, start + len(view), 4)]
