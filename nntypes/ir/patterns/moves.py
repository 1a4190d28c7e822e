"""Moved."""

from nntypes.ir.patterns.movement import broadcast as broadcast  # FORWARD
from nntypes.ir.patterns.movement import choose as choose  # FORWARD
from nntypes.ir.patterns.movement import copy as copy  # FORWARD
from nntypes.ir.patterns.movement import is_movable_in_1_1 as is_movable_in_1_1  # FORWARD
from nntypes.ir.patterns.movement import reshape as reshape  # FORWARD

is_classic = is_movable_in_1_1  # FORWARD
