"""Element-wise functions, comparisons and choices."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.quantization import is_quantized
from nntypes.runtime.rescaling import restated
from nntypes.runtime.tabulation import map_real

_EXACT: dict[str, np.ufunc] = {
    "ABS": np.absolute,
    "NEG": np.negative,
    "FLOOR": np.floor,
    "LOGICAL_NOT": np.logical_not,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
}
_ROUNDED: dict[str, np.ufunc] = {
    "EXP": np.exp,
    "LOG": np.log,
    "SIN": np.sin,
    "SQRT": np.sqrt,
    "POW": np.power,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
}
_EXTREMES: dict[str, np.ufunc] = {"MAXIMUM": np.maximum, "MINIMUM": np.minimum}
_UFUNCS: dict[int, np.ufunc] = {
    OperationType[name]: ufunc
    for name, ufunc in (_EXACT | _ROUNDED | _COMPARISONS | _EXTREMES).items()
}


def _apply(call: KernelCall, *arrays: Array) -> Array:
    result: Array = _UFUNCS[call.type](*arrays)
    return result


@kernel(*_EXACT)
def _exact(call: KernelCall) -> Array:
    return _apply(call, *[tensor.array for tensor in call.inputs])


@kernel(*_ROUNDED)
def _rounded(call: KernelCall) -> Array:
    return _apply(call, *map(call.real, call.form.index_of))


@kernel(*_COMPARISONS)
def _comparison(call: KernelCall) -> Array:
    read = call.real if is_quantized(call["a"]) else call.array
    return _apply(call, read("a"), read("b"))


@kernel(*_EXTREMES)
def _extreme(call: KernelCall) -> Array:
    return _apply(call, *_choices(call))


@kernel("SELECT")
def _select(call: KernelCall) -> Array:
    a, b = _choices(call)
    return np.where(call.array("condition"), a, b)


def _choices(call: KernelCall) -> list[Array]:
    return [restated(call.array(name), call[name], call.outputs[0]) for name in "ab"]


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
