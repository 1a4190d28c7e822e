"""Moved."""

from nntypes.fixing.api import fix as fix  # FORWARD
