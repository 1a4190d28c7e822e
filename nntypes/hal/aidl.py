"""The structs of the four AIDL versions (Android 12 on), whose integers are all signed."""

from typing import Annotated, ClassVar, Literal

from nntypes.hal import base, memory, request
from nntypes.hal.base import ExtensionNameAndPrefix
from nntypes.hal.capabilities import (
    CapabilitiesWithControlFlow,
    OperandPerformance,
    PerformanceInfo,
)
from nntypes.hal.enums import ExecutionPreference, NamedCode, OperandType, OperationType, Priority
from nntypes.hal.fields import Flag, Float32, Int32, Int64, LifetimeForm, SignedDimensions
from nntypes.hal.v1_3 import ErrorStatus
from nntypes.hal.versions import HalVersion

__all__ = [
    "BufferRole",
    "Capabilities",
    "DataLocation",
    "ErrorStatus",
    "ExecutionPreference",
    "ExtensionNameAndPrefix",
    "ExtraParams",
    "Memory",
    "MemoryDesc",
    "MemoryToken",
    "Model",
    "Operand",
    "OperandLifeTime",
    "OperandPerformance",
    "OperandType",
    "Operation",
    "OperationType",
    "PerformanceInfo",
    "Priority",
    "Request",
    "RequestArgument",
    "Subgraph",
    "SymmPerChannelQuantParams",
]

AidlVersion = Literal[HalVersion.AIDL_1, HalVersion.AIDL_2, HalVersion.AIDL_3, HalVersion.AIDL_4]


class OperandLifeTime(NamedCode):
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


class ExtraParams(base.ExtraParams, frozen=True):
    """An operand's per-channel scales, or an extension's data: exactly one of the two."""

    channel_quant: SymmPerChannelQuantParams | None = None


class Memory(memory.Memory, frozen=True):
    """A pool of shared memory. Without contents, its model can be checked but not run."""

    size: Int64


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


class Operation(base.OperationBase, frozen=True):
    """One step of a graph in AIDL."""

    inputs: tuple[Int32, ...]
    outputs: tuple[Int32, ...]


class Subgraph(base.SubgraphBase, frozen=True):
    """A graph in AIDL."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    input_indexes: tuple[Int32, ...]
    output_indexes: tuple[Int32, ...]


class Model(base.ModelBase, frozen=True):
    """A model in one of the AIDL versions, which differ only in their operations."""

    hal_version: AidlVersion = HalVersion.AIDL_4
    pools: tuple[Memory, ...] = ()
    main: Subgraph
    referenced: tuple[Subgraph, ...] = ()
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()


class RequestArgument(request.FlaggedArgument, frozen=True):
    """Where one input or output of an execution lies, and the sizes that its model left open."""

    location: DataLocation = DataLocation._defaults()
    dimensions: SignedDimensions = ()


class Request(request.RequestBase, frozen=True):
    """The inputs and outputs of one execution in AIDL."""

    hal_version: AidlVersion = HalVersion.AIDL_4
    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[request.MemoryOrToken[Memory, MemoryToken], ...] = ()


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


class Capabilities(CapabilitiesWithControlFlow, frozen=True):
    """A driver's performance in AIDL."""
