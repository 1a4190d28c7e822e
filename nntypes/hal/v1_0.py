"""The structs of HAL 1.0 (Android 8.1)."""

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from nntypes.hal import hidl
from nntypes.hal.base import OperationBase
from nntypes.hal.capabilities import CapabilitiesBase, PerformanceInfo
from nntypes.hal.driver_types import DeviceStatus
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.hidl import DataLocation, ErrorStatus, OperandLifeTime, RequestArgument
from nntypes.hal.memory import Memory
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords

__all__ = [
    "Capabilities",
    "DataLocation",
    "DeviceStatus",
    "ErrorStatus",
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


class Operand(hidl.CountedOperand, frozen=True):
    """A tensor or a scalar in HAL 1.0 and 1.1."""

    extra_params: ClassVar[None] = None

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfFirstOperand[DataLocation]]) -> None: ...


class Operation(OperationBase, frozen=True):
    """One step of a graph in HAL 1.0."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperation]) -> None: ...


class Model(hidl.FlatModel, frozen=True):
    """A model in HAL 1.0."""

    hal_version: Literal[HalVersion.V1_0] = HalVersion.V1_0
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]

    relax_computation_float32_to_float16: ClassVar[bool] = False
    extension_name_to_prefix: ClassVar[tuple[()]] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfFlatModel[Operand, Operation, Memory]]
        ) -> None: ...


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.0."""

    hal_version: Literal[HalVersion.V1_0] = HalVersion.V1_0

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRequest[RequestArgument, Memory]]
        ) -> None: ...


class Capabilities(CapabilitiesBase, frozen=True):
    """A driver's performance in HAL 1.0."""

    float32_performance: PerformanceInfo
    quantized8_performance: PerformanceInfo
