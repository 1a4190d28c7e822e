"""What keeps a model, or a part of one, out of a version."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nntypes.converters.relabeling import driver_type_losses, operand_losses
from nntypes.errors import ConversionError, Diagnostic, Location
from nntypes.hal.base import ModelBase, OperandBase, OperationBase
from nntypes.hal.capabilities import CapabilitiesBase
from nntypes.hal.driver_types import DriverType
from nntypes.hal.enums import ErrorStatusBase, Lifetime
from nntypes.hal.request import MemoryDescBase, RequestBase
from nntypes.hal.versions import HalVersion
from nntypes.validation import aidl
from nntypes.validation.capabilities import capabilities_faults, driver_type_faults
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.locations import lifetime_faults
from nntypes.validation.model import analyze
from nntypes.validation.operands import description_faults, description_needs
from nntypes.validation.operations import type_findings
from nntypes.validation.report import Findings, Need, within
from nntypes.validation.request import check_request_alone

Convertible = (
    ModelBase
    | OperandBase
    | OperationBase
    | Sequence[OperandBase]
    | Sequence[OperationBase]
    | RequestBase
    | MemoryDescBase
    | CapabilitiesBase
    | ErrorStatusBase
    | DriverType
)


class VersionCheck(NamedTuple):
    """The findings on a model or a part of one, from which any version's blockers follow."""

    findings: Findings
    refusals: Callable[[HalVersion], Iterable[Diagnostic]]
    """What a version can't hold although its feature level suffices, such as AIDL an OEM type."""

    def blockers(self, version: HalVersion) -> list[Diagnostic]:
        """Why the value can't be converted to a version. It must be at or above the ceiling."""
        needs = [need for need in self.findings.needs if need.needs > version]
        found = self.findings.faults + [need.against(f"the target is {version}") for need in needs]
        return list(dict.fromkeys([*found, *self.refusals(version)]))

    def oldest(self) -> HalVersion:
        """The oldest version that holds a value that has no faults."""
        newer = (version for version in HalVersion if version >= self.findings.version)
        return next(version for version in newer if not any(self.refusals(version)))


def check_versions(value: Convertible, ceiling: HalVersion) -> VersionCheck:
    """Check a value whatever version it claims, noting what needs a version above `ceiling`."""
    if isinstance(value, ModelBase):
        return VersionCheck(analyze(value, ceiling).findings, _in_aidl(aidl.model_refusals, value))
    findings = Findings(ceiling)
    if isinstance(value, RequestBase):
        check_request_alone(value, findings)
        return VersionCheck(findings, _in_aidl(aidl.request_refusals, value))
    if isinstance(value, MemoryDescBase):
        descriptor = Feature.of(FeatureKind.MEMORY_DESCRIPTOR)
        findings.add(Need.of(HalVersion.V1_3, (), "this is a memory descriptor", descriptor))
        return VersionCheck(findings, _in_aidl(aidl.memory_desc_refusals, value))
    if isinstance(value, CapabilitiesBase):
        from nntypes.converters.capabilities import capabilities_blockers

        findings.entries += capabilities_faults(value)
        return VersionCheck(findings, partial(capabilities_blockers, value))
    if isinstance(value, DriverType):
        findings.entries += driver_type_faults(value)
        return VersionCheck(findings, partial(driver_type_losses, value))
    if isinstance(value, ErrorStatusBase):
        return VersionCheck(findings, lambda version: ())
    parts = parts_of(value)
    for at, part in parts.items():
        _check_part(part, at, findings)
    return VersionCheck(findings, partial(_part_refusals, parts))


def parts_of(value: object) -> dict[Location, OperandBase | OperationBase]:
    """The operands or operations in a value that is one or a list, each by its location."""
    is_list = isinstance(value, list | tuple)
    items = value if isinstance(value, list | tuple) else [value]
    parts: dict[Location, OperandBase | OperationBase] = {}
    for index, item in enumerate(items):
        if not isinstance(item, OperandBase | OperationBase):
            if is_list:
                raise ConversionError(
                    f"can't convert a {type(item).__name__} in a {type(value).__name__}; only "
                    "operands and operations convert several at a time"
                )
            raise ConversionError(
                f"can't convert a {type(item).__name__}; expected a model, a request, a memory "
                "descriptor, operands, operations, or another of the HAL's types"
            )
        parts[(index,) if is_list else ()] = item
    return parts


def _in_aidl(
    refusals: Callable[..., Iterable[Diagnostic]], value: object
) -> Callable[[HalVersion], Iterable[Diagnostic]]:
    return lambda version: refusals(value) if version.is_aidl else ()


def _check_part(part: OperandBase | OperationBase, at: Location, findings: Findings) -> None:
    """Check what can be checked without the graph that a part came from."""
    if isinstance(part, OperationBase):
        for finding in type_findings(part.type):
            findings.add(within(at, finding))
        return
    for fault in (*description_faults(part), *lifetime_faults(part, HalVersion.CANONICAL)):
        findings.add(within(at, replace(fault, detail=f"the operand {fault.detail}")))
    for need in description_needs(part):
        findings.add(within((*at, "type"), replace(need, detail=f"the operand {need.detail}")))


def _part_refusals(
    parts: dict[Location, OperandBase | OperationBase], version: HalVersion
) -> Iterator[Diagnostic]:
    for at, part in parts.items():
        if isinstance(part, OperationBase):
            yield from aidl.operation_refusals(part, at) if version.is_aidl else ()
        elif part.lifetime == Lifetime.POINTER:
            yield from operand_losses(part, version, at)
        elif version.is_aidl:
            yield from aidl.operand_refusals(part, at)
