"""Checks of the arguments of public functions, so that a wrong one raises one of our errors."""

import operator
import os
from pathlib import Path
from typing import TypeVar

from nntypes._plumbing.wording import quote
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
