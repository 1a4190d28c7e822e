"""Moved."""

from nntypes.backends.registry import backend_for as backend_for  # FORWARD
from nntypes.backends.registry import delegation as delegation  # FORWARD
