"""What a caller asks of `fix`, for all graphs of a file."""

from typing import NamedTuple

from nntypes.backends.backend import DEFAULT_PARTITION_LIMIT
from nntypes.lowering.comparison import LOSSY_SHARE
from nntypes.lowering.targets.target import Target


class Settings(NamedTuple):
    """The arguments of `fix`, and the size in bytes of the file that they are for."""

    driver: Target
    lossy: bool
    max_partitions: int = DEFAULT_PARTITION_LIMIT
    seed: int = 0
    tolerance: float = LOSSY_SHARE
    file_size: int = 0
