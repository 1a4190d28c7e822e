"""Rules for what one operand is: its type, dimensions and quantization."""

import math
import operator
from collections.abc import Iterator
from functools import lru_cache

from nntypes._plumbing.wording import count, sizes
from nntypes.errors import Diagnostic, Rule
from nntypes.hal.base import OperandBase
from nntypes.hal.catalog import (
    EXTENSIONS_SINCE,
    OEM_OPERAND_TYPES,
    TYPE_FACTS,
    TypeFacts,
    code_name,
    is_extension,
)
from nntypes.hal.constants import CONSTANT_LIFETIMES
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import short_float32
from nntypes.hal.versions import HalVersion
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.report import Need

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
_EXTENSION_FACTS = TypeFacts(EXTENSIONS_SINCE, True, 0, "")
_UNKNOWN_RANK_SINCE = HalVersion.V1_2
_SIZE_LIMIT = 2**64
_SCALES = {
    "zero": (operator.eq, "0"),
    "positive": (operator.gt, "above 0"),
    "non-negative": (operator.ge, "0 or above"),
    "any": (None, ""),
}


def description_needs(operand: OperandBase) -> tuple[Need, ...]:
    """What an operand has that 1.0 lacks. Each detail is a clause that follows its name."""
    has_rank = bool(operand.dimensions) or operand.lifetime in CONSTANT_LIFETIMES
    return _type_needs(operand.type, has_rank)


@lru_cache(maxsize=256, typed=True)
def _type_needs(code: int, has_rank: bool) -> tuple[Need, ...]:
    facts = type_facts(code)
    if facts is None:
        return ()
    if is_extension(code):
        cause = Feature.of(FeatureKind.EXTENSION_TYPE)
        return (Need.of(facts.since, (), f"has the type {code_name(code)}", cause),)
    needs = []
    if facts.since > HalVersion.V1_0:
        cause = Feature.of(FeatureKind.OPERAND_TYPE, type=code)
        needs.append(Need.of(facts.since, (), f"is {code}", cause))
    if facts.is_tensor and not has_rank:
        cause = Feature.of(FeatureKind.UNKNOWN_RANK)
        needs.append(Need.of(_UNKNOWN_RANK_SINCE, (), "has an unknown rank", cause))
    return tuple(needs)


def type_facts(code: int) -> TypeFacts | None:
    """The facts about a type, with the little that holds for all extensions; None if unknown."""
    return TYPE_FACTS.get(code) or (_EXTENSION_FACTS if is_extension(code) else None)


def description_faults(operand: OperandBase) -> Iterator[Diagnostic]:
    """Faults in an operand's type, dimensions and quantization."""
    facts, name = type_facts(operand.type), code_name(operand.type)
    if facts is None:
        clause = f"has the type {name}, which is neither one of Android's nor an extension's"
        yield UNKNOWN_OPERAND_TYPE.at(("type",), clause)
        return
    wrong_dimensions = _dimensions_fault(operand, facts)
    if wrong_dimensions:
        yield DIMENSIONS.at(("dimensions",), wrong_dimensions)

    scale = operand.scale
    compare, allowed = _SCALES[facts.scale]
    if compare and not compare(scale, 0):
        clause = f"has a scale of {short_float32(scale):g}; for {name} it must be {allowed}"
        yield SCALE.at(("scale",), clause)

    points = facts.zero_points
    if operand.zero_point not in points:
        allowed = f"from {points[0]} to {points[-1]}" if points[-1] else "0"
        clause = f"has a zero point of {operand.zero_point}; for {name} it must be {allowed}"
        yield ZERO_POINT.at(("zeroPoint",), clause)

    if operand.type == OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        yield from _channel_faults(operand, sized=not wrong_dimensions)
    elif is_extension(operand.type):
        if operand.channel_quant:
            clause = 'has "channelQuant"; an extension type takes only "extension"'
            yield EXTRA_PARAMS.at(("extraParams",), clause)
    elif operand.extra_params and operand.type not in OEM_OPERAND_TYPES:
        yield EXTRA_PARAMS.at(("extraParams",), f"has extraParams; {name} takes none")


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


def _channel_faults(operand: OperandBase, sized: bool) -> Iterator[Diagnostic]:
    params, dimensions = operand.channel_quant, operand.dimensions
    if params is None:
        clause = f'is {operand.type} without "channelQuant", which must give its scales'
        yield EXTRA_PARAMS.at(("extraParams",), clause)
        return
    at, axis = ("extraParams", "channelQuant"), params.channel_dim
    if not sized:
        pass
    elif not 0 <= axis < len(dimensions):
        clause = f"has channelDim {axis}; it must be an index into {sizes(dimensions)}"
        yield EXTRA_PARAMS.at((*at, "channelDim"), clause)
    elif dimensions[axis] == 0:
        clause = f"has scales along dimension {axis}, whose size is unknown; it must be known"
        yield EXTRA_PARAMS.at((*at, "channelDim"), clause)
    elif dimensions[axis] != len(params.scales):
        clause = (
            f"has {count(len(params.scales), 'scale')}; dimension {axis} needs {dimensions[axis]}"
        )
        yield EXTRA_PARAMS.at((*at, "scales"), clause)
    for channel, scale in enumerate(params.scales):
        if not scale > 0:
            clause = f"has a scale of {short_float32(scale):g}; each one must be above 0"
            yield EXTRA_PARAMS.at((*at, "scales", channel), clause)
            break
