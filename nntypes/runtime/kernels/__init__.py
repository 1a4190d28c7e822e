"""A kernel for each operation but IF and WHILE, in one module for each family.

A kernel is a function under `@kernel`; `movement` has the simplest. It runs after its shape rule
has passed, with numpy's warnings off, and not at all when every output is empty. It raises
`ShapeError` for a fault in the data, such as an index out of range.
"""

from importlib import import_module
from pkgutil import iter_modules

from nntypes.runtime.call import KERNELS

__all__ = ["KERNELS"]

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")
