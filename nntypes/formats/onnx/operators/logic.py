"""Comparisons, logic, choices and casts."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nntypes.formats.onnx.frames import common_shape, elementwise
from nntypes.formats.onnx.operators.arithmetic import floats
from nntypes.formats.onnx.step import Malformed, Step, maps
from nntypes.formats.onnx.stored import DType, element_type
from nntypes.formats.onnx.tensors import (
    BOOL,
    FLOAT16,
    FLOAT32,
    TYPES,
    Known,
    Operand,
    View,
    is_byte,
    lacking_type,
)
from nntypes.ir.core import Value
from nntypes.ir.patterns.moves import choose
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
def _test(op: Step) -> Operand:
    """The comparison or logical operation of that meaning."""
    tensors = [op.cast(x, FLOAT32) if is_byte(x) else x for x in op.all_inputs()]
    return elementwise(op, partial(op.emit, _OPERATIONS[op.name]), *tensors, dtype=BOOL)


@maps("IsNaN")
def _is_nan(op: Step) -> Operand:
    """NOT_EQUAL of the input and itself."""
    return elementwise(op, lambda x: op.emit("NOT_EQUAL", x, x), floats(op), dtype=BOOL)


@maps("IsInf")
def _is_infinite(op: Step) -> Operand:
    """EQUAL."""
    x, signs = floats(op), (op.integer("detect_positive", 1), op.integer("detect_negative", 1))
    if all(signs):
        return op.apply("Equal", op.apply("Abs", x), math.inf)
    return op.apply("Equal", x, math.inf if signs[0] else -math.inf if signs[1] else math.nan)


@maps("Where")
def _where(op: Step) -> Operand:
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
def _cast(op: Step) -> Operand:
    """CAST, or a comparison or SELECT for bool. Between int32 and int64, nothing."""
    x = op.input()
    dtype = op.input(1).dtype if op.name == "CastLike" else element_type(op.integer("to"))
    if dtype is None:
        raise Malformed("it names no known type")
    if x.dtype == dtype:
        return x
    # numpy does not round to ONNX's own types, such as float8, as ONNX does.
    if isinstance(x, Known) and x.dtype.kind != "O" and dtype.isbuiltin == 1 and dtype.kind != "O":
        op.reserve(x.shape, dtype.itemsize)
        return Known.of(x.array if dtype.kind == "i" else x.numbers, dtype)
    if dtype not in TYPES:
        raise lacking_type("its result", dtype)
    if isinstance(x, Known):
        raise lacking_type("its input", x.dtype)
    return _converted(op, x, dtype)


def _converted(op: Step, x: View, dtype: DType) -> Operand:
    source, target = TYPES[x.dtype], TYPES[dtype]

    def through(*types: int) -> Operand:
        def compute(value: Value) -> Value:
            for type in types:
                value = op.emit("CAST", value, out=Value(type))
            return value

        return elementwise(op, compute, x, dtype=dtype)

    if is_byte(x):
        if dtype.itemsize == 1 and dtype != BOOL:
            raise op.unmapped("between uint8 and int8", "Use one of the two throughout.")
        dequantize = partial(op.emit, "DEQUANTIZE", out=Value(F32))
        return op.cast(elementwise(op, dequantize, op.shop.rescaled(x, 1, 0), dtype=FLOAT32), dtype)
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


def _to_byte(op: Step, x: View, dtype: DType) -> Operand:
    """Integers wrap. Floats go toward zero, and ONNX leaves those that are out of range open."""
    whole = op.cast(x, np.dtype(np.int32))
    if TYPES[x.dtype] == I32:
        lowest = int(np.iinfo(dtype.name).min)
        whole = op.apply("Add", op.apply("Mod", op.apply("Sub", whole, lowest), 256), lowest)
    quantize = partial(op.emit, "QUANTIZE", out=Value(TYPES[dtype], None, 1.0))
    return elementwise(op, quantize, op.cast(whole, FLOAT32), dtype=dtype)
