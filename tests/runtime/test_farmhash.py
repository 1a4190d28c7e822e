import numpy as np
import pytest

from nntypes.runtime.farmhash import fingerprint64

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
