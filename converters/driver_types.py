"""Converting the small types in which a driver describes itself and reports on an execution."""

from pydantic import ValidationError

from nntypes.errors import Diagnostic
from nntypes.hal import structs
from nntypes.hal.driver_types import DeviceStatus, DeviceTypeBase, DriverType, TimingBase
from nntypes.hal.json.form_errors import explain
from nntypes.hal.versions import HalVersion
from nntypes.rules import NO_FIELD


def relabel_driver_type(value: DriverType, version: HalVersion) -> object:
    """A value as a version's class. It must have no `driver_type_losses` for that version."""
    target = getattr(structs(version), _class_name(value))
    if isinstance(value, DeviceStatus | DeviceTypeBase):
        return target[value.name]
    if isinstance(value, TimingBase):
        return target.from_nanoseconds(*value.nanoseconds)
    return target.model_validate(value.model_dump())


def driver_type_losses(value: DriverType, version: HalVersion) -> list[Diagnostic]:
    """What a version has no type, no member or no wide enough field for."""
    name = _class_name(value)
    target = getattr(structs(version), name, None)
    if target is None:
        return [NO_FIELD.at("", f"{version} has no {name}")]
    if isinstance(value, DeviceTypeBase) and value.name not in target.__members__:
        return [NO_FIELD.at("", f"{version} has no {name} {value}")]
    try:
        relabel_driver_type(value, version)
    except ValidationError as error:
        return [NO_FIELD.at(d.path, d.message) for d in explain(error, name, version).diagnostics]
    return []


def _class_name(value: DriverType) -> str:
    """The name that every version gives a value's class, which may be a caller's subclass."""
    ours = (cls for cls in type(value).__mro__ if cls.__module__.startswith("nntypes."))
    return next(ours).__name__
