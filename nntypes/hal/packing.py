"""Laying constants out one after another in a buffer."""

POOL_ALIGNMENT = 64
MAX_OFFSET = 2**32 - 1


class Packer:
    """Gathers values. Each starts at a multiple of `alignment`, or else of its element's size."""

    def __init__(self, alignment: int | None = None) -> None:
        self._alignment = alignment
        self._chunks: list[bytes | memoryview] = []
        self.size = 0

    def add(self, data: bytes | memoryview) -> int:
        """Append a value, and return its offset."""
        gap = -self.size % (
            self._alignment or (4 if len(data) >= 4 else 2 if len(data) >= 2 else 1)
        )
        self._chunks += [bytes(gap), data]
        self.size += gap + len(data)
        return self.size - len(data)

    def contents(self) -> bytes:
        """The buffer so far."""
        return b"".join(self._chunks)
