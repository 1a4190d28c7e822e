"""The small types in which a driver describes itself and reports on an execution."""

from typing import TYPE_CHECKING, Unpack

from nntypes.hal.enums import NamedCode
from nntypes.hal.fields import Dimensions, Flag, Text, UInt16, UInt32
from nntypes.hal.struct import SharedBase, Struct

if TYPE_CHECKING:
    from nntypes.hal import keywords


class DeviceStatus(NamedCode):
    """Whether a driver can take work. AIDL dropped it."""

    AVAILABLE = 0
    BUSY = 1
    OFFLINE = 2
    UNKNOWN = 3


class DeviceTypeBase(NamedCode):
    """The base of each version's `DeviceType`."""


class DeviceType(DeviceTypeBase):
    """The kind of processor that a driver runs on, from HAL 1.2 on."""

    OTHER = 1
    CPU = 2
    GPU = 3
    ACCELERATOR = 4


class OutputShape(Struct, frozen=True):
    """An output's computed dimensions, and whether the request left enough room for it."""

    dimensions: Dimensions
    is_sufficient: Flag

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOutputShape]) -> None: ...


class TimingBase(SharedBase, frozen=True):
    """How long an execution took, in any version from 1.2 on."""

    if TYPE_CHECKING:

        @property
        def nanoseconds(self) -> tuple[int | None, int | None]: ...


class OperandTypeInformation(Struct, frozen=True):
    """One of an extension's operand types. For a tensor, `byte_size` is that of one element."""

    type: UInt16
    is_tensor: Flag
    byte_size: UInt32


class Extension(Struct, frozen=True):
    """An extension that a driver supports, with the operand types that it defines."""

    name: Text
    operand_types: tuple[OperandTypeInformation, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfExtension[OperandTypeInformation]]
        ) -> None: ...


DriverType = DeviceStatus | DeviceTypeBase | OutputShape | TimingBase | Extension
