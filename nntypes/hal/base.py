"""What every version's model structs have in common.

Code that takes these bases reads any version unconverted: a field that a version lacks reads as
its default there.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Self, TypeAlias, Unpack, cast

from pydantic import ConfigDict, Field, GetJsonSchemaHandler, ValidationError, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, InitErrorDetails

from nntypes._plumbing.arguments import expect
from nntypes.errors import Location
from nntypes.hal import catalog, structs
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
from nntypes.hal.layout import Layout, describe_readable, graphs_in
from nntypes.hal.memory import Memory
from nntypes.hal.rows import read_in_place
from nntypes.hal.struct import SharedBase, Struct
from nntypes.hal.versions import HalVersion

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

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler, /
    ) -> JsonSchemaValue:
        schema = handler(core_schema)
        if handler.mode == "validation":
            describe_readable(handler.resolve_ref_schema(schema))
        return schema

    @property
    def name(self) -> str | None:
        """What a document or an imported file calls the operand. Copies and conversions keep it.

        The HAL has no field for it, so it is not compared, and only readable JSON has it.
        """
        return cast("str | None", self._note("name"))

    def named(self, name: str | None) -> Self:
        """A copy with another name, or with none."""
        renamed = self._completed()
        renamed._set_notes(name=None if name is None else expect(name, str, "a name"))
        return renamed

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

    @property
    def operand_names(self) -> Sequence[str | None]:
        """Each operand's `name`, or nothing if no operand has one."""
        names = tuple(operand.name for operand in self.operands)
        return names if any(names) else ()

    @property
    def input_names(self) -> list[str | None]:
        """Those of `operand_names` that are the inputs', in order, with None for a missing one."""
        return list(map(self.operand_name, self.input_indexes))

    def operand_name(self, index: int) -> str | None:
        """An operand's `name`, or None if there is no such operand."""
        return self.operands[index].name if 0 <= index < len(self.operands) else None

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        # Up to 0.2.0, a pickle has the names in its graphs.
        if names := cast("Sequence[str | None]", self._note("_operand_names")):
            named = map(OperandBase.named, self.operands, names)
            self.__dict__["operands"] = (*named, *self.operands[len(names) :])
        self._set_notes()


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

    @classmethod
    def _from_object(cls, fields: dict[str, object], context: object) -> Self:
        is_flat = issubclass(cls, SubgraphBase)
        layout = Layout(fields, is_flat=is_flat)
        classes = structs(HalVersion(cast("str", fields["halVersion"])))
        for _, _, graph in graphs_in(fields, is_flat=is_flat):
            for key, row_class in ("operands", classes.Operand), ("operations", classes.Operation):
                if isinstance(rows := graph.get(key), list):
                    # A copy, as the caller's list stays whole, and ours frees each batch's dicts.
                    graph[key] = rows = rows.copy()
                    read_in_place(row_class, rows)
        try:
            model = super()._from_object(fields, context)
        except ValidationError as error:
            if not layout.faults:
                raise
            layout.faults += cast("list[InitErrorDetails]", error.errors())
        if layout.faults:
            raise ValidationError.from_exception_data(cls.__name__, layout.faults)
        graphs = [model.main, *model.referenced]
        for (number, index), name in layout.names.items():
            graphs[number].operands[index]._set_notes(name=name)
        return model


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
