"""Moved."""

from nntypes.lowering.targets.profile import TargetChoice as TargetChoice  # FORWARD
from nntypes.lowering.targets.profile import chosen as chosen  # FORWARD
from nntypes.lowering.targets.profile import version_of as version_of  # FORWARD
from nntypes.lowering.targets.target import chosen_target as chosen_target  # FORWARD
