"""The structs of HAL 1.1 (Android 9), which adds the relax flag and keeps 1.0's operand."""

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from nntypes.hal import base, capabilities, hidl
from nntypes.hal.capabilities import PerformanceInfo as PerformanceInfo
from nntypes.hal.document import export_classes
from nntypes.hal.driver_types import DeviceStatus as DeviceStatus
from nntypes.hal.enums import ExecutionPreference as ExecutionPreference
from nntypes.hal.enums import OperandType as OperandType
from nntypes.hal.enums import OperationType as OperationType
from nntypes.hal.fields import Flag
from nntypes.hal.hidl import DataLocation as DataLocation
from nntypes.hal.hidl import ErrorStatus as ErrorStatus
from nntypes.hal.hidl import OperandLifeTime as OperandLifeTime
from nntypes.hal.hidl import RequestArgument as RequestArgument
from nntypes.hal.memory import Memory as Memory
from nntypes.hal.v1_0 import Operand as Operand
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords


class Operation(base.OperationBase, frozen=True):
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

        def __init__(self, **fields: Unpack[keywords.OfV1_1Model]) -> None: ...


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.1."""

    hal_version: Literal[HalVersion.V1_1] = HalVersion.V1_1

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfPooledRequest]) -> None: ...


class Capabilities(capabilities.CapabilitiesBase, frozen=True):
    """A driver's performance in HAL 1.1."""

    float32_performance: PerformanceInfo
    quantized8_performance: PerformanceInfo
    relaxed_float32_to_float16_performance: PerformanceInfo


export_classes(globals())
