"""Moved."""

from nntypes.fixing.editor import Checker as Checker  # FORWARD
