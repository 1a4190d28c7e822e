import struct

import numpy as np
import pytest

import nntypes
from nntypes.runtime.kernels.lookups import fingerprint64
from tests.support.one_operation import counting, f32, u8
from tests.support.operations import run_operation


def test_gather_and_embedding_lookup():
    assert run_operation("GATHER", counting(2, 3), -1, [[2], [0]]).tolist() == [
        [[2], [0]],
        [[5], [3]],
    ]
    assert run_operation("EMBEDDING_LOOKUP", [2, 0], counting(3, 2)).tolist() == [[4, 5], [0, 1]]


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range(index):
    with pytest.raises(
        nntypes.ExecutionError, match=f"indices has {index}; each must be from 0 to 2"
    ):
        run_operation("GATHER", counting(3), 0, [0, index])
    with pytest.raises(
        nntypes.ExecutionError, match=f"lookups has {index}; each must be from 0 to 2"
    ):
        run_operation("EMBEDDING_LOOKUP", [index, 0], counting(3, 2))


def test_a_hashtable_miss_gives_zero_bytes():
    values = u8([[1, 2], [3, 4]], 0.5, 9)
    rows, hits = run_operation("HASHTABLE_LOOKUP", [7, -9, 0, -5, 8], [-5, 7], values)
    assert rows.tolist() == [[3, 4], [0, 0], [0, 0], [1, 2], [0, 0]]
    assert hits.tolist() == [1, 0, 0, 1, 0]


def sign_bit(seed, items, weights):
    keys = [np.frombuffer(struct.pack("<f", seed) + item.tobytes(), np.uint8) for item in items]
    prints = [int(fingerprint64(key[None]).view(np.int64)[0]) for key in keys]
    return int(sum(weight * value for weight, value in zip(weights, prints, strict=True)) > 0)


@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 4, 5)])
def test_lsh_projection_against_loops(shape):
    rng = np.random.default_rng(0)
    seeds, items = f32(rng.normal(size=(4, 5))), rng.integers(0, 9999, shape, np.int32)
    weights = [0.5, -2, 1]
    dense = [sign_bit(seed, items, weights) for seed in seeds.ravel()]
    assert run_operation("LSH_PROJECTION", seeds, items, weights, "dense").tolist() == dense

    packed = [int("".join(str(sign_bit(s, items, [1] * 3)) for s in row), 2) for row in seeds]
    assert (
        run_operation("LSH_PROJECTION", seeds, items, None, "sparse_deprecated").tolist() == packed
    )
    offset = [32 * row + bits for row, bits in enumerate(packed)]
    assert run_operation("LSH_PROJECTION", seeds, items, None, "sparse").tolist() == offset


# From pyfarmhash, which binds Google's C++, on both sides of each length where the method changes.
KNOWN = {
    0: 0x9AE16A3B2F90404F,
    1: 0x9F7A288C6979DABE,
    3: 0x8E062B7A05F4BA3F,
    4: 0x1F50F90CFA73D7A2,
    7: 0xC051CBDF308EE0A4,
    8: 0xF0B6B19188793F97,
    16: 0x6328DA6AC5BD7FBE,
    17: 0x5DB3670FDA6F3340,
    32: 0x88A3C507627DC3A9,
    33: 0xCA50BEC2065DCB13,
    64: 0xFC56AC292131B999,
    65: 0x05B355FD40485EC1,
    128: 0x717E76E5DE6C8475,
    129: 0x3EC1BFD34139F7BB,
    300: 0x9047F697E1BF3785,
}


@pytest.mark.parametrize("length", KNOWN)
def test_known_fingerprints_whatever_the_other_rows(length):
    keys = np.random.default_rng(length).integers(0, 256, (3, length), np.uint8)
    keys[1] = (37 * np.arange(length) + 200) % 256
    assert int(fingerprint64(keys)[1]) == KNOWN[length]
