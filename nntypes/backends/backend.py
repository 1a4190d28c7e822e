"""The question that every backend answers: what does an app hand to NNAPI on this phone?"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nntypes.backends.delegation import Delegation
from nntypes.formats.model_file import ModelFile
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.choice import chosen_target, version_of
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.lowering.targets.target import Target

RELEASES = (
    *(HalVersion.V1_0, HalVersion.V1_1, HalVersion.V1_2, HalVersion.V1_3),
    *(HalVersion.AIDL_1, HalVersion.AIDL_4),
)
"""Android 8.1 to 13, each as the version that it came with."""

DEFAULT_PARTITION_LIMIT = 3


class Phone(NamedTuple):
    """An Android release, and the driver that runs on it."""

    release: HalVersion
    driver: Target | None = None
    """What the driver takes. None stands for a driver that takes all that its release has."""

    @classmethod
    def of(cls, target: HalVersion | DriverProfile) -> "Phone":
        """The phone that a version or a driver's profile stands for."""
        return cls(
            version_of(target), None if isinstance(target, HalVersion) else chosen_target(target)
        )


class AppOptions(NamedTuple):
    """How an app sets up its runtime's NNAPI backend. A backend ignores those that it lacks."""

    max_partitions: int = DEFAULT_PARTITION_LIMIT
    """The most partitions that go to NNAPI, or 0 for no limit."""


DEFAULT_OPTIONS = AppOptions()


class Backend(Protocol):
    """The part of an app's runtime that picks a file's operators for NNAPI."""

    @property
    def name(self) -> str:
        """The backend as a sentence names it: "TFLite's NNAPI delegate"."""

    @property
    def follows(self) -> str:
        """The runtime and version whose decisions it gives: "LiteRT 2.4.1"."""

    def delegations(
        self, file: ModelFile, phones: Sequence[Phone], options: AppOptions
    ) -> list[Delegation]:
        """What goes to NNAPI on each phone. Work that the phones share is done once.

        Raises `FormatError` for a malformed file or a bad option.
        """
