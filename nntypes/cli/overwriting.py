"""What keeps `-o` from destroying a command's input, or writing a file that belies its name."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nntypes._plumbing.arguments import as_path
from nntypes._plumbing.files import FilePath
from nntypes._plumbing.suffixes import OutputFormat, format_by_suffix
from nntypes.cli.files import is_stdout, title_of
from nntypes.errors import FormatError, WriteError
from nntypes.formats.detection import Format, identify

_READ_AS = {OutputFormat.JSON: Format.JSON, OutputFormat.TFLITE: Format.TFLITE}
_ENOUGH_TO_IDENTIFY = 4096


def model_format(options: Namespace) -> OutputFormat | None:
    """The format in which a command writes a model, or None if it writes something else."""
    if options.command == "fix":
        return OutputFormat.TFLITE
    if options.command != "convert":
        return None
    if options.format:
        return OutputFormat(options.format)
    return OutputFormat.JSON if is_stdout(options.output) else format_by_suffix(options.output)


def check_output(options: Namespace) -> None:
    """Refuse a command's `-o` before any work is done. Raises `WriteError`."""
    output = options.output
    if is_stdout(output):
        return
    written, model = model_format(options), getattr(options, "model", None)
    keeps_format = written in _READ_AS and model and _format_of(model) is _READ_AS[written]
    others = [getattr(options, "request", None), *(getattr(options, "inputs", None) or ())]
    keep_inputs(output, others if keeps_format else [model, *others])
    promised = format_by_suffix(output)
    if promised not in (OutputFormat.JSON, written) and not getattr(options, "format", None):
        raise WriteError(
            f"can't write {title_of(output)}: it names a .{promised} file, which "
            f"`{options.command}` does not write; `convert` does"
        )


def keep_inputs(output: FilePath, inputs: Iterable[FilePath | None]) -> None:
    """Refuse to write over any of some files, under whatever name or link."""
    for path in filter(None, inputs):
        with suppress(OSError, ValueError, AttributeError):
            status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
            if os.path.samestat(status, Path(output).stat()):
                raise WriteError(
                    f"can't write {title_of(str(output))}: that would replace the input "
                    f"{title_of(str(path))} with a file of another format"
                )


def _format_of(path: str) -> Format | None:
    with suppress(OSError, FormatError):
        # Reading a pipe would take the bytes from the command.
        if (file := as_path(path)).is_file():
            with file.open("rb") as stream:
                return identify(stream.read(_ENOUGH_TO_IDENTIFY))
    return None
