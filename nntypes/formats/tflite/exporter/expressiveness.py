"""Moved."""

from nntypes.formats.tflite.exporter.target import TENSOR_TYPES as TENSOR_TYPES  # FORWARD
from nntypes.formats.tflite.exporter.target import TFLITE as TFLITE  # FORWARD
from nntypes.formats.tflite.exporter.target import TfliteFormat as TfliteFormat  # FORWARD
from nntypes.formats.tflite.exporter.target import tflite_calls as tflite_calls  # FORWARD
