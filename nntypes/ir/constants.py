"""Making constants from numpy arrays and Python numbers."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from nntypes.errors import BuildError
from nntypes.hal.base import SymmPerChannelQuantParams
from nntypes.hal.catalog import TYPE_FACTS, code_name
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import to_float32
from nntypes.ir.arrays import Array, Numbers, dtype_of
from nntypes.ir.core import Value

NATURAL_TYPES = {
    "float16": OperandType.TENSOR_FLOAT16,
    "float32": OperandType.TENSOR_FLOAT32,
    "float64": OperandType.TENSOR_FLOAT32,
    "int32": OperandType.TENSOR_INT32,
    "int64": OperandType.TENSOR_INT32,
    "uint8": OperandType.TENSOR_QUANT8_ASYMM,
    "int8": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
    "uint16": OperandType.TENSOR_QUANT16_ASYMM,
    "int16": OperandType.TENSOR_QUANT16_SYMM,
    "bool": OperandType.TENSOR_BOOL8,
}


def natural_type(dtype: np.dtype[np.generic]) -> OperandType:
    """The tensor type that an array of some dtype is taken for."""
    if dtype.name not in NATURAL_TYPES:
        raise BuildError(f"NNAPI has no tensor type for {dtype}")
    return NATURAL_TYPES[dtype.name]


def as_numbers(value: object) -> Array:
    """An array, a number or nested lists of numbers, as an array."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, OverflowError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise BuildError(f"expected a number or an array of numbers, found {type(value).__name__}")
    return array


def encode(array: Array, operand_type: int) -> bytes:
    """An array's bytes in a type's dtype. Floats may round; any other change is refused."""
    dtype = dtype_of(operand_type)
    if array.dtype == dtype:
        return array.tobytes()
    with np.errstate(all="ignore"):
        stored = array.astype(dtype)
    if dtype.kind == "f":
        fits = np.array_equal(np.isfinite(stored), np.isfinite(array))
    else:
        fits = (array.dtype.kind != "f" or not array.size) and np.array_equal(stored, array)
    if not fits:
        raise BuildError(
            f"{code_name(operand_type)} holds {dtype}, which can't hold these {array.dtype} values"
        )
    return stored.tobytes()


def constant(
    value: npt.ArrayLike | Numbers,
    type: int | None = None,
    scale: float | Sequence[float] = 0.0,
    zero_point: int = 0,
    channel_dim: int = 0,
) -> Value:
    """A constant that holds a copy of `value`. A tensor of rank 0 becomes one of shape [1].

    The type defaults to the natural one for the dtype, or with several scales to per-channel.
    """
    array = as_numbers(value)
    scales = as_numbers(scale)
    if type is None:
        per_channel = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
        type = per_channel if scales.ndim else natural_type(array.dtype)
    is_tensor = TYPE_FACTS[type].is_tensor
    if not is_tensor and array.size != 1:
        raise BuildError(f"{code_name(type)} is a scalar, but the value has {array.size} elements")
    made = Value(type, (array.shape or (1,)) if is_tensor else (), zero_point=zero_point)
    if scales.ndim:
        made.channel_quant = channel_quant(scales, channel_dim)
    else:
        made.scale = to_float32(float(scales))
    made.data = encode(array, type)
    return made


def channel_quant(scales: Numbers, channel_dim: int) -> SymmPerChannelQuantParams:
    """Per-channel params, which are not yet checked against any operand."""
    rounded = tuple(map(to_float32, as_numbers(scales).ravel().tolist()))
    return SymmPerChannelQuantParams._assemble({"scales": rounded, "channel_dim": channel_dim})


def omitted(type: int) -> Value:
    """An optional argument that has no value."""
    # With a rank, since an unknown one would needlessly need 1.2.
    value = Value(type, (None,) if TYPE_FACTS[type].is_tensor else ())
    value.scale = 1.0 if TYPE_FACTS[type].scale == "positive" else 0.0
    value.present = False
    return value
