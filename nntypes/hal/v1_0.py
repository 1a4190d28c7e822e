"""The structs of HAL 1.0 (Android 8.1)."""

from typing import ClassVar, Literal

from nntypes.hal import hidl
from nntypes.hal.base import OperationBase
from nntypes.hal.capabilities import CapabilitiesBase, PerformanceInfo
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.hidl import DataLocation, ErrorStatus, OperandLifeTime, RequestArgument
from nntypes.hal.memory import Memory
from nntypes.hal.versions import HalVersion

__all__ = [
    "Capabilities",
    "DataLocation",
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


class Operation(OperationBase, frozen=True):
    """One step of a graph in HAL 1.0."""


class Model(hidl.FlatModel, frozen=True):
    """A model in HAL 1.0."""

    hal_version: Literal[HalVersion.V1_0] = HalVersion.V1_0
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]

    relax_computation_float32_to_float16: ClassVar[bool] = False
    extension_name_to_prefix: ClassVar[tuple[()]] = ()


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.0."""

    hal_version: Literal[HalVersion.V1_0] = HalVersion.V1_0


class Capabilities(CapabilitiesBase, frozen=True):
    """A driver's performance in HAL 1.0."""

    float32_performance: PerformanceInfo
    quantized8_performance: PerformanceInfo
