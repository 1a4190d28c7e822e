"""Moved to `model`."""

from nntypes.validation.model import structural_faults as structural_faults  # FORWARD
