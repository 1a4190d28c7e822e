"""TFLite's schema as data: which fields each table has. Reading and writing both follow it.

A field is written `name:type=default`. The type is i32 and the default 0 unless they are given.
A type is a number's, `text`, `bytes`, an enumeration, a table, a union, or `[type]` for a vector.
The source is LiteRT's `tflite/converter/schema/schema.fbs`, as of LiteRT 2.4.1.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from nntypes.formats.tflite.format.enums import ENUMS, OPERATORS
from nntypes.formats.tflite.format.option_tables import FIRST_UNION, SECOND_UNION, SHARED

IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3

_STRUCTURE = """
Model(version:u32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:text
    buffers:[Buffer] metadata_buffer:[i32] metadata:[Metadata] signature_defs:[SignatureDef]
    external_buffer_groups:[ExternalBufferGroup] external_buffers:[ExternalBuffer])
OperatorCode(deprecated_builtin_code:i8 custom_code:text version=1 builtin_code)
SubGraph(tensors:[Tensor] inputs:[i32] outputs:[i32] operators:[Operator] name:text
    debug_metadata_index=-1)
Tensor(shape:[i32] type:Type buffer:u32 name:text quantization:QuantizationParameters
    is_variable:bool sparsity:SparsityParameters shape_signature:[i32] has_rank:bool
    variant_tensors:[VariantSubType] external_buffer:u32)
QuantizationParameters(min:[f32] max:[f32] scale:[f32] zero_point:[i64] details:Details
    quantized_dimension)
SparsityParameters(traversal_order:[i32] block_map:[i32] dim_metadata:[DimensionMetadata])
DimensionMetadata(format:Storage dense_size array_segments:Indexes array_indices:Indexes)
VariantSubType(shape:[i32] type:Type has_rank:bool)
Operator(opcode_index:u32 inputs:[i32] outputs:[i32] builtin_options:Options custom_options:bytes
    custom_options_format:Encoding mutating_variable_inputs:[bool] intermediates:[i32]
    large_custom_options_offset:u64 large_custom_options_size:u64 builtin_options_2:Options2
    debug_metadata_index=-1)
Buffer(data:bytes offset:u64 size:u64)
Metadata(name:text buffer:u32)
SignatureDef(inputs:[TensorMap] outputs:[TensorMap] signature_key:text deprecated_tag:text
    subgraph_index:u32)
TensorMap(name:text tensor_index:u32)
ExternalBufferGroup(name:text)
ExternalBuffer(id:u32 group:u32 offset:u64 length:u64 packing:text)
"""
_DETAILS = """
CustomQuantization(custom:bytes)
BlockwiseQuantization(scales zero_points block_size block_shape:[i32])
MultiAxisQuantization(scales zero_points block_size quantized_dimensions:[i32])
"""
_INDEXES = "Int32Vector(values:[i32]) Uint16Vector(values:[u16]) Uint8Vector(values:[u8])"

_STRUCT_CODES = {
    "bool": "?",
    "i8": "b",
    "u8": "B",
    "u16": "H",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "f32": "f",
}


def _tables(text: str, ending: str = "") -> dict[str, str]:
    return {
        name + ending: fields for name, fields in re.findall(r"(\w+)(?:\((.*?)\))?", text, re.S)
    }


_UNION_TABLES = {
    "Options": _tables(FIRST_UNION, "Options"),
    "Options2": _tables(SECOND_UNION, "Options"),
    "Details": _tables(_DETAILS),
    "Indexes": _tables(_INDEXES),
}
UNIONS = {name: tuple(tables) for name, tables in _UNION_TABLES.items()}
"""The tables that each union can hold. Their codes count from 1."""

TABLES = _tables(_STRUCTURE) | {
    name: fields for tables in _UNION_TABLES.values() for name, fields in tables.items()
}


def _options_tables() -> Iterator[tuple[str, str]]:
    operators = {name.replace("_", ""): name for name in OPERATORS}
    for table in UNIONS["Options"] + UNIONS["Options2"]:
        stem = table.removesuffix("Options")
        for name in (SHARED.get(stem) or operators[stem.upper()]).split():
            yield name, table


OPTIONS_TABLES = dict(_options_tables())
"""The name of the options table of each builtin operator that has one."""


class Storage(Enum):
    """How a field is stored."""

    NUMBER = auto()
    NUMBERS = auto()
    TEXT = auto()
    BYTES = auto()
    TABLE = auto()
    TABLES = auto()
    UNION = auto()


class Field(NamedTuple):
    """A field of a table.

    `slot` is its place in the table's index, where a union's code takes the place before it.
    `code` is the `struct` code of its numbers, and `members` are its enumeration's or its union's.
    """

    name: str
    slot: int
    storage: Storage
    default: Any
    code: str = "I"
    members: tuple[str, ...] = ()
    table: str = ""


class Variant(NamedTuple):
    """What a union holds: a table's name, and its fields."""

    table: str
    fields: dict[str, Any]


@cache
def fields_of(table: str) -> tuple[Field, ...]:
    """The fields of a table of the schema."""
    fields: list[Field] = []
    for name, kind, default in re.findall(r"(\w+):?([\w\[\]]*)=?(\S*)", TABLES[table]):
        slot = fields[-1].slot + 1 if fields else 0
        fields.append(_field(name, slot, kind or "i32", int(default or 0)))
    return tuple(fields)


def _field(name: str, slot: int, kind: str, default: int) -> Field:
    element = kind.strip("[]")
    is_vector = element != kind
    if element == "text":
        return Field(name, slot, Storage.TEXT, "")
    if element == "bytes":
        return Field(name, slot, Storage.BYTES, None)
    if element in UNIONS:
        return Field(name, slot + 1, Storage.UNION, None, members=UNIONS[element])
    if element in TABLES:
        if is_vector:
            return Field(name, slot, Storage.TABLES, (), table=element)
        return Field(name, slot, Storage.TABLE, None, table=element)
    stored, names = ENUMS.get(element, (element, ""))
    code, members = _STRUCT_CODES[stored], tuple(names.split())
    if is_vector:
        return Field(name, slot, Storage.NUMBERS, (), code, members)
    value = members[default] if members else {"?": bool, "f": float}.get(code, int)(default)
    return Field(name, slot, Storage.NUMBER, value, code, members)


def zero_of(field: Field) -> Any:
    """The value of a field whose bytes are all zero."""
    if field.storage is not Storage.NUMBER:
        return field.default
    return field.members[0] if field.members else type(field.default)(0)
