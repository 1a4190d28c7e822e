"""Moved."""

from nntypes.backends.tflite.delegate import TfliteDelegate as TfliteDelegate  # FORWARD
