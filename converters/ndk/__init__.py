"""Writing a model as C source that builds it with the NDK's calls."""

from nntypes.converters.ndk.translation_unit import to_c

__all__ = ["to_c"]
