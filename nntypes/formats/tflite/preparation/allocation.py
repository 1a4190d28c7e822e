"""Which results LiteRT leaves dynamic, and which it computes while it prepares."""

import math
from collections.abc import Callable

from nntypes.formats.tflite.preparation.move_shapes import keeps_stored_shape
from nntypes.formats.tflite.preparation.prepared import DynamicCause
from nntypes.formats.tflite.preparation.result_shapes import REDUCTIONS
from nntypes.formats.tflite.preparation.steps import PreparingStep

Blame = tuple[DynamicCause, int | None]
"""A cause, and the index of the tensor that is behind it."""

UNSIZED_TYPES = frozenset({"string", "resource", "variant"})
"""Tensors of these types are dynamic from the start."""

# The inputs whose values a kernel must have while it prepares, or else its result is dynamic.
_SETTLED_INPUTS = {
    "CONV_3D_TRANSPOSE FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM SPLIT WHERE": (0,),
    f"{REDUCTIONS} ARG_MAX ARG_MIN BROADCAST_TO EXPAND_DIMS MIRROR_PAD ONE_HOT PAD PADV2 RESHAPE "
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RFFT2D SPARSE_TO_DENSE TILE TOPK_V2 TRANSPOSE": (1,),
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND": (2,),
    "MULTINOMIAL SEGMENT_SUM": (0, 1),
    "BATCH_TO_SPACE_ND SLICE SPACE_TO_BATCH_ND SPLIT_V UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN "
    "UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": (1, 2),
    "RANGE": (0, 1, 2),
    "STRIDED_SLICE": (1, 2, 3),
}
SETTLED_INPUTS = {name: at for names, at in _SETTLED_INPUTS.items() for name in names.split()}

CONSTANT_INPUT = {"DILATE": 1, "TRANSPOSE_CONV": 0}
"""The input that must be in the file itself: for these kernels a folded value is not enough."""

ALWAYS_DYNAMIC = frozenset({"EMBEDDING_LOOKUP_SPARSE", "UNIQUE"})

STATIC_LAST_OUTPUT = frozenset({"NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "UNIQUE"})
"""The operators whose last output has a fixed shape even where the others are dynamic."""

MAY_BE_DYNAMIC = frozenset({*SETTLED_INPUTS, *CONSTANT_INPUT, *ALWAYS_DYNAMIC, "READ_VARIABLE"})


def dynamic_cause(step: PreparingStep) -> Blame | None:
    """Why the kernel of one of `MAY_BE_DYNAMIC` makes its results dynamic, if it does."""
    name = step.operator.name
    positions: tuple[int, ...] = SETTLED_INPUTS.get(name, ())
    if name == "SLICE" and keeps_stored_shape(step):
        return None
    if name == "STRIDED_SLICE" and step.option("offset"):
        positions = (2, 3)
    for position in filter(step.has, positions):
        if not step.is_settled(position):
            return DynamicCause.COMPUTED_ARGUMENT, step.index(position)
    if name in CONSTANT_INPUT and step.tensor(CONSTANT_INPUT[name]).data is None:
        return DynamicCause.COMPUTED_ARGUMENT, step.index(CONSTANT_INPUT[name])
    if name in ("SLICE", "TOPK_V2") and -1 in step.tensor(0).shape_signature:
        return DynamicCause.OPEN_SIZE, step.index(0)
    if name in ("PAD", "PADV2") and not step.shape(0):
        return DynamicCause.NO_RANK, step.index(0)
    if name == "READ_VARIABLE" and not step.result().shape:
        return DynamicCause.NO_RANK, None
    return (DynamicCause.DATA_DEPENDENT, None) if name in ALWAYS_DYNAMIC else None


def _inputs_are_settled(step: PreparingStep) -> bool:
    return all(map(step.is_settled, range(len(step.operator.inputs))))


_LARGEST_FOLDED_PRODUCT = 8

_FOLDS: dict[str, Callable[[PreparingStep], bool]] = {
    "RANK SHAPE": lambda step: True,
    "BROADCAST_ARGS CONCATENATION GATHER MUL RANGE STRIDED_SLICE TILE": _inputs_are_settled,
    "RESHAPE": lambda step: step.is_settled(0) and step.result().type != "string",
    "REDUCE_PROD": lambda step: (
        _inputs_are_settled(step)
        and math.prod(step.shapes[step.operator.outputs[0]]) <= _LARGEST_FOLDED_PRODUCT
    ),
}
FOLDS = {name: test for names, test in _FOLDS.items() for name in names.split()}
"""The only kernels that compute a result while they prepare, and when. PACK and ADD never do."""
