"""Rewriting a model to compute the same with only what an older version has."""

from nntypes.converters.lowering.attempt import Attempt, lower, lower_program
from nntypes.converters.lowering.catalog import rewrite_reference
from nntypes.converters.lowering.comparison import Agreement, Difference, Verification
from nntypes.converters.lowering.lowered import Lowered, Rewrite, TypeChange
from nntypes.converters.lowering.rewrite_info import RewriteInfo
from nntypes.converters.lowering.verification import verify

__all__ = [
    "Agreement",
    "Attempt",
    "Difference",
    "Lowered",
    "Rewrite",
    "RewriteInfo",
    "TypeChange",
    "Verification",
    "lower",
    "lower_program",
    "rewrite_reference",
    "verify",
]
