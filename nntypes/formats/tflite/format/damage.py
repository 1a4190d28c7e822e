"""The error for a damaged file."""

from nntypes.errors import FormatError


def corrupt(fault: str) -> FormatError:
    """The error for a file that no TFLite runtime would load."""
    return FormatError(
        f"this TFLite file is truncated or corrupt: {fault}. Download or export it again"
    )
