"""Results as data: how each one dumps through Pydantic, and its short repr.

A result is a dataclass or a named tuple, and not a Pydantic model, since it is made often and
dumped seldom. Pydantic is imported, and a schema is built, only for the first dump.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from enum import Enum
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar, get_type_hints

import nntypes

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema

_Class = TypeVar("_Class", bound=type)
_Entry = tuple[Callable[[object], object], object]
"""How to get the value for one key of a dump, and that value's type."""

_DUMPER = "_dump_"
_VERDICTS = ("ok", "fits", "whole")
_LONGEST_VALUE, _LONGEST_REPR, _MOST_ITEMS = 80, 200, 8
_being_described: ContextVar[tuple[type, ...]] = ContextVar("_being_described", default=())


def as_data(
    *more: str,
    without: Collection[str] = (),
    if_set: Collection[str] = (),
    shown: Sequence[str] = (),
) -> Callable[[_Class], _Class]:
    """Make a dataclass or a named tuple dump through Pydantic, and give it a short repr.

    The dump has these, under keys in camel case:

    - its verdict, which is `ok`, `fits` or `whole`;
    - each field, unless it has `repr=False` or is in `without`;
    - each attribute in `more`, where "a.b" is `b` of its `a`, and "a.*" all that `a` dumps;
    - for a method `_dump_x`, what it returns as `x`, in place of any attribute of that name.

    Those in `if_set` are left out where they are None. The repr has the verdict and the fields,
    or else the attributes in `shown`.
    """

    def decorate(cls: _Class) -> _Class:
        # A subclass dumps all that its base does.
        inherited = getattr(cls, "_plan_of_dump", ((), (), ()))
        plan = [(*old, *new) for old, new in zip(inherited, (more, without, if_set), strict=True)]
        added = {
            "_plan_of_dump": plan,
            "__get_pydantic_core_schema__": classmethod(_schema),
            "__repr__": lambda self: _short_repr(self, shown or _fields(type(self))),
        }
        for name, value in added.items():
            setattr(cls, name, value)
        return dumping_alike_untyped(cls)

    return decorate


def dumping_alike_untyped(cls: _Class) -> _Class:
    """Make a class dump by its schema also in a plain list or tuple, or in an `Any` field.

    Where Pydantic is given no type, it asks a value for its serializer, as its own models have one.
    """
    cls.__pydantic_serializer__ = _LazySerializer()  # type: ignore[attr-defined]
    return cls


class _LazySerializer:
    def __get__(self, instance: object, owner: type) -> object:
        if instance is None:
            # On a class, it would tell Pydantic that the schema is already built.
            raise AttributeError("__pydantic_serializer__")
        return _serializer(owner)


@cache
def _serializer(cls: type) -> object:
    from pydantic import TypeAdapter

    return TypeAdapter(cls).serializer


def _fields(cls: type) -> list[str]:
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls) if field.repr]
    else:
        names = list(getattr(cls, "_fields", ()))
    return list(dict.fromkeys([name for name in _VERDICTS if hasattr(cls, name)] + names))


@cache
def _hints(owner: object) -> Mapping[str, object]:
    # A diagnostic names the version that it needs, but lies below it in the order of imports.
    return get_type_hints(owner, localns={"HalVersion": nntypes.HalVersion})


def _type_of(cls: type, name: str) -> type:
    member = getattr(cls, name, None)
    getter = getattr(member, "fget", None) or getattr(member, "func", None)
    return _hints(getter)["return"] if getter else _hints(cls)[name]  # type: ignore[return-value]


def _entries(cls: type) -> dict[str, _Entry]:
    more, without, _ = cls._plan_of_dump  # type: ignore[attr-defined]
    entries: dict[str, _Entry] = {}
    for route in (*(name for name in _fields(cls) if name not in without), *more):
        holder, _, name = route.rpartition(".")
        owner = _type_of(cls, holder) if holder else cls
        if name == "*":
            for key, (get, hint) in _entries(owner).items():
                entries[key] = partial(_through, attrgetter(holder), get), hint
        elif hasattr(cls, _DUMPER + name):
            entries[name] = attrgetter(route), None  # It keeps its place, and is replaced below.
        else:
            entries[name] = attrgetter(route), _type_of(owner, name)
    for name in dir(cls):
        if name.startswith(_DUMPER) and callable(method := getattr(cls, name)):
            entries[name.removeprefix(_DUMPER)] = method, _hints(method)["return"]
    return entries


def _through(
    first: Callable[[object], object], second: Callable[[object], object], value: object
) -> object:
    return second(first(value))


def _schema(cls: type, source: object, handler: "GetCoreSchemaHandler") -> "CoreSchema":
    from pydantic.alias_generators import to_camel
    from pydantic_core import PydanticSerializationUnexpectedValue, core_schema

    ref, outer = f"{cls.__module__}.{cls.__qualname__}:{id(cls)}", _being_described.get()
    if cls in outer:
        return core_schema.definition_reference_schema(ref)
    entries = {to_camel(name): entry for name, entry in _entries(cls).items()}
    optional = [to_camel(name) for name in cls._plan_of_dump[2]]  # type: ignore[attr-defined]
    token = _being_described.set((*outer, cls))
    try:
        fields = {
            key: core_schema.typed_dict_field(
                handler.generate_schema(hint), required=key not in optional
            )
            for key, (_, hint) in entries.items()
        }
    finally:
        _being_described.reset(token)
    record = core_schema.typed_dict_schema(fields)
    getters = [(key, get) for key, (get, _) in entries.items()]

    def read(value: object, _: object) -> object:
        if not isinstance(value, cls):
            raise ValueError(f"expected a {cls.__name__}; its dump can't be read back")
        return value

    def write(value: object, write_record: Callable[[object], object]) -> object:
        if not isinstance(value, cls):
            raise PydanticSerializationUnexpectedValue(f"expected a {cls.__name__}")
        values = {key: get(value) for key, get in getters}
        for key in optional:
            if values[key] is None:
                del values[key]
        return write_record(values)

    # Only a serializer that wraps another passes on a dump's `include` and `exclude`.
    writer = core_schema.wrap_serializer_function_ser_schema(write, schema=record)
    return core_schema.no_info_wrap_validator_function(read, record, ref=ref, serialization=writer)


def _short_repr(result: object, names: Sequence[str]) -> str:
    """The first attributes, with whatever is long as a count or a class's name."""
    shown = []
    for name in names:
        value = getattr(result, name)
        if value is not None and not (isinstance(value, list | tuple | dict | str) and not value):
            shown.append(f"{name}={_brief(value)}")
    text = f"{type(result).__name__}({', '.join(shown)})"
    while len(text) > _LONGEST_REPR and shown.pop():
        text = f"{type(result).__name__}({', '.join(shown)}, ...)"
    return text


def _brief(value: object) -> str:
    if isinstance(value, Enum):
        return repr(value.value) if isinstance(value.value, str) else value.name
    if isinstance(value, str):
        return repr(value if len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 3] + "...")
    if value is None or isinstance(value, int | float):
        return repr(value)
    if not isinstance(value, list | tuple | dict) or hasattr(value, "_fields"):
        return f"<{type(value).__name__}>"
    if not isinstance(value, dict) and len(value) <= _MOST_ITEMS:
        text = f"[{', '.join(map(_brief, value))}]"
        if len(text) <= _LONGEST_VALUE and "<" not in text:
            return text
    return f"<{len(value):,} item{'s' * (len(value) != 1)}>"
