"""Importing TFLite files."""

from nntypes.converters.tflite.importer import read_tflite
from nntypes.converters.tflite.reference import operator_reference

__all__ = ["operator_reference", "read_tflite"]
