"""Files: reading within the size limit, mapping, atomic writing, and output formats by suffix."""

import errno
import mmap
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, Self

from nntypes._plumbing.arguments import as_path
from nntypes._plumbing.bulk import CAN_RELEASE, Bulk, MappedFile, Piece, pieces_of
from nntypes._plumbing.limits import MAX_FILE_BYTES
from nntypes._plumbing.progress import stage
from nntypes._plumbing.wording import printable
from nntypes.errors import FormatError, WriteError

FilePath = str | os.PathLike[str]
FileBytes = bytes | bytearray | memoryview

LEAST_MAPPED = 1 << 24
_CHUNK = 1 << 24
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))


def check_size(size: int) -> None:
    """Refuse a document that is larger than the limit."""
    if size > MAX_FILE_BYTES:
        raise FormatError(
            f"the file is too large: the limit is {MAX_FILE_BYTES >> 30} GiB, which nntypes sets "
            "for JSON and for streams"
        )


def read_stream(stream: BinaryIO) -> bytes:
    """All of a stream's bytes. One that never ends is refused at the limit."""
    chunks, total = [], 0
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        total += len(chunk)
        check_size(total)
    return b"".join(chunks)


def raise_if_out_of_memory(error: OSError) -> None:
    """Raise `MemoryError` if that is what an error means, as it does where mapping fails."""
    if error.errno == errno.ENOMEM:
        raise MemoryError from None


@contextmanager
def _reading(path: FilePath) -> Iterator[BinaryIO]:
    try:
        with as_path(path).open("rb") as stream:
            yield stream
    except OSError as error:
        raise_if_out_of_memory(error)
        raise FormatError(f"can't read {printable(str(path))}: {error.strerror}") from None


def _read_whole(stream: BinaryIO) -> bytes:
    status = os.fstat(stream.fileno())
    check_size(status.st_size)
    return stream.read() if stat.S_ISREG(status.st_mode) else read_stream(stream)


def read_file(path: FilePath) -> bytes:
    """A file's bytes. Raises `FormatError` if it is unreadable or too large."""
    with _reading(path) as stream:
        return _read_whole(stream)


def map_file(path: FilePath) -> bytes | memoryview:
    """As `read_file`, but a large regular file is mapped, whatever its size.

    The view changes with the file, and reading it ends the process once the file is cut short.
    """
    with _reading(path) as stream:
        status = os.fstat(stream.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size < LEAST_MAPPED:
            return _read_whole(stream)
        if not CAN_RELEASE:
            return stream.read()
        return memoryview(MappedFile(stream.fileno(), 0, access=mmap.ACCESS_READ))


def is_stream(path: Path) -> bool:
    """Whether a path is something other than a file to replace, such as a pipe or /dev/stdout."""
    return path.parent in _STREAM_FOLDERS or (path.exists() and not path.is_file())


@contextmanager
def _as_write_error(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"can't write {printable(str(path))}: {error.strerror}") from None


def _write(stream: BinaryIO, data: Bulk, title: str, see: Callable[[Piece], object] = len) -> None:
    with stage(title, len(data)) as writing:
        for piece in pieces_of(data):
            see(piece)
            writing.done += stream.write(piece)


@contextmanager
def temporary_file(name: str, data: Bulk) -> Iterator[Path]:
    """A file that lasts as long as the context. Raises `WriteError`, as if the folder is full."""
    import tempfile

    with ExitStack() as on_exit:
        try:
            path = Path(on_exit.enter_context(tempfile.TemporaryDirectory()), name)
            with path.open("wb") as stream:
                stream.writelines(pieces_of(data))
        except OSError as error:
            raise_if_out_of_memory(error)
            folder = f" {printable(os.fsdecode(tempfile.tempdir))}" if tempfile.tempdir else ""
            raise WriteError(
                f"can't write in the temporary folder{folder}: {error.strerror}. Set TMPDIR to one "
                "that has room"
            ) from None
        yield path


def _draft_for(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")


@contextmanager
def _durable(draft: Path) -> Iterator[BinaryIO]:
    with draft.open("xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


class Drafts:
    """An atomic write of several files: temporary files replace them once all are written.

    Use it in a `with` statement. If that ends in an exception, no file is changed.
    """

    def __init__(self) -> None:
        self._drafts: list[tuple[FilePath, Path, Path]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        leftovers = [draft for _, draft, _ in self._drafts]
        try:
            for path, draft, target in () if failure else self._drafts:
                with _as_write_error(path):
                    leftovers += [] if os.path.lexists(target) else [target]
                    draft.replace(target)
            del leftovers[len(self._drafts) :]
        finally:
            for leftover in leftovers:
                with suppress(OSError):
                    leftover.unlink()

    def add(self, path: FilePath, data: Bulk) -> None:
        """Give `path` new contents. Raises `WriteError`."""
        with self.open(path) as stream:
            _write(stream, data, f"Writing {printable(Path(path).name)}")

    def add_by_contents(self, stem: Path, suffix: str, data: Bulk) -> Path:
        """Add a file whose name has a digest of its bytes, so that it replaces only its equal."""
        import hashlib  # It loads OpenSSL, which few commands need.

        digest, draft = hashlib.sha256(), _draft_for(stem)
        self._drafts.append((stem, draft, stem))
        with _as_write_error(f"{stem}.*{suffix}"), _durable(draft) as stream:
            _write(stream, data, "Writing the weights", digest.update)
        target = stem.with_name(f"{stem.name}.{digest.hexdigest()[:12]}{suffix}")
        self._drafts[-1] = target, draft, target
        return target

    @property
    def paths(self) -> list[FilePath]:
        """The files so far, apart from streams."""
        return [path for path, _, _ in self._drafts]

    def make_folder(self, path: FilePath) -> None:
        """Make a folder for files to come, unless it exists. Raises `WriteError`."""
        with _as_write_error(path):
            as_path(path, WriteError).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def open(self, path: FilePath) -> Iterator[BinaryIO]:
        """A stream for the new contents of `path`. Raises `WriteError`."""
        named = as_path(path, WriteError)
        with _as_write_error(path):
            if is_stream(named) or str(path).endswith(("/", os.sep)):
                # A device or a pipe must be written to, not replaced.
                with open(path, "ab") as stream:  # noqa: PTH123 (Path drops a final slash)
                    yield stream
                return
            target = Path(os.path.realpath(path))
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
            # Renaming would get round the file's permissions, and root has all of them anyway.
            if mode is not None and not (mode & _WRITABLE and os.access(target, os.W_OK)):
                raise WriteError(f"can't write {printable(str(path))}: it is read-only")
            draft = _draft_for(target)
            self._drafts.append((path, draft, target))
            with _durable(draft) as stream:
                yield stream
            if mode is not None:
                draft.chmod(mode)


class OutputFormat(StrEnum):
    """A format. Its value is its name on the command line, and its suffix after the dot."""

    JSON = "json"
    TFLITE = "tflite"
    C = "c"


def format_by_suffix(path: FilePath) -> OutputFormat:
    """The format of a file's suffix, or else that of the file that it links to.

    JSON is the format of every other suffix.
    """
    named = as_path(path, WriteError)
    for name in (named.name, Path(os.path.realpath(named)).name):
        for format in (OutputFormat.TFLITE, OutputFormat.C):
            if name.lower().endswith(f".{format}"):
                return format
    return OutputFormat.JSON
