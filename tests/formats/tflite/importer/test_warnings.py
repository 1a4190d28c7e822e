"""Warnings of what an import changes."""

import pytest

from nntypes.formats.tflite.importer import read_tflite
from nntypes.formats.tflite.importer.registry import IMPORTERS
from tests.formats.tflite.importer.cases import I32, I64, S8, U8, F, case
from tests.formats.tflite.importer.test_operators import W8, layer, other
from tests.support.delegate_cases import REQUIREMENTS

RNN = [F(2, 3), W8.const(4, 3), W8.const(4, 4), F.const(4), F.state(2, 4)]

WARNED = {
    "start from zero on every run": case("RNN", RNN),
    "NNAPI keeps floats": case("RNN", RNN),
    "relabelled with a CAST": case("RESHAPE", [U8(4), [2, 2]], other(U8)),
    "averaged in float32": case("MEAN", [S8(2, 2), [0]], other(S8)(2)),
    "only one output scale": case("TANH", [S8(2)], S8),
    "no per-channel weights": case("FULLY_CONNECTED", [S8(1, 3), *layer(S8, (2, 3), 0)], S8),
    "two equal values": case("TOPK_V2", [F(None), 2], [F, I32]),
}


@pytest.mark.parametrize("words", WARNED)
def test_a_warning_gives_the_cause_and_advice(words):
    operator = WARNED[words].operator()
    assert operator.refusal is None
    assert any(words in note.sentence + "." and note.cause.advice for note in operator.warnings)


@pytest.mark.parametrize(
    ("words", "one"),
    [
        ("grows by 18 bytes", case("FULLY_CONNECTED", [F(1, 3), W8.const(2, 3)])),
        ('tensor 0 ("t0") is [?, 2]', case("RELU", [F(None, 2)])),
        ("int64 output is int32", case("ARG_MAX", [F(3), 0], I64)),
    ],
    ids=range(3),
)
def test_what_concerns_the_whole_file(words, one):
    assert any(words in note.sentence + "." for note in read_tflite(one.build()[0]).warnings)


def test_all_that_the_delegate_maps_is_mapped():
    assert {name.partition("(")[0] for name in REQUIREMENTS} <= set(IMPORTERS)
