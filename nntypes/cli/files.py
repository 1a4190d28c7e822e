"""The files that a command line names, where - is standard input or output."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nntypes._plumbing.files import read_file, read_stream, replacing
from nntypes._plumbing.wording import printable
from nntypes.converters.loading import open_data
from nntypes.errors import ExecutionError, FormatError, WriteError
from nntypes.hal.base import ModelBase
from nntypes.hal.json.reading import loads_request
from nntypes.hal.memory import Memory
from nntypes.hal.request import RequestBase

if TYPE_CHECKING:
    from nntypes.converters.source import Source


class InputFile(NamedTuple):
    """A file's bytes, with what is needed to read them as a document."""

    name: str
    data: bytes
    folder: Path
    allow_outside_paths: bool

    @classmethod
    def read(cls, path: str, allow_outside_paths: bool = False) -> "InputFile":
        """Read a file, or standard input."""
        if path != "-":
            return cls(path, read_file(path), Path(path).parent, allow_outside_paths)
        try:
            data = read_stream(sys.stdin.buffer) if sys.stdin else b""
        except OSError as error:
            raise FormatError(f"can't read standard input: {error.strerror}") from None
        return cls(path, data, Path(), allow_outside_paths)

    @property
    def title(self) -> str:
        """The file as messages name it."""
        return title_of(self.name)

    def open(self) -> "ModelBase | Source":
        """The model, or for a TFLite file its source."""
        return open_data(
            self.data, folder=self.folder, allow_outside_paths=self.allow_outside_paths
        )

    def model(self) -> ModelBase:
        """The whole model."""
        opened = self.open()
        return opened if isinstance(opened, ModelBase) else opened.as_model()

    def request(self) -> RequestBase:
        """The file as a request."""
        outside = self.allow_outside_paths
        return loads_request(self.data, folder=self.folder, allow_outside_paths=outside)

    @contextmanager
    def blamed(self) -> Iterator["InputFile"]:
        """Put the file's name in front of a `FormatError` raised within."""
        try:
            yield self
        except FormatError as error:
            raise FormatError(f"{self.title}: {error.message}", error.diagnostics) from None


@contextmanager
def pool_files_blamed(pools: Iterable[object]) -> Iterator[None]:
    """If a valid document fails within, raise the `FormatError` of any pool's unreadable file.

    A file that can't be read is no finding about the model, and so has another exit status.
    """
    try:
        yield
    except ExecutionError as error:
        if not error.diagnostics:
            for pool in pools:
                if isinstance(pool, Memory) and pool.path is not None:
                    pool.contents()
        raise


def title_of(path: str) -> str:
    """A path as messages name it."""
    return "<stdin>" if path == "-" else printable(path)


def is_stdout(path: str | None) -> bool:
    """Whether the value of `-o` means standard output."""
    return path in (None, "-", "/dev/stdout")


def write_output(path: str | None, data: bytes) -> None:
    """Write a result to standard output, or to a file, whole or not at all."""
    if path is not None and not is_stdout(path):
        with replacing(path) as stream:
            stream.write(data)
    elif not sys.stdout:
        raise WriteError("can't write the output: standard output is closed")
    else:
        sys.stdout.flush()
        # An unbuffered stream may take only a part, and says so only by its count.
        rest = memoryview(data)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
