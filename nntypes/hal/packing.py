"""Moved to `hal.memory`."""

from nntypes.hal.memory import MAX_OFFSET as MAX_OFFSET  # FORWARD
from nntypes.hal.memory import POOL_ALIGNMENT as POOL_ALIGNMENT  # FORWARD
from nntypes.hal.memory import Packer as Packer  # FORWARD
