"""Names that a package offers, but imports only when they are first used (PEP 562)."""

import sys
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module


def offer(
    package: str, homes: Mapping[str, Sequence[str]], subpackages: Collection[str] = ()
) -> None:
    """Give a package its `__all__`, `__dir__` and `__getattr__`.

    `homes` lists the names by the module that defines them, relative to the package.
    """
    namespace = vars(sys.modules[package])
    home_of = {name: home for home, names in homes.items() for name in names}

    def find(name: str) -> object:
        if name in subpackages:
            return import_module(f"{package}.{name}")
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = namespace[name] = getattr(import_module(f"{package}.{home_of[name]}"), name)
        return value

    dunders = [name for name in namespace if name.startswith("__")]
    listed = [*home_of, *subpackages, *dunders]
    namespace.update(__all__=sorted(home_of), __getattr__=find, __dir__=lambda: listed)
