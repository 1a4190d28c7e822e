"""The table of built-in kernels, which each family's module fills."""

from collections.abc import Callable

from nntypes.hal.enums import OperationType
from nntypes.runtime.call import Kernel

KERNELS: dict[int, Kernel] = {}


def kernel(*operations: str) -> Callable[[Kernel], Kernel]:
    """Make a function the kernel of some operations."""

    def register(function: Kernel) -> Kernel:
        KERNELS.update({OperationType[name]: function for name in operations})
        return function

    return register
