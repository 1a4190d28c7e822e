"""Moved to `_plumbing.files`."""

from nntypes._plumbing.files import OutputFormat as OutputFormat  # FORWARD
from nntypes._plumbing.files import format_by_suffix as format_by_suffix  # FORWARD
