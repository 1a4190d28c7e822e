"""Rules for a driver's Timing and for the Extensions that it lists."""

from collections.abc import Iterator

from nntypes.errors import Diagnostic, Rule
from nntypes.hal.driver_types import DriverType, Extension, OutputShape, TimingBase
from nntypes.hal.struct import hal_name
from nntypes.validation.extensions import name_fault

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
        yield DRIVER_REPORT.at("dimensions", "a size is negative; an unknown one is 0")


def _timing_faults(timing: TimingBase) -> Iterator[Diagnostic]:
    paths = [hal_name(name) for name, _ in timing]
    for path, time in zip(paths, timing.nanoseconds, strict=True):
        if time is not None and time < 0:
            yield DRIVER_REPORT.at(path, f"the time is {time}; one that was not measured is -1")
    on_device, in_driver = timing.nanoseconds
    if on_device is not None and in_driver is not None and 0 <= in_driver < on_device:
        message = "the time on the device exceeds the time in the driver, which includes it"
        yield DRIVER_REPORT.at(paths[0], message)


def _extension_faults(extension: Extension) -> Iterator[Diagnostic]:
    if message := name_fault(extension.name):
        yield DRIVER_REPORT.at("name", message)
    first_use: dict[int, int] = {}
    for index, entry in enumerate(extension.operand_types):
        if (first := first_use.setdefault(entry.type, index)) != index:
            message = f"entry {first} already has the type {entry.type}; each is used once"
            yield DRIVER_REPORT.at(f"operandTypes[{index}].type", message)
        if entry.byte_size <= 0:
            message = f"the size is {entry.byte_size}; it must be above 0"
            yield DRIVER_REPORT.at(f"operandTypes[{index}].byteSize", message)
