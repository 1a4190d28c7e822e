"""Moved to `validation.capabilities`."""

from nntypes.validation.capabilities import DRIVER_REPORT as DRIVER_REPORT  # FORWARD
