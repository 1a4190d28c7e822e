"""Moved."""

from nntypes.backends.tflite.refusals import Driver as Driver  # FORWARD

Accepts = Driver  # FORWARD
