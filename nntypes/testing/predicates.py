"""Ready-made `keep` functions for `reduce`."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from nntypes._plumbing.wording import quote
from nntypes.errors import FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.json.writing import dump
from nntypes.validation.model import validate


def breaks_rule(rule: str) -> Callable[[ModelBase], bool]:
    """Keep a model for which `validate`, with shapes, has a diagnostic of some rule."""
    return lambda model: any(d.rule == rule for d in validate(model, shapes=True).diagnostics)


def fails_command(command: Sequence[str]) -> Callable[[ModelBase], bool]:
    """Keep a model on which a command fails, with the exit status that it had on the first.

    Each `{}` in the command stands for the path of the model's JSON. No shell is involved.
    """
    if not any("{}" in word for word in command):
        raise FormatError("the command needs {} where the model's path goes")
    statuses: list[int] = []

    def keep(model: ModelBase) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            dump(model, path := Path(folder, "model.json"))
            words = [word.replace("{}", str(path)) for word in command]
            null = subprocess.DEVNULL
            try:
                statuses.append(subprocess.call(words, stdin=null, stdout=null, stderr=null))
            except OSError as error:
                raise FormatError(f"can't run {quote(command[0])}: {error.strerror}") from None
        return 0 != statuses[-1] == statuses[0]

    return keep
