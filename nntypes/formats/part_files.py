"""A folder with a file for each part of a model, and none that is left from another split.

A part is an ordinary model, so its bytes can't tell it from a user's own. A split therefore marks
each file that it writes, with a checksum in the last digits of its modification time. Unlike a list
of files that adds nothing to the folder, and unlike an extended attribute it is portable and does
not outlast an edit. A file that has lost its mark is never removed.
"""

import os
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.files import Drafts, FilePath, OutputFormat, read_file
from nntypes._plumbing.input_files import refuse_if_input
from nntypes._plumbing.wording import printable, quote
from nntypes.errors import FormatError, WriteError
from nntypes.hal.base import ModelBase

_NAME = re.compile(r"part-[1-9][0-9]*\.(json|tflite|c|weights|[0-9a-f]{12}\.pool)")
# In nanoseconds. NTFS counts in these ticks, and a mark moves the time by less than the period.
_TICK, _PERIOD = 100, 100_000_000
_ADVICE = "Move it away, or name another folder"
_ENOUGH_TO_IDENTIFY = 4096

Encoder = Callable[[ModelBase, Path, Drafts], Bulk]
"""Gives the bytes of a model's file at a path, and adds any files beside it to the drafts."""


class PartFiles(NamedTuple):
    """What became of a folder."""

    written: dict[int, Path]
    """By the part's number."""
    removed: list[Path]
    """The files of an earlier split."""


def write_parts(
    folder: FilePath, models: Mapping[int, ModelBase], format: OutputFormat, encode: Encoder
) -> PartFiles:
    """Write each model as `part-N`, all or none, in place of the folder's earlier parts.

    Raises `WriteError` if that would lose a file that is not as an earlier split left it.
    """
    paths = {number: Path(folder, f"part-{number}.{format}") for number in models}
    names: list[str] = []
    # Writing will say what is wrong with the folder.
    with suppress(OSError, ValueError):
        names = sorted(os.listdir(folder))  # noqa: PTH208 (Path takes "" for ".")
    earlier = [Path(folder, name) for name in names if _NAME.fullmatch(name)]
    others = [Path(folder, name) for name in names if not _NAME.fullmatch(name)]
    foreign = [path for path in earlier if not _is_marked(path)]
    for path in foreign:
        refuse_if_input(path)
        if not path.is_file():
            raise _refusal(path)
    with Drafts() as drafts:
        for number, model in models.items():
            drafts.make_folder(folder)
            drafts.add(paths[number], encode(model, paths[number], drafts))
        written = {Path(folder, Path(path).name) for path in drafts.paths}
        stale = [p for p in earlier if p not in written and not _is_in_use(p, others)]
        for path in foreign:
            if path in stale:
                raise _refusal(path)
            drafts.keep(path, f"An earlier split did not write it as it is now. {_ADVICE}")
        for path in stale:
            drafts.remove(path)
    for path in written.difference(foreign):
        with suppress(OSError):
            status = path.lstat()
            os.utime(path, ns=(status.st_atime_ns, _marked_time(path, status)))
    return PartFiles(paths, stale)


def _refusal(path: Path) -> WriteError:
    return WriteError(
        f"can't write the parts: {printable(str(path))} is named as a part is, but an earlier "
        f"split did not write it as it is now. {_ADVICE}"
    )


def _marked_time(path: Path, status: os.stat_result) -> int:
    start = status.st_mtime_ns // _PERIOD * _PERIOD
    checksum = zlib.crc32(f"{path.name} {status.st_size} {start}".encode())
    return start + checksum * _TICK % _PERIOD


def _is_marked(path: Path) -> bool:
    with suppress(OSError):
        status = path.lstat()
        return status.st_mtime_ns == _marked_time(path, status)
    return False


def _start_of(path: Path) -> bytes:
    # Opening a pipe would wait for a writer.
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(_ENOUGH_TO_IDENTIFY)


def _is_in_use(path: Path, others: list[Path]) -> bool:
    """Whether a file is a pool that another document names, as a converted copy of a part does."""
    for other in others if path.suffix == ".pool" else ():
        with suppress(OSError, FormatError):
            is_document = _start_of(other).lstrip().startswith(b"{")
            if is_document and quote(path.name).encode() in read_file(other):
                return True
    return False
