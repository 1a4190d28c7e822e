"""Moved."""

from nntypes.cli.terminal import heading as heading  # FORWARD
from nntypes.cli.terminal import wrapped as wrapped  # FORWARD
