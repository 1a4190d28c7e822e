"""Moved to `formats.tflite.prepare`."""
