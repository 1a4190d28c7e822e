"""Expanding a sparse constant."""

import numpy as np

from nntypes.converters.tflite.importer.file import Sparsity, TensorRecord
from nntypes.converters.tflite.importer.flatbuffer import corrupt
from nntypes.ir.arrays import Array


def densify(stored: Array, tensor: TensorRecord, sparsity: Sparsity) -> Array:
    """The whole of a tensor, from the elements that its file stores."""
    order, block_map, levels = sparsity
    rank = len(tensor.shape)
    fault = corrupt(f"the sparse layout of {tensor.title} does not fit its shape and contents")
    if (
        len(levels) != rank + len(block_map)
        or sorted(order) != list(range(len(levels)))
        or len(set(block_map) & set(range(rank))) != len(block_map)
    ):
        raise fault

    # A blocked axis is split in two: the block, and the place inside it, which is a further axis.
    extents = list(tensor.shape)
    strides = [int(np.prod(tensor.shape[axis + 1 :])) for axis in range(rank)]
    for inner, axis in enumerate(block_map, rank):
        block = levels[order.index(inner)].size
        if not block or block < 0 or extents[axis] % block:
            raise fault
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] //= block
        strides[axis] *= block

    offsets = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.size is not None:
            if level.size != extents[axis] or len(offsets) * level.size > tensor.size:
                raise fault
            offsets = np.add.outer(offsets, np.arange(level.size) * strides[axis]).ravel()
            continue
        segments, indices = np.array(level.segments, np.int64), np.array(level.indices, np.int64)
        counts = segments[1:] - segments[:-1]
        if (
            len(counts) != len(offsets)
            or counts.min(initial=0) < 0
            or counts.sum() != len(indices)
            or np.any((indices < 0) | (indices >= extents[axis]))
        ):
            raise fault
        offsets = np.repeat(offsets, counts) + indices * strides[axis]
    if len(offsets) != len(stored):
        raise fault
    dense = np.zeros(tensor.size, stored.dtype)
    dense[offsets] = stored
    return dense
