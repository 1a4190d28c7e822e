"""Reading a file within the size limit, and writing one whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from nntypes._plumbing.arguments import as_path
from nntypes._plumbing.limits import MAX_FILE_BYTES
from nntypes._plumbing.wording import printable
from nntypes.errors import FormatError, WriteError

FilePath = str | os.PathLike[str]

_CHUNK = 1 << 24
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))


def check_size(size: int) -> None:
    """Refuse a document that is larger than the limit."""
    if size > MAX_FILE_BYTES:
        raise FormatError(f"the file is too large: the limit is {MAX_FILE_BYTES >> 30} GiB")


def read_stream(stream: BinaryIO) -> bytes:
    """All of a stream's bytes. One that never ends is refused at the limit."""
    chunks, total = [], 0
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        total += len(chunk)
        check_size(total)
    return b"".join(chunks)


def read_file(path: FilePath) -> bytes:
    """A file's bytes. Raises `FormatError` if it is unreadable or too large."""
    try:
        with as_path(path).open("rb") as stream:
            status = os.fstat(stream.fileno())
            check_size(status.st_size)
            return stream.read() if stat.S_ISREG(status.st_mode) else read_stream(stream)
    except OSError as error:
        raise FormatError(f"can't read {printable(str(path))}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """Whether a path is something other than a file to replace, such as a pipe or /dev/stdout."""
    return path.parent in _STREAM_FOLDERS or (path.exists() and not path.is_file())


@contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"can't write {printable(str(path))}: {error.strerror}") from None


class Drafts:
    """Files that take the places of others together, once every one of them is written.

    Use it in a `with` statement. If that ends in an exception, no file is changed.
    """

    def __init__(self) -> None:
        self._drafts: list[tuple[FilePath, Path, Path]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            for path, draft, target in () if failure else self._drafts:
                with _blaming(path):
                    draft.replace(target)
        finally:
            for _path, draft, _target in self._drafts:
                with suppress(OSError):
                    draft.unlink()

    def make_folder(self, path: FilePath) -> None:
        """Make a folder for files to come, unless it exists. Raises `WriteError`."""
        with _blaming(path):
            as_path(path, WriteError).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def open(self, path: FilePath) -> Iterator[BinaryIO]:
        """A stream for the new contents of `path`. Raises `WriteError`."""
        named = as_path(path, WriteError)
        with _blaming(path):
            if _is_stream(named) or str(path).endswith(("/", os.sep)):
                # A device or a pipe must be written to, not replaced.
                with open(path, "ab") as stream:  # noqa: PTH123 (Path drops a final slash)
                    yield stream
                return
            target = Path(os.path.realpath(path))
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
            # Renaming would get round the file's permissions, and root has all of them anyway.
            if mode is not None and not (mode & _WRITABLE and os.access(target, os.W_OK)):
                raise WriteError(f"can't write {printable(str(path))}: it is read-only")
            draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
            self._drafts.append((path, draft, target))
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if mode is not None:
                draft.chmod(mode)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A stream that takes the place of the file at `path` only once all of it is written."""
    with Drafts() as drafts, drafts.open(path) as stream:
        yield stream
