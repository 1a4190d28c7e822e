"""Range analysis: the least and the greatest element that a float or int32 value can hold."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.arrays import dtype_of
from nntypes.ir.core import Node, Value, is_8_bit
from nntypes.validation.signatures.shorthand import F16, F32, I32

LARGEST_FLOAT = float(np.finfo(np.float32).max)
# Larger constants are weights, which are read only when their bytes are needed.
_MOST_FLOATS_READ = 1 << 16


class Range(NamedTuple):
    """A closed interval. It says nothing of NaN."""

    low: float
    high: float

    @property
    def magnitude(self) -> float:
        """The largest absolute value in it."""
        return max(-self.low, self.high)

    @property
    def has_zero(self) -> bool:
        """Whether 0 lies in it."""
        return self.low <= 0 <= self.high

    def is_within(self, other: "Range") -> bool:
        """Whether all of it lies in another range."""
        return other.low <= self.low and self.high <= other.high


UNBOUNDED = Range(-math.inf, math.inf)
INT32 = Range(-(2**31), 2**31 - 1)


def operations(names: str) -> frozenset[int]:
    """The operation types that a text names."""
    return frozenset(OperationType[name] for name in names.split())


MOVES = operations(
    "RESHAPE TRANSPOSE SQUEEZE EXPAND_DIMS SLICE STRIDED_SLICE SPLIT TILE GATHER REVERSE "
    "MIRROR_PAD DEPTH_TO_SPACE SPACE_TO_DEPTH BATCH_TO_SPACE_ND CHANNEL_SHUFFLE "
    "RESIZE_NEAREST_NEIGHBOR"
)
"""The operations whose results hold only elements of their first input."""

_FUSE_ACTIVATIONS = operations(
    "ADD SUB MUL DIV CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D FULLY_CONNECTED "
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D"
)
_ACTIVATIONS: dict[int | None, Range] = {
    Activation.RELU: Range(0, math.inf),
    Activation.RELU1: Range(-1, 1),
    Activation.RELU6: Range(0, 6),
}


def hull(ranges: Iterable[Range]) -> Range:
    """The smallest range that holds some others."""
    lows, highs = zip(*ranges, strict=True)
    return Range(min(lows), max(highs))


def fused_limits(node: Node) -> Range:
    """What a node's fused activation lets through."""
    if node.type not in _FUSE_ACTIVATIONS:
        return UNBOUNDED
    return _ACTIVATIONS.get(node.integer("activation"), UNBOUNDED)


def _clipped(x: Range, limits: Range) -> Range:
    return Range(*(min(max(end, limits.low), limits.high) for end in x))


def _product(a: Range, b: Range) -> Range:
    ends = [x * y if x and y else 0 for x in a for y in b]
    return Range(min(ends), max(ends))


def _absolute(x: Range) -> Range:
    return Range(max(x.low, -x.high, 0), x.magnitude)


def _quotient(node: Node, a: Range, b: Range) -> Range:
    is_whole = node.outputs[0].type == I32
    if not b.has_zero:
        found = _product(a, Range(1 / b.high, 1 / b.low))
    elif is_whole:
        found = _product(a, Range(-(b.low < 0), b.high > 0))
    else:
        found = _product(a, Range(-math.inf if b.low < 0 else 0, math.inf))
    return _rising(np.floor, found) if is_whole else found


def _rising(function: Callable[[np.float64], np.float64], x: Range) -> Range:
    with np.errstate(all="ignore"):
        return Range(*(float(function(np.float64(end))) for end in x))


def _power(_: Node, base: Range, exponent: Range) -> Range:
    is_even = exponent.low == exponent.high and exponent.low % 2 == 0
    return Range(0, math.inf) if base.low >= 0 or is_even else UNBOUNDED


def _terms(node: Node, result_axes: int = 0) -> Range:
    """How many terms a sum can have: at most the elements of the input's last axes, or of all."""
    shape = (node.inputs[0].shape or (None,))[-result_axes:]
    return Range(1, math.prod(size or math.inf for size in shape))


def _non_negative(x: Range) -> Range:
    return _clipped(x, Range(0, math.inf))


class _Rule(NamedTuple):
    reads: slice
    result: Callable[..., Range]


