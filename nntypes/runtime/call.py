"""The kernel interface: the call that a kernel gets, and the table of built-in kernels."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array
from nntypes.runtime.quantization import from_real, is_quantized, tabulated, to_real
from nntypes.validation.shapes.call import Call, OperandFacts, Shape

_T = TypeVar("_T")


class LiveTensor(OperandFacts):
    """An operand during a run."""

    __slots__ = ("array", "was_read")
    array: Array
    was_read: bool
    """Whether `elements` was called, so that more than the shape may have been relied on."""

    def with_array(self, array: Array | None) -> "LiveTensor":
        """A tensor that is described as this one is, with a value, or omitted for None."""
        live = LiveTensor(self.type, self.shape, self.scale, self.zero_point)
        live.channel_quant = self.channel_quant
        live.was_read = False
        if array is None:
            live.present = False
        else:
            live.array, live.shape = array, array.shape
        return live

    def elements(self) -> Sequence[float] | None:
        """The value as flat Python numbers, or None if it is omitted."""
        self.was_read = True
        return cast("list[float]", self.array.ravel().tolist()) if self.present else None


class KernelCall(Call[LiveTensor]):
    """An operation about to run, whose shape rule has passed.

    `inputs` have arrays, which a kernel must not change. `outputs` have none, but give each
    result's type and quantization.
    """

    __slots__ = ("reserve", "setups", "shapes")

    shapes: Sequence[Shape]
    """Each output's shape, with None for a size that depends on the data."""
    reserve: Callable[[int], None]
    """Call this with the bytes of any scratch array that can far outgrow the inputs and outputs."""
    setups: dict[object, object]

    def cached(self, setup: Callable[["KernelCall"], _T]) -> _T:
        """`setup(self)`, kept for later runs that have the same shapes and scalar arguments.

        `setup` must not use an input array's contents, and its result must never change.
        """
        if setup not in self.setups:
            self.setups[setup] = setup(self)
        return cast("_T", self.setups[setup])

    def array(self, name: str) -> Array:
        """An input as it is stored."""
        return self[name].array

    def optional(self, name: str) -> Array | None:
        """An input as it is stored, or None if it is omitted or left off."""
        return self[name].array if self.present(name) else None

    def real(self, name: str) -> Array:
        """An input as float32, dequantized if need be."""
        return to_real(self[name].array, self[name])

    def output_shape(self, position: int = 0) -> tuple[int, ...]:
        """The shape of an output that does not depend on the data."""
        return cast("tuple[int, ...]", self.shapes[position])

    def number(self, name: str) -> float:
        """A float scalar's value."""
        return cast("float", super().number(name))

    def integer(self, name: str) -> int:
        """An INT32 scalar's value."""
        return int(self.number(name))

    def flag(self, name: str) -> bool:
        """A BOOL scalar's value."""
        return bool(self.number(name))

    def integers(self, name: str) -> Sequence[int]:
        """A TENSOR_INT32's elements, flat."""
        return cast("Sequence[int]", super().integers(name))


Kernel = Callable[[KernelCall], Array | Sequence[Array]]
"""Returns an array for each output. The executor casts each to its output's dtype."""


def map_real(call: KernelCall, function: Callable[[Array], Array]) -> Array:
    """An element-wise function of float32, applied to a float or a quantized input."""
    source, output = call["input"], call.outputs[0]
    if not is_quantized(source):
        return function(call.real("input"))
    return tabulated(lambda q: from_real(function(to_real(q, source)), output), source.array)


KERNELS: dict[int, Kernel] = {}


def kernel(*operations: str) -> Callable[[Kernel], Kernel]:
    """Make a function the kernel of some operations."""

    def register(function: Kernel) -> Kernel:
        KERNELS.update({OperationType[name]: function for name in operations})
        return function

    return register
