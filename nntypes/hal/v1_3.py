"""The structs of HAL 1.3 (Android 11), which adds subgraphs and driver-managed buffers."""

from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from nntypes.hal import base, capabilities, enums, hidl, request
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
from nntypes.hal.enums import Priority as Priority
from nntypes.hal.fields import Flag, Float32, LifetimeForm
from nntypes.hal.hidl import DataLocation as DataLocation
from nntypes.hal.hidl import RequestArgument as RequestArgument
from nntypes.hal.hidl import Timing as Timing
from nntypes.hal.memory import Memory as Memory
from nntypes.hal.request import MemoryToken as MemoryToken
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords


class OperandLifeTime(enums.NamedCode):
    """Where an operand's value comes from, in HAL 1.3."""

    TEMPORARY_VARIABLE = 0
    SUBGRAPH_INPUT = 1
    SUBGRAPH_OUTPUT = 2
    CONSTANT_COPY = 3
    CONSTANT_REFERENCE = 4
    NO_VALUE = 5
    SUBGRAPH = 6


class ErrorStatus(enums.ErrorStatusBase):
    """A driver call's result, in HAL 1.3 and AIDL."""

    NONE = 0
    DEVICE_UNAVAILABLE = 1
    GENERAL_FAILURE = 2
    OUTPUT_INSUFFICIENT_SIZE = 3
    INVALID_ARGUMENT = 4
    MISSED_DEADLINE_TRANSIENT = 5
    MISSED_DEADLINE_PERSISTENT = 6
    RESOURCE_EXHAUSTED_TRANSIENT = 7
    RESOURCE_EXHAUSTED_PERSISTENT = 8


class Operand(hidl.CountedOperand, frozen=True):
    """A tensor, a scalar or a subgraph in HAL 1.3."""

    lifetime: Annotated[OperandLifeTime | int, LifetimeForm(OperandLifeTime)]
    extra_params: ExtraParams | None = None

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCountedOperand]) -> None: ...


class Operation(base.OperationBase, frozen=True):
    """One step of a graph in HAL 1.3."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperation]) -> None: ...


class Subgraph(hidl.CountedSubgraph, frozen=True):
    """A graph in HAL 1.3."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfSubgraph[Operand, Operation]]) -> None: ...


class Model(base.ModelBase, frozen=True):
    """A model in HAL 1.3."""

    hal_version: Literal[HalVersion.V1_3] = HalVersion.V1_3
    main: Subgraph
    referenced: tuple[Subgraph, ...] = ()
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfModel[Subgraph, Memory]]) -> None: ...


class Request(request.RequestBase, frozen=True):
    """The inputs and outputs of one execution in HAL 1.3."""

    hal_version: Literal[HalVersion.V1_3] = HalVersion.V1_3
    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[request.MemoryOrToken[Memory, MemoryToken], ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRequest[RequestArgument, Memory | MemoryToken]]
        ) -> None: ...


class BufferRole(request.RoleBase, frozen=True):
    """One use of a driver's buffer in HAL 1.3."""

    frequency: Float32

    @property
    def probability(self) -> float:
        """`frequency`, by its later name."""
        return self.frequency


class MemoryDesc(request.MemoryDescBase, frozen=True):
    """A description of a buffer for a HAL 1.3 driver to allocate."""

    hal_version: Literal[HalVersion.V1_3] = HalVersion.V1_3
    input_roles: tuple[BufferRole, ...] = ()
    output_roles: tuple[BufferRole, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfMemoryDesc[BufferRole]]) -> None: ...


class Capabilities(capabilities.CapabilitiesWithControlFlow, frozen=True):
    """A driver's performance in HAL 1.3."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCapabilities]) -> None: ...


export_classes(globals())
