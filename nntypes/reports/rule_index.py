"""Moved."""

from nntypes.reports.reference import RULES as RULES  # FORWARD
