"""Decoding the tables of a flatbuffer that can't be trusted, as the schema describes them.

The format is specified at https://flatbuffers.dev/internals/. Many tables share one index of
their fields (a vtable), so each index is turned once into a single `struct` layout.
"""

import struct
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

from nntypes._plumbing.bulk import SMALL_BYTES, MappedFile, Piece
from nntypes.errors import FormatError
from nntypes.formats.tflite.format.records import DamagedText
from nntypes.formats.tflite.format.schema import Field, Storage, Variant, fields_of
from nntypes.formats.tflite.format.well_formedness import corrupt

_Unpack = Callable[[memoryview, int], tuple[Any, ...]]

_unsigned = struct.Struct("<I").unpack_from
_signed = struct.Struct("<i").unpack_from
_SIZES = {code: struct.calcsize("<" + code) for code in "?bBHiIqQf"}
_SHORT = 9
_SHORT_VECTORS: dict[str, list[_Unpack]] = {
    code: [struct.Struct(f"<4x{length}{code}").unpack_from for length in range(_SHORT)]
    for code in _SIZES
}

# An honest file has each byte decoded about once, or a few times where a writer shares them.
_READS_PER_BYTE = 8
_TABLE_COST = 32


class _TableLayout(NamedTuple):
    """How to read every table that has one index. An offset counts from the table's start."""

    unpack: _Unpack
    size: int
    defaults: dict[str, Any]
    names: list[str]
    enums: list[Field]
    vectors: list[tuple[str, int, str, int, list[_Unpack]]]
    """The vectors of plain numbers: name, offset, `struct` code, width, and short layouts."""
    pointers: list[tuple[str, int, Callable[[Field, int], Any], Field]]
    unions: list[tuple[Field, str, int | None]]
    """Each union, with the name under which its code is unpacked and its table's offset."""


