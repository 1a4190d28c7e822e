"""The pass over a graph's operands: a fast check of all, then the full rules for the rest."""

import math
from dataclasses import replace

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import Lifetime, OperandType
from nntypes.validation.locations import USED_FIELDS, lifetime_faults, location_faults
from nntypes.validation.operands import (
    DIMENSIONS,
    SCALE,
    ZERO_POINT,
    description_faults,
    description_needs,
    type_facts,
)
from nntypes.validation.report import is_invalid
from nntypes.validation.scope import Scope


def check_operands(scope: Scope) -> None:
    """Check each operand of a graph, and note the level that it needs."""
    for index in _fast_check(scope):
        operand = scope.graph.operands[index]
        faults = list(description_faults(operand))
        if faults:
            scope.bad_description.add(index)
            if any(fault.cause not in (SCALE, ZERO_POINT) for fault in faults):
                scope.bad_shape.add(index)
            scope.types[index] = operand.type if type_facts(operand.type) else None
        if wrong_lifetime := list(lifetime_faults(operand, scope.model.hal_version)):
            scope.bad_lifetime.add(index)
        sized = all(fault.cause is not DIMENSIONS for fault in faults)
        faults += wrong_lifetime
        # An AIDL operand that is already faulty has a size or a location that is out of range.
        if not wrong_lifetime and index not in scope.faulty:
            faults += location_faults(operand, scope.model, sized)
        for fault in faults:
            detail = f"{scope.operand(index)} {fault.detail}"
            scope.add(replace(fault, detail=detail), ("operands", index))
            if is_invalid(fault):
                scope.faulty.add(index)
        if operand.lifetime == Lifetime.SUBGRAPH and not wrong_lifetime:
            target = operand.location.offset
            if 0 <= target < len(scope.model.referenced):
                scope.references[index] = target
        scope.operand_levels[index] = max(
            [need.needs.feature_level for need in description_needs(operand)], default=1
        )


def _fast_check(scope: Scope) -> list[int]:
    """Record the levels of clearly valid operands, and return the indexes of all the others.

    This is the hot loop of validation. It may return a valid operand but never passes an invalid
    one, and a test holds it to the rules.
    """
    plain = {
        code: (f.since.feature_level, f.is_tensor, f.element_size, f.scale, f.zero_points)
        for code, f in TYPE_FACTS.items()
        if f.element_size and code != OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
    }
    unplaced = {code for code, fields in USED_FIELDS.items() if not fields}
    copied, pooled = int(Lifetime.CONSTANT_COPY), int(Lifetime.CONSTANT_REFERENCE)
    values_size = len(scope.model.operand_values)
    pool_sizes = {i: pool.addressable_size for i, pool in enumerate(scope.model.pools)}
    levels, unchecked, product = scope.operand_levels, [], math.prod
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
        unchecked.append(len(levels))
        levels.append(1)
    return unchecked
