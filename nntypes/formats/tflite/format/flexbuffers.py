"""Reading the map in which most custom operators keep their options.

The format is specified at https://flatbuffers.dev/flexbuffers/. Only numbers and booleans are read.
"""

import struct

from nntypes._plumbing.bulk import Piece
from nntypes.formats.tflite.format.well_formedness import corrupt

_MAP = 9
_BOOL = 26
_LONGEST_KEY = 256
_MOST_ENTRIES = 256
_WIDTHS = (1, 2, 4, 8)
_SIGNED = dict(zip(_WIDTHS, "bhiq", strict=True))
_UNSIGNED = dict(zip(_WIDTHS, "BHIQ", strict=True))
_FLOAT = {4: "f", 8: "d"}
# The `struct` codes of each type by width: those stored in place, and those behind an offset.
_DIRECT = {1: _SIGNED, 2: _UNSIGNED, 3: _FLOAT, _BOOL: _UNSIGNED}
_INDIRECT = {6: _SIGNED, 7: _UNSIGNED, 8: _FLOAT}


def read_map(options: Piece) -> dict[str, float]:
    """The numbers and booleans of a custom operator's options, by name. Raises `FormatError`."""
    try:
        return _read_map(memoryview(options)) if options else {}
    except (struct.error, LookupError, OverflowError):
        raise corrupt("a custom operator's options are not a FlexBuffers map") from None


def _read_map(view: memoryview) -> dict[str, float]:
    def number(position: int, width: int, codes: dict[int, str] = _UNSIGNED) -> float:
        if position < 0:
            raise IndexError(position)
        found: float = struct.unpack_from("<" + codes[width], view, position)[0]
        return found

    def whole(position: int, width: int) -> int:
        return int(number(position, width))

    def follow(position: int, width: int) -> int:
        return position - whole(position, width)

    kind, width = divmod(view[-2], 4)
    if kind != _MAP:
        raise KeyError(kind)
    values, width = follow(len(view) - 2 - view[-1], view[-1]), _WIDTHS[width]
    keys, key_width = follow(values - 3 * width, width), whole(values - 2 * width, width)
    length = whole(values - width, width)
    if length > _MOST_ENTRIES:
        raise IndexError(length)
    found = {}
    for entry in range(length):
        start = follow(keys + entry * key_width, key_width)
        key = bytes(view[start : start + _LONGEST_KEY]).partition(b"\0")[0].decode(errors="replace")
        kind, own_width = divmod(view[values + length * width + entry], 4)
        position = values + entry * width
        if kind in _DIRECT:
            value = number(position, width, _DIRECT[kind])
            found[key] = bool(value) if kind == _BOOL else value
        elif kind in _INDIRECT:
            found[key] = number(follow(position, width), _WIDTHS[own_width], _INDIRECT[kind])
    return found
