"""Moved."""

from nntypes.ir.patterns.high_rank import Shaped as Shaped  # FORWARD
from nntypes.ir.patterns.high_rank import aligned as aligned  # FORWARD
from nntypes.ir.patterns.high_rank import around as around  # FORWARD
from nntypes.ir.patterns.high_rank import common_shape as common_shape  # FORWARD
from nntypes.ir.patterns.high_rank import merged as merged  # FORWARD
from nntypes.ir.patterns.high_rank import repeated as repeated  # FORWARD
from nntypes.ir.patterns.high_rank import runs_of as runs_of  # FORWARD
from nntypes.ir.patterns.high_rank import shaped as shaped  # FORWARD
