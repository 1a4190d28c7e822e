"""Names that a package offers, but imports only when they are first used (PEP 562)."""

import sys
from functools import cache
from importlib import import_module


def defer_imports() -> None:
    """Make lazy exports of the imports that the calling package has under `if TYPE_CHECKING`.

    This gives the package its `__all__`, `__dir__` and `__getattr__`. The imports are read from its
    bytecode, as `modulefinder` does, so that they are also found where there is no source file.
    """
    caller = sys._getframe(1)
    code, namespace = caller.f_code, caller.f_globals
    package, eager = namespace["__name__"], set(namespace)

    @cache
    def homes() -> dict[str, str]:
        import dis

        found, module = {}, ""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                module = instruction.argval
            elif instruction.opname == "IMPORT_FROM" and instruction.argval not in eager:
                found[instruction.argval] = module
        return found

    def find(name: str) -> object:
        if name == "__all__":
            namespace[name] = sorted(each for each, home in homes().items() if home != package)
        elif name not in homes():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        elif homes()[name] == package:
            return import_module(f"{package}.{name}")
        else:
            namespace[name] = getattr(import_module(homes()[name]), name)
        return namespace[name]

    def names() -> list[str]:
        return list({*homes(), "__all__", *(name for name in namespace if name.startswith("__"))})

    namespace.update(__getattr__=find, __dir__=names)
