"""Progress reporting: any layer marks its long work as a `stage`, and the command draws them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Stage:
    """Some work, which adds to `done` as it goes. `total` is None if it can't be told."""

    title: str
    total: int | None = None
    done: int = 0


Watcher = Callable[[Stage], AbstractContextManager[object]]
"""Gives a context that lasts as long as a stage does. Stages nest."""

_watcher: ContextVar[Watcher] = ContextVar("watcher", default=nullcontext)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Tell a watcher of the stages that this thread goes through."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def stage(title: str, total: int | None = None) -> Iterator[Stage]:
    """Mark some work as a stage. Nothing may be printed within it."""
    current = Stage(title, total)
    with _watcher.get()(current):
        yield current
