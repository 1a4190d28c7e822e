"""Reading a large document's operands and operations in batches.

Pydantic calls into Python for each struct that it makes. Here it checks a batch as plain dicts,
against the struct's own fields, and the structs are then made in loops that run in C.
"""

from collections import deque
from contextlib import suppress
from functools import cache, lru_cache
from itertools import compress, repeat
from operator import contains, itemgetter, setitem
from typing import Annotated, cast, get_origin

from pydantic import ConfigDict, Field, Strict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from nntypes.hal.struct import Struct, hal_name

FEWEST = 16
BATCH = 256
"""Few enough that a batch's dicts stay in the processor's cache, and their memory is reused."""

_Rows = list[dict[str, object]]


def read_in_place(struct_class: type[Struct], rows: list[object]) -> None:
    """Replace a list's JSON objects with structs, of a class that has no validator of its own.

    A batch that has a fault or an unusual spelling stays, for the class to read or to explain. So
    does a short list, which gains nothing from batches.
    """
    for start in range(0, len(rows) if len(rows) >= FEWEST else 0, BATCH):
        with suppress(ValidationError):
            batch = slice(start, start + BATCH)
            rows[batch] = _read(struct_class, cast("_Rows", rows[batch]))


def _read(struct_class: type[Struct], written: _Rows) -> tuple[Struct, ...]:
    validator, nested = _validator(struct_class)
    rows = validator.validate_python(written)
    for name, inner_class in nested.items():
        holders = list(compress(rows, map(contains, written, repeat(hal_name(name)))))
        inner = _read(inner_class, cast("_Rows", list(map(itemgetter(name), holders))))
        deque(map(setitem, holders, repeat(name), inner), maxlen=0)
    given = map(_field_names, repeat(struct_class), map(tuple, written))
    return struct_class._assemble_all(rows, given=given)


@lru_cache(maxsize=1024)
def _field_names(struct_class: type[Struct], keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in struct_class.model_fields if hal_name(name) in keys)


@cache
def _validator(struct_class: type[Struct]) -> tuple[TypeAdapter[_Rows], dict[str, type[Struct]]]:
    """A check of a class's fields, and the fields that it passes over because they are structs."""
    types: dict[str, object] = {}
    nested = {}
    for name, field in struct_class.model_fields.items():
        notes, kind = [*field.metadata, Field(field.default)], field.annotation
        if get_origin(kind) is tuple:
            notes.append(Strict(False))
        elif isinstance(kind, type) and issubclass(kind, Struct):
            nested[name], kind = kind, object
        types[name] = Annotated[kind, *notes]
    # Strict integers and enums are read without entering Python.
    config = ConfigDict(strict=True, extra="forbid", alias_generator=hal_name)
    row = with_config(config)(TypedDict("Row", types))  # type: ignore[operator]
    return TypeAdapter(list[row]), nested  # type: ignore[valid-type]
