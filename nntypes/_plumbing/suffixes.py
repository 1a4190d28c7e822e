"""The formats that a model can be written in, and the suffix that stands for each."""

import os
from enum import StrEnum
from pathlib import Path

from nntypes._plumbing.arguments import as_path
from nntypes._plumbing.files import FilePath
from nntypes.errors import WriteError


class OutputFormat(StrEnum):
    """A format. Its value is its name on the command line, and its suffix after the dot."""

    JSON = "json"
    TFLITE = "tflite"
    C = "c"


def format_by_suffix(path: FilePath) -> OutputFormat:
    """The format that a file's name promises, or else that of the file that it links to.

    JSON has always been written under any name, so it is the format of all other suffixes.
    """
    named = as_path(path, WriteError)
    for name in (named.name, Path(os.path.realpath(named)).name):
        for format in (OutputFormat.TFLITE, OutputFormat.C):
            if name.lower().endswith(f".{format}"):
                return format
    return OutputFormat.JSON
