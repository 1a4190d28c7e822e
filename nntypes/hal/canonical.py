"""The structs of Android's runtime, which hold all that any version can."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from nntypes.hal import base, request
from nntypes.hal.base import ExtensionNameAndPrefix, ExtraParams, SymmPerChannelQuantParams
from nntypes.hal.capabilities import (
    CapabilitiesWithControlFlow,
    OperandPerformance,
    PerformanceInfo,
)
from nntypes.hal.enums import (
    ArgumentLifetime,
    ErrorStatusBase,
    ExecutionPreference,
    Lifetime,
    OperandType,
    OperationType,
    Priority,
)
from nntypes.hal.fields import Base64, EnumForm, Flag, Float32, LifetimeForm, UInt32
from nntypes.hal.memory import Memory
from nntypes.hal.request import MemoryToken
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

OperandLifeTime = Lifetime


class ErrorStatus(ErrorStatusBase):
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


class DataLocation(base.LocationBase, frozen=True):
    """Where a value's bytes lie: in a pool, in the model's `operandValues`, or in `pointer`."""

    padding: UInt32 = 0
    pointer: Annotated[Base64 | None, Field(repr=False)] = None


class Operand(base.OperandBase, frozen=True):
    """A tensor, a scalar or a subgraph in canonical form."""

    lifetime: Annotated[Lifetime | int, LifetimeForm(Lifetime)]
    location: DataLocation = DataLocation._defaults()
    extra_params: ExtraParams | None = None

    number_of_consumers: ClassVar[None] = None


class Operation(base.OperationBase, frozen=True):
    """One step of a graph in canonical form."""


class Subgraph(base.SubgraphBase, frozen=True):
    """A graph in canonical form."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]


class Model(base.ModelBase, frozen=True):
    """A model in canonical form."""

    hal_version: Literal[HalVersion.CANONICAL] = HalVersion.CANONICAL
    main: Subgraph
    referenced: tuple[Subgraph, ...] = ()
    relax_computation_float32_to_float16: Flag = False
    extension_name_to_prefix: tuple[ExtensionNameAndPrefix, ...] = ()


class RequestArgument(request.ArgumentBase, frozen=True):
    """Where one input or output of an execution lies, and the sizes that its model left open."""

    location: DataLocation = DataLocation._defaults()
    lifetime: Annotated[ArgumentLifetime | int, EnumForm(ArgumentLifetime, "a lifetime")] = (
        ArgumentLifetime.POOL
    )


class Request(request.RequestBase, frozen=True):
    """The inputs and outputs of one execution in canonical form."""

    hal_version: Literal[HalVersion.CANONICAL] = HalVersion.CANONICAL
    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[request.MemoryOrToken[Memory, MemoryToken], ...] = ()


class BufferRole(request.RoleBase, frozen=True):
    """One use of a driver's buffer in canonical form."""

    probability: Float32


class MemoryDesc(request.MemoryDescBase, frozen=True):
    """A description of a buffer for a driver to allocate, in canonical form."""

    hal_version: Literal[HalVersion.CANONICAL] = HalVersion.CANONICAL
    input_roles: tuple[BufferRole, ...] = ()
    output_roles: tuple[BufferRole, ...] = ()


class Capabilities(CapabilitiesWithControlFlow, frozen=True):
    """A driver's performance in canonical form."""
