"""Rules for what a driver reports: its Capabilities, Timing, OutputShape and Extensions."""

from collections.abc import Iterator

from nntypes.errors import Diagnostic, Location, Rule
from nntypes.hal.capabilities import CapabilitiesBase, CapabilitiesByType, PerformanceInfo
from nntypes.hal.catalog import TYPE_FACTS, code_name, is_extension
from nntypes.hal.driver_types import DriverType, Extension, OutputShape, TimingBase
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import short_float32
from nntypes.hal.struct import hal_name
from nntypes.validation.extensions import name_fault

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
            yield from _cost_faults(value, (hal_name(name),))
    if not isinstance(capabilities, CapabilitiesByType):
        return
    first_use: dict[int, int] = {}
    previous = None
    for index, entry in enumerate(capabilities.operand_performance):
        at, code = ("operandPerformance", index), entry.type
        yield from _cost_faults(entry.info, (*at, "info"))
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
        yield COST_TABLE.at((*at, "type"), message)


def _cost_faults(info: PerformanceInfo, at: Location) -> Iterator[Diagnostic]:
    for name, cost in info:
        if not cost > 0:
            message = f"the cost is {short_float32(cost)}; it must be above 0"
            yield COST.at((*at, hal_name(name)), message)


DRIVER_REPORT = Rule(
    "driver-report",
    "In a Timing, the time on the device is part of the time in the driver, and neither is "
    "negative, except for AIDL's -1 for a time that was not measured. An OutputShape has no "
    "negative size. An Extension has a legal name, and each of its operand types has a code of its "
    "own and a size above 0.",
)


def driver_type_faults(value: DriverType) -> Iterator[Diagnostic]:
    """All that makes one of a driver's small types invalid in every version."""
    if isinstance(value, TimingBase):
        yield from _timing_faults(value)
    elif isinstance(value, Extension):
        yield from _extension_faults(value)
    elif isinstance(value, OutputShape) and min(value.dimensions, default=0) < 0:
        yield DRIVER_REPORT.at(("dimensions",), "a size is negative; an unknown one is 0")


def _timing_faults(timing: TimingBase) -> Iterator[Diagnostic]:
    fields = [(hal_name(name),) for name, _ in timing]
    for field, time in zip(fields, timing.nanoseconds, strict=True):
        if time is not None and time < 0:
            yield DRIVER_REPORT.at(field, f"the time is {time}; one that was not measured is -1")
    on_device, in_driver = timing.nanoseconds
    if on_device is not None and in_driver is not None and 0 <= in_driver < on_device:
        message = "the time on the device exceeds the time in the driver, which includes it"
        yield DRIVER_REPORT.at(fields[0], message)


def _extension_faults(extension: Extension) -> Iterator[Diagnostic]:
    if message := name_fault(extension.name):
        yield DRIVER_REPORT.at(("name",), message)
    first_use: dict[int, int] = {}
    for index, entry in enumerate(extension.operand_types):
        if (first := first_use.setdefault(entry.type, index)) != index:
            message = f"entry {first} already has the type {entry.type}; each is used once"
            yield DRIVER_REPORT.at(("operandTypes", index, "type"), message)
        if entry.byte_size <= 0:
            message = f"the size is {entry.byte_size}; it must be above 0"
            yield DRIVER_REPORT.at(("operandTypes", index, "byteSize"), message)
