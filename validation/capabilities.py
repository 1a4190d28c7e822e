"""Rules for a driver's Capabilities."""

from collections.abc import Iterator

from nntypes.errors import Diagnostic, Rule
from nntypes.hal.capabilities import CapabilitiesBase, CapabilitiesByType, PerformanceInfo
from nntypes.hal.catalog import TYPE_FACTS, code_name, is_extension
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import short_float32
from nntypes.hal.struct import hal_name

COST = Rule("capabilities-cost", "In Capabilities, every `execTime` and `powerUsage` is above 0.")
COST_TABLE = Rule(
    "capabilities-table",
    "`operandPerformance` lists known operand types or an extension's, each once, in the order of "
    "their codes. It never lists SUBGRAPH, whose costs are `ifPerformance` and `whilePerformance`.",
)


def capabilities_faults(capabilities: CapabilitiesBase) -> Iterator[Diagnostic]:
    """All that makes Capabilities invalid in every version."""
    for name, value in capabilities:
        if isinstance(value, PerformanceInfo):
            yield from _cost_faults(value, hal_name(name))
    if not isinstance(capabilities, CapabilitiesByType):
        return
    first_use: dict[int, int] = {}
    previous = None
    for index, entry in enumerate(capabilities.operand_performance):
        path, code = f"operandPerformance[{index}]", entry.type
        yield from _cost_faults(entry.info, f"{path}.info")
        if code == OperandType.SUBGRAPH:
            message = "SUBGRAPH has no cost of its own; remove this entry"
        elif code not in TYPE_FACTS and not is_extension(code):
            message = f"{code_name(code)} is no operand type"
        elif (first := first_use.setdefault(code, index)) != index:
            message = f"entry {first} already lists {code_name(code)}; each type is listed once"
        else:
            before, previous = previous, code
            if before is None or before < code:
                continue
            message = f"{code_name(code)} follows {code_name(before)}; sort the entries by code"
        yield COST_TABLE.at(f"{path}.type", message)


def _cost_faults(info: PerformanceInfo, path: str) -> Iterator[Diagnostic]:
    for name, cost in info:
        if not cost > 0:
            message = f"the cost is {short_float32(cost)}; it must be above 0"
            yield COST.at(f"{path}.{hal_name(name)}", message)
