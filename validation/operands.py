"""Rules for one operand on its own: type, dimensions, quantization, lifetime and location."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.catalog import (
    EXTENSIONS_SINCE,
    OEM_OPERAND_TYPES,
    TYPE_FACTS,
    TypeFacts,
    code_name,
    is_extension,
)
from nntypes.hal.constants import CONSTANT_LIFETIMES
from nntypes.hal.enums import Lifetime, OperandType
from nntypes.hal.fields import short_float32
from nntypes.hal.versions import HalVersion
from nntypes.hal.wording import count, sizes
from nntypes.validation.pools import has_bad_size
from nntypes.validation.report import Rule
from nntypes.validation.scope import Scope

UNKNOWN_OPERAND_TYPE = Rule(
    "unknown-operand-type",
    "An operand's type code is none of Android's, and has no extension prefix in its high 16 bits.",
)
DIMENSIONS = Rule(
    "operand-dimensions",
    "A scalar has no dimensions. A constant tensor has a known rank and no size of 0, which stands "
    "for an unknown size.",
)
SCALE = Rule(
    "operand-scale",
    "A quantized tensor's scale is above 0, and TENSOR_INT32's is 0 or above. Every other type, "
    "per-channel and extension types included, has a scale of 0. OEM types may have any.",
)
ZERO_POINT = Rule(
    "operand-zero-point",
    "An asymmetric type's zero point lies in the range of its elements. Every other type has a "
    "zero point of 0. OEM types may have any.",
)
EXTRA_PARAMS = Rule(
    "operand-extra-params",
    "TENSOR_QUANT8_SYMM_PER_CHANNEL has `channelQuant`, with one positive scale for each index "
    "along a dimension of known size. An extension type may have `extension`. Other types, except "
    "OEM ones, have no `extraParams`.",
)
LIFETIME = Rule(
    "operand-lifetime",
    "An operand's lifetime is one that its version defines, and is SUBGRAPH exactly when its type "
    "is SUBGRAPH.",
)
LOCATION = Rule(
    "operand-location",
    "A constant's bytes lie within `operandValues` or within an existing pool, and a SUBGRAPH "
    "operand's offset is an index into `referenced`. A field of `location` that the lifetime does "
    "not use is 0, and `padding` is always 0 in a model.",
)
LENGTH = Rule(
    "constant-length",
    "A constant's `location.length` is the size of its type times its number of elements.",
)
POINTER_CONTENTS = Rule(
    "pointer-contents",
    "A location's `pointer` holds more or fewer bytes than its `length`, or its lifetime does not "
    "read it. Android can't see this. Converting keeps exactly `length` bytes of a POINTER value, "
    "filled up with zeros, and drops an unread pointer.",
    "warning",
)

_EXTENSION_FACTS = TypeFacts(EXTENSIONS_SINCE, True, 0, "")
_UNKNOWN_RANK_SINCE = HalVersion.V1_2
_SIZE_LIMIT = 2**64
_USED_FIELDS: dict[int, tuple[str, ...]] = {
    Lifetime.TEMPORARY_VARIABLE: (),
    Lifetime.SUBGRAPH_INPUT: (),
    Lifetime.SUBGRAPH_OUTPUT: (),
    Lifetime.NO_VALUE: (),
    Lifetime.CONSTANT_COPY: ("offset", "length"),
    Lifetime.CONSTANT_REFERENCE: ("poolIndex", "offset", "length", "pointer"),
    Lifetime.SUBGRAPH: ("offset",),
    Lifetime.POINTER: ("length", "pointer"),
}


class Fault(NamedTuple):
    """A finding about one field of an operand, as a clause that follows the operand's name."""

    rule: Rule
    field: str
    clause: str


