"""The errors that bad input raises, and the diagnostics that they carry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

_MOST_LISTED = 20


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One finding: the rule's stable name, where in the document it applies, and a sentence."""

    rule: str
    severity: Severity
    path: str
    message: str

    def __str__(self) -> str:
        place = f"{self.path}: " if self.path else ""
        label = "warning: " if self.severity == "warning" else ""
        return f"{place}{label}{self.message} [{self.rule}]"


def listing(diagnostics: Sequence[Diagnostic]) -> list[str]:
    """A line for each of the first diagnostics, and a count of the rest."""
    lines = [str(diagnostic) for diagnostic in diagnostics[:_MOST_LISTED]]
    if len(diagnostics) > _MOST_LISTED:
        lines.append(f"... and {len(diagnostics) - _MOST_LISTED:,} more")
    return lines


class Error(Exception):
    """The base of every error that nntypes raises for bad input.

    `diagnostics` holds every finding behind the error; its text lists only the first few.
    """

    def __init__(self, message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n  ".join([self.message, *listing(self.diagnostics)])


class FormatError(Error, ValueError):
    """Input that can't be read: a malformed or unreadable file, or an unknown name or version.

    `line` and `column` count from 1, and are set where the fault is in a JSON text's syntax.
    `reason` is the message without them.
    """

    def __init__(
        self,
        message: str,
        diagnostics: Iterable[Diagnostic] = (),
        *,
        line: int | None = None,
        column: int | None = None,
        reason: str | None = None,
    ) -> None:
        super().__init__(message, diagnostics)
        self.line = line
        self.column = column
        self.reason = reason or message

    @property
    def path(self) -> str:
        """The place in the document of the first fault, or "" for the document as a whole."""
        return self.diagnostics[0].path if self.diagnostics else ""


class WriteError(Error):
    """A file could not be written. Whatever was at its path is untouched."""


class ConversionError(Error):
    """A model can't be put in the form asked for. `diagnostics` lists all that blocks it."""


class BuildError(Error):
    """A builder was misused. The call that raised this changed nothing."""


class ExecutionError(Error):
    """A model could not be run on the inputs given."""


class InputError(ExecutionError):
    """The inputs or the options given to a run are not those that it takes."""
