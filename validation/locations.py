"""Rules for where one operand's value comes from: its lifetime and its location."""

from collections.abc import Iterator

from nntypes._plumbing.wording import count, sizes
from nntypes.errors import Consequence, Diagnostic, Rule
from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.catalog import OEM_OPERAND_TYPES, code_name
from nntypes.hal.constants import CONSTANT_LIFETIMES
from nntypes.hal.enums import Lifetime, OperandType
from nntypes.hal.versions import HalVersion
from nntypes.validation.operands import type_facts
from nntypes.validation.pools import has_bad_size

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
    "read it. Android can't see this. Converting keeps just `length` bytes of a POINTER value, "
    "leaves one that has fewer without contents, and drops an unread pointer.",
    consequence=Consequence.NOTE,
)

USED_FIELDS: dict[int, tuple[str, ...]] = {
    Lifetime.TEMPORARY_VARIABLE: (),
    Lifetime.SUBGRAPH_INPUT: (),
    Lifetime.SUBGRAPH_OUTPUT: (),
    Lifetime.NO_VALUE: (),
    Lifetime.CONSTANT_COPY: ("offset", "length"),
    Lifetime.CONSTANT_REFERENCE: ("poolIndex", "offset", "length", "pointer"),
    Lifetime.SUBGRAPH: ("offset",),
    Lifetime.POINTER: ("length", "pointer"),
}


def lifetime_faults(operand: OperandBase, version: HalVersion) -> Iterator[Diagnostic]:
    """Faults in an operand's lifetime, for a document of one version."""
    lifetime = operand.lifetime
    if lifetime not in USED_FIELDS:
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
    yield LIFETIME.at(("lifetime",), clause)


def _lifetime_name(operand: OperandBase) -> str:
    """The version's own name for a lifetime, or a newer version's where it has none."""
    return str(Lifetime(operand.lifetime) if type(operand.lifetime) is int else operand.lifetime)


def location_faults(operand: OperandBase, model: ModelBase, sized: bool) -> Iterator[Diagnostic]:
    """Faults in a location. `sized` says whether the operand's dimensions can be trusted."""
    place, lifetime = operand.location, operand.lifetime
    present = {
        "poolIndex": place.pool_index,
        "offset": place.offset,
        "length": place.length,
        "padding": place.padding,
        "pointer": place.pointer is not None,
    }
    for field, value in present.items():
        if value and field not in USED_FIELDS[lifetime]:
            found, allowed = ("a pointer", "none") if value is True else (f"{field} {value}", "0")
            clause = (
                f"has {found}; with the lifetime {_lifetime_name(operand)} it must have {allowed}"
            )
            yield LOCATION.at(("location", field), clause)

    if lifetime == Lifetime.SUBGRAPH and place.offset >= len(model.referenced):
        clause = f"names subgraph {place.offset}; the model has {len(model.referenced)} referenced"
        yield LOCATION.at(("location", "offset"), clause)
    if lifetime not in CONSTANT_LIFETIMES:
        return

    length = place.length
    needed = operand.byte_size if sized and operand.type not in OEM_OPERAND_TYPES else None
    if needed is not None and needed != length:
        described = f"{operand.type} {sizes(operand.dimensions)}".removesuffix(" []")
        clause = f"has a length of {count(length, 'byte')}; {described} takes {needed:,}"
        yield LENGTH.at(("location", "length"), clause)
        length = min(length, needed)

    if lifetime == Lifetime.POINTER:
        if place.pointer is None:
            yield LOCATION.at(("location",), 'has the lifetime POINTER, but no "pointer"')
        elif len(place.pointer) not in (place.length, needed):
            clause = f"points at {count(len(place.pointer), 'byte')}; its length is {place.length}"
            yield POINTER_CONTENTS.at(("location", "pointer"), clause)
        return
    if lifetime == Lifetime.CONSTANT_COPY:
        holder, room = "operandValues", len(model.operand_values)
    elif place.pool_index >= len(model.pools):
        clause = f"lies in pool {place.pool_index}; the model has {count(len(model.pools), 'pool')}"
        yield LOCATION.at(("location", "poolIndex"), clause)
        return
    else:
        if place.pointer is not None:
            yield POINTER_CONTENTS.at(("location", "pointer"), "has a pointer that is never read")
        pool = model.pools[place.pool_index]
        holder, room = f"pool {place.pool_index} ({pool.name})", pool.addressable_size
        if has_bad_size(pool):
            return
    if place.offset + length > room:
        clause = f"ends at byte {place.offset + length:,}; {holder} has {count(room, 'byte')}"
        yield LOCATION.at(("location",), clause)
