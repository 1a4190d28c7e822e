"""Finding the models in the folders that `check` is given."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nntypes.cli.files import title_of
from nntypes.errors import FormatError

_SUFFIXES = (".json", ".tflite", ".onnx", ".ptl", ".pt")
_FOREIGN = {
    ".ort": "ONNX Runtime",
    ".h5": "Keras",
    ".keras": "Keras",
    ".pb": "TensorFlow",
    ".pth": "PyTorch checkpoint",
    ".pte": "ExecuTorch",
    ".safetensors": "safetensors",
    ".gguf": "GGUF",
    ".mlmodel": "Core ML",
}
# TFLite's tools also write these, but a search that began to read them could fail a passing check.
_READ_IF_NAMED = (".lite", ".tfl")


class Search(NamedTuple):
    """What was found under some paths."""

    files: dict[str, bool]
    """Each file to check, and whether it was named, as opposed to found in a folder."""
    skipped: dict[str, str]
    """What might hold a model and is not checked, with a clause that says why."""


def search(paths: Sequence[str]) -> Search:
    """The files among `paths`, and those in the folders among them, leaving out hidden ones."""

    def unreadable(error: OSError) -> None:
        raise FormatError(f"can't read {title_of(str(error.filename))}: {error.strerror}")

    found, named = Search({}, {}), set(paths)
    for path in paths:
        if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            found.files[path] = True
            continue
        for folder, folders, names in os.walk(path, onerror=unreadable):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in folders:
                inner = os.path.join(folder, name)  # noqa: PTH118 (keeps the user's spelling)
                if Path(inner).is_symlink() and not named & {inner, inner + os.sep}:
                    found.skipped[inner] = "a link to a folder; name it to have it checked"
            for name in sorted(name for name in names if not name.startswith(".")):
                inner, suffix = os.path.join(folder, name), Path(name).suffix.lower()  # noqa: PTH118
                if inner in named or (suffix in _SUFFIXES and not Path(inner).is_fifo()):
                    found.files[inner] = inner in named
                elif suffix in _FOREIGN:
                    found.skipped[inner] = f"nntypes does not read {_FOREIGN[suffix]} files"
                elif suffix in _READ_IF_NAMED:
                    found.skipped[inner] = (
                        "its name does not end in .tflite; name it to have it checked"
                    )
    return found
