"""Decoding the tables of a flatbuffer that can't be trusted, as the schema describes them.

The format is specified at https://flatbuffers.dev/internals/. Many tables share one index of
their fields (a vtable), so each index is turned once into a single `struct` layout.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nntypes.converters.tflite.format.damage import corrupt
from nntypes.converters.tflite.format.layouts import Field, Storage, Variant, fields_of
from nntypes.converters.tflite.format.records import DamagedText
from nntypes.errors import FormatError

_unsigned = struct.Struct("<I").unpack_from
_signed = struct.Struct("<i").unpack_from

# An honest file has each byte decoded about once, or a few times where a writer shares them.
_READS_PER_BYTE = 8
_TABLE_COST = 32

_Follow = Callable[[Field, int], Any]


class _Plan(NamedTuple):
    """How to read every table that has one index."""

    unpack: Callable[[memoryview, int], tuple[Any, ...]]
    size: int
    defaults: dict[str, Any]
    names: list[str]
    enums: list[Field]
    pointers: list[tuple[str, int, _Follow, Field]]
    unions: list[tuple[Field, int | None]]


class Decoder:
    """A file's bytes. Decoding is limited in all, since many offsets can lead to one large table.

    `end` is where the last thing read so far ends. `unknown` names what the schema lacks.
    """

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._allowance = _READS_PER_BYTE * len(view) + 4096
        self._plans: dict[tuple[str, int], _Plan] = {}
        self._followers: dict[Storage, _Follow] = {
            Storage.NUMBERS: self._numbers,
            Storage.TEXT: self._text,
            Storage.BYTES: self._bytes,
            Storage.TABLE: lambda field, start: self.table(field.table, start),
            Storage.TABLES: self._tables,
        }
        self.end = 0
        self.unknown: dict[str, None] = {}

    def root(self, name: str) -> dict[str, Any]:
        """The table that the file starts from."""
        return self.table(name, _unsigned(self._view)[0])

    def table(self, name: str, start: int) -> dict[str, Any]:
        """A table's fields by name, with defaults. A vector of tables is a lazy iterator."""
        view = self._view
        try:
            index = start - _signed(view, start)[0]
            plan = self._plans.get((name, index)) or self._plan(name, index)
            unpack, size, defaults, names, enums, pointers, unions = plan
            fields = defaults.copy()
            fields.update(zip(names, unpack(view, start), strict=False))
            self._claim(start + size, _TABLE_COST)
            for key, offset, follow, field in pointers:
                fields[key] = follow(field, start + offset + fields[key])
        except struct.error:
            raise corrupt(
                f"its {name} table at byte {start:,} reaches past its {len(view):,} bytes"
            ) from None
        for field in enums:
            fields[field.name] = _member(field, fields[field.name])
        for field, place in unions:
            code = fields.pop(field.name + "_type", 0)
            if code > len(field.members):
                self.unknown[f"kind {code} of {name}.{field.name}"] = None
                fields[field.name] = None
            elif code and place is not None:
                member = field.members[code - 1]
                found = self.table(member, start + place + fields[field.name])
                fields[field.name] = Variant(member, found)
            else:
                fields[field.name] = None
        return fields

    def span(self, start: int, length: int) -> memoryview:
        """Some of the bytes, uncopied."""
        self._claim(start + length, 0)
        return self._view[start : start + length]

    def _claim(self, end: int, cost: int) -> None:
        if end > self.end:
            if end > len(self._view):
                raise self._outside(end)
            self.end = end
        self._allowance -= cost
        if self._allowance < 0:
            raise corrupt("its tables describe far more than a file of its size can hold")

    def _outside(self, position: int) -> FormatError:
        return corrupt(f"it refers to byte {position:,}, but has {len(self._view):,}")

    def _plan(self, name: str, index: int) -> _Plan:
        if index < 0:
            raise self._outside(index)
        (index_size,) = struct.unpack_from("<H", self._view, index)
        self._claim(index + index_size, 4 * _TABLE_COST + index_size)
        offsets = struct.unpack_from(f"<{max(index_size // 2 - 2, 0)}H", self._view, index + 4)
        places = {slot: offset for slot, offset in enumerate(offsets) if offset}
        fields = fields_of(name)
        stored: list[tuple[int, str, str]] = []
        enums, pointers, unions = [], [], []
        for field in fields:
            place = places.pop(field.slot, None)
            if field.storage is Storage.UNION:
                if code_place := places.pop(field.slot - 1, None):
                    stored.append((code_place, field.name + "_type", "B"))
                if code_place or place:
                    unions.append((field, place))
            if place is None:
                continue
            stored.append(
                (place, field.name, field.code if field.storage is Storage.NUMBER else "I")
            )
            if follow := self._followers.get(field.storage):
                pointers.append((field.name, place, follow, field))
            elif field.storage is Storage.NUMBER and field.members:
                enums.append(field)
        if places:
            self.unknown[f"field {min(places)} of {name}"] = None

        stored.sort()
        layout, end = "<4x", 4
        for place, key, code in stored:
            if place < end:
                raise corrupt(f"the field {key} of a {name} table overlaps another")
            layout += f"{place - end}x{code}"
            end = place + struct.calcsize("<" + code)

        defaults = {field.name: field.default for field in fields}
        names = [key for _, key, _ in stored]
        plan = _Plan(
            struct.Struct(layout).unpack_from, end, defaults, names, enums, pointers, unions
        )
        self._plans[name, index] = plan
        return plan

    def _numbers(self, field: Field, start: int) -> tuple[Any, ...]:
        (length,) = _unsigned(self._view, start)
        size = length * _SIZES[field.code]
        self._claim(start + 4 + size, size)
        numbers = struct.unpack_from(f"<{length}{field.code}", self._view, start + 4)
        return tuple([_member(field, n) for n in numbers]) if field.members else numbers

    def _bytes(self, field: Field, start: int) -> memoryview:
        return self.span(start + 4, _unsigned(self._view, start)[0])

    def _text(self, field: Field, start: int) -> str:
        (length,) = _unsigned(self._view, start)
        self._claim(start + 4 + length, length)
        encoded = self._view[start + 4 : start + 4 + length]
        try:
            return str(encoded, "utf-8")
        except UnicodeDecodeError:
            return DamagedText(bytes(encoded))

    def _tables(self, field: Field, start: int) -> Iterator[dict[str, Any]]:
        offsets = self._numbers(field, start)
        return (
            self.table(field.table, start + 4 * number + offset)
            for number, offset in enumerate(offsets, 1)
        )


_SIZES = {code: struct.calcsize("<" + code) for code in "?bBHiIqQf"}


def _member(field: Field, number: int) -> str | int:
    # A member that is newer than the schema stays a number, and so is written back as it was.
    return field.members[number] if 0 <= number < len(field.members) else number
