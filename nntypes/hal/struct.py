"""The Pydantic base of every struct, tuned for models with a million operands.

This is the only module that touches Pydantic's internals, and its tests also run on the oldest
Pydantic that we allow. `_assemble` and `_changed` make structs without validating, several times
faster than `model_construct` and `model_copy`. They are for code that runs for each operand, and
for module constants, which would otherwise build a validator on import.
"""

import threading
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
)
from pydantic_core import CoreSchema, core_schema


def hal_name(field: str) -> str:
    """The HAL's name for a snake_case field."""
    first, *rest = field.split("_")
    return (first + "".join(map(str.capitalize, rest))).replace("32To", "32to")


# The slots' own setters: BaseModel's refuses, as the structs are frozen.
_SLOTS = vars(BaseModel)
_set_fields = _SLOTS["__dict__"].__set__
_set_extra = _SLOTS["__pydantic_extra__"].__set__
_set_private = _SLOTS["__pydantic_private__"].__set__
_get_private = _SLOTS["__pydantic_private__"].__get__
_set_given = _SLOTS["__pydantic_fields_set__"].__set__
_get_given = _SLOTS["__pydantic_fields_set__"].__get__


# Pydantic would keep a set of the given fields' names on each instance: 728 bytes, more than the
# rest of an operand. Structs that were given the same fields share one tuple of names instead.
_shared_names: dict[tuple[str, ...], tuple[str, ...]] = {}
_share = _shared_names.setdefault

_building = threading.RLock()


class _SerializerOnDemand:
    """Builds a class when one of its instances is serialized as `Any`.

    Pydantic before 2.14 fails there on the stand-in that `defer_build` leaves.
    """

    def __init__(self, stand_in: object) -> None:
        self._stand_in = stand_in

    def __get__(self, struct: "Struct | None", owner: "type[Struct]") -> object:
        return self._stand_in if struct is None else owner._built().__pydantic_serializer__


