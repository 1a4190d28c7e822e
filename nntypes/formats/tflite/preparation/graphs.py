"""Moved."""

from nntypes.formats.tflite.prepare import prepare_graph as prepare_graph  # FORWARD
