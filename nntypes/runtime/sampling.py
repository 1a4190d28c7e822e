"""Seeded random inputs for a model."""

import math

import numpy as np

from nntypes._plumbing.arguments import as_integer, expect
from nntypes._plumbing.wording import sizes
from nntypes.errors import ExecutionError
from nntypes.hal.base import ModelBase
from nntypes.hal.enums import OperandType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.prepared import DEFAULT_MEMORY_LIMIT


def random_inputs(
    model: ModelBase, seed: int = 0, *, memory_limit: int = DEFAULT_MEMORY_LIMIT
) -> list[Array]:
    """An array for each input of a valid model. An unknown size becomes 1.

    Floats are standard normal, and quantized values cover their type. Plain integers are often
    indexes, so they are 0 or 1; integer scalars are often strides or counts, so they are 1.
    """
    expect(model, ModelBase, "a model")
    generator = np.random.default_rng(as_integer(seed, "a seed") % 2**64)
    arrays: list[Array] = []
    for position, index in enumerate(model.main.input_indexes):
        if not 0 <= index < len(model.main.operands):
            raise ExecutionError(f"input {position} is operand {index}, which does not exist")
        operand = model.main.operands[index]
        dtype, is_scalar = dtype_of(operand.type), not operand.dimensions and operand.byte_size
        shape = () if is_scalar else tuple(max(size, 1) for size in operand.dimensions or (1,))
        memory_limit -= math.prod(shape) * dtype.itemsize
        if memory_limit < 0:
            raise ExecutionError(
                f"input {position} is {sizes(shape)}, which takes the inputs past the memory limit"
            )
        if dtype.kind == "f":
            values = generator.standard_normal(shape, np.float32)
        elif operand.type in (OperandType.INT32, OperandType.UINT32):
            values = np.ones(shape, dtype)
        elif dtype.kind == "b" or operand.type == OperandType.TENSOR_INT32:
            values = generator.integers(0, 2, shape, np.uint8)
        else:
            values = np.frombuffer(generator.bytes(math.prod(shape) * dtype.itemsize), dtype)
        arrays.append(np.array(values, dtype).reshape(shape))
    return arrays
