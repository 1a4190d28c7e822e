"""The commands that output suggests, spelt so that they work when they are pasted into a shell."""

import os
import shlex
from argparse import Namespace
from itertools import count
from pathlib import Path


def command(name: str, path: str, options: Namespace, *flags: str, output: str = "") -> str:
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
    """The value of `--target`, which for a profile is its path."""
    return _operand(options.target_text)


def new_file(path: str, tag: str, suffix: str) -> str:
    """A name in the current folder for a file made from the one at `path`, which no file has."""
    stem = "model" if path == "-" else Path(path).stem[:100]
    names = (f"{stem}-{tag}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _operand(path: str) -> str:
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _quoted(word: str) -> str:
    """A word for a POSIX shell. What could steer a terminal is written as `$'\\x1b'`."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
