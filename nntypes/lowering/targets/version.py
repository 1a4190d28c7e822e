"""Moved."""

from nntypes.lowering.targets.target import VersionTarget as VersionTarget  # FORWARD
from nntypes.lowering.targets.target import (
    carries_unknown_sizes as carries_unknown_sizes,  # FORWARD
)
from nntypes.lowering.targets.target import target_of as target_of  # FORWARD
