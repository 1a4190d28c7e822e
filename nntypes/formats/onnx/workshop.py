"""Turning held tensors into values with the layout that an operation wants."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from nntypes.formats.onnx.element_order import Layout
from nntypes.formats.onnx.open_sizes import Extent, Extents, as_sizes, is_fixed
from nntypes.formats.onnx.stored import Store
from nntypes.formats.onnx.tensors import (
    FLOAT16,
    INT64,
    TYPES,
    Grid,
    Known,
    Operand,
    View,
    lacking_type,
)
from nntypes.formats.refusal import Refusal
from nntypes.hal.catalog import INT32_RANGE
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.budget import Budget
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.deferred import deferred
from nntypes.ir.patterns.failures import NoElements, SeveralOpenSizes
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.literals import retyped
from nntypes.ir.patterns.moves import reshape
from nntypes.ir.patterns.quantizing import alike
from nntypes.ir.patterns.transposing import transpose
from nntypes.validation.signatures.shorthand import F16, F32, Q8, Q8_SIGNED

_FILLER_BYTES = 1 << 28
"""For constants of one repeated number, the weights of a file that only shows a design."""


class Workshop:
    """The nodes of one import, and the forms of tensors that were made, so each is made once."""

    def __init__(self, store: Store, budget: Budget) -> None:
        self.store = store
        self.tape = PatternTape(budget)
        self.grids: dict[Value, Grid] = {}
        """The quantization that float constants had in the file."""
        self.dequantized: set[Value] = set()
        """The floats that stand for quantized tensors."""
        self.unread: set[Value] = set()
        """The 8-bit values from outside that are still free to take any scale."""
        self.carriers: dict[Extent, tuple[View, int]] = {}
        """For an open size, a tensor from outside and the axis along which it has that size."""
        self._fillers = Budget(budget.left + _FILLER_BYTES)
        self._forms: dict[Hashable, Value] = {}
        self._sources: list[Array] = []

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Drop the nodes that are added within, if that ends in an exception."""
        nodes, forms = len(self.tape.nodes), len(self._forms)
        try:
            yield
        except Exception:
            del self.tape.nodes[nodes:]
            while len(self._forms) > forms:
                self._forms.popitem()
            raise

    @contextmanager
    def _charged_to(self, maker: int | None) -> Iterator[None]:
        origin = self.tape.origin
        self.tape.origin = origin if maker is None else (maker,)
        try:
            yield
        finally:
            self.tape.origin = origin

    def place(
        self, tensor: Operand, order: Sequence[int] | None = None, shape: Extents | None = None
    ) -> Value:
        """A value that holds a tensor with its axes in some order, and then in some shape."""
        order = range(len(tensor.shape)) if order is None else order
        if isinstance(tensor, Known):
            return self._constant(tensor, order, shape)
        layout = tensor.layout.transposed(order)
        target = (layout.shape if shape is None else shape) or (1,)
        value, stored, move = tensor.value, layout.stored, layout.move(target)
        self.unread.discard(value)
        if move is None and stored == target:
            return value
        key = value, move, target, tensor.maker
        if key not in self._forms:
            with self._charged_to(tensor.maker):
                if move is not None:
                    _check_open_sizes(stored, move.shape)
                    value = transpose(self.tape, value, as_sizes(move.shape), move.permutation)
                    stored = tuple([move.shape[axis] for axis in move.permutation])
                _check_open_sizes(stored, target)
                self._forms[key] = value = reshape(self.tape, value, as_sizes(target))
            if tensor.value in self.dequantized:
                self.dequantized.add(value)
        return self._forms[key]

    def is_dequantized(self, tensor: Operand) -> bool:
        """Whether a tensor's floats stand for a quantized tensor."""
        return isinstance(tensor, View) and tensor.value in self.dequantized

    def as_stored(self, view: View) -> Value:
        """A tensor's value as it is, for an operation that treats all elements alike."""
        self.unread.discard(view.value)
        return view.value

    def computable(self, view: View) -> View:
        """A tensor with float32 in place of any float16, which only the model's ends have."""
        if view.value.type != F16:
            return view
        return replace(view, value=self._cast(view, view.value, F32), maker=self.tape.origin[0])

    def as_in_file(self, tensor: Operand) -> View:
        """A tensor in a value that has the file's shape and order, and float16 if the file does."""
        value = self.place(tensor)
        if tensor.dtype == FLOAT16 and value.type != F16:
            value = self._cast(tensor, value, F16)
        return View(value, Layout.of(tensor.shape), tensor.dtype)

    def rescaled(self, view: View, scale: float, zero_point: int) -> View:
        """An 8-bit tensor whose value has some quantization, with the same stored elements."""
        value, wanted = view.value, Value(view.value.type, None, scale, zero_point)
        if value in self.unread:
            self.unread.remove(value)
            value.scale, value.zero_point = wanted.scale, zero_point
        if alike(value, wanted):
            return view
        return replace(view, value=self.relabelled(value, wanted), maker=self.tape.origin[0])

    def relabelled(self, value: Value, like: Value) -> Value:
        """An 8-bit value's stored elements under another value's scale and zero point."""
        if alike(value, like):
            return value
        if value.is_constant:
            return retyped(value, value.type, like.scale, like.zero_point)
        return self.tape.op("CAST", value, out=like.like())

    def _cast(self, tensor: Operand, value: Value, type: int) -> Value:
        if (value, type) not in self._forms:
            with self._charged_to(tensor.maker if isinstance(tensor, View) else None):
                self._forms[value, type] = self.tape.op("CAST", value, out=Value(type))
        return self._forms[value, type]

    def _constant(self, known: Known, order: Sequence[int], shape: Extents | None) -> Value:
        array = known.array.transpose(order)
        shape = (array.shape if shape is None else shape) or (1,)
        # Views of the same memory are the same constant, such as weights that two layers share.
        key = array.ctypes.data, array.shape, array.strides, known.dtype, shape, id(known.grid)
        if key not in self._forms:
            _check_constant(known, self.tape.budget)
            code = TYPES[known.dtype]
            value = Value(code, as_sizes(shape), float(code in (Q8, Q8_SIGNED)))
            if array.dtype == dtype_of(code) and array.flags.c_contiguous:
                value.data = array.reshape(-1).view(np.uint8).data.toreadonly()
            else:
                budget = self.tape.budget if any(array.strides) else self._fillers
                budget.spend(array.size * dtype_of(code).itemsize)
                value = deferred(value, lambda: array)
            if known.grid and not is_8_bit(value):
                self.grids[value] = known.grid
            self._sources.append(array)  # While it lives, no other array takes its address.
            self._forms[key] = value
        return self._forms[key]


def _check_open_sizes(before: Extents, after: Extents) -> None:
    """Two shapes with several open sizes may look alike to NNAPI, and yet differ."""
    long = [[size for size in shape if size != 1] for shape in (before, after)]
    if not is_fixed(after) and as_sizes(after).count(None) > 1 and long[0] != long[1]:
        raise SeveralOpenSizes(as_sizes(before), as_sizes(after))


def _check_constant(known: Known, budget: Budget) -> None:
    array = known.numbers
    if known.dtype not in TYPES:
        raise lacking_type("a constant that it reads", known.dtype)
    if not array.size:
        raise NoElements
    if known.dtype == INT64:
        budget.spend(array.size)
        for extreme in (int(array.min()), int(array.max())):
            if extreme not in INT32_RANGE:
                raise Refusal(
                    "NNAPI has no int64 tensors",
                    f"a constant that it reads holds {extreme}, which int32 can't",
                    "Keep the model's integers within the range of int32.",
                )
