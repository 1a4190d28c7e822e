import pytest

from nntypes._plumbing.wording import closest

FIELDS = [
    "type",
    "dimensions",
    "scale",
    "zeroPoint",
    "lifetime",
    "inputs",
    "inputIndexes",
    "halVersion",
]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("shape", None),
        ("size", None),
        ("outputs", None),
        ("outputIndexes", None),
        ("", None),
        ("scael", "scale"),
        ("ytpe", "type"),
        ("zero_point", "zeroPoint"),
        ("dimention", "dimensions"),
        ("inputIndices", "inputIndexes"),
        ("life", "lifetime"),
        ("version", "halVersion"),
    ],
)
def test_closest_finds_slips_and_not_lookalikes(word, meant):
    assert closest(word, FIELDS) == meant


def test_a_tie_gives_no_hint():
    assert closest("stride", ["stride_width", "stride_height"]) is None
