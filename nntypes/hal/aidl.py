"""The structs of the four AIDL versions (Android 12 on), whose integers are all signed."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, Unpack

from nntypes.hal import base, capabilities, driver_types, enums, memory, request
from nntypes.hal.base import ExtensionNameAndPrefix as ExtensionNameAndPrefix
from nntypes.hal.capabilities import OperandPerformance as OperandPerformance
from nntypes.hal.capabilities import PerformanceInfo as PerformanceInfo
from nntypes.hal.document import export_classes
from nntypes.hal.driver_types import DeviceType as DeviceType
from nntypes.hal.enums import ExecutionPreference as ExecutionPreference
from nntypes.hal.enums import OperandType as OperandType
from nntypes.hal.enums import OperationType as OperationType
from nntypes.hal.enums import Priority as Priority
from nntypes.hal.fields import Flag, Float32, Int32, Int64, LifetimeForm, SignedDimensions
from nntypes.hal.v1_3 import ErrorStatus as ErrorStatus
from nntypes.hal.versions import HalVersion

if TYPE_CHECKING:
    from nntypes.hal import keywords


AidlVersion = Literal[HalVersion.AIDL_1, HalVersion.AIDL_2, HalVersion.AIDL_3, HalVersion.AIDL_4]


class OperandLifeTime(enums.NamedCode):
    """Where an operand's value comes from, in AIDL."""

    TEMPORARY_VARIABLE = 0
    SUBGRAPH_INPUT = 1
    SUBGRAPH_OUTPUT = 2
    CONSTANT_COPY = 3
    CONSTANT_POOL = 4
    NO_VALUE = 5
    SUBGRAPH = 6


class DataLocation(base.LocationBase, frozen=True):
    """Where a value's bytes lie: in a pool, or in the model's `operandValues`."""

    pool_index: Int32 = 0
    offset: Int64 = 0
    length: Int64 = 0
    padding: Int64 = 0

    pointer: ClassVar[None] = None


class SymmPerChannelQuantParams(base.SymmPerChannelQuantParams, frozen=True):
    """One scale for each index along one dimension."""

    channel_dim: Int32

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfScales]) -> None: ...


class ExtraParams(base.ExtraParams, frozen=True):
    """An operand's per-channel scales, or an extension's data: exactly one of the two."""

    channel_quant: SymmPerChannelQuantParams | None = None


class Memory(memory.Memory, frozen=True):
    """A pool of shared memory. Without contents, its model can be checked but not run."""

    size: Int64

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfMemory]) -> None: ...


class MemoryToken(request.MemoryToken, frozen=True):
    """A buffer that the driver allocated, in place of a pool."""

    token: Int32


class Operand(base.OperandBase, frozen=True):
    """A tensor, a scalar or a subgraph in AIDL."""

    dimensions: SignedDimensions = ()
    lifetime: Annotated[OperandLifeTime | int, LifetimeForm(OperandLifeTime)]
    location: DataLocation = DataLocation._defaults()
    extra_params: ExtraParams | None = None

    number_of_consumers: ClassVar[None] = None

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfOperand[DataLocation, ExtraParams]]
        ) -> None: ...


class Operation(base.OperationBase, frozen=True):
    """One step of a graph in AIDL."""

    inputs: tuple[Int32, ...]
    outputs: tuple[Int32, ...]

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperation]) -> None: ...


class Subgraph(base.SubgraphBase, frozen=True):
    """A graph in AIDL."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    input_indexes: tuple[Int32, ...]
    output_indexes: tuple[Int32, ...]

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfSubgraph[Operand, Operation]]) -> None: ...


class Model(base.ModelBase, frozen=True):
    """A model in one of the AIDL versions, which differ only in their operations."""

    hal_version: AidlVersion = HalVersion.AIDL_4
    pools: tuple[Memory, ...] = ()
    main: Subgraph
    referenced: tuple[Subgraph, ...] = ()
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfModel[Subgraph, Memory]]) -> None: ...


class RequestArgument(request.FlaggedArgument, frozen=True):
    """Where one input or output of an execution lies, with the sizes of a dynamic shape."""

    location: DataLocation = DataLocation._defaults()
    dimensions: SignedDimensions = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfFlaggedArgument[DataLocation]]) -> None: ...


class Request(request.RequestBase, frozen=True):
    """The inputs and outputs of one execution in AIDL."""

    hal_version: AidlVersion = HalVersion.AIDL_4
    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[request.MemoryOrToken[Memory, MemoryToken], ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfRequest[RequestArgument, Memory | MemoryToken]]
        ) -> None: ...


class BufferRole(request.RoleBase, frozen=True):
    """One use of a driver's buffer in AIDL."""

    model_index: Int32
    io_index: Int32
    probability: Float32


class MemoryDesc(request.MemoryDescBase, frozen=True):
    """A description of a buffer for an AIDL driver to allocate."""

    hal_version: AidlVersion = HalVersion.AIDL_4
    dimensions: SignedDimensions = ()
    input_roles: tuple[BufferRole, ...] = ()
    output_roles: tuple[BufferRole, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfMemoryDesc[BufferRole]]) -> None: ...


class Capabilities(capabilities.CapabilitiesWithControlFlow, frozen=True):
    """A driver's performance in AIDL."""

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfCapabilities]) -> None: ...


class OutputShape(driver_types.OutputShape, frozen=True):
    """An output's computed dimensions, and whether the request left enough room for it."""

    dimensions: SignedDimensions

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOutputShape]) -> None: ...


class OperandTypeInformation(driver_types.OperandTypeInformation, frozen=True):
    """One of an extension's operand types. For a tensor, `byte_size` is that of one element."""

    byte_size: Int32


class Extension(driver_types.Extension, frozen=True):
    """An extension that a driver supports, with the operand types that it defines."""

    operand_types: tuple[OperandTypeInformation, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self, **fields: Unpack[keywords.OfExtension[OperandTypeInformation]]
        ) -> None: ...


class Timing(driver_types.TimingBase, frozen=True):
    """How long an execution took, in nanoseconds. A time that was not measured is -1."""

    time_on_device_ns: Int64 = -1
    time_in_driver_ns: Int64 = -1

    @property
    def nanoseconds(self) -> tuple[int | None, int | None]:
        """The times on the device and in the driver, with None for one that was not measured."""
        on_device, in_driver = (None if time == -1 else time for _, time in self)
        return on_device, in_driver

    @classmethod
    def from_nanoseconds(cls, on_device: int | None, in_driver: int | None) -> Self:
        """The inverse of `nanoseconds`."""
        on_device, in_driver = (-1 if time is None else time for time in (on_device, in_driver))
        return cls(time_on_device_ns=on_device, time_in_driver_ns=in_driver)


export_classes(globals())
