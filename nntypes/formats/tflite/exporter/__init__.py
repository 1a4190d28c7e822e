"""Exporting a model, or some of its nodes, as TFLite's operators.

Start at `whole_model`. It lowers the model for `target`; an exporter in `operators` then emits each
node's operators on a `builder`; and `appending` gives them their tensors.
"""

from nntypes.formats.tflite.exporter.whole_model import to_tflite

__all__ = ["to_tflite"]
