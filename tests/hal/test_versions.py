import pytest

import nntypes
from nntypes import HalVersion


@pytest.mark.parametrize(
    ("version", "spellings"),
    [
        ("1.0", ["V1_0", "v1.0", 1.0, "fl1", "fl27", "api-27", "android-8.1", "HAL 1.0"]),
        ("1.1", ["api28", "fl28", "Android 9", "feature-level-2"]),
        ("1.2", ["V1_2", 1.2, "fl3", "api-29", "android-10", "API_29", "android-29"]),
        ("1.2", ["fl29", "ANEURALNETWORKS_FEATURE_LEVEL_3", "FEATURE_LEVEL_3"]),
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
