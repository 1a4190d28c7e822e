"""The faults of the CPU code of Android 8.1, 9 and 10, on operations that Android 13 runs right.

That code is NNAPI's fallback, which gets whatever a phone's driver declines. A vendor's driver may
not share its faults.
"""

from nntypes.validation.releases.fault import Effect, ReleaseFault
from nntypes.validation.releases.lookup import (
    faults_since,
    rank_dependent,
    release_faults,
    releases_since,
)
from nntypes.validation.releases.table import RELEASE_FAULTS

__all__ = [
    "RELEASE_FAULTS",
    "Effect",
    "ReleaseFault",
    "faults_since",
    "rank_dependent",
    "release_faults",
    "releases_since",
]
