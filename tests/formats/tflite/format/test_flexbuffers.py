"""Custom options, against the `flatbuffers` package's writer."""

import random
from contextlib import suppress

import pytest

import nntypes
from nntypes.formats.tflite.format.flexbuffers import read_map

flexbuffers = pytest.importorskip("flatbuffers.flexbuffers")

MAPS = [{}, {"a": 1, "b": True}, {"small": -300, "scale": 0.5}, {"wide": 2**40, "exact": 0.1}]


@pytest.mark.parametrize("options", MAPS)
def test_numbers_are_read_and_the_rest_is_passed_over(options):
    assert read_map(bytes(flexbuffers.Dumps(options | {"name": "x", "list": [1]}))) == options


def test_numbers_behind_an_offset():
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.IndirectInt("a", -70000)
        builder.IndirectUInt("b", 200)
        builder.IndirectFloat("c", 0.1)
        builder.UInt("d", 255)
    assert read_map(bytes(builder.Finish())) == {"a": -70000, "b": 200, "c": 0.1, "d": 255}


def test_no_options_are_an_empty_map():
    assert read_map(b"") == {}


def test_damage_is_a_format_error():
    with pytest.raises(nntypes.FormatError, match="not a FlexBuffers map"):
        read_map(bytes(flexbuffers.Dumps([1, 2])))
    rng = random.Random(0)
    for _ in range(2000):
        data = bytearray(flexbuffers.Dumps(rng.choice(MAPS)))
        data[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(nntypes.FormatError):
            assert isinstance(read_map(bytes(data)), dict)
