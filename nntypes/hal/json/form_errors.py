"""Pydantic's validation errors for a document, reworded in the document's own terms."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nntypes._plumbing.wording import closest, count, near_miss, printable, quote, series
from nntypes.errors import Diagnostic, FormatError, Location
from nntypes.hal import structs
from nntypes.hal.document import NOUNS, spot_at
from nntypes.hal.struct import Struct, hal_name
from nntypes.hal.versions import HalVersion
from nntypes.rules import MALFORMED

_EXPECTED = {
    "int_type": "an integer",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "a string",
    "tuple_type": "a list",
    "model_type": "an object",
    "dict_type": "an object",
}

_Route = tuple[str, ...]
"""The keys that lead to a place in a document, without the indexes between them."""

_SYNONYMS = {"shape": "dimensions", "dims": "dimensions", "dtype": "type", "op": "type"}
"""What other formats call our fields."""


class _UnknownField(NamedTuple):
    message: str
    meant: str | None = None


def malformed(field: Location, message: str) -> FormatError:
    """The error for one malformed field."""
    return FormatError("malformed document", [MALFORMED.at(field, message)])


def explain(error: ValidationError, class_name: str, version: HalVersion) -> FormatError:
    """The error that lists every malformed field of a model, a request or a memory descriptor."""
    diagnostics = _diagnose(error, partial(_unknown_field, class_name, version))
    return FormatError(f"malformed {version} {NOUNS.get(class_name, class_name)}", diagnostics)


def explain_fields(
    error: ValidationError, fields_at: Callable[[_Route], Sequence[str]]
) -> list[Diagnostic]:
    """Every malformed field in a document that has no versions, given the fields at each place."""
    return _diagnose(error, lambda route, key: _not_among(fields_at(route), key))


def _diagnose(
    error: ValidationError, unknown_field: Callable[[_Route, str], _UnknownField]
) -> list[Diagnostic]:
    diagnostics = []
    # A misspelt field is also a missing one, which follows from it.
    misspelt = set()
    for detail in sorted(error.errors(include_url=False), key=lambda d: d["type"] == "missing"):
        steps = [step for step in detail["loc"] if step not in ("<memory>", "<token>", "[key]")]
        if detail["type"] == "extra_forbidden":
            route = tuple(step for step in steps[:-1] if isinstance(step, str))
            message, meant = unknown_field(route, str(steps[-1]))
            misspelt.add((*steps[:-1], "lifetime" if meant == "value" else meant))
        elif detail["type"] == "missing":
            if tuple(steps) in misspelt:
                continue
            message = f"the required field {quote(steps[-1])} is missing"
            if steps[-1] == "lifetime":
                message += '; a constant may have a "value" in its place'
        else:
            message = _wrong_value(detail)
        diagnostics.append(MALFORMED.at(spot_at(_printable(steps)), message))
    return diagnostics


def _printable(steps: Sequence[str | int]) -> Location:
    """A location whose keys, which may be any text from the file, are short and safe to print."""
    return tuple(step if isinstance(step, int) else printable(step[:80]) for step in steps)


def _wrong_value(detail: ErrorDetails) -> str:
    kind, context, found = detail["type"], detail.get("ctx", {}), quote(detail["input"])
    if kind == "value_error":
        return str(context["error"])
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, found {found}"
    if kind == "less_than_equal":
        bits, limit = context["le"].bit_length(), context["le"]
        width = f"int{bits + 1}" if bits % 2 else f"uint{bits}"
        return f"{found} is too wide for this {width} field; expected at most {limit}"
    if kind == "greater_than_equal":
        if context["ge"] == 0:
            return f"this field is unsigned; expected 0 or more, found {found}"
        width = f"int{context['ge'].bit_length()}"
        return f"{found} is too wide for this {width} field; expected at least {context['ge']}"
    if kind == "too_long":
        return f"the rank is over the limit of {count(context['max_length'], 'dimension')}"
    if kind == "literal_error":
        names = context["expected"].split("'")[1::2]
        return f"expected {series(names)}, found {found}{near_miss(str(detail['input']), names)}"
    return f"{detail['msg'].lower()}, found {found}"


@lru_cache(maxsize=256)
def _unknown_field(class_name: str, version: HalVersion, route: _Route, key: str) -> _UnknownField:
    owners = [other for other in HalVersion if key in _fields_at(class_name, other, route)]
    if owners and version not in owners:
        message = f"{quote(key)} is not a field here in {version}; it belongs to {_span(owners)}"
        return _UnknownField(message)
    return _not_among(_fields_at(class_name, version, route), key)


def _not_among(known: Sequence[str], key: str) -> _UnknownField:
    synonym = _SYNONYMS.get(key)
    if meant := synonym if synonym in known else closest(key, known):
        return _UnknownField(f"unknown field {quote(key)}; did you mean {quote(meant)}?", meant)
    return _UnknownField(f"unknown field {quote(key)}; expected {series(known)}")


def _span(versions: Sequence[HalVersion]) -> str:
    if len(versions) > 2 and versions[-1] is HalVersion.CANONICAL:
        return f"{versions[0]} and later"
    return series(versions, "and")


@cache
def _fields_at(class_name: str, version: HalVersion, route: _Route) -> list[str]:
    """The fields that a version has at a place, whichever way it nests its graphs."""
    root = getattr(structs(version), class_name, None)
    classes = [root] if root else []
    if class_name == "Model" and route[:1] in (
        ("main",),
        ("referenced",),
        ("operands",),
        ("operations",),
    ):
        in_graph = route[1:] if route[0] in ("main", "referenced") else route
        route = in_graph if version < HalVersion.V1_3 else ("main", *in_graph)
    for step in route:
        classes = [
            child
            for parent in classes
            for name, field in parent.model_fields.items()
            if hal_name(name) == step
            for child in _structs_in(field.annotation)
        ]
    fields = [hal_name(name) for struct_class in classes for name in struct_class.model_fields]
    return [*fields, "value", "name"] if fields and route[-1:] == ("operands",) else fields


def _structs_in(annotation: object) -> Iterator[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
    for argument in get_args(annotation):
        yield from _structs_in(argument)
