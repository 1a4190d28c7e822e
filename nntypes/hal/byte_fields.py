"""Fields that hold bytes, which JSON spells in base64."""

import binascii
from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Annotated

from pydantic import (
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    model_serializer,
)

from nntypes._plumbing.wording import quote
from nntypes.hal.struct import Struct

_DIGIT = "[A-Za-z0-9+/]"
_JSON_SCHEMA = {
    "type": "string",
    "contentEncoding": "base64",
    # With {4} in the loop, JavaScript runs out of stack on a large model's weights.
    "pattern": f"^(?:{_DIGIT * 4})*(?:{_DIGIT}{{2}}==|{_DIGIT}{{3}}=)?$",
    # In some dialects, `$` also matches before a last line break.
    "not": {"pattern": r"\n"},
}


decoded_ahead: ContextVar[Mapping[str, bytes]] = ContextVar(
    "decoded_ahead", default=MappingProxyType({})
)
"""While a document is read, the bytes of its long fields, by the tokens that took their places."""


def _read(value: object) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise ValueError(f"expected a base64 string, found {quote(value)}")
    if decoded := decoded_ahead.get().get(value):
        return decoded
    try:
        return binascii.a2b_base64(value, strict_mode=True)
    except ValueError as error:
        raise ValueError(f"expected base64, found {quote(value)} ({str(error).lower()})") from None


def _write(data: bytes | str) -> str:
    return data if isinstance(data, str) else binascii.b2a_base64(data, newline=False).decode()


Base64 = Annotated[
    bytes,
    PlainValidator(_read),
    PlainSerializer(_write, when_used="json"),
    WithJsonSchema(_JSON_SCHEMA),
]


class HoldsBytes(Struct, frozen=True):
    """A struct that has a `Base64` field."""

    # `serialize_as_any` skips the serializers of types, and would write the bytes as UTF-8. A
    # field's own serializer is not skipped, but stops `exclude_defaults` from leaving it out.
    # Pydantic would put a return annotation in the JSON Schema, in place of the fields.
    @model_serializer(mode="wrap")
    def _serialize(self, write: SerializerFunctionWrapHandler, info: SerializationInfo):  # type: ignore[no-untyped-def]
        if not (info.serialize_as_any and info.mode_is_json()):
            return write(self)
        texts = {name: _write(data) for name, data in self if isinstance(data, bytes) and data}
        spelt = self._changed(**texts)
        spelt._note_given(self.model_fields_set)
        return write(spelt)
