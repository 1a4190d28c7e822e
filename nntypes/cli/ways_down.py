"""The commands that get a model to a version that `convert` found too old for it."""

import os
import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nntypes._plumbing.wording import printable
from nntypes.cli.files import InputFile
from nntypes.converters.formats import Format, identify
from nntypes.errors import ConversionError, Error
from nntypes.hal.base import ModelBase
from nntypes.validation.report import NEEDS_NEWER_VERSION


def ways_down(
    model: ModelBase, file: InputFile, options: Namespace, error: ConversionError
) -> Iterator[str]:
    """Lines of advice. `--lower` is offered only once it is known to work."""
    if {found.rule for found in error.diagnostics} != {NEEDS_NEWER_VERSION.name}:
        return
    source = [_as_operand(file.name), *["--allow-outside-paths"] * options.allow_outside_paths]
    rest = [*["--simplify"] * options.simplify, *["--main"] * options.main]
    for flag, value in ("--format", options.format), ("-o", options.output):
        rest += [flag, _as_operand(value)] if value else []
    same = ["convert", *source, "--to", options.to]
    if _can_lower(model, options, lossy=False):
        yield f"To rewrite what it lacks: {_command(*same, '--lower', *rest)}"
    elif _can_lower(model, options, lossy=True):
        command = _command(*same, "--lower", "--lossy", *rest)
        yield f"To rewrite what it lacks, at a cost in accuracy: {command}"
    else:
        command = _command("show", *source, "--target", options.to)
        yield f"--lower can't rewrite all of it. To see which parts fit: {command}"
    if identify(file.data) not in (Format.JSON, Format.PYTORCH):
        fixed = Path(f"{Path(file.name).stem.lstrip('-') or 'model'}.fixed.tflite")
        command = _command("fix", source[0], "--target", options.to, "-o", str(fixed))
        yield f"For a .tflite file that an app can ship: {command}"


def _can_lower(model: ModelBase, options: Namespace, lossy: bool) -> bool:
    from nntypes.converters.lowering import lower

    with suppress(Error):
        lower(model, options.to, lossy=lossy)
        return True
    return False


def _as_operand(path: str) -> str:
    """A path that can't be taken for an option."""
    return os.curdir + os.sep + path if path.startswith("-") and path != "-" else path


def _command(*words: str) -> str:
    return printable(shlex.join(["nntypes", *words]))
