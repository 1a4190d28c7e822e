"""Moved."""

from nntypes.lowering.comparison import verify as verify  # FORWARD
