"""Moved."""

from nntypes.runtime.inputs import random_inputs as random_inputs  # FORWARD
