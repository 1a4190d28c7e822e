"""What every version's model structs have in common.

Code that takes these bases reads any version unconverted: a field that a version lacks reads as
its default there.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Self, TypeAlias, Unpack

from pydantic import ConfigDict, Field, PrivateAttr, model_validator

from nntypes.errors import Location
from nntypes.hal import catalog
from nntypes.hal.document import Document
from nntypes.hal.fields import (
    Base64,
    Dimensions,
    Float32,
    HoldsBytes,
    Int32,
    OperandCode,
    OperationCode,
    Text,
    UInt16,
    UInt32,
    has,
)
from nntypes.hal.memory import Memory
from nntypes.hal.struct import SharedBase, Struct

if TYPE_CHECKING:
    from nntypes.hal import keywords


class LocationBase(SharedBase, frozen=True):
    """Where a value's bytes lie."""

    pool_index: UInt32 = 0
    offset: UInt32 = 0
    length: UInt32 = 0

    if TYPE_CHECKING:

        @property
        def padding(self) -> int: ...
        @property
        def pointer(self) -> bytes | None: ...


class SymmPerChannelQuantParams(Struct, frozen=True):
    """One scale for each index along one dimension."""

    scales: tuple[Float32, ...]
    channel_dim: UInt32

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfScales]) -> None: ...


class ExtraParams(HoldsBytes, frozen=True):
    """An operand's per-channel scales, or an extension's data: exactly one of the two."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [has("channelQuant"), has("extension")]})

    channel_quant: SymmPerChannelQuantParams | None = None
    extension: Base64 | None = None

    @model_validator(mode="after")
    def _holds_one(self) -> Self:
        if (self.channel_quant is None) == (self.extension is None):
            raise ValueError('expected exactly one of "channelQuant" and "extension"')
        return self


class ExtensionNameAndPrefix(Struct, frozen=True):
    """Which extension a prefix in the model's type codes stands for."""

    name: Text
    prefix: UInt16


class OperandBase(SharedBase, frozen=True):
    """A tensor or a scalar that operations read or write."""

    type: OperandCode
    dimensions: Dimensions = ()
    scale: Float32 = 0.0
    zero_point: Int32 = 0
    lifetime: int
    location: LocationBase = LocationBase._defaults()

    if TYPE_CHECKING:

        @property
        def number_of_consumers(self) -> int | None: ...
        @property
        def extra_params(self) -> ExtraParams | None: ...

    @property
    def channel_quant(self) -> SymmPerChannelQuantParams | None:
        """The per-channel scales, if the operand has them."""
        return self.extra_params.channel_quant if self.extra_params else None

    @property
    def byte_size(self) -> int | None:
        """The bytes that the value takes, or None if a size is unknown or the type is opaque."""
        return catalog.byte_size(self.type, self.dimensions)


class OperationBase(SharedBase, frozen=True):
    """One step of a graph, with the indexes of the operands that it reads and writes."""

    type: OperationCode
    inputs: tuple[UInt32, ...]
    outputs: tuple[UInt32, ...]


class SubgraphBase(SharedBase, frozen=True):
    """Operands, and the operations between them in the order in which they run."""

    operands: tuple[OperandBase, ...]
    operations: tuple[OperationBase, ...]
    input_indexes: tuple[UInt32, ...]
    output_indexes: tuple[UInt32, ...]

    _operand_names: Sequence[str | None] = PrivateAttr(default=())

    @property
    def operand_names(self) -> Sequence[str | None]:
        """Each operand's name in the file that it was imported from; empty for other graphs.

        Names are for messages. The HAL has no field for them, so they are not compared or written.
        """
        return self._operand_names

    @property
    def input_names(self) -> list[str | None]:
        """Those of `operand_names` that are the inputs', in order, with None for a missing one."""
        return list(map(self.operand_name, self.input_indexes))

    def operand_name(self, index: int) -> str | None:
        """One of `operand_names`, or None."""
        names = self._operand_names
        return names[index] if 0 <= index < len(names) else None


class ModelBase(Document, HoldsBytes, frozen=True):
    """A model of any version. Before 1.3 a model has one graph, and is its own `main`."""

    operand_values: Annotated[Base64, Field(repr=False)] = b""
    pools: tuple[Memory, ...] = ()

    if TYPE_CHECKING:

        @property
        def main(self) -> SubgraphBase: ...
        @property
        def referenced(self) -> Sequence[SubgraphBase]: ...
        @property
        def relax_computation_float32_to_float16(self) -> bool: ...
        @property
        def extension_name_to_prefix(self) -> Sequence[ExtensionNameAndPrefix]: ...

    def subgraphs(self) -> Iterator[tuple[Location, SubgraphBase]]:
        """The main graph and then the referenced ones, each with its location in the document."""
        yield (() if isinstance(self, SubgraphBase) else ("main",)), self.main
        for index, subgraph in enumerate(self.referenced):
            yield ("referenced", index), subgraph


AnyModel: TypeAlias = Annotated[
    ModelBase, Field(description="An NNAPI model of any version, told apart by halVersion.")
]
"""The type for a Pydantic field that holds any version's Model, and gives the same one back."""


def count_consumers(operations: Sequence[OperationBase], operand_count: int) -> list[int]:
    """How many times each operand is read. An index that is out of range counts for none."""
    counts = [0] * operand_count
    for operation in operations:
        for index in operation.inputs:
            if 0 <= index < operand_count:
                counts[index] += 1
    return counts
