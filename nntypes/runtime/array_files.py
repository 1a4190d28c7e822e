"""Moved."""

from nntypes.runtime.inputs import read_inputs as read_inputs  # FORWARD
