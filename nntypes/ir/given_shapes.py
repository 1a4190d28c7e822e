"""Matching the `input_shapes` that a caller gives, by position or by name, to a model's inputs."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

from nntypes._plumbing.arguments import as_integer, as_list
from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import count, near_miss, quote, series, sizes
from nntypes.errors import FormatError
from nntypes.hal.catalog import INT32_RANGE

InputShapes: TypeAlias = (
    Mapping[int | str, Sequence[int]] | Mapping[int, Sequence[int]] | Mapping[str, Sequence[int]]
)
"""The sizes of some of a model's inputs, each named by its position or its name."""


def match_input_shapes(
    given: InputShapes | None,
    names: Sequence[str | None],
    declared: Sequence[Sequence[int | None] | None],
    aliases: Mapping[str, int] | None = None,
) -> dict[int, tuple[int, ...]]:
    """The given shapes by position, for inputs with these names and shapes. Raises `FormatError`.

    A shape must have its input's rank, if that is known, and may change any size. `aliases` gives
    the positions for further names, such as those of a TFLite signature.
    """
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise FormatError(
            f"expected a shape for each input's position or name, found {quote(given)}"
        )
    positions = {name: position for position, name in reversed(list(enumerate(names))) if name}
    positions.update(aliases or {})
    matched: dict[int, tuple[int, ...]] = {}
    for key, listed in given.items():
        position = _position(key, positions, len(names))
        shape = tuple(as_integer(size, "a size") for size in as_list(listed, "a list of sizes"))
        title, before = f"input {quote(key)}", declared[position]
        if len(shape) > MAX_RANK or not all(size > 0 and size in INT32_RANGE for size in shape):
            raise FormatError(
                f"{title} can't have the shape {sizes(shape)}: give at most {MAX_RANK} sizes, "
                f"each from 1 to {INT32_RANGE[-1]:,}"
            )
        if before is not None and len(before) != len(shape):
            raise FormatError(
                f"{title} is {sizes(before)}, so it needs {count(len(before), 'size')}, not "
                f"{sizes(shape)}"
            )
        if matched.setdefault(position, shape) != shape:
            raise FormatError(f"input {position} is given two different shapes")
    return matched


def _position(key: object, positions: Mapping[str, int], total: int) -> int:
    if isinstance(key, str) and key in positions:
        return positions[key]
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < total:
        return int(key)
    known = f", named {series(map(quote, list(positions)[:8]), 'and')}" if positions else ""
    hint = near_miss(key, positions) if isinstance(key, str) else ""
    hint = hint or f"; it has {count(total, 'input')}{known}"
    raise FormatError(f"the model has no input {quote(key)}{hint}")