def check_operands(scope: Scope) -> None:
    """Check each operand of a graph, and note the level that it needs."""
    for index in _sift(scope):
        if index in scope.faulty:
            continue
        operand = scope.graph.operands[index]
        faults = list(description_faults(operand))
        if faults:
            scope.misdescribed.add(index)
            scope.types[index] = operand.type if type_facts(operand.type) else None
        if misplaced := list(lifetime_faults(operand, scope.model.hal_version)):
            scope.misplaced.add(index)
        sized = all(fault.rule is not DIMENSIONS for fault in faults)
        faults += misplaced or _location_faults(operand, scope.model, sized)
        for rule, field, clause in faults:
            scope.add(rule, f"operands[{index}].{field}", f"{scope.operand(index)} {clause}")
            if rule.severity == "error":
                scope.faulty.add(index)
        if operand.lifetime == Lifetime.SUBGRAPH and not misplaced:
            target = operand.location.offset
            if 0 <= target < len(scope.model.referenced):
                scope.references[index] = target
        scope.operand_levels[index] = max(
            [version.feature_level for version, _, _ in operand_needs(operand)], default=1
        )


def _sift(scope: Scope) -> list[int]:
    """Note the levels of plainly sound operands, and return the indexes of all the others.

    This is the hot loop of validation. It may doubt a sound operand but never pass a faulty one,
    and a test holds it to the rules below.
    """
    plain = {
        code: (f.since.feature_level, f.is_tensor, f.element_size, f.scale, f.zero_points)
        for code, f in TYPE_FACTS.items()
        if f.element_size and code != OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
    }
    unplaced = {code for code, fields in _USED_FIELDS.items() if not fields}
    copied, pooled = int(Lifetime.CONSTANT_COPY), int(Lifetime.CONSTANT_REFERENCE)
    values_size = len(scope.model.operand_values)
    pool_sizes = {i: pool.addressable_size for i, pool in enumerate(scope.model.pools)}
    levels, doubted, product = scope.operand_levels, [], math.prod
    types, lifetimes, claims = scope.types, scope.lifetimes, scope.consumer_claims
    for operand in scope.graph.operands:
        fields = operand.__dict__
        types.append(code := fields["type"])
        lifetimes.append(lifetime := fields["lifetime"])
        claims.append(fields.get("number_of_consumers"))
        facts = plain.get(code)
        if facts is not None:
            level, is_tensor, element_size, scale_kind, zero_points = facts
            dimensions, scale = fields["dimensions"], fields["scale"]
            place = fields["location"].__dict__
            if lifetime in unplaced:
                placed = not (place["pool_index"] or place["offset"] or place["length"])
            else:
                if lifetime == copied:
                    room = 0 if place["pool_index"] else values_size
                else:
                    room = pool_sizes.get(place["pool_index"], 0) if lifetime == pooled else 0
                size = element_size * product(dimensions)
                placed = 0 < size == place["length"] <= room - place["offset"]
            if (
                placed
                and is_tensor == (dimensions != ())
                and (scale_kind != "zero" if scale > 0 else scale == 0 and scale_kind != "positive")
                and fields["zero_point"] in zero_points
                and fields.get("extra_params") is None
                and (len(place) == 3 or not (place["padding"] or place.get("pointer") is not None))
            ):
                levels.append(level)
                continue
        doubted.append(len(levels))
        levels.append(1)
    return doubted


def operand_needs(operand: OperandBase) -> Iterator[tuple[HalVersion, str, str]]:
    """What an operand has that 1.0 lacks: the version, a clause, and the cause as a noun."""
    facts = type_facts(operand.type)
    if facts is None:
        return
    if is_extension(operand.type):
        yield facts.since, f"has the type {code_name(operand.type)}", "extension types"
        return
    if facts.since > HalVersion.V1_0:
        yield facts.since, f"is {operand.type}", f"{operand.type} operands"
    if facts.is_tensor and not operand.dimensions and operand.lifetime not in CONSTANT_LIFETIMES:
        yield _UNKNOWN_RANK_SINCE, "has an unknown rank", "tensors of unknown rank"


def type_facts(code: int) -> TypeFacts | None:
    """The facts about a type, with the little that holds for all extensions; None if unknown."""
    return _EXTENSION_FACTS if is_extension(code) else TYPE_FACTS.get(code)


