"""Moved."""

from nntypes.backends.tflite.delegate import delegate_file as delegate_file  # FORWARD
from nntypes.backends.tflite.delegate import delegate_releases as delegate_releases  # FORWARD
