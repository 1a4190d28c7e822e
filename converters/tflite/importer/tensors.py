"""TFLite's tensors as NNAPI's values."""

import math

import numpy as np

from nntypes._plumbing.wording import count, sizes
from nntypes.converters.refusal import Refusal, empty, no_type, sixteen_bits
from nntypes.converters.tflite.importer.file import TensorRecord
from nntypes.converters.tflite.importer.flatbuffer import corrupt
from nntypes.converters.tflite.importer.sparse import densify
from nntypes.hal.base import SymmPerChannelQuantParams
from nntypes.hal.catalog import INT32_RANGE, TYPE_FACTS
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.budget import Budget
from nntypes.ir.core import Value
from nntypes.validation.operands import description_faults
from nntypes.validation.shapes.call import Shape
from nntypes.validation.signatures.shorthand import (
    B8,
    F16,
    F32,
    I32,
    Q8,
    Q8_CHANNEL,
    Q8_SIGNED,
    Q16,
    Q16_SYMM,
)

OPERAND_TYPES = {
    "float32": F32,
    "float16": F16,
    "int32": I32,
    "bool": B8,
    "uint8": Q8,
    "int8": Q8_SIGNED,
    "int16": Q16_SYMM,
    "uint16": Q16,
}

# These serve only where the values are known to fit.
_CARRIERS = {"int64": I32, "int4": Q8_SIGNED}


def described(tensor: TensorRecord, shape: Shape = None) -> Value:
    """A new value with a tensor's type, quantization and name."""
    type = OPERAND_TYPES.get(tensor.type, _CARRIERS.get(tensor.type))
    if type is None:
        raise no_type(tensor.mention)
    value = Value(type, shape)
    value.name = tensor.name or None
    scales, zero_points, axis, is_custom = tensor.quantization
    if TYPE_FACTS[type].scale != "positive":
        if type == I32 and len(scales) == 1 and 0 < scales[0] < math.inf:
            value.scale = scales[0]
    elif is_custom or (len(scales) > 1 and (type != Q8_SIGNED or any(zero_points))):
        raise Refusal(
            "NNAPI's quantization is per tensor, or symmetric int8 per channel",
            f"{tensor.title} has another kind",
            "Quantize the weights to int8, per tensor or per channel.",
        )
    elif len(scales) > 1:
        params: dict[str, object] = {"scales": scales, "channel_dim": axis}
        value.type, value.channel_quant = Q8_CHANNEL, SymmPerChannelQuantParams._assemble(params)
    else:
        # Plain 8-bit integers have no scale, and NNAPI has only quantized types for them.
        value.scale = (scales and scales[0]) or 1.0
        value.zero_point = zero_points[0] if zero_points else 0
    faults = [fault.clause for fault in description_faults(value.operand())]
    if TYPE_FACTS[type].scale == "positive" and not math.isfinite(sum(scales)):
        faults.append("has a scale that is not finite")
    if faults and type == Q16_SYMM and value.zero_point:
        raise sixteen_bits(tensor.mention)
    if faults:
        raise Refusal(
            "NNAPI can't describe a tensor's quantization",
            f"{tensor.title} {faults[0]}",
            "Quantize the model again, with a dataset that gives every tensor a range.",
        )
    return value


def declared(tensor: TensorRecord, shape: Shape) -> Value:
    """A value for a tensor that comes from outside NNAPI, and so may hold anything."""
    if tensor.type not in OPERAND_TYPES:
        raise no_type(tensor.mention)
    if shape and 0 in shape:
        raise empty(tensor.mention)
    return described(tensor, (1,) if shape == () else shape)


def stored(tensor: TensorRecord, budget: Budget) -> Value:
    """A constant for a tensor whose contents are in the file, or for a variable as it starts."""
    if tensor.is_external:
        raise Refusal(
            "its weights are in another file",
            f"{tensor.title} is in an external buffer",
            "Export with the weights inside the .tflite file.",
        )
    if tensor.data is None and not tensor.is_variable and tensor.size:
        raise Refusal(
            "it reads a tensor that has no value",
            f"{tensor.title} is not an input, a constant or any operator's result",
            "Export the model again, with its weights.",
        )
    if not tensor.size:
        raise empty(tensor.mention)
    value = described(tensor, tensor.shape or (1,))
    dtype = dtype_of(value.type)
    if tensor.data is None:
        budget.spend(tensor.size * dtype.itemsize)
        array = np.full(tensor.size, value.zero_point, dtype)
    else:
        array = _elements(tensor, tensor.data, budget)
    if tensor.type == "int64":
        if int(array.min()) not in INT32_RANGE or int(array.max()) not in INT32_RANGE:
            raise no_type(tensor.mention)
        array = array.astype(dtype)
    value.data = array.view(np.uint8).data.toreadonly()
    return value


def _elements(tensor: TensorRecord, data: memoryview, budget: Budget) -> Array:
    dtype = np.dtype("int8" if tensor.type == "int4" else tensor.type).newbyteorder("<")
    length = (tensor.size + 1) // 2 if tensor.type == "int4" else tensor.size * dtype.itemsize
    if len(data) % dtype.itemsize if tensor.sparsity else len(data) < length:
        raise corrupt(
            f"{tensor.title} is {tensor.type} {sizes(tensor.shape)}, but its buffer has "
            f"{count(len(data), 'byte')}"
        )
    budget.spend(tensor.size * dtype.itemsize)
    array = np.frombuffer(data if tensor.sparsity else data[:length], dtype)
    if tensor.type == "int4":
        array = np.stack([array << 4 >> 4, array >> 4], axis=1).ravel()[: tensor.size]
    return densify(array, tensor, tensor.sparsity) if tensor.sparsity else array
