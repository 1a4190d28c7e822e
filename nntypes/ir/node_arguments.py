"""The read-only mapping in which a node offers its inputs by name."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from nntypes._plumbing.wording import near_miss, quote, series
from nntypes.errors import BuildError

_Argument = TypeVar("_Argument")


class NoSuchArgumentError(BuildError, KeyError):
    """An operation was asked for an argument that it does not have."""


def no_such_argument(operation: str, name: object, known: list[str]) -> NoSuchArgumentError:
    """The error for a wrong name, which offers the near miss or else all the right ones."""
    hint = near_miss(str(name), known) or f"; it has {series(known, 'and')}"
    return NoSuchArgumentError(f"this {operation} has no argument {quote(name)}{hint}")


class NodeArguments(Mapping[str, _Argument]):
    """One node's arguments. `Graph.set_arguments` changes them."""

    def __init__(self, operation: str, by_name: dict[str, _Argument]) -> None:
        self._operation = operation
        self._by_name = by_name

    def __getitem__(self, name: str) -> _Argument:
        if name not in self._by_name:
            raise no_such_argument(self._operation, name, list(self._by_name))
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(self._by_name)
