"""Rewriting a model to compute the same with only what an older version has."""

from nntypes.lowering.attempt import Attempt, lower, lower_program
from nntypes.lowering.catalog import rewrite_reference
from nntypes.lowering.comparison import Agreement, Difference, Verification
from nntypes.lowering.lowered import Lowered, Rewrite, TypeChange
from nntypes.lowering.rewrite_info import RewriteInfo
from nntypes.lowering.verification import verify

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
