"""Moved."""

from nntypes.cli.terminal import PROGRESS_DELAY as PROGRESS_DELAY  # FORWARD
from nntypes.cli.terminal import progress_shown as progress_shown  # FORWARD

PATIENCE = PROGRESS_DELAY  # FORWARD