def description_faults(operand: OperandBase) -> Iterator[Fault]:
    """Faults in an operand's type, dimensions and quantization."""
    facts, name = type_facts(operand.type), code_name(operand.type)
    if facts is None:
        clause = f"has the type {name}, which is neither one of Android's nor an extension's"
        yield Fault(UNKNOWN_OPERAND_TYPE, "type", clause)
        return
    wrong_dimensions = _dimensions_fault(operand, facts)
    if wrong_dimensions:
        yield Fault(DIMENSIONS, "dimensions", wrong_dimensions)

    scale = operand.scale
    fits, allowed = {
        "zero": (scale == 0, "0"),
        "positive": (scale > 0, "above 0"),
        "non-negative": (scale >= 0, "0 or above"),
        "any": (True, ""),
    }[facts.scale]
    if not fits:
        clause = f"has a scale of {short_float32(scale):g}; for {name} it must be {allowed}"
        yield Fault(SCALE, "scale", clause)

    points = facts.zero_points
    if operand.zero_point not in points:
        allowed = f"from {points[0]} to {points[-1]}" if points[-1] else "0"
        clause = f"has a zero point of {operand.zero_point}; for {name} it must be {allowed}"
        yield Fault(ZERO_POINT, "zeroPoint", clause)

    if operand.type == OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        yield from _channel_faults(operand, sized=not wrong_dimensions)
    elif is_extension(operand.type):
        if operand.channel_quant:
            clause = 'has "channelQuant"; an extension type takes only "extension"'
            yield Fault(EXTRA_PARAMS, "extraParams", clause)
    elif operand.extra_params and operand.type not in OEM_OPERAND_TYPES:
        yield Fault(EXTRA_PARAMS, "extraParams", f"has extraParams; {name} takes none")


def _dimensions_fault(operand: OperandBase, facts: TypeFacts) -> str | None:
    dimensions = operand.dimensions
    if not facts.is_tensor:
        if dimensions:
            return f"has dimensions {sizes(dimensions)}; {operand.type} is a scalar, with none"
    elif operand.lifetime in CONSTANT_LIFETIMES and not is_extension(operand.type):
        if not dimensions or 0 in dimensions:
            return (
                f"is a constant with dimensions {sizes(dimensions)}; its rank and every size must "
                "be known (a single value is [1])"
            )
        if overflows(operand):
            return f"is a constant of {sizes(dimensions)}, whose size overflows 64 bits"
    return None


def overflows(operand: OperandBase) -> bool:
    """Whether Android's count of an operand's bytes, taken size by size, overflows."""
    facts = TYPE_FACTS.get(operand.type)
    dimensions = operand.dimensions
    counted = dimensions[: dimensions.index(0)] if 0 in dimensions else dimensions
    return facts is not None and facts.element_size * math.prod(counted) >= _SIZE_LIMIT


def _channel_faults(operand: OperandBase, sized: bool) -> Iterator[Fault]:
    params, dimensions = operand.channel_quant, operand.dimensions
    if params is None:
        clause = f'is {operand.type} without "channelQuant", which must give its scales'
        yield Fault(EXTRA_PARAMS, "extraParams", clause)
        return
    field, axis = "extraParams.channelQuant", params.channel_dim
    if not sized:
        pass
    elif not 0 <= axis < len(dimensions):
        clause = f"has channelDim {axis}; it must be an index into {sizes(dimensions)}"
        yield Fault(EXTRA_PARAMS, f"{field}.channelDim", clause)
    elif dimensions[axis] == 0:
        clause = f"has scales along dimension {axis}, whose size is unknown; it must be known"
        yield Fault(EXTRA_PARAMS, f"{field}.channelDim", clause)
    elif dimensions[axis] != len(params.scales):
        clause = (
            f"has {count(len(params.scales), 'scale')}; dimension {axis} needs {dimensions[axis]}"
        )
        yield Fault(EXTRA_PARAMS, f"{field}.scales", clause)
    for channel, scale in enumerate(params.scales):
        if not scale > 0:
            clause = f"has a scale of {short_float32(scale):g}; each one must be above 0"
            yield Fault(EXTRA_PARAMS, f"{field}.scales[{channel}]", clause)
            break


