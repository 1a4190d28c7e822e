"""The structs of HAL 1.2 (Android 10), which adds per-channel scales and extensions."""

from typing import Literal

from nntypes.hal import hidl
from nntypes.hal.base import (
    ExtensionNameAndPrefix,
    ExtraParams,
    OperationBase,
    SymmPerChannelQuantParams,
)
from nntypes.hal.capabilities import CapabilitiesByType, OperandPerformance, PerformanceInfo
from nntypes.hal.enums import ExecutionPreference, OperandType, OperationType
from nntypes.hal.fields import Flag
from nntypes.hal.hidl import DataLocation, ErrorStatus, OperandLifeTime, RequestArgument
from nntypes.hal.memory import Memory
from nntypes.hal.versions import HalVersion

__all__ = [
    "Capabilities",
    "DataLocation",
    "ErrorStatus",
    "ExecutionPreference",
    "ExtensionNameAndPrefix",
    "ExtraParams",
    "Memory",
    "Model",
    "Operand",
    "OperandLifeTime",
    "OperandPerformance",
    "OperandType",
    "Operation",
    "OperationType",
    "PerformanceInfo",
    "Request",
    "RequestArgument",
    "SymmPerChannelQuantParams",
]


class Operand(hidl.CountedOperand, frozen=True):
    """A tensor or a scalar in HAL 1.2."""

    extra_params: ExtraParams | None = None


class Operation(OperationBase, frozen=True):
    """One step of a graph in HAL 1.2."""


class Model(hidl.FlatModel, frozen=True):
    """A model in HAL 1.2."""

    hal_version: Literal[HalVersion.V1_2] = HalVersion.V1_2
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.2."""

    hal_version: Literal[HalVersion.V1_2] = HalVersion.V1_2


class Capabilities(CapabilitiesByType, frozen=True):
    """A driver's performance in HAL 1.2."""
