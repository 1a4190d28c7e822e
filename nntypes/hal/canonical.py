"""The structs of Android's runtime, which hold all that any version can."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, Unpack

from pydantic import Field

from nntypes.hal import base, capabilities, driver_types, enums, fields, request
from nntypes.hal.base import ExtensionNameAndPrefix as ExtensionNameAndPrefix
from nntypes.hal.base import ExtraParams as ExtraParams
from nntypes.hal.base import SymmPerChannelQuantParams as SymmPerChannelQuantParams
from nntypes.hal.capabilities import OperandPerformance as OperandPerformance
from nntypes.hal.capabilities import PerformanceInfo as PerformanceInfo
from nntypes.hal.document import export_classes
from nntypes.hal.driver_types import DeviceStatus as DeviceStatus
from nntypes.hal.driver_types import Extension as Extension
from nntypes.hal.driver_types import OperandTypeInformation as OperandTypeInformation
from nntypes.hal.driver_types import OutputShape as OutputShape
from nntypes.hal.enums import ExecutionPreference as ExecutionPreference
from nntypes.hal.enums import OperandType as OperandType
from nntypes.hal.enums import OperationType as OperationType
from nntypes.hal.enums import Priority as Priority
from nntypes.hal.fields import Base64, EnumForm, Flag, Float32, LifetimeForm, UInt32, UInt64
from nntypes.hal.memory import Memory as Memory
from nntypes.hal.request import MemoryToken as MemoryToken
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords


OperandLifeTime = enums.Lifetime
_ARGUMENT_FORM = EnumForm(enums.ArgumentLifetime, "a lifetime")


class ErrorStatus(enums.ErrorStatusBase):
    """A driver call's result, as the runtime sees it."""

    NONE = 0
    DEVICE_UNAVAILABLE = 1
    GENERAL_FAILURE = 2
    OUTPUT_INSUFFICIENT_SIZE = 3
    INVALID_ARGUMENT = 4
    MISSED_DEADLINE_TRANSIENT = 5
    MISSED_DEADLINE_PERSISTENT = 6
    RESOURCE_EXHAUSTED_TRANSIENT = 7
    RESOURCE_EXHAUSTED_PERSISTENT = 8
    DEAD_OBJECT = 10000


class DataLocation(base.LocationBase, fields.HoldsBytes, frozen=True):
    """Where a value's bytes lie: in a pool, in the model's `operandValues`, or in `pointer`."""

    padding: UInt32 = 0
    pointer: Annotated[Base64 | None, Field(repr=False)] = None


class Operand(base.OperandBase, frozen=True):
    """A tensor, a scalar or a subgraph in canonical form."""

    lifetime: Annotated[OperandLifeTime | int, LifetimeForm(OperandLifeTime)]
    location: DataLocation = DataLocation._defaults()
    extra_params: ExtraParams | None = None

    number_of_consumers: ClassVar[None] = None

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfOperand[DataLocation, ExtraParams]]
        ) -> None: ...


class Operation(base.OperationBase, frozen=True):
    """One step of a graph in canonical form."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperation]) -> None: ...


class Subgraph(base.SubgraphBase, frozen=True):
    """A graph in canonical form."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfSubgraph[Operand, Operation]]) -> None: ...


class Model(base.ModelBase, frozen=True):
    """A model in canonical form."""

    hal_version: Literal[HalVersion.CANONICAL] = HalVersion.CANONICAL
    main: Subgraph
    referenced: tuple[Subgraph, ...] = ()
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfModel[Subgraph, Memory]]) -> None: ...


class RequestArgument(request.ArgumentBase, frozen=True):
    """Where one input or output of an execution lies, with the sizes of a dynamic shape."""

    location: DataLocation = DataLocation._defaults()
    lifetime: Annotated[enums.ArgumentLifetime | int, _ARGUMENT_FORM] = enums.ArgumentLifetime.POOL

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfArgument[DataLocation]]) -> None: ...


class Request(request.RequestBase, frozen=True):
    """The inputs and outputs of one execution in canonical form."""

    hal_version: Literal[HalVersion.CANONICAL] = HalVersion.CANONICAL
    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[request.MemoryOrToken[Memory, MemoryToken], ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRequest[RequestArgument, Memory | MemoryToken]]
        ) -> None: ...


class BufferRole(request.RoleBase, frozen=True):
    """One use of a driver's buffer in canonical form."""

    probability: Float32


class MemoryDesc(request.MemoryDescBase, frozen=True):
    """A description of a buffer for a driver to allocate, in canonical form."""

    hal_version: Literal[HalVersion.CANONICAL] = HalVersion.CANONICAL
    input_roles: tuple[BufferRole, ...] = ()
    output_roles: tuple[BufferRole, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfMemoryDesc[BufferRole]]) -> None: ...


class Capabilities(capabilities.CapabilitiesWithControlFlow, frozen=True):
    """A driver's performance in canonical form."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCapabilities]) -> None: ...


class DeviceType(driver_types.DeviceTypeBase):
    """The kind of processor that a driver runs on. It is UNKNOWN for a driver before HAL 1.2."""

    UNKNOWN = 0
    OTHER = 1
    CPU = 2
    GPU = 3
    ACCELERATOR = 4


class Timing(driver_types.TimingBase, frozen=True):
    """How long an execution took, in nanoseconds. A time that was not measured is None."""

    time_on_device: UInt64 | None = None
    time_in_driver: UInt64 | None = None

    @property
    def nanoseconds(self) -> tuple[int | None, int | None]:
        """The times on the device and in the driver, with None for one that was not measured."""
        return self.time_on_device, self.time_in_driver

    @classmethod
    def from_nanoseconds(cls, on_device: int | None, in_driver: int | None) -> Self:
        """The inverse of `nanoseconds`."""
        return cls(time_on_device=on_device, time_in_driver=in_driver)


export_classes(globals())
