"""The feature levels that the delegate goes by, which follow from the phone and the options."""

from collections.abc import Callable
from typing import NamedTuple

from nntypes.backends.backend import DEFAULT_OPTIONS, RELEASES, AppOptions, Phone
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node
from nntypes.lowering.targets.choice import chosen_target
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.lowering.targets.target import Target

Driver = Callable[[Node], bool] | Target
"""A driver: a test on each operation, or a target, which can also say why it refuses one."""


class Levels(NamedTuple):
    """How the delegate sees one phone."""

    release: HalVersion
    """That of Android, whose validator and CPU code get the model."""
    validation: HalVersion
    """The level by which the delegate takes or refuses an operator."""
    mapping: HalVersion
    """The level for which it builds the operations."""
    asks_driver: bool
    """Whether it is kept to accelerators, and so asks them about each operation."""
    accepts: Driver | None = None
    """What the driver takes, if that is not all that it is handed."""
    allows_dynamic_tensors: bool = False

    @classmethod
    def on(cls, release: HalVersion, accepts: Driver | None = None) -> "Levels":
        """Those under the default options, with a driver that is as new as its release."""
        release = min(release, RELEASES[-1])
        return cls(release, release, release, DEFAULT_OPTIONS.asks_driver(release), accepts)

    @classmethod
    def of(cls, phone: Phone, options: AppOptions) -> "Levels":
        """Those on any phone, under any options."""
        release = min(phone.release, RELEASES[-1])
        dynamic = options.allow_dynamic_dimensions and release >= HalVersion.V1_1
        if options.asks_driver(release):
            level = min(phone.driver_version, release)
            accepts = chosen_target(phone.driver) if phone.driver else None
            return cls(release, level, level, True, accepts, dynamic)
        # The delegate never learns of the driver, and NNAPI's CPU code runs what that refuses. It
        # takes the API level for the feature level, and no API level reaches feature level 6.
        validation = min(release, HalVersion.AIDL_1)
        accepts = chosen_target(phone.driver) if isinstance(phone.driver, DriverProfile) else None
        return cls(release, validation, release, False, accepts, dynamic)
