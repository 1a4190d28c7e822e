import operator
import typing

import pydantic
import pytest

import nntypes
from nntypes import HalVersion
from nntypes.hal import literals, structs


@pytest.mark.parametrize(
    ("version", "spellings"),
    [
        ("1.0", ["V1_0", "v1.0", 1.0, "fl1", "fl27", "api-27", "android-8.1", "HAL 1.0"]),
        ("1.1", ["api28", "fl28", "Android 9", "feature-level-2"]),
        ("1.2", ["V1_2", 1.2, "fl3", "api-29", "android-10", "API_29", "android-29"]),
        ("1.2", ["fl29", "ANEURALNETWORKS_FEATURE_LEVEL_3", "FEATURE_LEVEL_3"]),
        ("1.2", [29, "29"]),
        ("aidl-2", [1000006]),
        ("1.3", ["fl4", "fl30", "android-11"]),
        ("aidl-1", ["fl31", "ANEURALNETWORKS_FEATURE_LEVEL_5"]),
        ("aidl-1", ["AIDL_1", "AIDL_V1", "fl5", "api-31", "api-32", "android-12", "android-12L"]),
        ("aidl-2", ["aidl2", "fl6", "fl1000006"]),
        (
            "aidl-4",
            [
                "fl8",
                "ANEURALNETWORKS_FEATURE_LEVEL_8",
                "api-33",
                "api-36",
                "android-13",
                "android-15",
            ],
        ),
        ("canonical", ["CANONICAL"]),
    ],
)
def test_usual_spellings(version, spellings):
    assert {HalVersion(spelling).value for spelling in spellings} == {version}


@pytest.mark.parametrize(
    "text",
    [
        "1.4",
        "2",
        3,
        10,
        True,
        "aidl-5",
        "fl0",
        "fl9",
        "fl26",
        "fl32",
        "fl33",
        "fl1000005",
        "fl3l",
        "api-29.1",
        "android-81",
        "",
        None,
    ],
)
def test_unknown_spellings_list_the_known_ones(text):
    with pytest.raises(nntypes.FormatError, match=r"unknown version.*aidl-4"):
        HalVersion(text)


@pytest.mark.parametrize("text", ["api-26", "android-8.0", "android-7", "android-26"])
def test_releases_before_nnapi(text):
    with pytest.raises(nntypes.FormatError, match="has no NNAPI"):
        HalVersion(text)


def test_versions_compare_from_oldest_to_newest():
    assert sorted(HalVersion) == list(HalVersion)
    assert [version.feature_level for version in HalVersion] == [1, 2, 3, 4, 5, 6, 7, 8, 8]


def spellings_of(version):
    listed = [version, version.value, version.name, version.label]
    if version is not HalVersion.CANONICAL:
        listed.append(f"fl{version.feature_level}")
    if version <= HalVersion.AIDL_1 or version is HalVersion.AIDL_4:
        listed += [version.api_level, f"api-{version.api_level}", f"android-{version.android}"]
    return listed


@pytest.mark.parametrize("name", ["lt", "le", "eq", "ne", "ge", "gt"])
def test_any_spelling_compares_as_its_version_on_either_side(name):
    compare = getattr(operator, name)
    for place, version in enumerate(HalVersion):
        for other_place, other in enumerate(HalVersion):
            for spelling in spellings_of(other):
                assert compare(version, spelling) is compare(place, other_place)
                assert compare(spelling, version) is compare(other_place, place)


def test_what_is_no_version_is_unequal_and_has_no_order():
    for other in ("1.4", "", None, 3, ["1.2"]):
        assert other != HalVersion.V1_2
    with pytest.raises(nntypes.FormatError, match="unknown version"):
        assert HalVersion.V1_2 < "andriod-9"


def test_a_version_is_the_same_key_as_its_value():
    assert {HalVersion.V1_2: 1}["1.2"] == {"1.2": 1}[HalVersion.V1_2] == 1


def test_a_pydantic_field_reads_any_spelling():
    adapter = pydantic.TypeAdapter(list[HalVersion])
    assert adapter.dump_json(adapter.validate_json('[29, "android-9"]')) == b'["1.2","1.1"]'


@pytest.mark.parametrize("name", ["V1_0", "V1_1", "V1_2", "V1_3", "Aidl", "Canonical"])
def test_each_literal_means_the_version_that_it_is_typed_as(name):
    modules = {structs(HalVersion(each)) for each in typing.get_args(getattr(literals, name))}
    assert [module.__name__ for module in modules] == [f"nntypes.hal.{name.lower()}"]
