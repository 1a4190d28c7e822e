"""Moved to `_plumbing.arguments`."""

from nntypes._plumbing.arguments import InputShapes as InputShapes  # FORWARD
from nntypes._plumbing.arguments import shapes_by_position as shapes_by_position  # FORWARD
