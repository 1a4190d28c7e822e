"""Rebuilding structs as another version's classes, with no check of their legality.

The shared bases read any version in canonical's terms, so canonical is the hub without being
built: a version's only edge is the one here, which writes the fields that its classes have.
"""

from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import cast

from pydantic import ValidationError

from nntypes.errors import Diagnostic, Location
from nntypes.hal import structs
from nntypes.hal.base import (
    ExtraParams,
    LocationBase,
    ModelBase,
    OperandBase,
    OperationBase,
    SubgraphBase,
    count_consumers,
)
from nntypes.hal.catalog import OEM_OPERAND_TYPES
from nntypes.hal.document import spot_at
from nntypes.hal.driver_types import DeviceStatus, DeviceTypeBase, DriverType, TimingBase
from nntypes.hal.enums import ArgumentLifetime, Lifetime
from nntypes.hal.json.form_errors import explain
from nntypes.hal.memory import Memory
from nntypes.hal.request import ArgumentBase, MemoryDescBase, MemoryToken, RequestBase
from nntypes.hal.struct import Struct
from nntypes.hal.versions import HalVersion
from nntypes.rules import NO_FIELD


class Relabeler:
    """Writes structs of any version as those of one version."""

    def __init__(self, version: HalVersion) -> None:
        self.version = version
        self._classes: ModuleType = structs(version)
        self._nowhere: LocationBase = self._classes.DataLocation._defaults()
        self._operand_fields = self._classes.Operand.model_fields

    def model(self, model: ModelBase) -> ModelBase:
        """A model as this version's class. It must have no `model_losses` for the version."""
        fields: dict[str, object] = {"pools": self._pools(model.pools)}
        if self.version < HalVersion.V1_3:
            result = self._make(self._classes.Model, model, **fields, **self._graph(model.main))
            return cast("ModelBase", result)
        graphs = [self._classes.Subgraph._assemble(self._graph(g)) for _, g in model.subgraphs()]
        fields.update(main=graphs[0], referenced=tuple(graphs[1:]))
        return cast("ModelBase", self._make(self._classes.Model, model, **fields))

    def operands(
        self, operands: Sequence[OperandBase], operations: Sequence[OperationBase] | None = None
    ) -> tuple[OperandBase, ...]:
        """Operands as this version's class. Given `operations`, missing consumer counts are set."""
        operand_class, location_class = self._classes.Operand, self._classes.DataLocation
        if set(map(type, operands)) <= {operand_class}:
            return tuple(operands)
        counted = "number_of_consumers" in self._operand_fields
        has_extra = "extra_params" in self._operand_fields
        counts = None
        if counted and operations is not None and operands[0].number_of_consumers is None:
            counts = count_consumers(operations, len(operands))
        lifetimes = {member: member for member in self._classes.OperandLifeTime}
        rows, moved, places = [], [], []
        blank = self._nowhere.__dict__
        for index, operand in enumerate(operands):
            fields = operand.__dict__.copy()
            consumers = fields.pop("number_of_consumers", None)
            extra = fields.pop("extra_params", None)
            lifetime = fields["lifetime"]
            fields["lifetime"] = lifetimes[lifetime] if lifetime in lifetimes else int(lifetime)
            if type(fields["location"]) is not location_class:
                place = fields["location"].__dict__
                fields["location"] = self._nowhere
                if place["length"] or any(place.values()):
                    moved.append(fields)
                    places.append(_with_defaults(blank, place))
            if counted:
                fields["number_of_consumers"] = consumers if counts is None else counts[index]
            if has_extra:
                fields["extra_params"] = extra and self._extra_params(extra)
            rows.append(fields)
        for fields, location in zip(moved, location_class._assemble_all(places), strict=True):
            fields["location"] = location
        relabeled = operand_class._assemble_all(rows, originals=operands)
        return cast("tuple[OperandBase, ...]", relabeled)

    def operations(self, operations: Iterable[OperationBase]) -> tuple[OperationBase, ...]:
        """Operations as this version's class."""
        rows = [operation.__dict__.copy() for operation in operations]
        return cast("tuple[OperationBase, ...]", self._classes.Operation._assemble_all(rows))

    def request(self, request: RequestBase) -> RequestBase:
        """A request as this version's class. It must have no `request_losses` for the version."""
        inputs, outputs = (tuple(map(self._argument, a)) for a in (request.inputs, request.outputs))
        fields = {"inputs": inputs, "outputs": outputs, "pools": self._pools(request.pools)}
        return cast("RequestBase", self._make(self._classes.Request, request, **fields))

    def memory_desc(self, desc: MemoryDescBase) -> MemoryDescBase:
        """A memory descriptor, for a version that has them."""
        input_roles, output_roles = (
            tuple(self._make(self._classes.BufferRole, r, frequency=r.probability) for r in roles)
            for roles in (desc.input_roles, desc.output_roles)
        )
        fields = {"input_roles": input_roles, "output_roles": output_roles}
        return cast("MemoryDescBase", self._make(self._classes.MemoryDesc, desc, **fields))

    def _make(self, struct_class: type[Struct], source: Struct, **given: object) -> Struct:
        """A struct of this version, with the given fields and all others copied from `source`."""
        given["hal_version"] = self.version
        return struct_class._assemble(
            {
                name: given[name] if name in given else getattr(source, name)
                for name in struct_class.model_fields
            }
        )

    def _graph(self, graph: SubgraphBase) -> dict[str, object]:
        return {
            "operands": self.operands(graph.operands, graph.operations),
            "operations": self.operations(graph.operations),
            "input_indexes": graph.input_indexes,
            "output_indexes": graph.output_indexes,
        }

    def _extra_params(self, params: ExtraParams) -> Struct:
        scales = params.channel_quant
        scales = scales and scales._as_class(self._classes.SymmPerChannelQuantParams)
        return self._make(self._classes.ExtraParams, params, channel_quant=scales)

    def _pools(self, pools: Sequence[Memory | MemoryToken]) -> tuple[Struct, ...]:
        classes = self._classes
        return tuple(
            pool._as_class(classes.Memory if isinstance(pool, Memory) else classes.MemoryToken)
            for pool in pools
        )

    def _argument(self, argument: ArgumentBase) -> Struct:
        return self._make(
            self._classes.RequestArgument,
            argument,
            location=self._nowhere._assemble(
                _with_defaults(vars(self._nowhere), vars(argument.location))
            ),
            has_no_value=argument.lifetime == ArgumentLifetime.NO_VALUE,
        )


