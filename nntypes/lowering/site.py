"""What a rewrite is handed: one operation, and the means to write its replacement."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import numpy.typing as npt

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import OperandType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.budget import OUR_OWN
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value, is_sized
from nntypes.ir.deferred import Deferred, rearranged
from nntypes.ir.patterns.moves import copy
from nntypes.ir.tape import Argument, Tape
from nntypes.lowering.ledger import Ledger
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.targets.target import Target
from nntypes.validation.shapes.call import Call, Size, Sizes
from nntypes.validation.shapes.windows import Slide, slides
from nntypes.validation.signatures.shorthand import F16, F32, REAL

NEEDS_REAL = "Float or quantized tensors of rank 4 or less"
"""The `needs` that rewrites into the oldest moving operations share."""

MAX_PIECES = 256
"""The most operations that a rewrite makes for the groups, batches or runs of one tensor."""


class Site(Call[Value]):
    """An operation being rewritten. A rewrite must write each output, or call `forward` on it."""

    __slots__ = ("added", "ledger", "node", "tape")

    def __init__(self, node: Node, ledger: Ledger, added: bool) -> None:
        super().__init__(node.type, node.inputs, node.outputs, node.fit)
        self.node = node
        self.ledger = ledger
        self.added = added
        """Whether a rewrite made the operation."""
        self.tape = Tape(node.origin)

    @property
    def target(self) -> Target:
        """What the replacement must fit."""
        return self.ledger.target

    @property
    def output(self) -> Value:
        """The first output."""
        return self.outputs[0]

    def setting(self, name: str) -> int:
        """An integer or flag argument, which must be constant."""
        return int(self.real(name))

    def real(self, name: str) -> float:
        """A scalar argument, which must be constant."""
        if (number := self.number(name)) is None:
            raise Unmet(f"a constant {name}")
        return number

    def constant(self, name: str) -> Value:
        """A tensor argument, which must be constant. It is not read."""
        if self[name]._contents is None:
            raise Unmet(f"constant values in {name}")
        return self[name]

    def contents(self, name: str) -> Array:
        """The elements of a tensor argument, which must be constant."""
        return np.asarray(self.constant(name).array())

    def axis(self, name: str = "axis") -> int:
        """A constant axis of the input, counted from the start."""
        return self.setting(name) % rank_of(self["input"])

    def arguments(self) -> dict[str, Argument]:
        """The inputs by name."""
        return {
            arg.name: self[arg.name] if arg.at_least is None else list(self.many(arg.name))
            for arg in self.form.args
        }

    def op(
        self, operation: str | int, /, *args: Argument, out: Value | None = None, **named: Argument
    ) -> Value:
        """Add an operation, as `Tape.op` does."""
        return self.tape.op(operation, *args, out=out, **named)

    def finish(self, operation: str | int, /, *args: Argument, **named: Argument) -> None:
        """Add the operation that writes the output."""
        self.op(operation, *args, out=self.output, **named)

    def again(self, out: Value | None = None, /, **changes: Argument) -> Value:
        """Add this operation with some arguments changed, writing `out` or a new value."""
        return self.op(self.type, out=out or self.output.like(), **self.arguments() | changes)

    def forward(self, value: Value, out: Value | None = None) -> None:
        """Let a value be the output. That takes an operation only at an output of the graph."""
        out = out or self.output
        if quantization(value) != quantization(out):
            raise Unmet("an output that is quantized as its input is")
        if out not in self.ledger.outputs:
            self.ledger.aliases[out] = value
        elif not TYPE_FACTS[out.type].is_tensor:
            raise Unmet("a result that is no output of the graph, as nothing copies a scalar")
        else:
            copy(self.tape, value, out)

    def reshape(self, value: Value, shape: Sequence[Size], out: Value | None = None) -> Value:
        """A value in another shape, of which one size may be unknown."""
        if out is None and value.shape == tuple(shape):
            return value
        if out is None and _is_plain_constant(value):
            sizes = _blank(value).reshape(_flexible(shape)).shape
            return Deferred(value.like(sizes or (1,)), value._contents)
        return self.op("RESHAPE", value, _flexible(shape), out=out)

    def transpose(self, value: Value, order: Sequence[int], out: Value | None = None) -> Value:
        """A value with its axes in another order. A constant gives a constant."""
        if out is None and _is_plain_constant(value):
            like = value.like(_blank(value).transpose(order).shape)
            return rearranged(value, like, lambda array: array.transpose(order))
        return self.op("TRANSPOSE", value, list(order), out=out)

    def part(
        self, value: Value, axis: int, start: int, length: int, out: Value | None = None
    ) -> Value:
        """A run of indexes along one axis."""
        if out is None and (array := value.array()) is not None and value.channel_quant is None:
            return constant_like(array.take(range(start, start + length), axis), value)
        begin, size = [0] * rank_of(value), [-1] * rank_of(value)
        begin[axis], size[axis] = start, length
        return self.op("SLICE", value, begin, size, out=out)

    def filled(self, shape: Sequence[int], element: float, like: Value) -> Value:
        """A constant that holds one stored element throughout."""
        dtype = dtype_of(like.type)
        self.ledger.budget.spend(math.prod(shape) * dtype.itemsize)
        return constant_like(np.full(shape, element, dtype), like)


def quantization(value: Value) -> tuple[int, float, int]:
    """All that says what a value's elements mean."""
    return value.type, value.scale, value.zero_point


def _is_plain_constant(value: Value) -> bool:
    return value._contents is not None and value.channel_quant is None


def _blank(value: Value) -> Array:
    """An array of a constant's shape that takes no memory."""
    return np.broadcast_to(False, sizes_of(value))


def constant_like(array: npt.ArrayLike, like: Value) -> Value:
    """A constant with another value's type, scale and zero point."""
    return constant(array, like.type, like.scale, like.zero_point)


def is_float(value: Value) -> bool:
    """Whether a value is a tensor of floats."""
    return value.type in (F32, F16)


def require_real(value: Value) -> Value:
    """A value that must hold floats or 8-bit quantized numbers."""
    if value.type not in REAL.allowed:
        raise Unmet(f"a float or quantized tensor, not {OperandType(value.type)}")
    return value


def shape_of(value: Value) -> Sizes:
    """A value's shape, whose rank must be known."""
    if value.shape is None:
        raise Unmet("a known rank")
    return value.shape


def rank_of(value: Value) -> int:
    """A value's rank, which must be known."""
    return len(shape_of(value))


def sizes_of(value: Value) -> tuple[int, ...]:
    """A value's sizes, which must all be known."""
    if not is_sized(value):
        raise Unmet("known sizes")
    return cast("tuple[int, ...]", value.shape)


def size_at(value: Value, axis: int) -> int:
    """One of a value's sizes, which must be known."""
    if (size := shape_of(value)[axis]) is None:
        raise Unmet(f"a known size along axis {axis}")
    return size


def slides_of(site: Site) -> tuple[Slide, Slide]:
    """How an operation's window moves down and across its image, which must be known."""
    if (found := slides(site)) is None:
        raise Unmet("constant strides, dilations and padding, and known sizes")
    return found


def few_enough(pieces: int, noun: str) -> None:
    """Refuse to make an operation for each of very many pieces."""
    if pieces > MAX_PIECES:
        raise Unmet(f"at most {MAX_PIECES} {noun}, not {pieces:,} ({OUR_OWN})")


def _flexible(shape: Sequence[Size]) -> list[int]:
    if sum(size is None for size in shape) > 1:
        raise Unmet("at most one unknown size")
    return [-1 if size is None else size for size in shape]
