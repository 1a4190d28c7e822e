"""Turning one model into another: between versions, for a target, and to and from other formats."""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import offer

# Type checkers read the imports, and Python reads the table. A test holds the two together.
if TYPE_CHECKING:
    from nntypes.converters.delegating import delegation as delegation
    from nntypes.converters.loading import load as load
    from nntypes.converters.loading import loads as loads
    from nntypes.converters.lowering import Lowered as Lowered
    from nntypes.converters.lowering import Verification as Verification
    from nntypes.converters.lowering import lower as lower
    from nntypes.converters.lowering import verify as verify
    from nntypes.converters.ndk.translation_unit import to_c as to_c
    from nntypes.converters.repairing import fix as fix
    from nntypes.converters.targets.profile import DriverProfile as DriverProfile
    from nntypes.converters.targets.profile import OperationSupport as OperationSupport
    from nntypes.converters.tflite.delegate.outcome import Delegation as Delegation
    from nntypes.converters.tflite.exporter import to_tflite as to_tflite
    from nntypes.converters.tflite.fixing.fixed import Fixed as Fixed
    from nntypes.converters.versions.android_names import compliantWithV1_0 as compliantWithV1_0
    from nntypes.converters.versions.android_names import compliantWithV1_1 as compliantWithV1_1
    from nntypes.converters.versions.android_names import compliantWithV1_2 as compliantWithV1_2
    from nntypes.converters.versions.android_names import compliantWithV1_3 as compliantWithV1_3
    from nntypes.converters.versions.android_names import convertToV1_0 as convertToV1_0
    from nntypes.converters.versions.android_names import convertToV1_1 as convertToV1_1
    from nntypes.converters.versions.android_names import convertToV1_2 as convertToV1_2
    from nntypes.converters.versions.android_names import convertToV1_3 as convertToV1_3
    from nntypes.converters.versions.android_names import uncheckedConvert as uncheckedConvert
    from nntypes.converters.versions.conversion import compliant_with as compliant_with
    from nntypes.converters.versions.conversion import convert as convert
    from nntypes.converters.versions.conversion import convert_to_v1_0 as convert_to_v1_0
    from nntypes.converters.versions.conversion import convert_to_v1_1 as convert_to_v1_1
    from nntypes.converters.versions.conversion import convert_to_v1_2 as convert_to_v1_2
    from nntypes.converters.versions.conversion import convert_to_v1_3 as convert_to_v1_3
    from nntypes.converters.versions.conversion import required_version as required_version
    from nntypes.converters.versions.conversion import unchecked_convert as unchecked_convert
else:
    offer(
        __name__,
        {
            "delegating": ["delegation"],
            "loading": ["load", "loads"],
            "lowering": ["Lowered", "Verification", "lower", "verify"],
            "ndk.translation_unit": ["to_c"],
            "repairing": ["fix"],
            "targets.profile": ["DriverProfile", "OperationSupport"],
            "tflite.delegate.outcome": ["Delegation"],
            "tflite.exporter": ["to_tflite"],
            "tflite.fixing.fixed": ["Fixed"],
            "versions.android_names": [
                "compliantWithV1_0",
                "compliantWithV1_1",
                "compliantWithV1_2",
                "compliantWithV1_3",
                "convertToV1_0",
                "convertToV1_1",
                "convertToV1_2",
                "convertToV1_3",
                "uncheckedConvert",
            ],
            "versions.conversion": [
                "compliant_with",
                "convert",
                "convert_to_v1_0",
                "convert_to_v1_1",
                "convert_to_v1_2",
                "convert_to_v1_3",
                "required_version",
                "unchecked_convert",
            ],
        },
    )
