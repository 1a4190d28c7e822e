"""The operations that look elements up, by index, by key or by hash."""

import math

import numpy as np

from nntypes.hal.enums import LshType
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.validation.shapes.call import ShapeError

_KEY_BYTES_AT_ONCE = 1 << 22

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_HASH_BLOCK = 64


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


def fingerprint64(keys: Array) -> Array:
    """FarmHash's Fingerprint64 of each row of a uint8 matrix, as uint64.

    The function is frozen by its authors, and all of its arithmetic wraps at 64 bits.
    """
    length = keys.shape[1]
    if length > _HASH_BLOCK:
        return _of_blocks(keys)
    if length > 16:
        return _of_words(keys)
    factor = _K2 + 2 * length
    if length >= 8:
        first, last = _word(keys, 0) + _K2, _word(keys, length - 8)
        low, high = _rotate(last, 37) * factor + first, (_rotate(first, 25) + last) * factor
        return _fold(low, high, factor)
    if length >= 4:
        return _fold((_word(keys, 0, 4) << 3) + length, _word(keys, length - 4, 4), factor)
    if length:
        first, middle, last = (_word(keys, at, 1) for at in (0, length // 2, length - 1))
        return _scramble((first + (middle << 8)) * _K2 ^ ((last << 2) + length) * _K0, _K2)
    return np.full(len(keys), _K2, np.uint64)


def _of_words(keys: Array) -> Array:
    """17 to 64 bytes: the outer words, and above 32 bytes the inner ones too."""
    length = keys.shape[1]
    factor = _K2 + 2 * length

    def stir(a: Array, b: Array, c: Array, d: Array, salt: Array | int) -> tuple[Array, Array]:
        mixed = _rotate(a + b, 43) + _rotate(c, 30) + d
        return mixed, _fold(mixed, a + _rotate(b + salt, 18) + c, factor)

    head = _word(keys, 0) * (_K1 if length <= 32 else _K2)
    tail = _word(keys, length - 8) * factor, _word(keys, length - 16) * _K2
    mixed, outer = stir(head, _word(keys, 8), *tail, _K2)
    if length <= 32:
        return outer
    tail = (mixed + _word(keys, length - 32)) * factor, (outer + _word(keys, length - 24)) * factor
    return stir(_word(keys, 16) * factor, _word(keys, 24), *tail, head)[1]


def _of_blocks(keys: Array) -> Array:
    """More than 64 bytes: seven words of state take in each block, and then the last 64 bytes."""
    length = keys.shape[1]
    seed = np.full(len(keys), 81, np.uint64)
    x, y = seed * _K2 + _word(keys, 0), seed * _K1 + 113
    z = _scramble(y * _K2 + 113, _K2)
    v0 = v1 = w0 = w1 = np.zeros_like(seed)
    factor: Array | int = _K1
    weight = 1
    for start in range(0, length, _HASH_BLOCK):
        if start + _HASH_BLOCK >= length:
            start, factor, weight = length - _HASH_BLOCK, ((z & 0xFF) << 1) + _K1, 9
            w0 = w0 + (length - 1) % _HASH_BLOCK
            v0 = v0 + w0
            w0 = w0 + v0
        words = keys[:, start : start + _HASH_BLOCK].copy().view("<u8").T
        x = _rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight
        y = _rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
        z = _rotate(z + w0, 33) * factor
        v0, v1 = _absorb(words[:4], v1 * factor, x + w0)
        w0, w1 = _absorb(words[4:], z + w1, y + words[2])
        x, z = z, x
    return _fold(_fold(v0, w0, factor) + _scramble(y, _K0) + z, _fold(v1, w1, factor) + x, factor)


def _absorb(words: Array, a: Array, b: Array) -> tuple[Array, Array]:
    first = a + words[0]
    three = first + words[1] + words[2]
    return three + words[3], _rotate(b + first + words[3], 21) + _rotate(three, 44) + first


def _fold(low: Array, high: Array, factor: Array | int) -> Array:
    return _scramble((high ^ _scramble((low ^ high) * factor, 1)) * factor, factor)


def _word(keys: Array, start: int, size: int = 8) -> Array:
    return keys[:, start : start + size].copy().view(f"<u{size}")[:, 0].astype(np.uint64)


def _rotate(value: Array, bits: int) -> Array:
    rotated: Array = (value >> bits) | (value << (64 - bits))
    return rotated


def _scramble(value: Array, factor: Array | int) -> Array:
    scrambled: Array = (value ^ (value >> 47)) * factor
    return scrambled
