"""Moved to `validation.releases.lookup`."""

from nntypes.validation.releases.lookup import ANDROID_CPU_FAULT as ANDROID_CPU_FAULT  # FORWARD
from nntypes.validation.releases.lookup import is_plainly_clear as is_plainly_clear  # FORWARD
