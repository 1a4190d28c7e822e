"""The shapes that each of LiteRT's kernels gives its results."""

import math
import re
from collections.abc import Callable
from functools import reduce

from nntypes.formats.tflite.format.records import Operator
from nntypes.formats.tflite.preparation.layer_shapes import CUSTOM_SHAPES, LAYER_SHAPES
from nntypes.formats.tflite.preparation.move_shapes import MOVE_SHAPES, broadcast, spliced
from nntypes.formats.tflite.preparation.prepared import Shape
from nntypes.formats.tflite.preparation.steps import PreparingStep, axis_in, require

ShapeRule = Callable[[PreparingStep], Shape | list[Shape]]
"""Gives the shape of the first output, or a list with that of each."""

_LIKE_INPUT = """
ABS ATAN2 BUCKETIZE CAST CEIL COMPLEX_ABS COS CUMSUM DENSIFY DEQUANTIZE DYNAMIC_UPDATE_SLICE
ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH IMAG L2_NORMALIZATION LEAKY_RELU
LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX MATRIX_SET_DIAG NEG QUANTIZE REAL
RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 REVERSE_SEQUENCE REVERSE_V2 ROUND RSQRT SIGN SIN SOFTMAX SQRT
SQUARE STABLEHLO_SHIFT_LEFT TANH ZEROS_LIKE
"""
_ALL_ALIKE = """
ADD_N STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY
"""
_BROADCASTING = """
ADD BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW RIGHT_SHIFT SQUARED_DIFFERENCE SUB
"""
REDUCTIONS = "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"


def reduced_axes(step: PreparingStep) -> set[int]:
    """The axes that a reduction removes. A scalar has none, whatever it is told."""
    rank = len(step.shape(0))
    return {axis_in(axis, rank) for axis in step.integers(1)} if rank else set()


def _reduction(step: PreparingStep) -> Shape:
    axes, keeps = reduced_axes(step), step.option("keep_dims")
    sizes = enumerate(step.shape(0))
    return tuple(1 if axis in axes else size for axis, size in sizes if keeps or axis not in axes)


def _select(step: PreparingStep) -> Shape:
    shapes, stored = step.all_shapes(), step.result().fixed_shape
    if all(math.prod(shape) == 1 for shape in [*shapes, stored]):
        return stored
    if step.operator.name == "SELECT_V2":
        return reduce(broadcast, shapes, ())
    condition, a, b = shapes
    require(a == b and condition in (a, a[:1], ()), "it can't choose by {} from {} and {}", *shapes)
    return a


def _common_shape(step: PreparingStep) -> Shape:
    first, *others = step.all_shapes()
    for shape in others:
        require(shape == first, "it can't combine {} and {}", first, shape)
    return first


def _prelu(step: PreparingStep) -> Shape:
    shape, slopes = step.shape(0), step.shape(1)
    require(broadcast(shape, slopes) == shape, "it can't stretch {} to {}", slopes, shape)
    return shape


def _range(step: PreparingStep) -> Shape:
    (start,), (limit,), (delta,) = map(step.numbers, range(3))
    require((limit - start) * delta >= 0 and delta != 0, "its step leads away from its limit")
    return (math.ceil((limit - start) / delta),)


def _top_k(step: PreparingStep) -> list[Shape]:
    shape, k = step.shape(0), step.integer(1)
    require(k <= shape[-1], f"it can't take the top {k} of {{}}", shape)
    return [spliced(shape, -1, k)] * 2


def _bitcast(step: PreparingStep) -> Shape:
    before, after = (int(re.sub(r"\D", "", t.type) or 8) for t in (step.tensor(0), step.result()))
    shape = step.shape(0)
    return shape if before == after else (*shape, before // after) if before > after else shape[:-1]


def _projection(step: PreparingStep) -> Shape:
    functions, bits = step.shape(0, 2)
    return (functions if step.operator.options["type"] == "SPARSE" else functions * bits,)


def _kept_boxes(step: PreparingStep) -> Shape:
    step.require_same_start(0, 1, 1)
    return (step.integer(2),)


def _scatter(step: PreparingStep) -> Shape:
    step.require_same_start(0, 1, len(step.shape(0)) - 1)
    return step.integers(2)


def _segments(step: PreparingStep) -> Shape:
    axes = len(step.shape(1))
    step.require_same_start(0, 1, axes)
    return step.integer(2), *step.shape(0)[axes:]


def _lookup(step: PreparingStep, table: int) -> Shape:
    return spliced(step.shape(table), 0, *step.shape(0, 1))


_RULES: dict[str, ShapeRule] = {
    _LIKE_INPUT: lambda s: s.shape(0),
    _BROADCASTING: lambda s: broadcast(s.shape(0), s.shape(1)),
    REDUCTIONS: _reduction,
    _ALL_ALIKE: _common_shape,
    "ARG_MAX ARG_MIN": lambda s: spliced(s.shape(0), s.integer(1)),
    "BITCAST": _bitcast,
    "BROADCAST_ARGS": lambda s: max(s.shape(0, 1), s.shape(1, 1)),
    "EMBEDDING_LOOKUP": lambda s: _lookup(s, 1),
    "FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": lambda s: s.integers(0),
    "HASHTABLE HASHTABLE_SIZE": lambda s: (1,),
    "HASHTABLE_FIND": lambda s: s.shape(1),
    "HASHTABLE_LOOKUP": lambda s: [_lookup(s, 2), s.shape(0)],
    "LSH_PROJECTION": _projection,
    "MATRIX_DIAG": lambda s: s.shape(0) + s.shape(0)[-1:],
    "MULTINOMIAL": lambda s: (s.shape(0, 2)[0], s.integer(1)),
    "NON_MAX_SUPPRESSION_V4": lambda s: [_kept_boxes(s), ()],
    "NON_MAX_SUPPRESSION_V5": lambda s: [_kept_boxes(s), _kept_boxes(s), ()],
    "PRELU": _prelu,
    "RANGE": _range,
    "RANK": lambda s: (),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda s: (
        (s.shape(0, 4)[0], *s.integers(1)[:2], s.shape(0)[3])
    ),
    "RFFT2D": lambda s: (*s.shape(0)[:-2], s.integer(1), s.integers(1)[1] // 2 + 1),
    "SCATTER_ND": _scatter,
    "SEGMENT_SUM": lambda s: spliced(s.shape(0), 0, max(s.integers(1), default=-1) + 1),
    "SELECT SELECT_V2": _select,
    "SHAPE": lambda s: (len(s.shape(0)),),
    "SPARSE_TO_DENSE": lambda s: s.integers(1),
    "TOPK_V2": _top_k,
    "UNIQUE": lambda s: [s.result().fixed_shape, s.shape(0, 1)],
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": (
        _segments
    ),
    "WHERE": lambda s: (sum(map(bool, s.numbers(0))), len(s.shape(0))),
    **LAYER_SHAPES,
    **MOVE_SHAPES,
}
SHAPE_RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}


def shape_rule(operator: Operator) -> ShapeRule | None:
    """The rule for an operator, or None if only the file says what shapes it gives."""
    if operator.is_custom:
        return CUSTOM_SHAPES.get(operator.custom_code)
    return SHAPE_RULES.get(operator.name)
