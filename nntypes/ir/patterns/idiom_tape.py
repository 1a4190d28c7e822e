"""Moved."""

from nntypes.ir.patterns.tape import PatternTape as PatternTape  # FORWARD
