"""The structs of HAL 1.1 (Android 9), which adds the relax flag and keeps 1.0's operand."""

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from nntypes.hal import hidl
from nntypes.hal.base import OperationBase
from nntypes.hal.capabilities import CapabilitiesBase, PerformanceInfo
from nntypes.hal.driver_types import DeviceStatus
from nntypes.hal.enums import ExecutionPreference, OperandType, OperationType
from nntypes.hal.fields import Flag
from nntypes.hal.hidl import DataLocation, ErrorStatus, OperandLifeTime, RequestArgument
from nntypes.hal.memory import Memory
from nntypes.hal.v1_0 import Operand
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords

__all__ = [
    "Capabilities",
    "DataLocation",
    "DeviceStatus",
    "ErrorStatus",
    "ExecutionPreference",
    "Memory",
    "Model",
    "Operand",
    "OperandLifeTime",
    "OperandType",
    "Operation",
    "OperationType",
    "PerformanceInfo",
    "Request",
    "RequestArgument",
]


class Operation(OperationBase, frozen=True):
    """One step of a graph in HAL 1.1."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperation]) -> None: ...


class Model(hidl.FlatModel, frozen=True):
    """A model in HAL 1.1."""

    hal_version: Literal[HalVersion.V1_1] = HalVersion.V1_1
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    relax_computation_float32_to_float16: Flag = False

    extension_name_to_prefix: ClassVar[tuple[()]] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRelaxableFlatModel[Operand, Operation, Memory]]
        ) -> None: ...


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.1."""

    hal_version: Literal[HalVersion.V1_1] = HalVersion.V1_1

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRequest[RequestArgument, Memory]]
        ) -> None: ...


class Capabilities(CapabilitiesBase, frozen=True):
    """A driver's performance in HAL 1.1."""

    float32_performance: PerformanceInfo
    quantized8_performance: PerformanceInfo
    relaxed_float32_to_float16_performance: PerformanceInfo
