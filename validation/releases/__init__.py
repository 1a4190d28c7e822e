"""The bugs in the CPU code of Android 8.1, 9 and 10, on operations that Android 13 runs right.

That code is NNAPI's CPU fallback, which gets whatever a phone's driver declines. A vendor's driver
may not share its faults. Start at `table`, which lists each fault with its workaround; `conditions`
says which operations trigger it, and `lookup` finds those of an operation.
"""

from nntypes.validation.releases.lookup import (
    faults_since,
    rank_dependent,
    release_faults,
    releases_since,
)
from nntypes.validation.releases.table import RELEASE_FAULTS, Effect, ReleaseFault

__all__ = [
    "RELEASE_FAULTS",
    "Effect",
    "ReleaseFault",
    "faults_since",
    "rank_dependent",
    "release_faults",
    "releases_since",
]
