"""Rules for the memory pools of a model or a request."""

from collections.abc import Sequence

from nntypes._plumbing.wording import count
from nntypes.errors import Consequence, FormatError, Rule
from nntypes.hal.memory import Memory
from nntypes.hal.request import MemoryToken
from nntypes.hal.versions import HalVersion
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.report import Findings, Need

POOL = Rule(
    "invalid-pool",
    "An `ashmem` or `mmap_fd` pool has a size above 0, and a request's token is above 0.",
)
POOL_CONTENTS = Rule(
    "pool-contents",
    "A pool's `data` holds more or fewer bytes than its `size`, or (looked for along with shapes) "
    "its file is too short or can't be read. Android checks only the size, but a value that lies "
    "past the contents can't be run.",
    consequence=Consequence.NOTE,
)


def check_pools(pools: Sequence[Memory | MemoryToken], findings: Findings) -> None:
    """Check each pool, and note the version that its kind needs."""
    for index, pool in enumerate(pools):
        at = ("pools", index)
        if isinstance(pool, MemoryToken):
            cause = Feature.of(FeatureKind.MEMORY_TOKEN)
            findings.add(Need.of(HalVersion.V1_3, at, f"pool {index} is a token", cause))
            if pool.token <= 0:
                message = f"the token is {pool.token}; it must be above 0"
                findings.add(POOL.at((*at, "token"), message))
            continue
        if is_hardware_buffer(pool):
            cause = Feature.of(FeatureKind.HARDWARE_BUFFER)
            detail = f"pool {index} is a {pool.name}"
            findings.add(Need.of(HalVersion.V1_2, (*at, "name"), detail, cause))
        if has_bad_size(pool):
            message = f"pool {index} has a size of {pool.size}; it must be above 0"
            findings.add(POOL.at((*at, "size"), message))
        elif pool.data is not None and len(pool.data) != pool.size:
            message = f"pool {index} holds {count(len(pool.data), 'byte')}; its size is {pool.size}"
            findings.add(POOL_CONTENTS.at((*at, "data"), message))


def check_pool_files(pools: Sequence[Memory], findings: Findings) -> None:
    """Warn of each pool whose file can't supply its contents."""
    for index, pool in enumerate(pools):
        try:
            if pool.file() and (held := len(pool.contents())) < pool.size:
                message = f"pool {index}'s file has {count(held, 'byte')}; its size is {pool.size}"
                findings.add(POOL_CONTENTS.at(("pools", index, "path"), message))
        except FormatError as error:
            findings.add(POOL_CONTENTS.at(("pools", index, "path"), str(error)))


def has_bad_size(pool: Memory) -> bool:
    """Whether a pool's size is at fault, so that nothing can be said of what lies in it."""
    return pool.size < 0 or (pool.size == 0 and not is_hardware_buffer(pool))


def is_hardware_buffer(pool: Memory) -> bool:
    """Whether a pool is either kind of hardware buffer, which HAL 1.2 brought."""
    return pool.name.startswith("hardware_buffer")
