"""Moved to `model_builder`."""

from nntypes.builder.model_builder import OperandIndex as OperandIndex  # FORWARD
