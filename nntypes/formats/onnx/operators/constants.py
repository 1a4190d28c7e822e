"""Operators that give constants, and constant folding in numpy."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from nntypes.formats.onnx.context import FOLDERS, Malformed, NodeContext, maps
from nntypes.formats.onnx.operators.layout_propagation import common_shape
from nntypes.formats.onnx.reader import element_type
from nntypes.formats.onnx.symbolic_shapes import Dim, SymbolicDim, quotient, static
from nntypes.formats.onnx.tensors import BOOL, FLOAT32, INT64, Constant, Tensor
from nntypes.ir.arrays import Array

_PLAIN_VALUES = {
    "value_float": FLOAT32,
    "value_floats": FLOAT32,
    "value_int": INT64,
    "value_ints": INT64,
    "value_string": np.dtype(object),
    "value_strings": np.dtype(object),
}


@maps("Constant")
def _constant(op: NodeContext) -> Constant:
    """A constant."""
    if len(op.attributes) != 1:
        raise Malformed("it must have one value")
    ((name, value),) = op.attributes.items()
    return Constant.of(value, _PLAIN_VALUES.get(name))


@maps("ConstantOfShape")
def _constant_of_shape(op: NodeContext) -> Tensor:
    """As Expand of a constant."""
    element = Constant.of(op.attributes.get("value", np.float32(0))).array.reshape(())
    return op.apply("Expand", Constant.of(element), op.constant(0, "sizes"))


@maps("Shape")
def _shape(op: NodeContext) -> Constant:
    """A constant. Dynamic dimensions in it may go into the shape of a Reshape."""
    shape = op.input().shape
    taken = shape[op.integer("start", 0) : op.integer("end", len(shape))]
    return Constant.of(np.array(taken, object), INT64)


@maps("Size")
def _size(op: NodeContext) -> Constant:
    """A constant, where the sizes are fixed."""
    return Constant.of(math.prod(static(op.input().shape)), INT64)


@maps("Range")
def _range(op: NodeContext) -> Constant:
    """A constant, where the bounds are."""
    bounds = [op.constant(position, "bounds") for position in range(3)]
    start, limit, delta = (bound.numbers.item() for bound in bounds)
    if not delta or not math.isfinite((limit - start) / delta):
        raise Malformed(f"it goes from {start} to {limit} in steps of {delta}")
    (length,) = op.reserve([max(math.ceil((limit - start) / delta), 0)])
    return Constant.of(start + np.arange(length) * delta, bounds[0].dtype)


@maps("EyeLike")
def _eye_like(op: NodeContext) -> Constant:
    """A constant, where the sizes are fixed."""
    rows, columns = op.reserve(op.input().shape)
    dtype = element_type(op.integer("dtype", 0)) or op.input().dtype
    return Constant.of(np.eye(rows, columns, op.integer("k", 0), bool), dtype)


@maps("NonZero")
def _non_zero(op: NodeContext) -> Constant:
    """A constant, where the input is one. NNAPI has no such result whose size depends on data."""
    x = op.input()
    if not isinstance(x, Constant):
        raise op.unsupported(
            "(its result's size depends on the data)",
            "Use a mask with Where, or TopK, which give a fixed size.",
        )
    op.reserve((len(x.shape), *x.shape))
    return Constant.of(np.nonzero(np.atleast_1d(x.numbers)), INT64)


def _divide(a: Array, b: Array) -> Array:
    quotients: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return quotients


_UNARY: dict[str, Callable[[Array], Array]] = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
}
_ARITHMETIC: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add,
    "Div": _divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Pow": np.power,
    "Sub": np.subtract,
    "Sum": np.add,
}
_TESTS: dict[str, Callable[[Array, Array], Array]] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}


def _fold(op: NodeContext) -> Constant | None:
    tensors = [op.constant(position, "inputs") for position in range(len(op.inputs) or 1)]
    kinds = "biuf" if op.name in (*_TESTS, "Not", "Where") else "iuf"
    if any(tensor.dtype.kind not in kinds for tensor in tensors):
        return None
    dtype = BOOL if op.name in _TESTS else tensors[-1 if op.name == "Where" else 0].dtype
    op.reserve(common_shape(*tensors), dtype.itemsize)
    arrays = [tensor.array for tensor in tensors]
    if op.name == "Where":
        return Constant.of(np.where(*arrays), dtype)
    if any(tensor.is_symbolic for tensor in tensors):
        return _fold_symbolic(op, tensors)
    if op.name in _UNARY:
        return Constant.of(_UNARY[op.name](*arrays), dtype)
    if op.name == "Mod":
        return Constant.of(reduce(np.fmod if op.integer("fmod", 0) else np.mod, arrays), dtype)
    return Constant.of(reduce(_ARITHMETIC.get(op.name) or _TESTS[op.name], arrays), dtype)


def _fold_symbolic(op: NodeContext, tensors: list[Constant]) -> Constant | None:
    """Fold arithmetic on a dynamic shape. A result that can't be expressed is a fresh symbol."""
    if op.name not in ("Add", "Sub", "Mul", "Div", "Equal"):
        return None

    def compute(a: Dim, b: Dim) -> Dim | None:
        if isinstance(a, int) and isinstance(b, int):
            return int((_ARITHMETIC | _TESTS)[op.name](np.array(a), np.array(b)))
        is_never_a_size = any(isinstance(size, int) and size < 0 for size in (a, b))
        if op.name == "Equal":
            return True if a == b else False if is_never_a_size else None
        if is_never_a_size or op.name in ("Add", "Sub"):
            return SymbolicDim.fresh()
        return a * b if op.name == "Mul" else quotient(a, b) or SymbolicDim.fresh()

    results = np.asarray(np.frompyfunc(compute, 2, 1)(*[tensor.array for tensor in tensors]))
    if any(item is None for item in results.flat):
        return None
    return Constant.of(results, BOOL if op.name == "Equal" else tensors[0].dtype)


FOLDERS.update(dict.fromkeys([*_UNARY, *_ARITHMETIC, *_TESTS, "Mod", "Where"], _fold))
