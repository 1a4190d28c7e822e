"""Moved."""

from nntypes.backends.tflite.delegate import check_operators as check_operators  # FORWARD

obstacles = check_operators  # FORWARD
