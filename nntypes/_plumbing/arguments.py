"""Checks of the arguments of public functions, so that a wrong one raises one of our errors."""

import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import count, near_miss, printable, quote, series, sizes
from nntypes.errors import Error, FormatError

_T = TypeVar("_T")


def expect(value: object, kind: type[_T], noun: str, error: type[Error] = FormatError) -> _T:
    """An argument that must be of some class."""
    if not isinstance(value, kind):
        raise error(f"expected {noun}, found {type(value).__name__}")
    return value


def as_integer(value: object, noun: str, error: type[Error] = FormatError) -> int:
    """An argument that must be an integer, Python's or numpy's."""
    try:
        if not isinstance(value, bool):
            return operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        pass
    raise error(f"expected {noun}, found {quote(value)}")


def as_list(items: object, noun: str, error: type[Error] = FormatError) -> list[object]:
    """An argument that must be a list, or anything else that holds items."""
    try:
        # A struct iterates over its fields, and text over its letters.
        if not isinstance(items, str | bytes) and not hasattr(type(items), "model_fields"):
            return list(items)  # type: ignore[call-overload,no-any-return]
    except TypeError:
        pass
    raise error(f"expected a list of {noun}, found {quote(items)}")


def as_path(path: object, error: type[Error] = FormatError) -> Path:
    """An argument that must be able to name a file."""
    if not isinstance(path, str | os.PathLike):
        raise error(f"expected a path, found {type(path).__name__}")
    text = os.fsdecode(path)
    if "\0" in text or not text:
        raise error(f"{quote(text)} can't be a path")
    return Path(text)


InputShapes: TypeAlias = (
    Mapping[int, Sequence[int]] | Mapping[str, Sequence[int]] | Mapping[int | str, Sequence[int]]
)
"""Sizes for some of a model's inputs, each by its position or its name."""

_LARGEST_SIZE = 2**31 - 1
_MOST_NAMES = 8


def shapes_by_position(
    shapes: InputShapes | None,
    names: Sequence[str | None],
    aliases: Mapping[str, int] | None = None,
) -> dict[int, tuple[int, ...]]:
    """The shapes given, by the positions of the inputs that have `names`.

    `aliases` are further names for positions, such as a signature's. A key of digits that is no
    input's name is a position, as a command line can't tell the two apart. Raises `FormatError`.
    """
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        raise FormatError(f"expected shapes by input, as in {{0: [1, 8]}}, found {quote(shapes)}")
    known = {name: position for position, name in enumerate(names) if name} | dict(aliases or {})
    found: dict[int, tuple[int, ...]] = {}
    for key, given in shapes.items():
        position = _position(key, known, len(names))
        shape = tuple(as_integer(size, "a size") for size in as_list(given, "sizes"))
        if len(shape) > MAX_RANK or not all(0 < size <= _LARGEST_SIZE for size in shape):
            raise FormatError(
                f"input {position} can't be {sizes(shape)}; expected up to {MAX_RANK} sizes, each "
                f"from 1 to {_LARGEST_SIZE:,}"
            )
        if found.setdefault(position, shape) != shape:
            raise FormatError(f"input {position} is given two shapes")
    return found


def _position(key: object, known: Mapping[str, int], total: int) -> int:
    if isinstance(key, str):
        if key in known:
            return known[key]
        if not (key.isdecimal() and len(key) < 10):
            listed = series(map(quote, list(known)[:_MOST_NAMES]), "and")
            hint = f"; it has {listed}" if known else "; its inputs have only positions, from 0"
            hint = printable(near_miss(key, known)) or hint
            raise FormatError(f"the model has no input {quote(key)}{hint}")
        key = int(key)
    position = as_integer(key, "an input's position or name")
    if not 0 <= position < total:
        raise FormatError(f"there is no input {position}; the model has {count(total, 'input')}")
    return position
