"""Keeping a command from writing over any file that it reads, under whatever name or link.

Whatever reads a file, or finds its name in a model, calls `note_inputs`. Whatever writes one goes
through `Drafts`, which calls `refuse_if_input`. Outside `inputs_guarded`, neither does anything.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from nntypes._plumbing.wording import printable
from nntypes.errors import WriteError

FileId = str | os.PathLike[str] | int
"""A path, or the descriptor of standard input or output."""


@dataclass
class _Guard:
    inputs: dict[FileId, None] = field(default_factory=dict)
    in_place: FileId | None = None


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)


@contextmanager
def inputs_guarded() -> Iterator[None]:
    """Within, no file that is read can be written."""
    token = _guard.set(_Guard())
    try:
        yield
    finally:
        _guard.reset(token)


def note_inputs(files: Iterable[FileId]) -> None:
    """Count some files among the inputs. They need not exist."""
    if guard := _guard.get():
        guard.inputs.update(dict.fromkeys(files))


def allow_in_place(path: FileId) -> None:
    """Let one output, spelt just so, replace the input that it is."""
    if guard := _guard.get():
        guard.in_place = path


def refuse_if_input(output: FileId, advice: str = "") -> None:
    """Raise `WriteError` if writing or removing a file would harm an input."""
    guard = _guard.get()
    if guard and output != guard.in_place and (identity := _identity(output)):
        for file in guard.inputs:
            if _identity(file) == identity:
                raise WriteError(
                    f"can't write {_title(output, 'the output')}: that would replace the input "
                    f"{_title(file, '<stdin>')}{advice}"
                )


def is_same_file(first: FileId, second: FileId) -> bool:
    """Whether two names lead to one regular file."""
    return (identity := _identity(first)) is not None and identity == _identity(second)


def _identity(file: FileId) -> tuple[int, int] | None:
    """None for all but a regular file, since writing to a terminal or a pipe replaces nothing."""
    with suppress(OSError, ValueError):
        # As `Drafts` does, this steps back out of a folder that is not there.
        status = os.stat(file if isinstance(file, int) else os.path.realpath(file))  # noqa: PTH116
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _title(file: FileId, stream: str) -> str:
    return stream if isinstance(file, int) else printable(os.fspath(file))
