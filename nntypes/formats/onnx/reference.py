"""Moved."""

from nntypes.formats.onnx.coverage import onnx_reference as onnx_reference  # FORWARD
