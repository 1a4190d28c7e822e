"""`OperatorBuilder`, which emits the TFLite operators for one node, and the table of exporters."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nntypes.errors import Diagnostic
from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.arrays import Numbers
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value, is_8_bit
from nntypes.ir.deferred import converted
from nntypes.ir.patterns.quantization import same_quantization
from nntypes.lowering.retyping import SIGN_OFFSET, flip_sign
from nntypes.rules import CANNOT_EXPORT
from nntypes.validation.shapes.call import Call, Size, Sizes
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_SIGNED

ACTIVATIONS = {
    Activation.NONE: "NONE",
    Activation.RELU: "RELU",
    Activation.RELU1: "RELU_N1_TO_1",
    Activation.RELU6: "RELU6",
}
"""TFLite's name for each activation, which is also that of the operator that applies it."""


class Unsupported(Exception):
    """TFLite can't express a node as it is. The text is a noun that follows "TFLite has no"."""

    @property
    def diagnostic(self) -> Diagnostic:
        """The finding for it. Whoever catches this knows the node's place."""
        return CANNOT_EXPORT.because(f"TFLite has no {self}")


class TfliteCall(NamedTuple):
    """One TFLite operator, over values that have no tensors yet, with the schema's options."""

    name: str
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    options: Mapping[str, object]


class OperatorBuilder(Call[Value]):
    """A node being exported, and the operators emitted for it so far.

    Its tensors have known ranks, and none is known to be empty.
    """

    __slots__ = ("calls",)

    def __init__(self, node: Node) -> None:
        super().__init__(node.type, node.inputs, node.outputs, node.fit)
        self.calls: list[TfliteCall] = []

    @property
    def name(self) -> str:
        """The operation's name in NNAPI."""
        return OperationType(self.type).name

    @property
    def output(self) -> Value:
        """The first output."""
        return self.outputs[0]

    def float_option(self, name: str) -> float:
        """A scalar argument that TFLite holds as an option, and so must be constant."""
        if (number := self.number(name)) is None:
            raise Unsupported(f"{self.name} whose {name} is given at run time")
        return number

    def int_option(self, name: str) -> int:
        """As `float_option`, for an integer or a flag."""
        return int(self.float_option(name))

    @property
    def activation(self) -> str:
        """The fused activation, by TFLite's name."""
        return ACTIVATIONS[Activation(self.int_option("activation"))]

    def optional(self, name: str) -> Value | None:
        """An optional argument, or None if it is omitted."""
        if (present := self.present(name)) is None:
            raise Unsupported(f"way for a run to omit {self.name}'s {name}, which is an input")
        return self[name] if present else None

    def require_rank(self, most: int) -> None:
        """Refuse tensors of a higher rank than TFLite's kernel takes."""
        if (rank := max(len(dims(value)) for value in (*self.inputs, *self.outputs))) > most:
            raise Unsupported(f"{self.name} of rank {rank}")

    def require_last_axis(self) -> None:
        """Refuse to work along any axis but the last."""
        if self.int_option("axis") not in (-1, len(dims(self["input"])) - 1):
            raise Unsupported(f"{self.name} along another axis than the last")

    def require_nhwc(self) -> None:
        """Refuse an image whose channels come first."""
        if self.int_option("nchw"):
            raise Unsupported("NCHW layout")

    def emit(self, name: str, /, *inputs: Value, out: Value, **options: object) -> Value:
        """Emit an operator that writes `out`, and return that."""
        self.calls.append(TfliteCall(name, inputs, [out], options))
        return out

    def emit_outputs(self, name: str, /, *inputs: Value, **options: object) -> None:
        """Emit the operator that writes the node's outputs."""
        self.calls.append(TfliteCall(name, inputs, self.outputs, options))

    def reshape(self, value: Value, shape: Sequence[Size], out: Value | None = None) -> Value:
        """A value in another shape, of which one size may be unknown."""
        if list(shape).count(None) > 1:
            raise Unsupported(f"{self.name} of this form with several unknown sizes")
        wanted = integers([size or -1 for size in shape])
        return self.emit("RESHAPE", value, wanted, out=out or value.like(tuple(shape)))

    def dequantized(self, value: Value) -> Value:
        """A value as float32 if it is quantized, and otherwise as it is."""
        if not is_8_bit(value):
            return value
        return self.emit("DEQUANTIZE", value, out=Value(F32, value.shape))

    def requantized(self, value: Value, like: Value) -> Value:
        """A value with another's type, scale and zero point."""
        if same_quantization(value, like) or not is_8_bit(like):
            return value
        return self.emit("QUANTIZE", value, out=like.like(value.shape))

    def sign_flipped(self, value: Value) -> Value:
        """A uint8 value as int8, or the reverse, which loses nothing."""
        flipped = other_sign(value)
        if value._contents is None:
            return self.emit("QUANTIZE", value, out=flipped)
        flipped.name = value.name
        return converted(value, flipped, lambda elements, _: flip_sign(elements))


def dims(value: Value) -> Sizes:
    """The shape of a value whose rank is known."""
    assert value.shape is not None
    return value.shape


def other_sign(value: Value) -> Value:
    """A temporary for the same real numbers: uint8 for int8, and int8 for uint8."""
    type, offset = (Q8_SIGNED, -SIGN_OFFSET) if value.type == Q8 else (Q8, SIGN_OFFSET)
    return Value(type, value.shape, value.scale, value.zero_point + offset)


def integers(numbers: Numbers) -> Value:
    """An int32 constant of rank 1 or more."""
    return constant(numbers, I32)


def one_element(number: float, like: Value) -> Value:
    """A constant of the shape [1] that stores `number`, with another value's type and scale."""
    return constant(np.array([number]), like.type, like.scale, like.zero_point)


class Exporter(NamedTuple):
    """The function that emits an operation's TFLite operators, and its text for the reference."""

    write: Callable[[OperatorBuilder], None]
    description: str


EXPORTERS: dict[int, Exporter] = {}

_Write = Callable[[OperatorBuilder], None]


def exports(operations: str) -> Callable[[_Write], _Write]:
    """Register an exporter of some operations. In its docstring, `{}` is the operation's name."""

    def register(write: _Write) -> _Write:
        description = " ".join((write.__doc__ or "").split())
        for name in operations.split():
            EXPORTERS[OperationType[name]] = Exporter(write, description.format(name))
        return write

    return register
