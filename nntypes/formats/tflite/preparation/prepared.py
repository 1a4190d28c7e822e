"""Moved."""

from nntypes.formats.tflite.operators.terms.preparing import (
    PreparedGraph as PreparedGraph,  # FORWARD
)
from nntypes.formats.tflite.view import Shape as Shape  # FORWARD
