"""How the importer gives up on one operator."""

from nntypes.converters.source import Note

FIX_SIZES = "Export with a fixed size for every input, the batch included."
USE_FLOAT_OR_8_BITS = "Export in float32, or quantized to 8 bits."
EXPORT_AGAIN = "TFLite itself can't run this either. Export the model again."


class Refusal(Exception):
    """NNAPI can't express an operator, or has no type for a tensor."""

    def __init__(self, cause: str, detail: str = "", advice: str = "") -> None:
        super().__init__(cause)
        self.note = Note(cause, detail, advice)


class Allowance:
    """The bytes of constants that an import may make, so that a small file can't take gigabytes."""

    def __init__(self, file_size: int) -> None:
        self._left = 64 * file_size + (32 << 20)

    def covers(self, size: int) -> bool:
        """Whether this many bytes are left."""
        return size <= self._left

    def spend(self, size: int) -> None:
        """Take some bytes, or refuse the operator that wants them."""
        if not self.covers(size):
            raise Refusal(
                "its constants would be out of all proportion to the file",
                f"it needs {size:,} more bytes of them",
                "Make the tensor smaller, or store it in the file in full.",
            )
        self._left -= size
