"""Comparisons, logic, choices and casts."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, maps
from nntypes.formats.onnx.operators.arithmetic import floats
from nntypes.formats.onnx.operators.layout_propagation import common_shape, elementwise
from nntypes.formats.onnx.reader import DType, element_type
from nntypes.formats.onnx.tensors import (
    BOOL,
    FLOAT16,
    FLOAT32,
    TYPES,
    Computed,
    Constant,
    Tensor,
    is_byte,
    unsupported_dtype,
)
from nntypes.ir.core import Value
from nntypes.ir.patterns.movement import choose
from nntypes.validation.signatures.shorthand import F16, F32, I32

_OPERATIONS = {
    "And": "LOGICAL_AND",
    "Equal": "EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Not": "LOGICAL_NOT",
    "Or": "LOGICAL_OR",
    "Xor": "NOT_EQUAL",
}


@maps(" ".join(_OPERATIONS))
def _test(op: NodeContext) -> Tensor:
    """The comparison or logical operation of that meaning."""
    tensors = [op.cast(x, FLOAT32) if is_byte(x) else x for x in op.all_inputs()]
    return elementwise(op, partial(op.emit, _OPERATIONS[op.name]), *tensors, dtype=BOOL)


@maps("IsNaN")
def _is_nan(op: NodeContext) -> Tensor:
    """NOT_EQUAL of the input and itself."""
    return elementwise(op, lambda x: op.emit("NOT_EQUAL", x, x), floats(op), dtype=BOOL)


@maps("IsInf")
def _is_infinite(op: NodeContext) -> Tensor:
    """EQUAL."""
    x, signs = floats(op), (op.integer("detect_positive", 1), op.integer("detect_negative", 1))
    if all(signs):
        return op.apply("Equal", op.apply("Abs", x), math.inf)
    return op.apply("Equal", x, math.inf if signs[0] else -math.inf if signs[1] else math.nan)


@maps("Where")
def _where(op: NodeContext) -> Tensor:
    """SELECT, after its inputs are broadcast to one shape."""
    condition, a, b = op.all_inputs()
    if a.dtype == BOOL:
        otherwise = op.apply("And", op.apply("Not", condition), b)
        return op.apply("Or", op.apply("And", condition, a), otherwise)
    if is_byte(a):
        chosen = op.apply("Where", condition, op.cast(a, FLOAT32), op.cast(b, FLOAT32))
        return op.cast(chosen, a.dtype)
    shape = common_shape(condition, a, b)
    tensors = [op.apply("Expand", x, shape) for x in (condition, a, b)]
    return elementwise(op, partial(op.emit, "SELECT"), *tensors, dtype=a.dtype)


@maps("Cast CastLike")
def _cast(op: NodeContext) -> Tensor:
    """CAST, or a comparison or SELECT for bool. Between int32 and int64, nothing."""
    x = op.input()
    dtype = op.input(1).dtype if op.name == "CastLike" else element_type(op.integer("to"))
    if dtype is None:
        raise Malformed("it names no known type")
    if x.dtype == dtype:
        return x
    # numpy does not round to ONNX's own types, such as float8, as ONNX does.
    if (
        isinstance(x, Constant)
        and x.dtype.kind != "O"
        and dtype.isbuiltin == 1
        and dtype.kind != "O"
    ):
        op.reserve(x.shape, dtype.itemsize)
        return Constant.of(x.array if dtype.kind == "i" else x.numbers, dtype)
    if dtype not in TYPES:
        raise unsupported_dtype("its result", dtype)
    if isinstance(x, Constant):
        raise unsupported_dtype("its input", x.dtype)
    return _converted(op, x, dtype)


def _converted(op: NodeContext, x: Computed, dtype: DType) -> Tensor:
    source, target = TYPES[x.dtype], TYPES[dtype]

    def through(*types: int) -> Tensor:
        def compute(value: Value) -> Value:
            for type in types:
                value = op.emit("CAST", value, out=Value(type))
            return value

        return elementwise(op, compute, x, dtype=dtype)

    if is_byte(x):
        if dtype.itemsize == 1 and dtype != BOOL:
            raise op.unsupported("between uint8 and int8", "Use one of the two throughout.")
        dequantize = partial(op.emit, "DEQUANTIZE", out=Value(F32))
        return op.cast(
            elementwise(op, dequantize, op.context.rescaled(x, 1, 0), dtype=FLOAT32), dtype
        )
    if dtype == BOOL:
        return elementwise(op, lambda value: op.emit("NOT_EQUAL", value, [0]), x, dtype=BOOL)
    if x.dtype == BOOL:
        like = Value(target, None, float(dtype.itemsize == 1))
        return elementwise(op, lambda value: choose(op.tape, value, like, 1, 0), x, dtype=dtype)
    if dtype.itemsize == 1:
        return _to_byte(op, x, dtype)
    if dtype == FLOAT16:
        return through(F16, F32)
    return replace(x, dtype=dtype) if source == target else through(target)


def _to_byte(op: NodeContext, x: Computed, dtype: DType) -> Tensor:
    """Integers wrap. Floats are truncated, and ONNX leaves those out of range undefined."""
    whole = op.cast(x, np.dtype(np.int32))
    if TYPES[x.dtype] == I32:
        lowest = int(np.iinfo(dtype.name).min)
        whole = op.apply("Add", op.apply("Mod", op.apply("Sub", whole, lowest), 256), lowest)
    quantize = partial(op.emit, "QUANTIZE", out=Value(TYPES[dtype], None, 1.0))
    return elementwise(op, quantize, op.cast(whole, FLOAT32), dtype=dtype)
