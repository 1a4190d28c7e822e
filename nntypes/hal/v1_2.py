"""The structs of HAL 1.2 (Android 10), which adds per-channel scales and extensions."""

from typing import TYPE_CHECKING, Literal, Unpack

from nntypes.hal import hidl
from nntypes.hal.base import (
    ExtensionNameAndPrefix,
    ExtraParams,
    OperationBase,
    SymmPerChannelQuantParams,
)
from nntypes.hal.capabilities import CapabilitiesByType, OperandPerformance, PerformanceInfo
from nntypes.hal.driver_types import (
    DeviceStatus,
    DeviceType,
    Extension,
    OperandTypeInformation,
    OutputShape,
)
from nntypes.hal.enums import ExecutionPreference, OperandType, OperationType
from nntypes.hal.fields import Flag
from nntypes.hal.hidl import DataLocation, ErrorStatus, OperandLifeTime, RequestArgument, Timing
from nntypes.hal.memory import Memory
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords

__all__ = [
    "Capabilities",
    "DataLocation",
    "DeviceStatus",
    "DeviceType",
    "ErrorStatus",
    "ExecutionPreference",
    "Extension",
    "ExtensionNameAndPrefix",
    "ExtraParams",
    "Memory",
    "Model",
    "Operand",
    "OperandLifeTime",
    "OperandPerformance",
    "OperandType",
    "OperandTypeInformation",
    "Operation",
    "OperationType",
    "OutputShape",
    "PerformanceInfo",
    "Request",
    "RequestArgument",
    "SymmPerChannelQuantParams",
    "Timing",
]


class Operand(hidl.CountedOperand, frozen=True):
    """A tensor or a scalar in HAL 1.2."""

    extra_params: ExtraParams | None = None

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfCountedOperand[DataLocation, ExtraParams]]
        ) -> None: ...


class Operation(OperationBase, frozen=True):
    """One step of a graph in HAL 1.2."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperation]) -> None: ...


class Model(hidl.FlatModel, frozen=True):
    """A model in HAL 1.2."""

    hal_version: Literal[HalVersion.V1_2] = HalVersion.V1_2
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfExtensibleFlatModel[Operand, Operation, Memory]]
        ) -> None: ...


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.2."""

    hal_version: Literal[HalVersion.V1_2] = HalVersion.V1_2

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRequest[RequestArgument, Memory]]
        ) -> None: ...


class Capabilities(CapabilitiesByType, frozen=True):
    """A driver's performance in HAL 1.2."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCapabilitiesByType]) -> None: ...
