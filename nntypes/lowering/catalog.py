"""All the rewrites, in the order in which they are tried."""

from collections.abc import Iterable
from functools import cache
from itertools import chain

from nntypes.lowering import control_flow, folding, retyping, sweep
from nntypes.lowering.rewrite_info import RewriteInfo
from nntypes.lowering.rewriter import Rewriter
from nntypes.lowering.rewrites import (
    arguments,
    arithmetic,
    convolution,
    implicit_padding,
    integers,
    layout,
    lossy,
    matrices,
    normalizing,
    padding,
    quantized,
    reductions,
    reshaping,
    resizing,
    slicing,
    unrolling,
)
from nntypes.lowering.workarounds import channels, forms, pooling, products, spelling
from nntypes.validation.releases import ReleaseFault

_FAMILIES = (
    *(arguments, implicit_padding, layout, normalizing, unrolling),
    *(convolution, resizing, arithmetic, quantized, reductions, matrices),
    *(reshaping, slicing, padding, integers, lossy),
)

DETOURS: dict[str, tuple[Rewriter, ...]] = {
    "convolution-scale": (products.RESCALE_AFTER_CONVOLUTION,),
    "depthwise-channels": (channels.SPLIT_CHANNELS,),
    "fully-connected-rows": (products.FLATTEN_ROWS, products.FULLY_CONNECTED_TO_CONVOLUTION),
    "average-window": (
        pooling.POOL_ROWS_THEN_COLUMNS,
        pooling.POOL_IN_STAGES,
        pooling.AVERAGE_TO_CONVOLUTION,
    ),
    "pooling-channels": (
        pooling.CHANNELS_TO_COLUMNS,
        pooling.POOL_ROWS_THEN_COLUMNS,
        channels.SPLIT_CHANNELS,
    ),
    "l2-pool-activation": (forms.UNFUSE_ACTIVATION,),
    "pad-rank": (forms.PAD_AT_RANK_4,),
    "quantized-mean": (reductions.REDUCTION_TO_POOLING,),
    "omitted-argument": (reshaping.UNIT_AXES_TO_RESHAPE, forms.SUPPLY_PERMUTATION),
    "no-axis-left": (reshaping.UNIT_AXES_TO_RESHAPE, forms.RESHAPE_SINGLE_ELEMENT),
    "instance-variance": (spelling.SPELL_OUT_INSTANCE_NORMALIZATION,),
    "parallel-linking": (spelling.ONE_DIRECTION_AT_A_TIME,),
    "svdf-rank": (spelling.SPELL_OUT_SVDF,),
    "svdf-state": (spelling.SPELL_OUT_SVDF,),
    "cell-relu1": (spelling.SPELL_OUT_SVDF,),
}
"""The rules that lead round each fault of an old release, by the fault's name."""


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


def detours_for(code: int, faults: Iterable[ReleaseFault]) -> list[Rewriter]:
    """The rules to try on an operation that fits, but meets some faults."""
    own = [rule for fault in faults for rule in DETOURS.get(fault.name, ())]
    rules = dict.fromkeys(rule for rule in own if code in rule.operations)
    return [folding.FOLD_CONSTANTS, *rules, lossy.QUANTIZED_TO_FLOAT]


def rewrite_reference() -> list[RewriteInfo]:
    """Every rewrite, with what it does, needs and costs. Those of whole graphs come first."""
    return [
        retyping.SIGNED_TO_UNSIGNED,
        retyping.FLOAT16_TO_FLOAT32,
        retyping.FILL_IN_SHAPES,
        control_flow.INLINE_IF,
        sweep.DROP_UNUSED,
        sweep.LEAVE_HARDWARE_BUFFERS,
        *(rule.info for rule in dict.fromkeys(chain(_rules(), *DETOURS.values()))),
    ]
