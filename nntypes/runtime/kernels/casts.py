"""The operations that change a tensor's type."""

import numpy as np

from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.quantization import from_real, saturate, to_real
from nntypes.runtime.tabulation import tabulated
from nntypes.validation.shapes.call import OperandFacts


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
