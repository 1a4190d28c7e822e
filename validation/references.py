"""Moved to `validation.control_flow`."""

from nntypes.validation.control_flow import SUBGRAPH_CYCLE as SUBGRAPH_CYCLE  # FORWARD
from nntypes.validation.control_flow import SUBGRAPH_DEPTH as SUBGRAPH_DEPTH  # FORWARD
