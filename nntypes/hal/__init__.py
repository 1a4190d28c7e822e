"""What a model is: versions, enums, each version's structs, and their JSON form.

Start at `base`, through whose classes any version reads alike. The modules `v1_0` to `v1_3`, `aidl`
and `canonical` hold each version's structs, and load on first use. `catalog` says which version has
which type and operation. Pickles name the modules of the structs and enums, so those can't move.
"""

from functools import cache
from importlib import import_module
from types import ModuleType

from nntypes.hal.versions import HalVersion

_STRUCT_MODULES = {
    version: "aidl" if version.is_aidl else version.name.lower() for version in HalVersion
}


@cache
def structs(version: HalVersion) -> ModuleType:
    """The module that holds a version's classes."""
    return import_module(f"{__name__}.{_STRUCT_MODULES[version]}")


def __getattr__(name: str) -> ModuleType:
    if name in _STRUCT_MODULES.values():
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
