"""Facts about operand types and operations: their sizes, and which versions have them."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeVar

from nntypes._plumbing.arguments import as_integer, as_list
from nntypes.hal.enums import TENSOR_TYPES, NamedCode, OperandType, OperationType
from nntypes.hal.versions import HalVersion

EXTENSION_TYPE_BITS = 16
CODES_PER_EXTENSION = 1 << EXTENSION_TYPE_BITS


class TypeFacts(NamedTuple):
    """What the HAL fixes about an operand type."""

    since: HalVersion
    is_tensor: bool
    element_size: int
    element_format: str
    """The element's code, as `struct` and numpy both read it; empty where it has no value."""
    scale: Literal["zero", "positive", "non-negative", "any"] = "zero"
    zero_points: range = range(1)


_V1_0, _V1_2, _V1_3 = HalVersion.V1_0, HalVersion.V1_2, HalVersion.V1_3
INT32_RANGE = range(-(2**31), 2**31)

TYPE_FACTS: dict[int, TypeFacts] = {
    OperandType.FLOAT32: TypeFacts(_V1_0, False, 4, "f"),
    OperandType.INT32: TypeFacts(_V1_0, False, 4, "i"),
    OperandType.UINT32: TypeFacts(_V1_0, False, 4, "I"),
    OperandType.TENSOR_FLOAT32: TypeFacts(_V1_0, True, 4, "f"),
    OperandType.TENSOR_INT32: TypeFacts(_V1_0, True, 4, "i", "non-negative"),
    OperandType.TENSOR_QUANT8_ASYMM: TypeFacts(_V1_0, True, 1, "B", "positive", range(256)),
    OperandType.BOOL: TypeFacts(_V1_2, False, 1, "?"),
    OperandType.TENSOR_QUANT16_SYMM: TypeFacts(_V1_2, True, 2, "h", "positive"),
    OperandType.TENSOR_FLOAT16: TypeFacts(_V1_2, True, 2, "e"),
    OperandType.TENSOR_BOOL8: TypeFacts(_V1_2, True, 1, "?"),
    OperandType.FLOAT16: TypeFacts(_V1_2, False, 2, "e"),
    OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: TypeFacts(_V1_2, True, 1, "b"),
    OperandType.TENSOR_QUANT16_ASYMM: TypeFacts(_V1_2, True, 2, "H", "positive", range(65536)),
    OperandType.TENSOR_QUANT8_SYMM: TypeFacts(_V1_2, True, 1, "b", "positive"),
    OperandType.TENSOR_QUANT8_ASYMM_SIGNED: TypeFacts(
        _V1_3, True, 1, "b", "positive", range(-128, 128)
    ),
    OperandType.SUBGRAPH: TypeFacts(_V1_3, False, 0, ""),
    OperandType.OEM: TypeFacts(_V1_0, False, 0, "", "any", INT32_RANGE),
    OperandType.TENSOR_OEM_BYTE: TypeFacts(_V1_0, True, 1, "B", "any", INT32_RANGE),
}

OEM_OPERAND_TYPES = frozenset({OperandType.OEM, OperandType.TENSOR_OEM_BYTE})

# Each version appended its operations to the enum, so its last one bounds them.
_LAST_OPERATION = {
    HalVersion.V1_0: OperationType.TANH,
    HalVersion.V1_1: OperationType.TRANSPOSE,
    HalVersion.V1_2: OperationType.RESIZE_NEAREST_NEIGHBOR,
    HalVersion.V1_3: OperationType.RANK,
    HalVersion.AIDL_2: OperationType.PACK,
    HalVersion.AIDL_3: OperationType.REVERSE,
}

OPERATION_SINCE: dict[int, HalVersion] = {
    code: next((version for version, last in _LAST_OPERATION.items() if code <= last), _V1_0)
    for code in OperationType
}

EXTENSIONS_SINCE = HalVersion.V1_2

Code = TypeVar("Code", bound=NamedCode)


def is_extension(code: int) -> bool:
    """Whether an operand or operation type code has an extension's prefix in its high bits."""
    return code >> EXTENSION_TYPE_BITS != 0


def extension_prefix(code: int) -> int:
    """The high 16 bits of a type code: 0 for Android's own types."""
    return (code >> EXTENSION_TYPE_BITS) & 0xFFFF


def extension_code(prefix: int, code: int) -> int:
    """The int32 that has an extension's prefix above a code within that extension."""
    return ((prefix << EXTENSION_TYPE_BITS | code) + 2**31) % 2**32 - 2**31


def code_name(code: int) -> str:
    """A type as messages name it, whether it is an enum member, an extension or unknown."""
    if isinstance(code, NamedCode):
        return code._name_
    return f"extension {code & 0xFFFFFFFF:#010x}" if is_extension(code) else f"code {code}"


def lookup(enum: type[Code], key: int | str) -> Code:
    """The member of `enum` with this code or name, in any case and with or without its prefix."""
    member = enum.__members__.get(key) if isinstance(key, str) else None
    return enum(key) if member is None else member


def named_tensor_type(name: object) -> OperandType | None:
    """The tensor type that a name such as "float32" stands for. "FLOAT32" is Android's scalar."""
    if not isinstance(name, str) or name in OperandType.__members__:
        return None
    return TENSOR_TYPES.get(name.lower())


def as_operand_type(key: object) -> OperandType:
    """The operand type that a caller means, by a name such as "float32" or in Android's words."""
    return named_tensor_type(key) or OperandType.of(key, "an operand type")


def operand_types(version: HalVersion | str | int) -> tuple[OperandType, ...]:
    """Every operand type that a version has, in the order of their codes. AIDL has no OEM types."""
    version = HalVersion(version)
    return tuple(
        code
        for code in OperandType
        if TYPE_FACTS[code].since <= version and not (version.is_aidl and code in OEM_OPERAND_TYPES)
    )


def operation_types(version: HalVersion | str | int) -> tuple[OperationType, ...]:
    """Every operation that a version has, in the order of their codes. AIDL has no OEM one."""
    version = HalVersion(version)
    return tuple(
        code
        for code in OperationType
        if OPERATION_SINCE[code] <= version
        and not (version.is_aidl and code is OperationType.OEM_OPERATION)
    )


def byte_size(operand_type: OperandType | int | str, dimensions: Iterable[int] = ()) -> int | None:
    """The bytes that a value takes, or None if a size is unknown or the type's is not public."""
    known = [as_integer(size, "a size") for size in as_list(dimensions, "sizes")]
    if isinstance(operand_type, str):
        # With no sizes, "float32" can only be asking about the scalar.
        is_scalar = not known and operand_type.upper() in OperandType.__members__
        tensor = None if is_scalar else named_tensor_type(operand_type)
        operand_type = tensor or OperandType(operand_type)
    facts = TYPE_FACTS.get(as_integer(operand_type, "an operand type"))
    if facts is None or not facts.element_size:
        return None
    if not facts.is_tensor:
        return facts.element_size
    return facts.element_size * math.prod(known) if min(known, default=0) > 0 else None