class Decoder:
    """A file's bytes. Decoding is limited in all, since many offsets can lead to one large table.

    `end` is where the last thing read so far ends. `unknown` names what the schema lacks.
    """

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._allowance = _READS_PER_BYTE * len(view) + 4096
        self._plans: dict[tuple[str, int], _TableLayout] = {}
        self._spans: dict[tuple[int, int], Piece] = {}
        self._mapped = view.obj if isinstance(view.obj, MappedFile) else None
        self._followers: dict[Storage, Callable[[Field, int], Any]] = {
            Storage.NUMBERS: self._members,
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
        # Nearly all of a file's reading time is spent here, so short vectors are read in line.
        view = self._view
        try:
            index = start - _signed(view, start)[0]
            plan = self._plans.get((name, index)) or self._plan(name, index)
            unpack, size, defaults, names, enums, vectors, pointers, unions = plan
            fields = defaults.copy()
            fields.update(zip(names, unpack(view, start)))  # noqa: B905
            end = start + size
            for key, offset, code, width, short in vectors:
                place = start + offset + fields[key]
                (length,) = _unsigned(view, place)
                if length < _SHORT:
                    fields[key] = short[length](view, place)
                    if (place := place + 4 + length * width) > end:
                        end = place
                else:
                    fields[key] = self._numbers(code, place)
            self._allowance -= _TABLE_COST
            if end > self.end or self._allowance < 0:
                self._claim(end, 0)
            for key, offset, follow, field in pointers:
                fields[key] = follow(field, start + offset + fields[key])
        except struct.error:
            raise corrupt(
                f"its {name} table at byte {start:,} reaches past its {len(view):,} bytes"
            ) from None
        for field in enums:
            fields[field.name] = _member(field, fields[field.name])
        for field, code_name, union_offset in unions:
            kind, found = fields.pop(code_name, 0), None
            if kind > len(field.members):
                self.unknown[f"kind {kind} of {name}.{field.name}"] = None
            elif kind and union_offset:
                member = field.members[kind - 1]
                found = Variant(
                    member, self.table(member, start + union_offset + fields[field.name])
                )
            fields[field.name] = found
        return fields

    def span(self, start: int, length: int) -> Piece:
        """A range of the file's bytes. One range always gives one object, so sharing is kept."""
        found = self._spans.get((start, length))
        if found is None:
            self._claim(start + length, length)
            found = self._view[start : start + length]
            if self._mapped is not None:
                # Reading one byte brings in its neighbours, which here are mostly large weights.
                found = bytes(found) if length <= SMALL_BYTES else found
                self._mapped.passed(length)
            self._spans[start, length] = found
        return found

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

    def _plan(self, name: str, index: int) -> _TableLayout:
        if index < 0:
            raise self._outside(index)
        (index_size,) = struct.unpack_from("<H", self._view, index)
        self._claim(index + index_size, 4 * _TABLE_COST + index_size)
        offsets = struct.unpack_from(f"<{max(index_size // 2 - 2, 0)}H", self._view, index + 4)
        places = {slot: offset for slot, offset in enumerate(offsets) if offset}
        fields = fields_of(name)
        stored: list[tuple[int, str, str]] = []
        vectors: list[tuple[str, int, str, int, list[_Unpack]]] = []
        enums, pointers, unions = [], [], []
        for field in fields:
            key, slot, storage, _, code, members, _ = field
            place = places.pop(slot, None)
            if storage is Storage.UNION:
                if code_place := places.pop(slot - 1, None):
                    stored.append((code_place, key + "_type", "B"))
                if code_place or place:
                    unions.append((field, key + "_type", place))
            if place is None:
                continue
            stored.append((place, key, code if storage is Storage.NUMBER else "I"))
            if storage is Storage.NUMBERS and not members:
                vectors.append((key, place, code, _SIZES[code], _SHORT_VECTORS[code]))
            elif storage is Storage.NUMBER and members:
                enums.append(field)
            elif storage in self._followers:
                pointers.append((key, place, self._followers[storage], field))
        if places:
            self.unknown[f"field {min(places)} of {name}"] = None
        stored.sort()
        layout = _layout(name, stored)
        defaults = {field.name: field.default for field in fields}
        names = [key for _, key, _ in stored]
        plan = _TableLayout(
            layout.unpack_from, layout.size, defaults, names, enums, vectors, pointers, unions
        )
        self._plans[name, index] = plan
        return plan

    def _numbers(self, code: str, start: int) -> tuple[Any, ...]:
        (length,) = _unsigned(self._view, start)
        size = length * _SIZES[code]
        self._claim(start + 4 + size, size)
        return struct.unpack_from(f"<{length}{code}", self._view, start + 4)

    def _members(self, field: Field, start: int) -> tuple[str | int, ...]:
        return tuple([_member(field, number) for number in self._numbers(field.code, start)])

    def _bytes(self, field: Field, start: int) -> Piece:
        return self.span(start + 4, _unsigned(self._view, start)[0])

    def _text(self, field: Field, start: int) -> str:
        (length,) = _unsigned(self._view, start)
        self._claim(start + 4 + length, length)
        encoded = self._view[start + 4 : start + 4 + length].tobytes()
        try:
            return encoded.decode()
        except UnicodeDecodeError:
            return DamagedText(encoded)

    def _tables(self, field: Field, start: int) -> Iterator[dict[str, Any]]:
        starts = [start + 4 * n + offset for n, offset in enumerate(self._numbers("I", start), 1)]
        return map(self.table, repeat(field.table), starts)


def _layout(name: str, stored: list[tuple[int, str, str]]) -> struct.Struct:
    """The layout of a table whose fields have these offsets, names and codes, in order."""
    layout, end = "<4x", 4
    for place, key, code in stored:
        if place < end:
            raise corrupt(f"the field {key} of a {name} table overlaps another")
        layout += f"{place - end}x{code}"
        end = place + _SIZES[code]
    return struct.Struct(layout)


def _member(field: Field, number: int) -> str | int:
    # A member that is newer than the schema stays a number, and so is written back as it was.
    return field.members[number] if 0 <= number < len(field.members) else number
