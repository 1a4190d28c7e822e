"""A TFLite file's operators as NNAPI's operations."""

from nntypes.formats.tflite.importer.graphs import read_tflite
from nntypes.formats.tflite.importer.reference import operator_reference

__all__ = ["operator_reference", "read_tflite"]
