"""The structs of HAL 1.2 (Android 10), which adds per-channel scales and extensions."""

from typing import TYPE_CHECKING, Literal, Unpack

from nntypes.hal import base, capabilities, hidl
from nntypes.hal.base import ExtensionNameAndPrefix as ExtensionNameAndPrefix
from nntypes.hal.base import ExtraParams as ExtraParams
from nntypes.hal.base import SymmPerChannelQuantParams as SymmPerChannelQuantParams
from nntypes.hal.capabilities import OperandPerformance as OperandPerformance
from nntypes.hal.capabilities import PerformanceInfo as PerformanceInfo
from nntypes.hal.document import export_classes
from nntypes.hal.driver_types import DeviceStatus as DeviceStatus
from nntypes.hal.driver_types import DeviceType as DeviceType
from nntypes.hal.driver_types import Extension as Extension
from nntypes.hal.driver_types import OperandTypeInformation as OperandTypeInformation
from nntypes.hal.driver_types import OutputShape as OutputShape
from nntypes.hal.enums import ExecutionPreference as ExecutionPreference
from nntypes.hal.enums import OperandType as OperandType
from nntypes.hal.enums import OperationType as OperationType
from nntypes.hal.fields import Flag
from nntypes.hal.hidl import DataLocation as DataLocation
from nntypes.hal.hidl import ErrorStatus as ErrorStatus
from nntypes.hal.hidl import OperandLifeTime as OperandLifeTime
from nntypes.hal.hidl import RequestArgument as RequestArgument
from nntypes.hal.hidl import Timing as Timing
from nntypes.hal.memory import Memory as Memory
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords


class Operand(hidl.CountedOperand, frozen=True):
    """A tensor or a scalar in HAL 1.2."""

    extra_params: ExtraParams | None = None

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCountedOperand]) -> None: ...


class Operation(base.OperationBase, frozen=True):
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

        def __init__(self, **fields: Unpack[keywords.OfV1_2Model]) -> None: ...


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.2."""

    hal_version: Literal[HalVersion.V1_2] = HalVersion.V1_2

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfPooledRequest]) -> None: ...


class Capabilities(capabilities.CapabilitiesByType, frozen=True):
    """A driver's performance in HAL 1.2."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCapabilitiesByType]) -> None: ...


export_classes(globals())
