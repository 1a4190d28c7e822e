"""The structs of HAL 1.0 (Android 8.1)."""

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from nntypes.hal import base, capabilities, hidl
from nntypes.hal.capabilities import PerformanceInfo as PerformanceInfo
from nntypes.hal.document import export_classes
from nntypes.hal.driver_types import DeviceStatus as DeviceStatus
from nntypes.hal.enums import OperandType as OperandType
from nntypes.hal.enums import OperationType as OperationType
from nntypes.hal.hidl import DataLocation as DataLocation
from nntypes.hal.hidl import ErrorStatus as ErrorStatus
from nntypes.hal.hidl import OperandLifeTime as OperandLifeTime
from nntypes.hal.hidl import RequestArgument as RequestArgument
from nntypes.hal.memory import Memory as Memory
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords


class Operand(hidl.CountedOperand, frozen=True):
    """A tensor or a scalar in HAL 1.0 and 1.1."""

    extra_params: ClassVar[None] = None

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfFirstOperand]) -> None: ...


class Operation(base.OperationBase, frozen=True):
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

        def __init__(self, **fields: Unpack[keywords.OfV1_0Model]) -> None: ...


class Request(hidl.PooledRequest, frozen=True):
    """The inputs and outputs of one execution in HAL 1.0."""

    hal_version: Literal[HalVersion.V1_0] = HalVersion.V1_0

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfPooledRequest]) -> None: ...


class Capabilities(capabilities.CapabilitiesBase, frozen=True):
    """A driver's performance in HAL 1.0."""

    float32_performance: PerformanceInfo
    quantized8_performance: PerformanceInfo


export_classes(globals())
