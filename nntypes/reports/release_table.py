"""Moved."""

from nntypes.reports.delegate_report import describe_outcome as describe_outcome  # FORWARD
from nntypes.reports.delegate_report import entry_points as entry_points  # FORWARD
from nntypes.reports.delegate_report import passes as passes  # FORWARD
from nntypes.reports.delegate_report import release_table as release_table  # FORWARD

outcome_words = describe_outcome  # FORWARD
release_cells = release_table  # FORWARD
