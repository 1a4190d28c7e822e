"""The Pydantic base of every struct, tuned for models with a million operands."""

import threading
from collections import deque
from itertools import repeat
from typing import TYPE_CHECKING, Self, TypeVar

from pydantic import BaseModel, ConfigDict


def hal_name(field: str) -> str:
    """The HAL's name for a snake_case field."""
    first, *rest = field.split("_")
    return (first + "".join(map(str.capitalize, rest))).replace("32To", "32to")


# The slots' own setters: BaseModel's refuses, as the structs are frozen.
_set_fields, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_extra__", "__pydantic_private__")
)


class _Tally(threading.local):
    given_fields = 0
    """How many fields this thread's structs were given. Reading compares it with a text's keys."""


tally = _Tally()
_building = threading.RLock()


class Struct(BaseModel, frozen=True):
    """A frozen, hashable struct whose JSON form has the HAL's field names."""

    model_config = ConfigDict(
        extra="forbid",
        alias_generator=hal_name,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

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
    def _assemble_all(cls, rows: list[dict[str, object]]) -> tuple[Self, ...]:
        """`_assemble` for many instances that have no private attributes, with its loops in C."""
        structs = tuple(map(object.__new__, repeat(cls, len(rows))))
        deque(map(_set_fields, structs, rows), maxlen=0)
        for set_slot in (_set_extra, _set_private):
            deque(map(set_slot, structs, repeat(None)), maxlen=0)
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

    # Private attributes say where a struct came from, which is no part of its value.
    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__

    if not TYPE_CHECKING:
        # Pydantic would keep a set of the given fields' names on each instance: 728 bytes, more
        # than the rest of an operand. Here that set is only counted, and derived when asked for.
        def _fields_with_values(self) -> set[str]:
            fields = type(self).model_fields
            return {name for name, value in self.__dict__.items() if value != fields[name].default}

        def _count_given(self, names: set[str]) -> None:
            tally.given_fields += len(names)

        __pydantic_fields_set__ = property(_fields_with_values, _count_given)


_Twin = TypeVar("_Twin", bound=Struct)
