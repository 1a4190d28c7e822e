"""The conversions under the names that Android's C++ gives them."""

from nntypes.converters import conversion
from nntypes.converters.blockers import Convertible
from nntypes.hal.versions import HalVersion

convertToV1_0 = conversion.convert_to_v1_0
convertToV1_1 = conversion.convert_to_v1_1
convertToV1_2 = conversion.convert_to_v1_2
convertToV1_3 = conversion.convert_to_v1_3
uncheckedConvert = conversion.unchecked_convert


def compliantWithV1_0(value: Convertible, /) -> bool:
    """Whether `convertToV1_0` would succeed."""
    return conversion.compliant_with(value, HalVersion.V1_0)


def compliantWithV1_1(value: Convertible, /) -> bool:
    """Whether `convertToV1_1` would succeed."""
    return conversion.compliant_with(value, HalVersion.V1_1)


def compliantWithV1_2(value: Convertible, /) -> bool:
    """Whether `convertToV1_2` would succeed."""
    return conversion.compliant_with(value, HalVersion.V1_2)


def compliantWithV1_3(value: Convertible, /) -> bool:
    """Whether `convertToV1_3` would succeed."""
    return conversion.compliant_with(value, HalVersion.V1_3)
