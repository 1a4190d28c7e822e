"""Moved to `validation.inference`."""

from nntypes.validation.inference import FAILS_TO_RUN as FAILS_TO_RUN  # FORWARD
from nntypes.validation.inference import infer_graph as infer_graph  # FORWARD
