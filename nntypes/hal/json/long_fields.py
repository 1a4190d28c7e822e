"""Decoding a document's long base64 fields before Pydantic parses it.

Its parser would copy each of them twice, and it ends the process if it runs out of memory.
"""

import binascii
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from nntypes.errors import FormatError
from nntypes.hal.json.text import syntax_error

LONG_FIELD = 1 << 20
_OPENING = re.compile(rb'"(?:data|operandValues|pointer)"\s*:\s*"\Z')
_LONGEST_OPENING = 256


def set_aside(utf8: bytes) -> tuple[bytes, dict[str, bytes]]:
    """A text with a short token in place of each such field, and the bytes that each stands for."""
    if len(utf8) < LONG_FIELD:
        return utf8, {}
    view, kept_from = memoryview(utf8), 0
    pieces: list[bytes | memoryview] = []
    decoded: dict[str, bytes] = {}
    end = 0
    # So long a field lies across one of these places, and the text between them need not be read.
    for place in range(LONG_FIELD, len(utf8), LONG_FIELD):
        if place <= end:
            continue
        start = utf8.rfind(b'"', 0, place) + 1
        if (end := utf8.find(b'"', place)) < 0:
            break
        # A field that has escapes or is malformed stays, for the parser to read or to refuse.
        with suppress(ValueError):
            if end - start >= LONG_FIELD and _OPENING.search(utf8, start - _LONGEST_OPENING, start):
                token = os.urandom(16).hex()
                decoded[token] = binascii.a2b_base64(view[start:end], strict_mode=True)
                pieces += view[kept_from:start], token.encode()
                kept_from = end
    return (b"".join([*pieces, view[kept_from:]]) if decoded else utf8), decoded


def with_true_column(error: FormatError, short: bytes, decoded: Mapping[str, bytes]) -> FormatError:
    """A syntax error in the text that `set_aside` gave, with its column in the original."""
    if not (decoded and error.line and error.column):
        return error
    before = short.split(b"\n", error.line)[error.line - 1].decode(errors="replace")[: error.column]
    column = error.column + sum(
        -(-len(data) // 3) * 4 - len(token) for token, data in decoded.items() if token in before
    )
    return syntax_error(error.line, column, error.reason)
