"""The conversion graph: moving a model, unchanged, between HAL versions.

Start at `conversion.convert`. It asks `blockers` what keeps a value out of the target version, and
has `relabeling` rebuild it in that version's classes.
"""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import defer_imports

if TYPE_CHECKING:
    from nntypes.converters.android_names import compliantWithV1_0 as compliantWithV1_0
    from nntypes.converters.android_names import compliantWithV1_1 as compliantWithV1_1
    from nntypes.converters.android_names import compliantWithV1_2 as compliantWithV1_2
    from nntypes.converters.android_names import compliantWithV1_3 as compliantWithV1_3
    from nntypes.converters.android_names import convertToV1_0 as convertToV1_0
    from nntypes.converters.android_names import convertToV1_1 as convertToV1_1
    from nntypes.converters.android_names import convertToV1_2 as convertToV1_2
    from nntypes.converters.android_names import convertToV1_3 as convertToV1_3
    from nntypes.converters.android_names import uncheckedConvert as uncheckedConvert
    from nntypes.converters.conversion import compliant_with as compliant_with
    from nntypes.converters.conversion import convert as convert
    from nntypes.converters.conversion import convert_to_v1_0 as convert_to_v1_0
    from nntypes.converters.conversion import convert_to_v1_1 as convert_to_v1_1
    from nntypes.converters.conversion import convert_to_v1_2 as convert_to_v1_2
    from nntypes.converters.conversion import convert_to_v1_3 as convert_to_v1_3
    from nntypes.converters.conversion import required_version as required_version
    from nntypes.converters.conversion import unchecked_convert as unchecked_convert
else:
    defer_imports()