_NONE, _ONE, _TWO = slice(0), slice(1), slice(2)
_TABLE: list[tuple[frozenset[int], slice, Callable[..., Range]]] = [
    (MOVES, _ONE, lambda _, x: x),
    (operations("REDUCE_MAX REDUCE_MIN MAX_POOL_2D TOPK_V2 CAST"), _ONE, lambda _, x: x),
    (operations("MEAN AVERAGE_POOL_2D RESIZE_BILINEAR DEQUANTIZE"), _ONE, lambda _, x: x),
    (operations("CONCATENATION"), slice(-1), lambda _, *parts: hull(parts)),
    (operations("PACK SELECT"), slice(1, None), lambda _, *parts: hull(parts)),
    (operations("PAD SPACE_TO_BATCH_ND"), _ONE, lambda _, x: hull([x, Range(0, 0)])),
    (operations("PAD_V2"), slice(0, 3, 2), lambda _, *parts: hull(parts)),
    (operations("ADD"), _TWO, lambda _, a, b: Range(a.low + b.low, a.high + b.high)),
    (operations("SUB"), _TWO, lambda _, a, b: Range(a.low - b.high, a.high - b.low)),
    (
        operations("MUL"),
        _TWO,
        lambda node, a, b: (
            _product(_absolute(a), _absolute(a))
            if node.inputs[0] is node.inputs[1]
            else _product(a, b)
        ),
    ),
    (operations("DIV"), _TWO, _quotient),
    (operations("POW"), _TWO, _power),
    (operations("MAXIMUM"), _TWO, lambda _, a, b: Range(*map(max, a, b))),
    (operations("MINIMUM"), _TWO, lambda _, a, b: Range(*map(min, a, b))),
    (operations("NEG"), _ONE, lambda _, x: Range(-x.high, -x.low)),
    (operations("ABS"), _ONE, lambda _, x: _absolute(x)),
    (operations("FLOOR"), _ONE, lambda _, x: _rising(np.floor, x)),
    (operations("EXP"), _ONE, lambda _, x: _rising(np.exp, x)),
    (operations("LOG"), _ONE, lambda _, x: _rising(np.log, _non_negative(x))),
    (operations("SQRT"), _ONE, lambda _, x: _rising(np.sqrt, _non_negative(x))),
    (operations("RSQRT"), _ONE, lambda _, x: Range(0, x.low**-0.5 if x.low > 0 else math.inf)),
    (operations("RELU"), _ONE, lambda _, x: _non_negative(x)),
    (operations("RELU6"), _NONE, lambda _: Range(0, 6)),
    (operations("RELU1 TANH SIN L2_NORMALIZATION"), _NONE, lambda _: Range(-1, 1)),
    (operations("LOGISTIC SOFTMAX"), _NONE, lambda _: Range(0, 1)),
    (operations("REDUCE_SUM"), _ONE, lambda node, x: _product(x, _terms(node))),
    (
        operations("BATCH_MATMUL"),
        _TWO,
        lambda node, a, b: _product(_product(a, b), _terms(node, 2)),
    ),
]
_RULES = {type: _Rule(reads, result) for types, reads, result in _TABLE for type in types}
_INDEXES = operations("ARGMAX ARGMIN TOPK_V2")


class Ranges:
    """Works out a value's range when it is first asked for, from the nodes that write values.

    `known` gives the ranges of some values. Without `wraps`, int32 arithmetic is taken to be that
    of whole numbers, so a range beyond `INT32` says that it can overflow.
    """

    def __init__(
        self,
        producers: Mapping[Value, Node],
        known: Mapping[Value, Range] | None = None,
        *,
        wraps: bool = True,
    ) -> None:
        self._producers, self._known, self._wraps = producers, dict(known or {}), wraps

    def of(self, value: Value) -> Range:
        """A value's range: of the real numbers that it stands for, if it is quantized."""
        # Graphs are deeper than Python's stack.
        waiting = [value]
        while waiting:
            if (last := waiting[-1]) in self._known:
                waiting.pop()
            elif missing := [x for x in self._operands(last) if x not in self._known]:
                waiting += missing
            else:
                self._known[last] = self._worked_out(last)
        return self._known[value]

    def _operands(self, value: Value) -> Sequence[Value]:
        node = self._producers.get(value)
        if node is None or node.type not in _RULES or value.type not in (F32, F16, I32):
            return ()
        return node.inputs[_RULES[node.type].reads]

    def _worked_out(self, value: Value) -> Range:
        node = self._producers.get(value)
        if node is None or value.type not in (F32, F16, I32):
            return _of_source(value)
        if node.type in _INDEXES and value is node.outputs[-1]:
            shape = node.inputs[0].shape or (None,)
            return Range(0, max(size or INT32.high for size in shape) - 1)
        found = INT32 if value.type == I32 else UNBOUNDED
        if node.type == OperationType.CAST and is_8_bit(node.inputs[0]):
            found = Range(-128, 255)
        elif node.type in _RULES:
            operands = [self._known[x] for x in self._operands(value)]
            found = _RULES[node.type].result(node, *operands)
        if not found.low <= found.high:
            found = UNBOUNDED
        found = _clipped(found, fused_limits(node))
        if value.type != I32:
            return Range(*(math.inf * end if abs(end) > LARGEST_FLOAT else end for end in found))
        if self._wraps and not found.is_within(INT32):
            return INT32
        return _rising(np.trunc, found)


def _of_source(value: Value) -> Range:
    """The range of a constant, or else of the value's type."""
    if is_8_bit(value):
        limits = np.iinfo(dtype_of(value.type).name)
        return Range(*((end - value.zero_point) * value.scale for end in (limits.min, limits.max)))
    size = math.prod(size or 1 for size in value.shape or ())
    is_read = value.is_constant and (value.type == I32 or size <= _MOST_FLOATS_READ)
    if is_read and (array := value.array()) is not None and array.size:
        found = Range(float(array.min()), float(array.max()))
        if found.low <= found.high:
            return found
    return INT32 if value.type == I32 else UNBOUNDED
