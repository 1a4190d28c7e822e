"""What the AIDL versions refuse although canonical allows it."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from nntypes.errors import Diagnostic, Location, Rule
from nntypes.hal.base import LocationBase, ModelBase, OperandBase, OperationBase
from nntypes.hal.catalog import OEM_OPERAND_TYPES
from nntypes.hal.document import spot_at
from nntypes.hal.enums import OperationType
from nntypes.hal.memory import Memory
from nntypes.hal.request import ArgumentBase, MemoryDescBase, MemoryToken, RequestBase

NOT_IN_AIDL = Rule(
    "not-in-aidl",
    "The AIDL versions dropped OEM types and operations in favour of extensions. Their integers "
    "are signed, so a code or a value must be neither negative nor too wide for both AIDL's field "
    "and the runtime's.",
)

_INT32_MAX, _UINT32_MAX, _INT64_MAX = 2**31 - 1, 2**32 - 1, 2**63 - 1


def model_refusals(model: ModelBase) -> Iterator[Diagnostic]:
    """All that keeps a model that is otherwise valid out of AIDL."""
    for at, graph in model.subgraphs():
        # In a valid model, locations and channels are already within AIDL's ranges.
        kinds = set(map(itemgetter("type", "dimensions"), map(vars, graph.operands)))
        if any(code >> 8 or max(dimensions, default=0) >> 31 for code, dimensions in kinds):
            for index, operand in enumerate(graph.operands):
                yield from operand_refusals(operand, (*at, "operands", index))
        for index, operation in enumerate(graph.operations):
            if not 0 <= operation.type < OperationType.OEM_OPERATION:
                yield from operation_refusals(operation, (*at, "operations", index))
    yield from pool_refusals(model.pools)


def request_refusals(request: RequestBase) -> Iterator[Diagnostic]:
    """All that keeps a request that is otherwise valid out of AIDL."""
    for side, arguments in (("inputs", request.inputs), ("outputs", request.outputs)):
        for index, argument in enumerate(arguments):
            yield from argument_refusals(argument, (side, index))
    yield from pool_refusals(request.pools)


def argument_refusals(argument: ArgumentBase, at: Location = ()) -> Iterator[Diagnostic]:
    """All that keeps one input or output of a request out of AIDL."""
    yield from dimension_refusals(argument.dimensions, at)
    yield from _location_refusals(argument.location, at)


def memory_desc_refusals(desc: MemoryDescBase) -> Iterator[Diagnostic]:
    """All that keeps a memory descriptor out of AIDL."""
    yield from dimension_refusals(desc.dimensions)
    for side, roles in (("inputRoles", desc.input_roles), ("outputRoles", desc.output_roles)):
        for index, role in enumerate(roles):
            for field, value in (("modelIndex", role.model_index), ("ioIndex", role.io_index)):
                yield from _range_refusals(value, _INT32_MAX, (side, index, field))


def is_plain(operand: OperandBase) -> bool:
    """A quick proof that an operand has no refusals. False means only that it might."""
    fields = operand.__dict__
    place = fields["location"].__dict__
    bits = place["pool_index"] | place["offset"] | place["length"] | place.get("padding", 0)
    for size in fields["dimensions"]:
        bits |= size
    return not (bits >> 31 or fields["type"] >> 8 or fields.get("extra_params"))


def operand_refusals(operand: OperandBase, at: Location = ()) -> Iterator[Diagnostic]:
    """All that keeps one operand out of AIDL. `at` is its location."""
    yield from _code_refusals(operand.type, operand.type in OEM_OPERAND_TYPES, at)
    yield from dimension_refusals(operand.dimensions, at)
    yield from _location_refusals(operand.location, at)
    if params := operand.channel_quant:
        field = (*at, "extraParams", "channelQuant", "channelDim")
        yield from _range_refusals(params.channel_dim, _INT32_MAX, field)


def operation_refusals(operation: OperationBase, at: Location = ()) -> Iterator[Diagnostic]:
    """All that keeps one operation's type out of AIDL."""
    return _code_refusals(operation.type, operation.type == OperationType.OEM_OPERATION, at)


def dimension_refusals(dimensions: Sequence[int], at: Location = ()) -> Iterator[Diagnostic]:
    """The sizes that AIDL can't hold."""
    for axis, size in enumerate(dimensions):
        yield from _range_refusals(size, _INT32_MAX, (*at, "dimensions", axis))


def _code_refusals(code: int, is_oem: bool, at: Location) -> Iterator[Diagnostic]:
    if is_oem:
        message = f"AIDL has no {code}, which 1.0 to 1.3 have; use an extension in its place"
        yield NOT_IN_AIDL.at(spot_at((*at, "type")), message)
    elif code < 0:
        message = f"the code is {code}; AIDL takes no negative one, though 1.2 and 1.3 do"
        yield NOT_IN_AIDL.at(spot_at((*at, "type")), message)


def _location_refusals(place: LocationBase, at: Location) -> Iterator[Diagnostic]:
    yield from _range_refusals(place.pool_index, _INT32_MAX, (*at, "location", "poolIndex"))
    for field in ("offset", "length", "padding"):
        yield from _range_refusals(getattr(place, field), _UINT32_MAX, (*at, "location", field))


def pool_refusals(pools: Sequence[Memory | MemoryToken]) -> Iterator[Diagnostic]:
    """The sizes and tokens that AIDL can't hold. A negative one is the pool rule's to report."""
    for index, pool in enumerate(pools):
        if isinstance(pool, Memory):
            yield from _range_refusals(max(pool.size, 0), _INT64_MAX, ("pools", index, "size"))
        else:
            yield from _range_refusals(max(pool.token, 0), _INT32_MAX, ("pools", index, "token"))


def _range_refusals(value: int, limit: int, field: Location) -> Iterator[Diagnostic]:
    if not 0 <= value <= limit:
        message = f"the value is {value}; in AIDL it must be from 0 to {limit}"
        yield NOT_IN_AIDL.at(spot_at(field), message)
