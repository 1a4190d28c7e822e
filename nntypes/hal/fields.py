"""The forms of single fields: integer widths, float32, base64, and enums by name or code."""

import binascii
import struct
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import near_miss, quote
from nntypes.hal.catalog import INT32_RANGE, plain_name
from nntypes.hal.enums import Lifetime, NamedCode, OperandType, OperationType

_FLOAT32 = struct.Struct("<f")


def to_float32(value: float) -> float:
    """The nearest float32, which is infinite beyond its range."""
    try:
        return _FLOAT32.unpack(_FLOAT32.pack(value))[0]  # type: ignore[no-any-return]
    except OverflowError:
        return float("inf") if value > 0 else float("-inf")


def short_float32(value: float) -> float:
    """A short decimal that reads back as the same float32: 0.1, not 0.10000000149011612."""
    for digits in (".7g", ".8g"):
        if to_float32(short := float(format(value, digits))) == value:
            return short
    return float(format(value, ".9g"))


def _read_float32(value: float) -> float:
    rounded = to_float32(value)
    if rounded - rounded != 0:
        raise ValueError(f"expected a number that float32 can hold, found {quote(value)}")
    return rounded


class _Float32Form:
    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            _read_float32,
            core_schema.float_schema(strict=True),
            serialization=core_schema.plain_serializer_function_ser_schema(
                short_float32, when_used="json"
            ),
        )


class _TextForm:
    """A field that JSON spells differently from Python. Subclasses say how."""

    def read(self, value: object) -> object:
        raise NotImplementedError

    def write(self, value: object) -> object:
        raise NotImplementedError

    def json_schema(self) -> JsonSchemaValue:
        raise NotImplementedError

    def from_json(self, read: core_schema.CoreSchema) -> core_schema.CoreSchema:
        return read

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        read = core_schema.no_info_plain_validator_function(self.read)
        return core_schema.json_or_python_schema(
            self.from_json(read),
            read,
            serialization=core_schema.plain_serializer_function_ser_schema(
                self.write, when_used="json"
            ),
        )

    def __get_pydantic_json_schema__(
        self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return self.json_schema()


class _Base64Form(_TextForm):
    def read(self, value: object) -> bytes:
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if not isinstance(value, str):
            raise ValueError(f"expected a base64 string, found {quote(value)}")
        try:
            return binascii.a2b_base64(value, strict_mode=True)
        except ValueError as error:
            raise ValueError(
                f"expected base64, found {quote(value)} ({str(error).lower()})"
            ) from None

    def write(self, value: object) -> str:
        assert isinstance(value, bytes)
        return binascii.b2a_base64(value, newline=False).decode()

    def json_schema(self) -> JsonSchemaValue:
        return {"type": "string", "contentEncoding": "base64", "pattern": "^[A-Za-z0-9+/]*={0,2}$"}


class _Members(dict[object, int]):
    """An enum's members by name, where any other key gives an error that Pydantic catches."""

    def __missing__(self, key: object) -> int:
        raise ValueError("no plain name")


class EnumForm(_TextForm):
    """A name or an int32 code. A code that has no name is kept, for validation to judge."""

    def __init__(self, enum: type[NamedCode], noun: str) -> None:
        self.enum = enum
        self.noun = noun
        self.by_name: Mapping[object, int] = {member.name: member for member in enum}
        self.by_code: Mapping[int, int] = {member.value: member for member in enum}
        self.names: Mapping[object, str] = {member: member.name for member in enum}

    def read(self, value: object) -> int:
        try:
            return self.by_name[value]
        except (KeyError, TypeError):
            pass
        if isinstance(value, str):
            name = plain_name(value)
            return self.by_name[name] if name in self.by_name else self.read_foreign(value)
        if isinstance(value, int) and not isinstance(value, bool) and int(value) in INT32_RANGE:
            return self.by_code.get(value, int(value))
        raise ValueError(f"expected {self.noun}'s name or int32 code, found {quote(value)}")

    def from_json(self, read: core_schema.CoreSchema) -> core_schema.CoreSchema:
        """A plain name is looked up without entering Python, which a large model does often."""
        lookup = core_schema.no_info_after_validator_function(
            _Members(self.by_name).__getitem__, core_schema.str_schema(strict=True)
        )
        return core_schema.union_schema([lookup, read], mode="left_to_right")

    def read_foreign(self, name: str) -> int:
        hint = near_miss(plain_name(name), self.enum.__members__)
        raise ValueError(f"expected {self.noun}, found {quote(name)}{hint}")

    def write(self, value: object) -> object:
        return self.names.get(value) or int(value)  # type: ignore[call-overload]

    def json_schema(self) -> JsonSchemaValue:
        code = {"type": "integer", "minimum": INT32_RANGE[0], "maximum": INT32_RANGE[-1]}
        return {"anyOf": [{"type": "string", "enum": list(self.enum.__members__)}, code]}


class LifetimeForm(EnumForm):
    """One version's lifetimes. A newer lifetime loads, so that validation can name its version."""

    _OTHER_NAMES: Mapping[str, int] = {
        **Lifetime.__members__,
        "MODEL_INPUT": Lifetime.SUBGRAPH_INPUT,
        "MODEL_OUTPUT": Lifetime.SUBGRAPH_OUTPUT,
        "CONSTANT_POOL": Lifetime.CONSTANT_REFERENCE,
    }

    def __init__(self, enum: type[NamedCode]) -> None:
        super().__init__(enum, "a lifetime")

    def read_foreign(self, name: str) -> int:
        code = self._OTHER_NAMES.get(plain_name(name))
        if code is None:
            return super().read_foreign(name)
        if code in self.by_code:
            raise ValueError(
                f'{quote(name)} is another version\'s name; this one calls it "{self.names[code]}"'
            )
        return int(code)


UInt16 = Annotated[int, Field(strict=True, ge=0, le=2**16 - 1)]
Int32 = Annotated[int, Field(strict=True, ge=-(2**31), le=2**31 - 1)]
UInt32 = Annotated[int, Field(strict=True, ge=0, le=2**32 - 1)]
Int64 = Annotated[int, Field(strict=True, ge=-(2**63), le=2**63 - 1)]
UInt64 = Annotated[int, Field(strict=True, ge=0, le=2**64 - 1)]
Float32 = Annotated[float, _Float32Form()]
Flag = Annotated[bool, Field(strict=True)]
Text = Annotated[str, Field(strict=True)]
Base64 = Annotated[bytes, _Base64Form()]

Dimensions = Annotated[tuple[UInt32, ...], Field(max_length=MAX_RANK)]
SignedDimensions = Annotated[tuple[Int32, ...], Field(max_length=MAX_RANK)]
OperandCode = Annotated[OperandType | int, EnumForm(OperandType, "an operand type")]
OperationCode = Annotated[OperationType | int, EnumForm(OperationType, "an operation")]
