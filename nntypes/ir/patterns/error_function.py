"""Moved."""

from nntypes.ir.patterns.formulas import erf as erf  # FORWARD
from nntypes.ir.patterns.formulas import exact_gelu as exact_gelu  # FORWARD
