"""Constants that are described like other values."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt

from nntypes.ir.arrays import dtype_of
from nntypes.ir.core import Value
from nntypes.ir.idioms.failures import NoElements
from nntypes.ir.idioms.idiom_tape import IdiomTape


class Deferred(Value):
    """A constant whose bytes are made when `data` is first read. `is_constant` does not read it."""

    __slots__ = ("_bytes", "_make", "origin")

    def __init__(self, like: Value, make: Callable[[], bytes | memoryview | None]) -> None:
        super().__init__(like.type, like.shape, like.scale, like.zero_point)
        self.name, self.channel_quant = like.name, like.channel_quant
        self._make: Callable[[], bytes | memoryview | None] | None = make
        self.origin: Deferred | None = None
        """For a view, the constant that makes the bytes. Chains of views take no stack so."""

    @property
    def data(self) -> bytes | memoryview | None:
        """The constant's bytes."""
        if self._make is not None:
            self._bytes, self._make = self._make(), None
        return self._bytes

    @data.setter
    def data(self, data: bytes | memoryview | None) -> None:
        self._bytes, self._make = data, None

    @property
    def is_constant(self) -> bool:
        """Whether its value is part of the model."""
        return self._make is not None or super().is_constant


def deferred(like: Value, make: Callable[[], npt.ArrayLike]) -> Value:
    """A constant described as `like` is, whose elements are made when they are first read."""

    def as_bytes() -> memoryview:
        with np.errstate(all="ignore"):
            array = np.ascontiguousarray(make(), dtype_of(like.type))
        return array.reshape(-1).view(np.uint8).data.toreadonly()

    return Deferred(like, as_bytes)


def holding(like: Value, elements: npt.ArrayLike) -> Value:
    """A constant of these stored elements, with another value's type and quantization."""
    array = np.asarray(elements, dtype_of(like.type))
    value = like.like(array.shape or (1,))
    value.data = array.tobytes()
    return value


def retyped(source: Value, type: int, scale: float, zero_point: int = 0) -> Value:
    """A constant that shares another's bytes, shape and name, under a new type and quantization."""
    value = Value(type, source.shape, scale, zero_point)
    value.name = source.name
    if isinstance(source, Deferred):
        origin = source.origin or source
        value = Deferred(value, lambda: origin.data)
        value.origin = origin
    else:
        value.data = source.data
    return value


def twin(source: Value) -> Value:
    """A second constant just like `source`, sharing its bytes, to give another name or shape."""
    value = retyped(source, source.type, source.scale, source.zero_point)
    value.channel_quant = source.channel_quant
    return value


def full(tape: IdiomTape, like: Value, shape: Sequence[int], element: float) -> Value:
    """A constant of one repeated stored element, with another value's type and quantization."""
    if min(shape, default=1) < 1:
        raise NoElements
    dtype = dtype_of(like.type)
    tape.budget.spend(math.prod(shape) * dtype.itemsize)
    one = np.full((), element, dtype)
    return deferred(like.like(tuple(shape) or (1,)), lambda: np.broadcast_to(one, shape))
