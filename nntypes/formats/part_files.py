"""A folder with a file for each part of a model, and none that is left from another split."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.files import Drafts, FilePath, OutputFormat, read_file
from nntypes._plumbing.wording import printable, quote
from nntypes.errors import FormatError, WriteError
from nntypes.hal.base import ModelBase

_NAME = re.compile(r"part-[1-9][0-9]*\.(json|tflite|c|weights|[0-9a-f]{12}\.pool)")
_STARTS = {
    ".json": rb'\{\n  "halVersion": ',
    ".tflite": rb"....TFL3",
    ".c": rb"/\* An NNAPI model [^\n]* written by nntypes",
}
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

    Raises `WriteError` if a file that nntypes did not write has a part's name.
    """
    paths = {number: Path(folder, f"part-{number}.{format}") for number in models}
    names: list[str] = []
    # Writing will say what is wrong with the folder.
    with suppress(OSError, ValueError):
        names = sorted(os.listdir(folder))  # noqa: PTH208 (Path takes "" for ".")
    earlier = [Path(folder, name) for name in names if _NAME.fullmatch(name)]
    others = [Path(folder, name) for name in names if not _NAME.fullmatch(name)]
    if foreign := next((path for path in earlier if not _is_a_part(path)), None):
        raise WriteError(
            f"can't write the parts: {printable(str(foreign))} is named as a part is, but nntypes "
            "did not write it. Move it away, or name another folder"
        )
    with Drafts() as drafts:
        for number, model in models.items():
            drafts.make_folder(folder)
            drafts.add(paths[number], encode(model, paths[number], drafts))
        written = {Path(path).name for path in drafts.paths}
        stale = [p for p in earlier if p.name not in written and not _is_in_use(p, others)]
        for path in stale:
            drafts.remove(path)
    return PartFiles(paths, stale)


def _is_a_part(path: Path) -> bool:
    with suppress(OSError):
        if path.suffix == ".weights":
            # The source states the size, unless all of its constants were small enough to embed.
            size, source = path.stat().st_size, path.with_suffix(".c")
            mention = f"model's {size} bytes of weights".encode()
            return _is_a_part(source) and (not size or mention in _start_of(source))
        return path.is_file() and bool(
            re.match(_STARTS.get(path.suffix, b""), _start_of(path), re.S)
        )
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
