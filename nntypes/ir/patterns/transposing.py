"""Moved."""

from nntypes.ir.patterns.movement import transpose as transpose  # FORWARD
