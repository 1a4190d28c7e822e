"""Expanding a sparse constant."""

import numpy as np

from nntypes.formats.tflite.format.damage import corrupt
from nntypes.formats.tflite.format.records import Sparsity
from nntypes.formats.tflite.importer.numbering import NumberedTensor
from nntypes.ir.arrays import Array


def densify(stored: Array, tensor: NumberedTensor, sparsity: Sparsity) -> Array:
    """The whole of a tensor, from the elements that its file stores."""
    dense = np.zeros(tensor.size, stored.dtype)
    dense[places_of(tensor, sparsity, len(stored))] = stored
    return dense


def places_of(tensor: NumberedTensor, sparsity: Sparsity, stored: int) -> Array:
    """Where each of so many stored elements lies in the flat tensor. Raises `FormatError`."""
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
        block = levels[order.index(inner)].dense_size
        if not block or block < 0 or extents[axis] % block:
            raise fault
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] //= block
        strides[axis] *= block

    offsets = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.format == "DENSE":
            if level.dense_size != extents[axis] or len(offsets) * level.dense_size > tensor.size:
                raise fault
            offsets = np.add.outer(offsets, np.arange(level.dense_size) * strides[axis]).ravel()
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
    if len(offsets) != stored:
        raise fault
    return offsets
