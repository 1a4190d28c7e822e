"""Converting Capabilities, which list a cost for each type from 1.2 on and had just two before."""

from collections.abc import Iterator
from typing import cast

from nntypes.errors import Diagnostic
from nntypes.hal import canonical, structs
from nntypes.hal.capabilities import (
    UNSUPPORTED,
    CapabilitiesBase,
    CapabilitiesByType,
    OperandPerformance,
)
from nntypes.hal.catalog import OEM_OPERAND_TYPES, is_extension, operand_types
from nntypes.hal.enums import OperandType
from nntypes.hal.versions import HalVersion
from nntypes.rules import COSTS_DIFFER

_FLOATS = (OperandType.TENSOR_FLOAT32, OperandType.FLOAT32)
_QUANTIZED = (
    OperandType.TENSOR_QUANT8_ASYMM,
    *(
        code
        for code in operand_types("1.0")
        if code not in (*_FLOATS, OperandType.TENSOR_QUANT8_ASYMM)
    ),
)
_RELAXED = "relaxed_float32_to_float16_performance"


def _to_canonical(source: CapabilitiesBase) -> canonical.Capabilities:
    fields = dict(source)
    if not isinstance(source, CapabilitiesByType):
        costs = dict.fromkeys(_FLOATS, fields["float32_performance"])
        costs |= dict.fromkeys(_QUANTIZED, fields["quantized8_performance"])
        relaxed = fields.get(_RELAXED, fields["float32_performance"])
        fields = {
            f"{_RELAXED}_scalar": relaxed,
            f"{_RELAXED}_tensor": relaxed,
            "operand_performance": [
                OperandPerformance(type=t, info=costs[t]) for t in sorted(costs)
            ],
        }
    return canonical.Capabilities.model_validate(
        {"if_performance": UNSUPPORTED, "while_performance": UNSUPPORTED, **fields}
    )


def relabel_capabilities(source: CapabilitiesBase, version: HalVersion) -> CapabilitiesBase:
    """Capabilities in a version's form, without the costs of types that the version lacks."""
    costs, known = _to_canonical(source), operand_types(version)
    fields = {
        **dict(costs),
        "float32_performance": costs.performance(_FLOATS[0]),
        "quantized8_performance": costs.performance(_QUANTIZED[0]),
        _RELAXED: costs.relaxed_float32_to_float16_performance_tensor,
        "operand_performance": [
            entry
            for entry in costs.operand_performance
            if entry.type in known or is_extension(entry.type)
        ],
    }
    target = structs(version).Capabilities
    return cast("CapabilitiesBase", target(**{name: fields[name] for name in target.model_fields}))


def capabilities_blockers(source: CapabilitiesBase, version: HalVersion) -> Iterator[Diagnostic]:
    """The costs that a version would have to merge although they differ."""
    if version >= HalVersion.V1_2:
        return
    costs = _to_canonical(source)
    # An AIDL driver can't list the OEM types, which is no difference in cost.
    unlisted_oem = OEM_OPERAND_TYPES.difference(entry.type for entry in costs.operand_performance)
    floats, quantized = (
        {str(code): costs.performance(code) for code in group if code not in unlisted_oem}
        for group in (_FLOATS, _QUANTIZED)
    )
    relaxed = {
        "relaxed tensors": costs.relaxed_float32_to_float16_performance_tensor,
        "relaxed scalars": costs.relaxed_float32_to_float16_performance_scalar,
    }
    is_first = version is HalVersion.V1_0
    for group in (floats | relaxed, quantized) if is_first else (floats, relaxed, quantized):
        (first, cost), *others = group.items()
        for name, other in others:
            if other != cost:
                message = f"the costs of {name} and {first} differ; {version} has one for both"
                yield COSTS_DIFFER.at((), message)
