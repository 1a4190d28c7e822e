"""Element-wise operations: functions, comparisons, selection, arithmetic and casts."""

from collections.abc import Callable
from functools import cache, partial
from typing import cast

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.call import KernelCall, kernel, map_real
from nntypes.runtime.fixed_point import rescale
from nntypes.runtime.kernels.activations import clamp_finite, clamp_quantized
from nntypes.runtime.quantization import (
    centered,
    from_real,
    is_quantized,
    requantize,
    saturate,
    scale_ratio,
    tabulated,
    tabulated_pairs,
    to_real,
)
from nntypes.validation.shapes.call import OperandFacts

# numpy calls every other operation here as NNAPI does.
_NUMPY_NAMES = {
    "NEG": "negative",
    "POW": "power",
    "SUB": "subtract",
    "MUL": "multiply",
    "DIV": "divide",
}
_SUM_FRACTION_BITS = 20


@cache
def _ufunc(code: int) -> np.ufunc:
    name = OperationType(code).name
    return cast("np.ufunc", getattr(np, _NUMPY_NAMES.get(name, name.lower())))


def _apply(call: KernelCall, *arrays: Array) -> Array:
    result: Array = _ufunc(call.type)(*arrays)
    return result


@kernel("ABS", "NEG", "FLOOR", "LOGICAL_NOT", "LOGICAL_AND", "LOGICAL_OR")
def _exact(call: KernelCall) -> Array:
    return _apply(call, *[tensor.array for tensor in call.inputs])


@kernel("EXP", "LOG", "SIN", "SQRT", "POW")
def _rounded(call: KernelCall) -> Array:
    return _apply(call, *map(call.real, call.form.index_of))


@kernel("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
def _comparison(call: KernelCall) -> Array:
    read = call.real if is_quantized(call["a"]) else call.array
    return _apply(call, read("a"), read("b"))


@kernel("MAXIMUM", "MINIMUM")
def _extreme(call: KernelCall) -> Array:
    return _apply(call, *_choices(call))


@kernel("SELECT")
def _select(call: KernelCall) -> Array:
    a, b = _choices(call)
    return np.where(call.array("condition"), a, b)


def _choices(call: KernelCall) -> list[Array]:
    return [requantize(call.array(name), call[name], call.outputs[0]) for name in "ab"]


@kernel("RSQRT")
def _rsqrt(call: KernelCall) -> Array:
    def rsqrt(real: Array) -> Array:
        root: Array = np.sqrt(real)
        if is_quantized(call["input"]):
            # Android's clamp takes the NaN of a negative number to the top of the range.
            root[real < 0] = 0
        np.reciprocal(root, out=root)
        return root

    return map_real(call, rsqrt)


@kernel("ADD", "SUB", "MUL", "DIV")
def _arithmetic(call: KernelCall) -> Array:
    a, b = call.array("a"), call.array("b")
    ufunc, activation, output = _ufunc(call.type), call.integer("activation"), call.outputs[0]
    result: Array
    if a.dtype.kind == "f":
        result = clamp_finite(ufunc(a, b, dtype=np.float32), activation)
    elif is_quantized(output):
        steps = _product(call) if ufunc is np.multiply else _sum(call, ufunc)
        result = tabulated_pairs(
            lambda a, b: clamp_quantized(steps(a, b) + output.zero_point, activation, output), a, b
        )
    else:
        # As on Android, an integer quotient is floored, and is 0 where the divisor is.
        result = np.floor_divide(a, b) if ufunc is np.divide else ufunc(a, b)
    return result


def _sum(call: KernelCall, ufunc: np.ufunc) -> Callable[[Array, Array], Array]:
    """A sum or difference in the output's steps, by way of a fine scale that both terms share."""
    first, second = call["a"], call["b"]
    shared = 2 * max(first.scale, second.scale)

    def term(tensor: OperandFacts, array: Array) -> Array:
        return rescale(centered(array, tensor) << _SUM_FRACTION_BITS, tensor.scale / shared)

    def steps(a: Array, b: Array) -> Array:
        terms = tabulated(partial(term, first), a), tabulated(partial(term, second), b)
        return rescale(ufunc(*terms), shared / 2**_SUM_FRACTION_BITS / call.outputs[0].scale)

    return steps


def _product(call: KernelCall) -> Callable[[Array, Array], Array]:
    first, second = call["a"], call["b"]
    ratio = scale_ratio(call.outputs[0], first, second)
    return lambda a, b: rescale(centered(a, first) * centered(b, second), ratio)


@kernel("CAST")
def _cast(call: KernelCall) -> Array:
    """Stored values convert as in C, whatever their scale: toward zero, and here saturating."""
    array, output = call.array("input"), OperandFacts(call.outputs[0].type)
    if np.can_cast(array.dtype, dtype := dtype_of(output.type)) or dtype.kind == "f":
        return array
    return saturate(array, output)


@kernel("QUANTIZE")
def _quantize(call: KernelCall) -> Array:
    # Android's clamp takes NaN to the top of the range.
    return from_real(np.fmin(call.real("input"), np.inf), call.outputs[0])


@kernel("DEQUANTIZE")
def _dequantize(call: KernelCall) -> Array:
    source = call["input"]
    if source.channel_quant:
        return call.real("input")
    return tabulated(lambda stored: to_real(stored, source), source.array)
