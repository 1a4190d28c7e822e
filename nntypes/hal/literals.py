"""The usual spellings of each version as literal types, by which a result's class is known."""

from typing import Literal, TypeAlias

from nntypes.hal.versions import HalVersion

V1_0: TypeAlias = Literal[HalVersion.V1_0, "1.0", "V1_0", "fl1", "api-27", "android-8.1", 27]
V1_1: TypeAlias = Literal[HalVersion.V1_1, "1.1", "V1_1", "fl2", "api-28", "android-9", 28]
V1_2: TypeAlias = Literal[HalVersion.V1_2, "1.2", "V1_2", "fl3", "api-29", "android-10", 29]
V1_3: TypeAlias = Literal[HalVersion.V1_3, "1.3", "V1_3", "fl4", "api-30", "android-11", 30]
_Aidl1: TypeAlias = Literal[HalVersion.AIDL_1, "aidl-1", "fl5", "api-31", "android-12", 31]
_Aidl2: TypeAlias = Literal[HalVersion.AIDL_2, "aidl-2", "fl6"]
_Aidl3: TypeAlias = Literal[HalVersion.AIDL_3, "aidl-3", "fl7"]
_Aidl4: TypeAlias = Literal[HalVersion.AIDL_4, "aidl-4", "fl8", "api-33", "android-13", 33]
Aidl: TypeAlias = Literal[_Aidl1, _Aidl2, _Aidl3, _Aidl4]
Canonical: TypeAlias = Literal[HalVersion.CANONICAL, "canonical"]
