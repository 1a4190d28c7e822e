"""Moved."""

from nntypes.lowering.lower import lower as lower  # FORWARD
from nntypes.lowering.lower import lower_program as lower_program  # FORWARD
