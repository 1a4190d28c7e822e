"""Moved to `base`."""

from nntypes.hal.base import AnyModel as AnyModel  # FORWARD