class Struct(BaseModel, frozen=True):
    """A frozen, hashable struct whose JSON form has the HAL's field names."""

    model_config = ConfigDict(
        extra="forbid",
        alias_generator=hal_name,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    # A class is deferred only while it is defined. A `TypeAdapter` would take the setting over, and
    # FastAPI's would then be built in the first request, with a warning.
    def __init_subclass__(cls, **options: Unpack[ConfigDict]) -> None:
        super().__init_subclass__(**options)
        cls.model_config["defer_build"] = True

    @classmethod
    def __pydantic_init_subclass__(cls, **options: object) -> None:
        cls.model_config["defer_build"] = False
        if not cls.__pydantic_complete__:
            on_demand = _SerializerOnDemand(cls.__pydantic_serializer__)
            cls.__pydantic_serializer__ = on_demand  # type: ignore[assignment]

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        """A copy with some fields changed. Their values are converted as the constructor's are.

        Raises Pydantic's `ValidationError` for an unknown field or a value that does not fit.
        """
        source = super().model_copy(deep=deep)
        if not update:
            return source
        names = {hal_name(name): name for name in source.__dict__}
        changes = {names.get(key, key): value for key, value in update.items()}
        struct = self._built().model_validate(source.__dict__ | changes)
        struct._note_given(source.model_fields_set.union(changes))
        _set_private(struct, source.__pydantic_private__)
        return struct

    def _changed(self, **changes: object) -> Self:
        """`model_copy` without validating, for values that are already in their right forms."""
        struct = self._assemble(self.__dict__ | changes)
        _set_private(struct, self.__pydantic_private__ and dict(self.__pydantic_private__))
        return struct

    def _completed(self, **derived: object) -> Self:
        """A copy with derived values, which stay out of `model_fields_set`."""
        struct = self._changed(**derived)
        struct._note_given(self.model_fields_set)
        return struct

    def _compact_json(self, exclude: set[str] | None = None) -> bytes:
        """The struct as JSON on one line, without its defaults."""
        return self.__pydantic_serializer__.to_json(self, exclude=exclude, exclude_defaults=True)

    @classmethod
    def _built(cls) -> type[Self]:
        """The class with its validator built. Before 2.14, Pydantic lets threads race to do so."""
        with _building:
            cls.model_rebuild()
        return cls

    @classmethod
    def _assemble(cls, fields: dict[str, object]) -> Self:
        """An instance from all of its fields, already in their right forms, without validating."""
        struct = object.__new__(cls)
        _set_fields(struct, fields)
        _set_extra(struct, None)
        _set_private(struct, None)
        if cls.__private_attributes__:
            struct.model_post_init(None)
        return struct

    @classmethod
    def _assemble_all(
        cls,
        rows: list[dict[str, object]],
        *,
        given: Iterable[tuple[str, ...]] = (),
        originals: "Iterable[Struct] | None" = None,
    ) -> tuple[Self, ...]:
        """`_assemble` for many instances of a class with no private attribute, with its loops in C.

        `given` has the fields that each was given. Each keeps the notes of its original.
        """
        structs = tuple(map(object.__new__, repeat(cls, len(rows))))
        notes = repeat(None) if originals is None else map(_get_private, originals)
        deque(map(_set_fields, structs, rows), maxlen=0)
        deque(map(_set_extra, structs, repeat(None)), maxlen=0)
        deque(map(_set_private, structs, notes), maxlen=0)
        deque(map(_set_given, structs, given), maxlen=0)
        return structs

    @classmethod
    def _defaults(cls) -> Self:
        """The instance with every default."""
        return cls._assemble({name: field.default for name, field in cls.model_fields.items()})

    def _as_class(self, twin: "type[_Twin]") -> "_Twin":
        """This struct as another version's class that has the same fields, with no check."""
        if type(self) is twin:
            return self
        struct = twin._assemble(self.__dict__.copy())
        struct._set_private(**self.__pydantic_private__ or {})
        return struct

    def _set_private(self, **attributes: object) -> None:
        """Set private attributes of an instance that is still being made."""
        for name, value in attributes.items():
            setattr(self, name, value)

    # A note is a private attribute that the class does not declare, since Pydantic would call into
    # Python to set it on each instance. Copies and pickles keep it all the same.
    def _note(self, key: str) -> object:
        notes = self.__pydantic_private__
        return notes.get(key) if notes else None

    def _set_notes(self, **notes: object) -> None:
        """Replace the notes of an instance that is still being made."""
        _set_private(self, notes or None)

    # Private attributes say where a struct came from, which is no part of its value.
    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__

    def _given(self) -> set[str]:
        try:
            return set(_get_given(self))
        except AttributeError:
            # We assembled it, so it counts as given the fields that its document would have.
            fields = type(self).model_fields
            return {
                name
                for name, value in self.__dict__.items()
                if name == "hal_version" or value != fields[name].default
            }

    def _note_given(self, names: set[str]) -> None:
        given = tuple(names)
        _set_given(self, _share(given, given))

    if not TYPE_CHECKING:
        __pydantic_fields_set__ = property(_given, _note_given)


_DUMP_OPTIONS = (
    *("mode", "include", "exclude", "by_alias", "serialize_as_any"),
    *("exclude_unset", "exclude_defaults", "exclude_none"),
)


def dump_whole(struct: Struct, info: SerializationInfo) -> object:
    """A struct as its own class dumps it, with the options of the dump that is under way."""
    return struct.model_dump(**{name: getattr(info, name) for name in _DUMP_OPTIONS})


class SharedBase(Struct, frozen=True):
    """Marks its direct subclasses as bases of every version's class.

    In a field that is typed as such a base, a struct is dumped with all of its own class's fields.
    """

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        own = handler(source)
        if SharedBase not in cls.__bases__:
            return own

        def write(
            struct: Struct, as_base: SerializerFunctionWrapHandler, info: SerializationInfo
        ) -> object:
            return as_base(struct) if type(struct) is cls else dump_whole(struct, info)

        whole = core_schema.wrap_serializer_function_ser_schema(
            write, info_arg=True, schema=own, return_schema=core_schema.any_schema()
        )
        return core_schema.json_or_python_schema(own, own, serialization=whole)


_Twin = TypeVar("_Twin", bound=Struct)
