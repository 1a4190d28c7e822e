"""The commands that output suggests, quoted so that they work when they are pasted into a shell."""

import math
import os
import shlex
from argparse import Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from nntypes.cli.terminal import Line, wrapped
from nntypes.formats.model_file import ModelFile

if TYPE_CHECKING:
    from nntypes.backends.delegation import Delegation


def command(
    name: str, path: str, options: Namespace, *flags: str, output: str | None = None
) -> str:
    """A command on the model at `path`, read with the same options as it was just now.

    `name` may be followed by plain words, which then stand before the path.
    """
    words = ["nntypes", *name.split(), _operand(path), *flags]
    for key, shape in (options.input_shapes or {}).items():
        words += _option("--input-shape", f"{key}={','.join(map(str, shape))}")
    words += [] if options.signature is None else _option("--signature", options.signature)
    words += ["--allow-outside-paths"] * options.allow_outside_paths
    words += ["-o", _operand(output)] if output else []
    return " ".join(map(_quoted, words))


def target_as_given(options: Namespace) -> str:
    """The value of `--driver`, or else of `--target`. For a profile it is its path."""
    return _operand(options.driver or options.target_text)


def phone_flags(options: Namespace) -> list[str]:
    """`--target`, with the flags for the driver and the app's options that were given."""
    from nntypes.cli.phone import option_flags

    driver = [] if options.driver is None else ["--driver", _operand(options.driver)]
    return ["--target", _operand(options.target_text), *driver, *option_flags(options)]


def new_file(path: str, tag: str, suffix: str) -> str:
    """A name in the current folder for a file made from the one at `path`, which no file has."""
    stem = "model" if path == "-" else Path(path).stem[:100]
    names = (f"{stem}-{tag}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def fix_offer(file: ModelFile, options: Namespace) -> list[Line]:
    """What `fix` would gain on the target, with its command if that is anything."""
    from nntypes.backends.delegation import describe_outcome
    from nntypes.backends.registry import backend_for
    from nntypes.cli.phone import app_options, phone_of
    from nntypes.ir.source import Source
    from nntypes.reports.delegate_report import entry_points, worst_of
    from nntypes.reports.fix_forecast import forecast, is_worth_forecasting

    phone = phone_of(options)
    if not is_worth_forecasting(file, phone.driver_target):
        return [["The fix command may help. Trying that here would take too long."]]
    # A file of another format is imported first, and that alone can need the flag.
    source = None if file.tflite else file.content
    lossy = options.lossy or (isinstance(source, Source) and bool(source.differences()))
    after, lossy_may_help = forecast(file, phone, app_options(options), lossy)
    if after is None and lossy_may_help:
        return [["The fix command has no exact rewrite that helps here. --lossy looks further."]]
    if after is None:
        return [["The fix command has no rewrite that helps here."]]
    graphs = entry_points(after, options.signature)
    worst, flags = worst_of(graphs), [*phone_flags(options), *["--lossy"] * lossy]
    flags += min_share(graphs)
    output = new_file(options.model, "fixed", ".tflite")
    fix = command("fix", options.model, options, *flags, output=output)
    if backend_for(file):
        gain = "makes it whole" if worst.whole else f"improves it ({describe_outcome(worst)})"
    else:
        gain = f"makes a .tflite file for TFLite's delegate ({describe_outcome(worst)})"
    # Only `fix` itself runs the file, so only it can tell what a lossy rewrite costs.
    condition = ", if that costs little enough accuracy" * lossy
    further: list[Line] = [["--lossy looks further."]] if lossy_may_help else []
    return [*wrapped(f"This {gain}{condition}:", "", "bold green"), [f"  {fix}"], *further]


def min_share(graphs: "Sequence[Delegation]") -> list[str]:
    """The option without which `fix` would write a file with these graphs, and then exit 1."""
    from nntypes.reports.delegate_report import passes, worst_of

    if (worst := worst_of(graphs)).whole or not passes(graphs, 0):
        return []
    return ["--min-share", str(math.floor(worst.multiply_add_share * 100))]


def _operand(path: str) -> str:
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _quoted(word: str) -> str:
    """A word for a POSIX shell. What could steer a terminal is written as `$'\\x1b'`."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
