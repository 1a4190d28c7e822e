"""TFLite's tensors as NNAPI's values."""

import math

import numpy as np

from nntypes._plumbing.wording import count, sizes
from nntypes.converters.tflite.importer.file import TensorRecord
from nntypes.converters.tflite.importer.flatbuffer import corrupt
from nntypes.converters.tflite.importer.refusal import USE_FLOAT_OR_8_BITS, Allowance, Refusal
from nntypes.converters.tflite.importer.sparse import densify
from nntypes.hal.base import SymmPerChannelQuantParams
from nntypes.hal.catalog import INT32_RANGE, TYPE_FACTS
from nntypes.ir.arrays import Array, dtype_of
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


def no_type(tensor: TensorRecord) -> Refusal:
    """The refusal for a tensor of a type that NNAPI lacks."""
    advice = "Use int32 in its place." if tensor.type == "int64" else USE_FLOAT_OR_8_BITS
    if tensor.type in ("string", "resource", "variant"):
        advice = "Move this part of the model out, and run it before or after the rest."
    return Refusal(f"NNAPI has no {tensor.type} tensors", f"{tensor.title} is one", advice)


def sixteen_bits(tensor: TensorRecord) -> Refusal:
    """The refusal for a 16-bit integer tensor, which only a few of NNAPI's operations take."""
    cause = "NNAPI does not compute on 16-bit integers"
    return Refusal(cause, f"{tensor.title} is {tensor.type}", USE_FLOAT_OR_8_BITS)


def described(tensor: TensorRecord, shape: Shape = None) -> Value:
    """A new value with a tensor's type, quantization and name."""
    type = OPERAND_TYPES.get(tensor.type, _CARRIERS.get(tensor.type))
    if type is None:
        raise no_type(tensor)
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
        raise sixteen_bits(tensor)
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
        raise no_type(tensor)
    if shape and 0 in shape:
        raise empty(tensor)
    return described(tensor, (1,) if shape == () else shape)


def empty(tensor: TensorRecord) -> Refusal:
    """The refusal for a tensor with no elements."""
    return Refusal(
        "NNAPI can't declare an empty tensor",
        f"{tensor.title} has no elements",
        "Remove the part of the model that works on it.",
    )


def stored(tensor: TensorRecord, allowance: Allowance) -> Value:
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
        raise empty(tensor)
    value = described(tensor, tensor.shape or (1,))
    dtype = dtype_of(value.type)
    if tensor.data is None:
        allowance.spend(tensor.size * dtype.itemsize)
        array = np.full(tensor.size, value.zero_point, dtype)
    else:
        array = _elements(tensor, tensor.data, allowance)
    if tensor.type == "int64":
        if int(array.min()) not in INT32_RANGE or int(array.max()) not in INT32_RANGE:
            raise no_type(tensor)
        array = array.astype(dtype)
    value.data = array.view(np.uint8).data.toreadonly()
    return value


def _elements(tensor: TensorRecord, data: memoryview, allowance: Allowance) -> Array:
    dtype = np.dtype("int8" if tensor.type == "int4" else tensor.type).newbyteorder("<")
    length = (tensor.size + 1) // 2 if tensor.type == "int4" else tensor.size * dtype.itemsize
    if len(data) % dtype.itemsize if tensor.sparsity else len(data) < length:
        raise corrupt(
            f"{tensor.title} is {tensor.type} {sizes(tensor.shape)}, but its buffer has "
            f"{count(len(data), 'byte')}"
        )
    allowance.spend(tensor.size * dtype.itemsize)
    array = np.frombuffer(data if tensor.sparsity else data[:length], dtype)
    if tensor.type == "int4":
        array = np.stack([array << 4 >> 4, array >> 4], axis=1).ravel()[: tensor.size]
    return densify(array, tensor, tensor.sparsity) if tensor.sparsity else array


def alike(a: Value, b: Value) -> bool:
    """Whether the same element stands for the same number in two values."""
    if a.type == b.type == I32:
        return True
    return (a.type, a.scale, a.zero_point) == (b.type, b.scale, b.zero_point)


def holding(like: Value, array: Array) -> Value:
    """A constant with another value's type and quantization."""
    value = like.like(array.shape or (1,))
    value.data = np.asarray(array, dtype_of(like.type)).tobytes()
    return value


def retyped(source: Value, type: int, scale: float, zero_point: int = 0) -> Value:
    """A constant that shares another's bytes, under a new description."""
    value = Value(type, source.shape, scale, zero_point)
    value.name, value.data = source.name, source.data
    return value


def dequantized(source: Value, array: Array) -> Value:
    """The float32 constant that a quantized or float16 one stands for."""
    real = array.astype(np.float32)
    if params := source.channel_quant:
        trailing = (1,) * (array.ndim - params.channel_dim - 1)
        real *= np.array(params.scales, np.float32).reshape(-1, *trailing)
    elif source.scale:
        real = (real - np.float32(source.zero_point)) * np.float32(source.scale)
    value = holding(Value(F32), real)
    value.name = source.name
    return value
