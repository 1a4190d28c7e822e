"""What a model is: versions, enums, each version's structs, and their JSON form.

The modules `v1_0` to `v1_3`, `aidl` and `canonical` hold the structs, and load on first use.
"""

from importlib import import_module
from types import ModuleType

from nntypes.hal.versions import HalVersion

_STRUCT_MODULES = {
    version: "aidl" if version.is_aidl else version.name.lower() for version in HalVersion
}


def structs(version: HalVersion) -> ModuleType:
    """The module that holds a version's classes."""
    return import_module(f"{__name__}.{_STRUCT_MODULES[version]}")


def __getattr__(name: str) -> ModuleType:
    if name in _STRUCT_MODULES.values():
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
