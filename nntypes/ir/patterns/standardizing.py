"""Moved."""

from nntypes.ir.patterns.formulas import Standardized as Standardized  # FORWARD
from nntypes.ir.patterns.formulas import standardize as standardize  # FORWARD
