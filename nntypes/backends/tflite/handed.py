"""The operands in which the delegate describes a file's tensors to NNAPI."""

import math
import struct
from collections.abc import Sequence
from enum import Flag, auto
from functools import lru_cache

from nntypes._plumbing.bulk import Streamed
from nntypes.backends.tflite.views import SeenTensor
from nntypes.hal.base import SymmPerChannelQuantParams
from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import OperandType
from nntypes.ir.core import Node, Value
from nntypes.validation.signatures.shorthand import (
    B8,
    F16,
    F32,
    I32,
    Q8,
    Q8_CHANNEL,
    Q8_SIGNED,
    Q8_SYMM,
    Q16_SYMM,
)

OPERAND_TYPES = {
    "float32": F32,
    "float16": F16,
    "int32": I32,
    "int16": Q16_SYMM,
    "int8": Q8_SYMM,
    "uint8": Q8,
    "bool": B8,
}
"""The tensor types that the delegate can describe, and what each is unless a `Style` changes it."""

_UNSCALED = (F32, F16, B8)


class Style(Flag):
    """How the delegate changes a tensor's type or shape when it describes it to NNAPI."""

    PLAIN = 0
    SHIFTED = auto()
    """int8 becomes uint8, with 128 added to its values and its zero point."""
    SIGNED = auto()
    """int8 becomes the signed type of Android 11."""
    HYBRID = auto()
    """uint8 is taken for symmetric int8, which is how old converters stored such weights."""
    PER_CHANNEL = auto()
    """int8 is per-channel even if it has one scale."""
    WIDENED = auto()
    """A float16 constant becomes float32."""
    LIFTED = auto()
    """A scalar gets the shape [1]."""


class Handed(Value):
    """An operand of a model that the delegate builds.

    `data` is None for a constant that the delegate converts, so that no weights are copied. It is
    set for a value that LiteRT folded, which the model takes as an input.
    """

    __slots__ = ("is_stored", "source")

    def __init__(
        self,
        type: int,
        shape: Sequence[int],
        scale: float = 0.0,
        zero_point: int = 0,
        *,
        is_stored: bool = False,
    ) -> None:
        # To NNAPI a size of 0 is an unknown size, and a tensor of rank 0 has an unknown rank.
        sizes = tuple([size or None for size in shape] if 0 in shape else shape)
        super().__init__(type, (sizes or None) if TYPE_FACTS[type].is_tensor else ())
        self.scale, self.zero_point, self.is_stored = scale, zero_point, is_stored
        self.source: SeenTensor | None = None
        """The file's tensor that it stands for."""

    @property
    def is_constant(self) -> bool:
        return self.is_stored

    def description(self) -> tuple[object, ...]:
        """What can differ between two operands that the delegate makes for the same tensor."""
        return self.type, self.shape, self.scale, self.zero_point


class HandedNode(Node):
    """An operation of such a model. Nothing edits it, so it is fitted to its signature once."""

    __slots__ = ()

    def __init__(
        self, type: int, inputs: Sequence[Value], outputs: Sequence[Value], operator: int
    ) -> None:
        super().__init__(type, inputs, outputs, (operator,))
        self._fit = self.fit


def tensor_behind(value: Value | None) -> SeenTensor | None:
    """The file's tensor that an operand stands for, unless the delegate made the operand up."""
    return value.source if isinstance(value, Handed) else None


def describe_tensor(tensor: SeenTensor, style: Style) -> Handed:
    """A new operand for a tensor whose type is one of `OPERAND_TYPES`."""
    type, (scale, zero_point) = OPERAND_TYPES[tensor.type], tensor.quantization
    is_converted = False
    if type in _UNSCALED:
        scale, zero_point = 0.0, 0
        if is_converted := tensor.is_float16_constant and Style.WIDENED in style:
            type = F32
    elif type == Q8_SYMM or (type == Q8 and Style.HYBRID in style):
        type, scale = Q8_SYMM, scale or 1.0
        if len(tensor.scales) > (0 if Style.PER_CHANNEL in style else 1):
            type, scale, zero_point = Q8_CHANNEL, 0.0, 0
        elif Style.SIGNED in style:
            type = Q8_SIGNED
        elif is_converted := Style.SHIFTED in style:
            type, zero_point = Q8, zero_point + 128
    elif type == Q8:
        scale = scale or 1.0
    shape = tensor.shape or (1,) * (Style.LIFTED in style)
    value = Handed(type, shape, scale, zero_point, is_stored=tensor.is_constant)
    value.source, value.name = tensor, tensor.name
    length = math.prod(shape) * TYPE_FACTS[type].element_size
    # A sparse or damaged tensor stores another number of bytes.
    if tensor.data is not None and shape and len(tensor.data) == length > 0 and not is_converted:
        # No check reads weights, so those that are not made yet stay so.
        value.data = None if isinstance(tensor.data, Streamed) else tensor.data
    if type == Q8_CHANNEL:
        fields = {"scales": tensor.scales, "channel_dim": tensor.channel_axis}
        value.channel_quant = SymmPerChannelQuantParams._assemble(fields)
    return value


@lru_cache(maxsize=1024)
def scalar(type: OperandType, number: float) -> Handed:
    """A constant scalar, which all operations share."""
    value = Handed(type, (), is_stored=True)
    value.data = struct.pack(f"<{TYPE_FACTS[type].element_format}", number)
    return value


def integer(number: int) -> Handed:
    """A constant INT32. One that is too large wraps, as in the delegate."""
    return scalar(OperandType.INT32, _wrapped(number))


def real(number: float) -> Handed:
    """A constant FLOAT32."""
    return scalar(OperandType.FLOAT32, number)


def boolean(flag: object) -> Handed:
    """A constant BOOL."""
    return scalar(OperandType.BOOL, bool(flag))


def vector(numbers: Sequence[int]) -> Handed:
    """A constant TENSOR_INT32. With no elements, it is an omitted argument."""
    if not numbers:
        return absent(I32)
    value = Handed(I32, [len(numbers)], is_stored=True)
    value.data = struct.pack(f"<{len(numbers)}i", *map(_wrapped, numbers))
    return value


def absent(type: int) -> Handed:
    """An omitted argument."""
    value = Handed(type, [0], float(TYPE_FACTS[type].scale == "positive"))
    value.present = False
    return value


def _wrapped(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31
