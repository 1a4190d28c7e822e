"""The list of ONNX's operators for the docs."""

from onnx import defs

from nntypes._plumbing.wording import series
from nntypes.formats.onnx import operators  # noqa: F401 (they fill the tables)
from nntypes.formats.onnx.definitions import function_opsets
from nntypes.formats.onnx.file import schema_of
from nntypes.formats.onnx.provider import PROVIDER_LIST
from nntypes.formats.onnx.step import MAPPERS, NEWEST_OPSET
from nntypes.formats.onnx.unmapped import UNMAPPED, unmapped


def onnx_reference() -> list[tuple[str, str, str]]:
    """Each operator's name, its mapping or why it has none, and whether the provider takes it."""
    schemas = [schema_of(schema.name, NEWEST_OPSET) for schema in defs.get_all_schemas()]
    lines = {schema.name: _line(schema) for schema in schemas if schema}
    lines |= {name: " ".join((mapper.__doc__ or "").split()) for name, mapper in MAPPERS.items()}
    return [(name, line, _provider(name)) for name, line in sorted(lines.items())]


def _line(schema: defs.OpSchema) -> str:
    if schema.name not in UNMAPPED and any(function_opsets(schema)):
        return "As the operators by which ONNX defines it, where those are mapped."
    note = unmapped(schema.name)
    return f"Refused: {note.cause}. {note.cause.advice}"


def _provider(name: str) -> str:
    if name not in PROVIDER_LIST:
        return "no"
    demands = [limit.demand for limit in PROVIDER_LIST[name]]
    return f"only {series(demands, 'and')}" if demands else "yes"
