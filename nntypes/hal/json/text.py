"""JSON text as people save it: its encodings, and a cause and a line for each syntax error."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import NoReturn

import jiter

from nntypes._plumbing.limits import MAX_JSON_DEPTH
from nntypes._plumbing.wording import quote
from nntypes.errors import FormatError

STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRUCTURE = re.compile(rf"({STRING})(\s*+:)?|[\[\]{{}}]", re.DOTALL)


def to_utf8(source: str | bytes) -> bytes:
    """The text as UTF-8 without a byte-order mark, from UTF-8, UTF-16 or UTF-32."""
    try:
        if not isinstance(source, str):
            encoding = json.detect_encoding(source)
            if encoding.startswith("utf-8"):
                return source.removeprefix(codecs.BOM_UTF8)
            source = source.decode(encoding)
        return source.removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise FormatError(f"the text is not valid Unicode: {error}") from None


def parse(utf8: bytes, *, allow_duplicate_keys: bool = False) -> object:
    """The value of a JSON text."""
    try:
        value: object = jiter.from_json(
            utf8, allow_inf_nan=False, catch_duplicate_keys=not allow_duplicate_keys
        )
    except ValueError as error:
        _explain_syntax(utf8, str(error))
    return value


def parse_object(utf8: bytes) -> dict[str, object]:
    """The fields of a JSON text that must be an object."""
    fields = parse(utf8)
    if not isinstance(fields, dict):
        reason = f"expected a JSON object, found {quote(fields)}"
        raise FormatError(f"line 1: {reason}", line=1, reason=reason)
    return fields


def _explain_structure(utf8: bytes) -> None:
    """Raise for the first repeated key or nesting past the limit, with its line. This is slow."""
    text = utf8.decode(errors="replace")
    for position, fault in _structure_faults(text):
        _fail(text, position, fault)


def syntax_error(line: int, column: int, cause: str) -> FormatError:
    """The error for a fault at a place in a text."""
    message = f"line {line}, column {column}: {cause}"
    return FormatError(message, line=line, column=column, reason=cause)


def _fail(text: str, position: int, cause: str) -> NoReturn:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    raise syntax_error(line, column, cause) from None


def _structure_faults(text: str) -> Iterator[tuple[int, str]]:
    keys_by_depth: list[set[str]] = []
    for token in _STRUCTURE.finditer(text):
        if token[2] and keys_by_depth:
            key = json.loads(token[1]) if "\\" in token[1] else token[1][1:-1]
            if key in keys_by_depth[-1]:
                yield token.start(), f"duplicate key {quote(key)}; keep only one of its values"
            keys_by_depth[-1].add(key)
        elif token[0] in ("[", "{"):
            keys_by_depth.append(set())
            if len(keys_by_depth) > MAX_JSON_DEPTH:
                yield token.start(), f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH}"
        elif token[0] in ("]", "}") and keys_by_depth:
            keys_by_depth.pop()


def _explain_syntax(utf8: bytes, complaint: str) -> NoReturn:
    try:
        text = utf8.decode()
    except UnicodeDecodeError as error:
        valid = utf8[: error.start].decode()
        _fail(valid, len(valid), "the text is not UTF-8 or UTF-16; save it as UTF-8")
    if not text.strip():
        raise FormatError("the file is empty", line=1, column=1) from None
    if "duplicate key" in complaint:
        # A fault of syntax comes first, wherever it is.
        parse(utf8, allow_duplicate_keys=True)
    if "recursion limit" in complaint or "duplicate key" in complaint:
        _explain_structure(utf8)
    cause, position = complaint, 0
    if place := re.fullmatch(r"(.*) at line (\d+) column (\d+)", complaint):
        line_start = len(utf8) - len(utf8.split(b"\n", int(place[2]) - 1)[-1])
        before = utf8[: line_start + max(int(place[3]) - 1, 0)]
        cause, position = place[1], len(before.decode(errors="ignore"))
    if text.startswith(("//", "/*", "#"), position):
        cause = "JSON has no comments; remove this one"
    elif cause == "trailing comma":
        cause, position = "JSON allows no trailing comma; remove it", text.rfind(",", 0, position)
    elif text.startswith(("NaN", "Infinity", "-Infinity"), position):
        cause = "JSON has no NaN or Infinity; expected a finite number"
        cause += ', or in a "value" a string such as "NaN"'
    elif text.startswith("'", position):
        cause = "JSON strings take double quotes"
    elif text.startswith("```", position):
        cause = "this is a Markdown code fence; keep only the JSON inside it"
    elif len(text.split()) == 1 and text.endswith((".json", ".tflite", ".pt", ".ptl")):
        cause = "this is a file's name and not its contents; use load"
    elif cause.startswith("EOF"):
        cause = "the JSON ends too soon; the file may be cut off"
    elif cause == "trailing characters":
        cause = "more text follows the JSON document; a file holds one document"
    else:
        cause = f"malformed JSON: {cause}"
    _fail(text, position, cause)