def _with_defaults(defaults: dict[str, object], given: dict[str, object]) -> dict[str, object]:
    """The fields of `defaults`, with the given values where there are any."""
    fields = defaults | given
    return fields if len(fields) == len(defaults) else {name: fields[name] for name in defaults}


def model_losses(model: ModelBase, version: HalVersion) -> Iterator[Diagnostic]:
    """The values in a model that a version has no field for, and may not drop."""
    if model.referenced and version < HalVersion.V1_3:
        yield NO_FIELD.at(("referenced",), f"{version} has no subgraphs, which came with 1.3")
    if model.extension_name_to_prefix and version < HalVersion.V1_2:
        message = f"{version} has no table of extensions, which came with 1.2"
        yield NO_FIELD.at(("extensionNameToPrefix",), message)
    for at, graph in model.subgraphs():
        for index, operand in enumerate(graph.operands):
            yield from operand_losses(operand, version, (*at, "operands", index))


def operand_losses(operand: OperandBase, version: HalVersion, at: Location) -> Iterator[Diagnostic]:
    """The values in an operand that a version has no field for. `at` is its location."""
    if operand.extra_params and version < HalVersion.V1_2 and operand.type not in OEM_OPERAND_TYPES:
        message = f"{version} has no extraParams, which came with 1.2"
        yield NO_FIELD.at(spot_at((*at, "extraParams")), message)
    if operand.lifetime == Lifetime.POINTER and version is not HalVersion.CANONICAL:
        yield _pointer_loss(version, at)


def request_losses(request: RequestBase, version: HalVersion) -> Iterator[Diagnostic]:
    """The values in a request that a version has no field for."""
    for index, pool in enumerate(request.pools):
        if isinstance(pool, MemoryToken) and version < HalVersion.V1_3:
            yield NO_FIELD.at(("pools", index), f"{version} has no tokens, which came with 1.3")
    for side, arguments in (("inputs", request.inputs), ("outputs", request.outputs)):
        for index, argument in enumerate(arguments):
            flagged = argument.lifetime in (ArgumentLifetime.POOL, ArgumentLifetime.NO_VALUE)
            if not flagged and version is not HalVersion.CANONICAL:
                yield _pointer_loss(version, (side, index))


def _pointer_loss(version: HalVersion, at: Location) -> Diagnostic:
    message = (
        f"{version} has no POINTER values; a checked conversion of the whole document moves them "
        "into a pool"
    )
    return NO_FIELD.at(spot_at((*at, "lifetime")), message)


def relabel_driver_type(value: DriverType, version: HalVersion) -> object:
    """A value as a version's class. It must have no `driver_type_losses` for that version."""
    target = getattr(structs(version), _class_name(value))
    if isinstance(value, DeviceStatus | DeviceTypeBase):
        return target[value.name]
    if isinstance(value, TimingBase):
        return target.from_nanoseconds(*value.nanoseconds)
    return target.model_validate(value.model_dump())


def driver_type_losses(value: DriverType, version: HalVersion) -> list[Diagnostic]:
    """What a version has no type, no member or no wide enough field for."""
    name = _class_name(value)
    target = getattr(structs(version), name, None)
    if target is None:
        return [NO_FIELD.at((), f"{version} has no {name}")]
    if isinstance(value, DeviceTypeBase) and value.name not in target.__members__:
        return [NO_FIELD.at((), f"{version} has no {name} {value}")]
    try:
        relabel_driver_type(value, version)
    except ValidationError as error:
        return [NO_FIELD.at(d.spot, d.message) for d in explain(error, name, version).diagnostics]
    return []


def _class_name(value: DriverType) -> str:
    """The name that every version gives a value's class, which may be a caller's subclass."""
    ours = (cls for cls in type(value).__mro__ if cls.__module__.startswith("nntypes."))
    return next(ours).__name__
