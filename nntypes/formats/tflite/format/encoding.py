"""Encoding tables as a flatbuffer, as the schema describes them.

It is written front to back, which puts the weights last. They are never copied: the result is a
list of pieces, of which each weight is one.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nntypes.formats.tflite.format.records import Contents, DamagedText
from nntypes.formats.tflite.format.schema import IDENTIFIER, Field, Storage, fields_of

ALIGNMENT = 16
"""What LiteRT's kernels and XNNPACK expect of weights."""

_pack_offset = struct.Struct("<I").pack_into
_pack_length = struct.Struct("<I").pack


class Outside(NamedTuple):
    """As a field's value, the position in the file of contents that follow the flatbuffer."""

    contents: Contents


class _Shape(NamedTuple):
    """The layout that all tables of one kind share when they store the same fields."""

    vtable: int
    layout: struct.Struct
    order: list[int]
    offsets: list[int]
    alignment: int


class Encoder:
    """Writes one flatbuffer."""

    def __init__(self, name: str, root: Mapping[str, Any]) -> None:
        self._head = bytearray(bytes(4) + IDENTIFIER)
        self._shapes: dict[tuple[tuple[int, str], ...], _Shape] = {}
        self._inside: list[tuple[int, Contents]] = []
        self._outside: list[tuple[int, Contents]] = []
        _pack_offset(self._head, 0, self._table(name, root))

    @property
    def size(self) -> int:
        """An upper bound of the flatbuffer's size, without what follows it."""
        distinct = {id(data): data for _, data in self._inside}.values()
        return len(self._head) + sum(len(data) + 2 * ALIGNMENT for data in distinct)

    def pieces(self) -> list[Contents]:
        """The flatbuffer and what follows it, in order. One object's bytes are stored once."""
        head, end = self._head, len(self._head)
        pieces: list[Contents] = [memoryview(head)]
        starts: dict[int, int] = {}
        for is_inside, contents in ((True, self._inside), (False, self._outside)):
            for pointer, data in contents:
                if id(data) not in starts:
                    length = _pack_length(len(data)) if is_inside else b""
                    prefix = bytes(-(end + len(length)) % ALIGNMENT) + length
                    starts[id(data)] = end + len(prefix)
                    pieces += prefix, data
                    end += len(prefix) + len(data)
                if is_inside:
                    _pack_offset(head, pointer, starts[id(data)] - 4 - pointer)
                else:
                    struct.pack_into("<Q", head, pointer, starts[id(data)])
        return pieces

    def _align(self, alignment: int, ahead: int = 0) -> int:
        self._head += bytes(-(len(self._head) + ahead) % alignment)
        return len(self._head)

    def _table(self, name: str, values: Mapping[str, Any]) -> int:
        """Write a table. A field is left out if it is None, or is a number at its default."""
        slots: list[tuple[int, str]] = []
        numbers: list[Any] = []
        children: list[tuple[int, Field, Any]] = []
        for field in fields_of(name):
            value = values.get(field.name)
            if value is None:
                continue
            if field.storage is Storage.NUMBER and not isinstance(value, Outside):
                # -0.0 equals the default, and is not the same.
                if value != field.default or field.code == "f":
                    slots.append((field.slot, field.code))
                    numbers.append(_number(field, value))
                continue
            if field.storage is Storage.UNION:
                slots.append((field.slot - 1, "B"))
                numbers.append(field.members.index(value.table) + 1)
            children.append((len(slots), field, value))
            slots.append((field.slot, "Q" if field.storage is Storage.NUMBER else "I"))
            numbers.append(0)

        key = tuple(slots)
        vtable, layout, order, offsets, alignment = self._shapes.get(key) or self._shape(key)
        start = self._align(alignment, ahead=4)
        head = self._head
        head += layout.pack(start - vtable, *[numbers[position] for position in order])
        for position, field, value in children:
            pointer = start + offsets[position]
            if field.storage is Storage.NUMBER:
                self._outside.append((pointer, value.contents))
            elif field.storage is Storage.BYTES:
                self._inside.append((pointer, value))
            else:
                _pack_offset(head, pointer, self._child(field, value) - pointer)
        return start

    def _shape(self, slots: tuple[tuple[int, str], ...]) -> _Shape:
        # With the widest fields first, each is aligned if the first is.
        widths = [struct.calcsize("<" + code) for _, code in slots]
        order = sorted(range(len(slots)), key=lambda position: -widths[position])
        offsets, entries, end = [0] * len(slots), [0] * (slots[-1][0] + 1 if slots else 0), 4
        for position in order:
            offsets[position] = entries[slots[position][0]] = end
            end += widths[position]
        vtable = self._align(2)
        self._head += struct.pack(f"<{len(entries) + 2}H", 2 * len(entries) + 4, end, *entries)
        layout = struct.Struct("<i" + "".join(slots[position][1] for position in order))
        self._shapes[slots] = _Shape(vtable, layout, order, offsets, max([4, *widths]))
        return self._shapes[slots]

    def _child(self, field: Field, value: Any) -> int:
        if field.storage is Storage.NUMBERS:
            numbers = [_number(field, member) for member in value] if field.members else value
            start = self._align(8 if field.code == "q" else 4, ahead=4)
            self._head += struct.pack(f"<I{len(numbers)}{field.code}", len(numbers), *numbers)
            return start
        if field.storage is Storage.TEXT:
            encoded = (
                value.stored if isinstance(value, DamagedText) else value.encode(errors="replace")
            )
            start = self._align(4)
            self._head += _pack_length(len(encoded)) + encoded + b"\0"
            return start
        if field.storage is Storage.TABLES:
            return self._tables(field.table, value)
        if field.storage is Storage.UNION:
            return self._table(*value)
        return self._table(field.table, value)

    def _tables(self, name: str, tables: Sequence[Mapping[str, Any]]) -> int:
        start = self._align(4)
        self._head += _pack_length(len(tables)) + bytes(4 * len(tables))
        previous, written = None, 0
        for number, table in enumerate(tables, 1):
            if table is not previous:
                previous, written = table, self._table(name, table)
            pointer = start + 4 * number
            _pack_offset(self._head, pointer, written - pointer)
        return start


def _number(field: Field, value: Any) -> Any:
    return field.members.index(value) if isinstance(value, str) else value
