"""Moved."""

from nntypes.reports.placement import partition as partition  # FORWARD
