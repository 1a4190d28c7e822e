"""Moved."""

from nntypes.backends.tflite.refusals import COLUMNS as COLUMNS  # FORWARD
from nntypes.backends.tflite.refusals import (
    requirement_reference as requirement_reference,  # FORWARD
)
