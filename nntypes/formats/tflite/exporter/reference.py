"""Moved."""

from nntypes.formats.tflite.exporter.target import export_reference as export_reference  # FORWARD
