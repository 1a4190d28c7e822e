"""Pieces of the sentences in messages."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping

_as_json = json.JSONEncoder(ensure_ascii=False, default=lambda value: type(value).__name__).encode
_LONGEST_QUOTE = 80
_MOST_SIZES = 12
_MOST_NAMES = 8
_SHORTEST_ABBREVIATION, _SHORTEST_WITH_ANY_START, _SHORTEST_WITH_TWO_SLIPS = 4, 6, 9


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


def describe_work(share: float) -> str:
    """A share of the multiply-adds. Even all of them is not "100%", which reads as "whole"."""
    amount = "none" if share == 0 else "all" if share == 1 else percent(share)
    return f"{amount} of the multiply-adds"


def percent(share: float) -> str:
    """A share, which reads 100% only if it is all, and 0.0% only if it is nothing."""
    if share == 1:
        return "100%"
    return "under 0.1%" if 0 < share < 0.0005 else f"{min(share, 0.999):.1%}"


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
    """The known name that `word` misspells or abbreviates, or None if there is no one such name.

    A name that merely looks alike is worse than none: `shape` is no slip for `scale`.
    """
    given, names = _folded(word[:_LONGEST_QUOTE]), {name: _folded(name) for name in known}
    slips = {name: n for name, text in names.items() if (n := _slips(given, text)) is not None}
    fewest = min(slips.values(), default=None)
    meant = [name for name in slips if slips[name] == fewest] or [
        name for name in names if len(given) >= _SHORTEST_ABBREVIATION and _abbreviates(given, name)
    ]
    return meant[0] if len({names[name] for name in meant}) == 1 else None


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, re.sub("ies$", "y", name.lower())))


def _slips(given: str, name: str) -> tuple[int, bool] | None:
    """How many letters were added, dropped, changed or swapped, and whether a number is missing.

    It is None if the two differ by more than slips.
    """
    most = 1 if max(len(given), len(name)) < _SHORTEST_WITH_TWO_SLIPS else 2
    if abs(len(given) - len(name)) > most:
        return None
    # Another number makes another thing (CONV_3D), as does another start of a short name (GELU).
    digits = [sorted(filter(str.isdigit, text)) for text in (given, name)]
    if digits[0] and digits[0] != digits[1]:
        return None
    if len(name) < _SHORTEST_WITH_ANY_START and given[:1] != name[:1] and given[1::-1] != name[:2]:
        return None
    edits = next((n for n in range(most + 1) if _is_within(given, name, n)), None)
    return None if edits is None else (edits, digits[0] != digits[1])


def _is_within(one: str, other: str, edits: int) -> bool:
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    if one == other or not edits:
        return one == other
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    rests += [(one[2:], other[2:])] * (one[1::-1] == other[:2])
    return any(_is_within(*rest, edits - 1) for rest in rests)


def _abbreviates(given: str, name: str) -> bool:
    """Whether it is the start of a name, or its last words."""
    starts = [word.end() for word in re.finditer(r"[\W_]|[a-z](?=[A-Z])", name)]
    return _folded(name).startswith(given) or any(_folded(name[i:]) == given for i in starts)


def near_miss(word: str, known: Iterable[str]) -> str:
    """A "; did you mean ...?" for the known word closest to `word`, or "" if none is close."""
    meant = closest(word, known)
    return "" if meant is None else f'; did you mean "{meant}"?'
