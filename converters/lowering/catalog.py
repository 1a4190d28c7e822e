"""All the rewrites, in the order in which they are tried."""

from functools import cache

from nntypes.converters.lowering import control_flow, folding, retyping, sweep
from nntypes.converters.lowering.rewrite_info import RewriteInfo
from nntypes.converters.lowering.rewriter import Rewriter
from nntypes.converters.lowering.rewrites import (
    arguments,
    arithmetic,
    convolution,
    integers,
    layout,
    lossy,
    matrices,
    padding,
    quantized,
    reductions,
    reshaping,
    resizing,
    slicing,
)

_FAMILIES = (
    *(arguments, layout, convolution, resizing, arithmetic, quantized, reductions, matrices),
    *(reshaping, slicing, padding, integers, lossy),
)


def _rules() -> list[Rewriter]:
    listed = [rule for family in _FAMILIES for rule in vars(family).values()]
    first = [arguments.DROP_IDENTITY_CAST, folding.FOLD_CONSTANTS]
    return list(dict.fromkeys(rule for rule in first + listed if isinstance(rule, Rewriter)))


@cache
def rules_for(code: int) -> list[Rewriter]:
    """The rules to try on an operation that does not fit."""
    return [
        rule
        for rule in _rules()
        if (not rule.operations or code in rule.operations) and rule not in layout.CANCELLING
    ]


def rewrite_reference() -> list[RewriteInfo]:
    """Every rewrite, with what it does, needs and costs. Those of whole graphs come first."""
    return [
        retyping.SIGNED_TO_UNSIGNED,
        retyping.FLOAT16_TO_FLOAT32,
        retyping.FILL_IN_SHAPES,
        control_flow.INLINE_IF,
        sweep.DROP_UNUSED,
        sweep.LEAVE_HARDWARE_BUFFERS,
        *(rule.info for rule in _rules()),
    ]
