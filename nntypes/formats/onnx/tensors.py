"""The three ways in which a file's tensor is held while it is imported."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.wording import quote
from nntypes.errors import Diagnostic
from nntypes.formats.onnx.element_order import Layout
from nntypes.formats.onnx.file import Declared
from nntypes.formats.onnx.open_sizes import Extents, Open, as_sizes, spelt
from nntypes.formats.onnx.stored import DType
from nntypes.formats.refusal import FIX_SIZES, Mention, Refusal, empty, no_type, sixteen_bits
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import fixed
from nntypes.rules import IMPORT_LIMIT, UNSUPPORTED_OPERATOR
from nntypes.validation.operands import overflows
from nntypes.validation.signatures.shorthand import B8, F16, F32, I32, Q8, Q8_SIGNED

FLOAT32, FLOAT16, INT32, INT64, UINT8, INT8, BOOL = (
    np.dtype(name) for name in ("float32", "float16", "int32", "int64", "uint8", "int8", "bool")
)
TYPES = {FLOAT32: F32, FLOAT16: F32, INT32: I32, INT64: I32, UINT8: Q8, INT8: Q8_SIGNED, BOOL: B8}
"""The type that each dtype is computed in."""


class Grid(NamedTuple):
    """The quantization that a constant's numbers had in the file: one for all, or for a channel."""

    scales: Array
    zero_points: Array
    """In the dtype of the stored elements."""


@dataclass(frozen=True, eq=False)
class Known:
    """A tensor whose elements are known at import.

    A shape that has open sizes is an array of objects, some of which are `Open`.
    """

    array: Array
    dtype: DType
    grid: Grid | None = None

    @classmethod
    def of(cls, elements: object, dtype: DType | None = None) -> "Known":
        """Numbers in some dtype, by default their own."""
        array = np.asarray(elements)
        dtype = array.dtype if dtype is None else dtype
        is_open = array.dtype == object and any(isinstance(item, Open) for item in array.flat)
        return cls(array if is_open else array.astype(dtype, copy=False), dtype)

    @property
    def shape(self) -> Extents:
        """Its shape."""
        return self.array.shape

    @property
    def is_open(self) -> bool:
        """Whether some of its elements are open sizes."""
        return self.array.dtype != self.dtype

    @property
    def numbers(self) -> Array:
        """Its elements, none of which may be an open size."""
        if self.is_open:
            cause = "NNAPI has no operation that gives a tensor's sizes"
            raise Refusal(cause, f"it computes with {spelt(self.array.flat)}", FIX_SIZES)
        return self.array

    def moved(self, elements: object) -> "Known":
        """A tensor that holds some of this one's elements."""
        return replace(Known.of(elements, self.dtype), grid=self.grid)


@dataclass(frozen=True, eq=False)
class View:
    """A tensor that is computed as the model runs, and the value that holds its elements.

    An 8-bit tensor's elements are plain integers in ONNX, whatever scale its value has.
    """

    value: Value
    layout: Layout
    dtype: DType
    maker: int | None = None
    """The operator that is charged with moving its elements, if that is not the one that reads."""

    @property
    def shape(self) -> Extents:
        """Its shape in the file."""
        return self.layout.shape

    def known(self, stored: Array | None) -> Known:
        """The tensor as a constant, given the elements of its value."""
        factors, shape = (fixed(as_sizes(each)) for each in (self.layout.factors, self.shape))
        ordered = np.reshape(np.asarray(stored), factors).transpose(self.layout.sequence)
        return Known.of(ordered.reshape(shape), self.dtype)


@dataclass(frozen=True, eq=False)
class Absent:
    """A tensor that no value holds, and the refusal for the operators that read it."""

    note: Diagnostic
    declared: Declared


Operand = Known | View
Held = Known | View | Absent


def is_byte(tensor: Operand) -> bool:
    """Whether a tensor is uint8 or int8."""
    return tensor.dtype in (UINT8, INT8)


def declared_of(held: Held) -> Declared:
    """All that is known of a tensor's type."""
    return held.declared if isinstance(held, Absent) else Declared(held.dtype, held.shape)


def _type_name(dtype: DType | None) -> str:
    return "" if dtype is None else dtype.name.replace("object", "string")


def mention(name: str, tensor: Declared) -> Mention:
    """A tensor as a refusal speaks of it."""
    shape = as_sizes(tensor.shape or ())
    return Mention(f"the tensor {quote(name)}", _type_name(tensor.dtype), shape)


def lacking_type(title: str, dtype: DType) -> Refusal:
    """The refusal for a tensor whose dtype is not among `TYPES`."""
    tensor = Mention(title, _type_name(dtype))
    return sixteen_bits(tensor) if tensor.type in ("int16", "uint16") else no_type(tensor)


def from_outside(name: str, tensor: Declared) -> View | Absent:
    """A tensor that NNAPI is handed: an input of the model, or a refused operator's result."""
    said = mention(name, tensor)
    if tensor.kind != "tensor":
        advice = "Export with plain tensors in its place."
        return Absent(
            UNSUPPORTED_OPERATOR.because(
                f"NNAPI has no {tensor.kind}s", f"{said.title} is one", advice
            ),
            tensor,
        )
    if tensor.dtype is not None and tensor.dtype not in TYPES:
        return Absent(lacking_type(said.title, tensor.dtype).note, tensor)
    if tensor.dtype is None or tensor.shape is None:
        note = IMPORT_LIMIT.because(
            "the file does not give an input's type and rank",
            f"{said.title} lacks them",
            "Give a model's input its sizes with --input-shape, and any other tensor a value_info.",
        )
        return Absent(note, tensor)
    if 0 in tensor.shape:
        return Absent(empty(said).note, tensor)
    layout = Layout.of(tensor.shape)
    code = F16 if tensor.dtype == FLOAT16 else TYPES[tensor.dtype]
    value = Value(code, as_sizes(layout.stored), float(code in (Q8, Q8_SIGNED)))
    if is_too_large(value):
        return Absent(too_large(said.title).note, tensor)
    value.name = name
    return View(value, layout, tensor.dtype)


def is_too_large(value: Value) -> bool:
    """Whether a value has more elements than NNAPI can count."""
    sizes = [size or 1 for size in value.shape or ()]
    return math.prod(sizes) >= 2**29 and (max(sizes) >= 2**31 or overflows(value.operand()))


def too_large(title: str) -> Refusal:
    """The refusal for a tensor that `is_too_large`."""
    return Refusal("NNAPI can't count so many elements", f"{title} has them", "Make it smaller.")
