"""Writing a model, or some of its nodes, as TFLite's operators."""

from nntypes.formats.tflite.exporter.whole_model import to_tflite

__all__ = ["to_tflite"]
