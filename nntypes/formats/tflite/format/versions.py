"""Moved."""

from nntypes.formats.tflite.operators import latest_version as latest_version  # FORWARD
from nntypes.formats.tflite.operators import least_version as least_version  # FORWARD
