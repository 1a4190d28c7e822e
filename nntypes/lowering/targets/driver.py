"""Moved."""

from nntypes.lowering.targets.target import without as without  # FORWARD
