"""Pieces of the sentences in messages."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

_as_json = json.JSONEncoder(ensure_ascii=False, default=lambda value: type(value).__name__).encode
_LONGEST_QUOTE = 80
_MOST_SIZES = 12
_MOST_NAMES = 8


def printable(text: str) -> str:
    """Text from a user's file, with whatever could steer a terminal written as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quote(value: object) -> str:
    """A value from a user's file as JSON writes it, cut short and safe to print."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, str) and len(value) > _LONGEST_QUOTE:
        value = value[: _LONGEST_QUOTE - 3] + "..."
    return printable(_as_json(value))


def series(items: Iterable[object], conjunction: str = "or") -> str:
    """Items as a sentence lists them: a, b or c."""
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def count(number: int, noun: str) -> str:
    """A number with its noun, in the plural where it should be."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sizes(dimensions: Iterable[int | None]) -> str:
    """A shape as `[1, ?, 3]`, where `?` stands for None."""
    return f"[{_first(['?' if size is None else str(size) for size in dimensions], _MOST_SIZES)}]"


def by_name(names: Mapping[int, str], noun: str) -> str:
    """Numbered things, counted by name: "2 ADD, MUL (operators 0, 3, 4)"."""
    counted = Counter(printable(name[:_LONGEST_QUOTE]) for name in names.values()).most_common()
    words = _first([name if n == 1 else f"{n:,} {name}" for name, n in counted], _MOST_NAMES)
    return f"{words} ({noun}{'s' * (len(names) > 1)} {_first(list(map(str, names)), _MOST_NAMES)})"


def _first(words: list[str], most: int) -> str:
    return ", ".join(words[:most] + ["..."] * (len(words) > most))


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a misspelling of, or None if none is close."""
    from difflib import get_close_matches

    folded = {name.lower().replace("_", ""): name for name in known}
    close = get_close_matches(word[:_LONGEST_QUOTE].lower().replace("_", ""), folded, n=1)
    return folded[close[0]] if close else None


def near_miss(word: str, known: Iterable[str]) -> str:
    """A "; did you mean ...?" for the known word closest to `word`, or "" if none is close."""
    meant = closest(word, known)
    return "" if meant is None else f'; did you mean "{meant}"?'