def lifetime_faults(operand: OperandBase, version: HalVersion) -> Iterator[Fault]:
    """Faults in an operand's lifetime, for a document of one version."""
    lifetime = operand.lifetime
    if lifetime not in _USED_FIELDS:
        clause = f"has the lifetime code {lifetime}, which no version defines"
    elif lifetime == Lifetime.POINTER and version is not HalVersion.CANONICAL:
        clause = "has the lifetime POINTER, which only canonical has; put its value in a pool"
    elif type_facts(operand.type) and (
        (operand.type == OperandType.SUBGRAPH) != (lifetime == Lifetime.SUBGRAPH)
    ):
        clause = (
            f"is {code_name(operand.type)} with the lifetime {_lifetime_name(operand)}; the type "
            "and the lifetime SUBGRAPH go together"
        )
    else:
        return
    yield Fault(LIFETIME, "lifetime", clause)


def _lifetime_name(operand: OperandBase) -> str:
    """The version's own name for a lifetime, or a newer version's where it has none."""
    return str(Lifetime(operand.lifetime) if type(operand.lifetime) is int else operand.lifetime)


def _location_faults(operand: OperandBase, model: ModelBase, sized: bool) -> Iterator[Fault]:
    place, lifetime = operand.location, operand.lifetime
    present = {
        "poolIndex": place.pool_index,
        "offset": place.offset,
        "length": place.length,
        "padding": place.padding,
        "pointer": place.pointer is not None,
    }
    for field, value in present.items():
        if value and field not in _USED_FIELDS[lifetime]:
            found, allowed = ("a pointer", "none") if value is True else (f"{field} {value}", "0")
            clause = (
                f"has {found}; with the lifetime {_lifetime_name(operand)} it must have {allowed}"
            )
            yield Fault(LOCATION, f"location.{field}", clause)

    if lifetime == Lifetime.SUBGRAPH and place.offset >= len(model.referenced):
        clause = f"names subgraph {place.offset}; the model has {len(model.referenced)} referenced"
        yield Fault(LOCATION, "location.offset", clause)
    if lifetime not in CONSTANT_LIFETIMES:
        return

    length = place.length
    needed = operand.byte_size if sized and operand.type not in OEM_OPERAND_TYPES else None
    if needed is not None and needed != length:
        described = f"{operand.type} {sizes(operand.dimensions)}".removesuffix(" []")
        clause = f"has a length of {count(length, 'byte')}; {described} takes {needed:,}"
        yield Fault(LENGTH, "location.length", clause)
        length = min(length, needed)

    if lifetime == Lifetime.POINTER:
        if place.pointer is None:
            yield Fault(LOCATION, "location", 'has the lifetime POINTER, but no "pointer"')
        elif len(place.pointer) not in (place.length, needed):
            clause = f"points at {count(len(place.pointer), 'byte')}; its length is {place.length}"
            yield Fault(POINTER_CONTENTS, "location.pointer", clause)
        return
    if lifetime == Lifetime.CONSTANT_COPY:
        holder, room = "operandValues", len(model.operand_values)
    elif place.pool_index >= len(model.pools):
        clause = f"lies in pool {place.pool_index}; the model has {count(len(model.pools), 'pool')}"
        yield Fault(LOCATION, "location.poolIndex", clause)
        return
    else:
        if place.pointer is not None:
            yield Fault(POINTER_CONTENTS, "location.pointer", "has a pointer that is never read")
        pool = model.pools[place.pool_index]
        holder, room = f"pool {place.pool_index} ({pool.name})", pool.addressable_size
        if has_bad_size(pool):
            return
    if place.offset + length > room:
        clause = f"ends at byte {place.offset + length:,}; {holder} has {count(room, 'byte')}"
        yield Fault(LOCATION, "location", clause)
