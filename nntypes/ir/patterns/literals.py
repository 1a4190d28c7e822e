"""Constants that are described like other values."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from nntypes._plumbing.bulk import Streamed
from nntypes.ir.arrays import dtype_of
from nntypes.ir.core import Value
from nntypes.ir.deferred import Deferred, deferred
from nntypes.ir.patterns.failures import NoElements
from nntypes.ir.patterns.idiom_tape import PatternTape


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
    if isinstance(source._contents, Streamed):
        view = Deferred(value, source._contents)
        if isinstance(source, Deferred) and type == source.type:
            view.uniformly_from = source.uniformly_from
        return view
    value.data = source.data
    return value


def twin(source: Value) -> Value:
    """A second constant just like `source`, sharing its bytes, to give another name or shape."""
    value = retyped(source, source.type, source.scale, source.zero_point)
    value.channel_quant = source.channel_quant
    return value


def full(tape: PatternTape, like: Value, shape: Sequence[int], element: float) -> Value:
    """A constant of one repeated stored element, with another value's type and quantization."""
    if min(shape, default=1) < 1:
        raise NoElements
    dtype = dtype_of(like.type)
    tape.budget.spend(math.prod(shape) * dtype.itemsize)
    one = np.full((), element, dtype)
    return deferred(like.like(tuple(shape) or (1,)), lambda: np.broadcast_to(one, shape))
