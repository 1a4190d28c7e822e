"""The operations that look elements up, by index, by key or by hash."""

import math

import numpy as np

from nntypes.hal.enums import LshType
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.farmhash import fingerprint64
from nntypes.runtime.kernels.registry import kernel
from nntypes.validation.shapes.call import ShapeError

_KEY_BYTES_AT_ONCE = 1 << 22


@kernel("GATHER")
def _gather(call: KernelCall) -> Array:
    return _take(call, "input", "indices", call.integer("axis"))


@kernel("EMBEDDING_LOOKUP")
def _embedding_lookup(call: KernelCall) -> Array:
    return _take(call, "values", "lookups", 0)


def _take(call: KernelCall, source: str, name: str, axis: int) -> Array:
    array, indices = call.array(source), call.array(name)
    size = array.shape[axis]
    for index in (indices.min(), indices.max()):
        if not 0 <= index < size:
            allowed = f"each must be from 0 to {size - 1}" if size else "there is nothing to take"
            raise ShapeError(name, f"has {index}; {allowed}")
    return array.take(indices, axis)


@kernel("HASHTABLE_LOOKUP")
def _hashtable_lookup(call: KernelCall) -> list[Array]:
    """The keys are in ascending order. A miss gives a row of zero bytes, not of zero points."""
    lookups, keys, values = map(call.array, ("lookups", "keys", "values"))
    rows = keys.searchsorted(lookups)
    hits = rows < len(keys)
    hits[hits] = keys[rows[hits]] == lookups[hits]
    result = np.zeros(call.output_shape(), values.dtype)
    result[hits] = values[rows[hits]]
    return [result, hits]


@kernel("LSH_PROJECTION")
def _lsh_projection(call: KernelCall) -> Array:
    seeds, projection = call.real("hash"), call.integer("projection")
    bits = _sign_bits(seeds.ravel(), call.array("input"), call.optional("weights"))
    if projection == LshType.DENSE:
        return bits
    functions, width = seeds.shape
    signatures: Array = bits.reshape(seeds.shape) @ (1 << np.arange(width)[::-1])
    if projection == LshType.SPARSE:
        signatures += np.arange(functions) << width
    return signatures


def _sign_bits(seeds: Array, items: Array, weights: Array | None) -> Array:
    """For each seed, whether the items' signed fingerprints, keyed by it, sum to more than 0."""
    rows = np.ascontiguousarray(items).reshape(len(items), math.prod(items.shape[1:]))
    rows = rows.view(np.uint8)
    prefixes = seeds.astype("<f4").view(np.uint8).reshape(-1, 1, 4)
    key_length = 4 + rows.shape[1]
    batch = max(_KEY_BYTES_AT_ONCE // max(len(rows) * key_length, 1), 1)
    bits = np.empty(len(seeds), np.bool_)
    for start in range(0, len(seeds), batch):
        some = prefixes[start : start + batch]
        keys = np.empty((len(some), len(rows), key_length), np.uint8)
        keys[..., :4], keys[..., 4:] = some, rows
        prints = fingerprint64(keys.reshape(-1, key_length)).view(np.int64).reshape(keys.shape[:2])
        scores = prints.astype(np.float64) * (1 if weights is None else weights)
        bits[start : start + batch] = scores.sum(1) > 0
    return bits
