"""The list of TFLite's operators for the docs."""

from nntypes._plumbing.wording import series
from nntypes.formats.tflite.format.enums import OPERATORS
from nntypes.formats.tflite.importer.mappers import CUSTOM_MAPPERS, MAPPERS
from nntypes.formats.tflite.importer.unmapped import unmapped


def operator_reference() -> list[tuple[str, str]]:
    """Every builtin operator by name, with a line on its mapping or on why it has none."""
    return [(name, _line(name)) for name in sorted(OPERATORS)]


def _line(name: str) -> str:
    if name in MAPPERS:
        return " ".join((MAPPERS[name].function.__doc__ or "").format(name).split())
    note = unmapped(name)
    mapped = f", but {series(CUSTOM_MAPPERS, 'and')} is mapped" if name == "CUSTOM" else ""
    return f"Refused: {note.cause}{mapped}. {note.cause.advice}"
