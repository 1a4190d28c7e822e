"""ADD, SUB, MUL and DIV."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array
from nntypes.runtime.activation import clamp_finite, clamp_quantized
from nntypes.runtime.call import KernelCall
from nntypes.runtime.fixed_point import rescale
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.quantization import is_quantized
from nntypes.runtime.rescaling import centered, scale_ratio
from nntypes.runtime.tabulation import tabulated, tabulated_pairs
from nntypes.validation.shapes.call import OperandFacts

_UFUNCS: dict[int, np.ufunc] = {
    OperationType.ADD: np.add,
    OperationType.SUB: np.subtract,
    OperationType.MUL: np.multiply,
    OperationType.DIV: np.divide,
}
_SUM_FRACTION_BITS = 20


@kernel("ADD", "SUB", "MUL", "DIV")
def _arithmetic(call: KernelCall) -> Array:
    a, b = call.array("a"), call.array("b")
    ufunc, activation, output = _UFUNCS[call.type], call.integer("activation"), call.outputs[0]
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
