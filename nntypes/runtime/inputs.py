"""A model's inputs: seeded random ones, or arrays from .npy and .npz files."""

import io
import math
import warnings
import zipfile
from collections.abc import Container, Sequence
from typing import IO

import numpy as np
from numpy.lib import format as npy

from nntypes._plumbing.arguments import as_integer, expect
from nntypes._plumbing.wording import count, quote, series, sizes
from nntypes.errors import ExecutionError, FormatError, InputError
from nntypes.hal.base import ModelBase
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Array, dtype_of, little_endian
from nntypes.runtime.prepared import DEFAULT_MEMORY_LIMIT

NEED_POSITIVE_INPUT = frozenset({OperationType.LOG, OperationType.SQRT, OperationType.RSQRT})


def random_inputs(
    model: ModelBase, seed: int = 0, *, memory_limit: int = DEFAULT_MEMORY_LIMIT
) -> list[Array]:
    """An array for each input of a valid model. An unknown size becomes 1.

    Floats are standard normal, and quantized values cover their type. Plain integers are often
    indexes, so they are 0 or 1; integer scalars are often strides or counts, so they are 1. An
    input that LOG, SQRT or RSQRT reads is positive.
    """
    expect(model, ModelBase, "a model")
    arrays, graph = signed_inputs(model, seed, memory_limit), model.main
    read = {i for op in graph.operations if op.type in NEED_POSITIVE_INPUT for i in op.inputs}
    return [
        made_positive(array, graph.operands[index].zero_point) if index in read else array
        for index, array in zip(graph.input_indexes, arrays, strict=True)
    ]


def made_positive(array: Array, zero_point: int) -> Array:
    """Stored values with none at or below the real number 0, if their type has any above it."""
    if array.dtype.kind == "f":
        return np.asarray(np.abs(array) + 0.125)
    if array.dtype.kind == "b":
        return array
    info = np.iinfo(array.dtype.str)
    return np.asarray(np.maximum(array, min(max(zero_point + 1, info.min), info.max)))


def signed_inputs(
    model: ModelBase, seed: int, memory_limit: int = DEFAULT_MEMORY_LIMIT
) -> list[Array]:
    """As `random_inputs`, with negative numbers even for operations that give NaN on them."""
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


def narrowed(arrays: Sequence[Array | None], positions: Container[int]) -> list[Array | None]:
    """The arrays, with the int64 ones at some positions as int32. Raises `InputError`."""
    results = list(arrays)
    for position, array in enumerate(arrays):
        if position in positions and array is not None and array.dtype == np.int64:
            results[position] = narrow = array.astype(np.int32)
            if (lost := array[narrow != array]).size:
                raise InputError(
                    f"input {position} holds {lost[0]}, which is beyond int32, and NNAPI has no "
                    "int64 tensors"
                )
    return results


def read_inputs(
    files: Sequence[tuple[str, bytes] | None], names: Sequence[str | None], memory_limit: int
) -> list[Array | None]:
    """The arrays in .npy and .npz files, given by name and contents, with None for None.

    From a .npz file come the arrays called in0, in1, ...; or else those that have the `names` of
    the model's inputs; or else arr_0, arr_1, ...; or else all of them. Nothing is ever unpickled.
    """
    arrays: list[Array | None] = []
    for file in files:
        if file is None:
            arrays.append(None)
            continue
        name, data = file
        try:
            if data.startswith(b"PK"):
                arrays += _read_archive(data, names, memory_limit)
            else:
                arrays.append(_read_array(io.BytesIO(data), len(data)))
        except FormatError as error:
            raise FormatError(f"{name}: {error}") from None
        except MemoryError:
            raise
        # numpy parses a header as Python, so a damaged one can raise nearly anything.
        except Exception as error:
            raise FormatError(
                f"{name} is not a sound .npy or .npz file: {quote(str(error))}"
            ) from None
    return arrays


def _read_archive(
    data: bytes, names: Sequence[str | None], memory_limit: int
) -> list[Array | None]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    entries = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
    positions = range(len(names))
    for keys in (
        [f"in{position}" for position in positions],
        [name or "" for name in names],
        [f"arr_{position}" for position in positions],
    ):
        if entries.keys() >= set(keys):
            break
    else:
        keys = list(entries)
        if len(keys) > len(names):
            raise FormatError(
                f"it holds {series(map(quote, keys[:8]), 'and')}, but the model takes "
                f"{count(len(names), 'input')}; name them in0, in1, ..."
            )
    if (total := sum(entries[key].file_size for key in keys)) > memory_limit:
        raise FormatError(f"its arrays take {total:,} bytes; the memory limit is {memory_limit:,}")
    return [_read_array(archive.open(entries[key]), entries[key].file_size) for key in keys]


def _read_array(stream: IO[bytes], size: int) -> Array:
    with stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        is_first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise FormatError("it holds pickled objects; expected an array of numbers")
        if math.prod(shape) * dtype.itemsize > size:
            raise FormatError("it is truncated: its header promises more than it holds")
        stream.seek(0)
        return little_endian(npy.read_array(stream, allow_pickle=False))
