"""Reductions, and other operators that work along an axis."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from nntypes.formats.tflite.operators.terms.entry import DelegateRules, Entry
from nntypes.formats.tflite.operators.terms.mapping import (
    ACTIVATION_NONE,
    MappedOperand,
    NnapiMapping,
    boolean,
    integer,
    same_operation,
    scalar_input,
    vector,
)
from nntypes.formats.tflite.operators.terms.preparing import (
    ValueRule,
    axis_in,
    elements_at,
    if_dynamic_size,
    inputs_are_known,
    like_input,
    require,
    spliced,
    unless_known,
)
from nntypes.formats.tflite.operators.terms.requirements import (
    ANDROID_10,
    FOR_INT8,
    FROM_9,
    FROM_10,
    HALF,
    INT32,
    NUMBER,
    ON_FLOATS,
    ON_NUMBERS,
    ON_REALS,
    VERSION_2,
    NewestVersion,
    TakesTypes,
    constant_int32,
    exceeds_int32,
    output_in,
    refuses,
    types,
    up_to_rank_4,
    where,
    where_output,
)
from nntypes.formats.tflite.view import EIGHT_BITS, OperatorView, Shape, TensorView
from nntypes.hal.enums import OperationType as Op
from nntypes.rules import FailureType as F

_NOT_TO_SCALAR = refuses(
    F.OUTPUT_TYPE, "to a scalar", where_output(lambda t: not t.shape), "Set keepdims."
)
_SUM_REQUIREMENTS = [NewestVersion(1, {2: FOR_INT8}), FROM_10, _NOT_TO_SCALAR, ON_FLOATS]
_LARGEST_FOLDED_PRODUCT = 8


def _reduced_axes(op: OperatorView) -> set[int]:
    """The axes that a reduction removes. A scalar has none, whatever it is told."""
    rank = len(op.shape(0))
    return {axis_in(axis, rank) for axis in op.integers(1)} if rank else set()


def _reduction_shape(op: OperatorView) -> Shape:
    axes, keeps = _reduced_axes(op), op.options["keep_dims"]
    sizes = enumerate(op.shape(0))
    return tuple(1 if axis in axes else size for axis, size in sizes if keeps or axis not in axes)


def _axes_operand(m: NnapiMapping) -> MappedOperand:
    """A reduction's axes. A scalar becomes a vector, with the value that it has at that moment."""
    tensor = m.op.input(1)
    return m.input(1) if tensor.shape else vector(tensor.integers()[:1] or (0,))


def _map_mean(m: NnapiMapping) -> None:
    """MEAN, and where the output has another scale an ADD of zero that rescales it."""
    data, result = m.op.input(0), m.op.output()
    operands = [m.input(0), _axes_operand(m), integer(m.op.options["keep_dims"])]
    if data.quantization == result.quantization:
        m.emit(Op.MEAN, operands)
        return
    if result.type not in EIGHT_BITS:
        raise m.cannot_build(result)
    unscaled = m.emit_temporary(Op.MEAN, operands, m.temporary(data, result.shape))
    m.emit(
        Op.ADD, [unscaled, MappedOperand(unscaled.type, [1], 1.0, is_stored=True), ACTIVATION_NONE]
    )


def _reduced_values(function: Callable[[Sequence[float]], float]) -> ValueRule:
    def rule(op: OperatorView, result: Shape) -> Iterable[float]:
        axes = _reduced_axes(op)
        groups = [
            [range(size)] if axis in axes else [range(i, i + 1) for i in range(size)]
            for axis, size in enumerate(op.shape(0))
        ]
        return [function(elements_at(op, 0, picks)) for picks in product(*groups)]

    return rule


def _reduction_arguments(m: NnapiMapping) -> list[MappedOperand]:
    return [m.input(0), _axes_operand(m), boolean(m.op.options["keep_dims"])]


_EXTREMUM_REDUCTION = DelegateRules(
    [
        VERSION_2,
        FROM_10,
        ON_REALS,
        refuses(F.OUTPUT_TYPE, "of a scalar", where(lambda t: not t.shape), "Remove it."),
    ],
    same_operation(_reduction_arguments),
)


def _is_unusable_axis(tensor: TensorView) -> bool:
    """Whether an axis is neither int32, nor an int64 constant that the delegate can narrow."""
    narrows = tensor.type == "int64" and tensor.is_constant and not exceeds_int32(tensor)
    return tensor.type != "int32" and not narrows


_ARG_REQUIREMENTS = [
    VERSION_2,
    FROM_10,
    TakesTypes(NUMBER | HALF),
    refuses(
        F.INPUT_TYPE,
        "whose axis can't be made int32",
        where(_is_unusable_axis, 1),
        "Give the axis as a plain number.",
    ),
    output_in(INT32),
]


def _input_and_scalar(m: NnapiMapping) -> list[MappedOperand]:
    return [m.input(0), scalar_input(m, 1)]


def _top_k_shapes(op: OperatorView) -> list[Shape]:
    shape, k = op.shape(0), op.integer(1)
    require(k <= shape[-1], f"it can't take the top {k} of {{}}", shape)
    return [spliced(shape, -1, k)] * 2


TABLE = {
    "MEAN": Entry(
        versions="3 int16; 2 int8",
        shape=_reduction_shape,
        dynamic=unless_known(1),
        delegate=DelegateRules(
            [
                VERSION_2,
                FROM_9,
                TakesTypes(types("float32", uint8=ANDROID_10, int8=ANDROID_10)),
                _NOT_TO_SCALAR,
                up_to_rank_4(failure=F.OPERAND_VALUE),
            ],
            _map_mean,
        ),
    ),
    "SUM": Entry(
        versions="2 int8",
        shape=_reduction_shape,
        values=_reduced_values(sum),
        dynamic=unless_known(1),
        delegate=DelegateRules(
            _SUM_REQUIREMENTS, same_operation(_reduction_arguments, named=Op.REDUCE_SUM)
        ),
    ),
    "REDUCE_PROD": Entry(
        versions="2 int8|int16",
        shape=_reduction_shape,
        values=_reduced_values(math.prod),
        folds=lambda op: (
            inputs_are_known(op) and math.prod(op.outputs[0].shape) <= _LARGEST_FOLDED_PRODUCT
        ),
        dynamic=unless_known(1),
        delegate=DelegateRules(_SUM_REQUIREMENTS, same_operation(_reduction_arguments)),
    ),
    "REDUCE_MAX": Entry(
        versions="3 int16; 2 int8",
        shape=_reduction_shape,
        values=_reduced_values(max),
        dynamic=unless_known(1),
        picks=slice(1),
        delegate=_EXTREMUM_REDUCTION,
    ),
    "REDUCE_MIN": Entry(
        versions="3 int16; 2 int8",
        shape=_reduction_shape,
        values=_reduced_values(min),
        dynamic=unless_known(1),
        picks=slice(1),
        delegate=_EXTREMUM_REDUCTION,
    ),
    "REDUCE_ANY": Entry(
        shape=_reduction_shape,
        dynamic=unless_known(1),
        delegate=DelegateRules(
            [VERSION_2, FROM_10, _NOT_TO_SCALAR], same_operation(_reduction_arguments)
        ),
    ),
    "REDUCE_ALL": Entry(shape=_reduction_shape, dynamic=unless_known(1)),
    "ARG_MAX": Entry(
        versions="3 bool; 2 int8",
        shape=lambda op: spliced(op.shape(0), op.integer(1)),
        dynamic=unless_known(1),
        delegate=DelegateRules(
            _ARG_REQUIREMENTS, same_operation(_input_and_scalar, named=Op.ARGMAX)
        ),
    ),
    "ARG_MIN": Entry(
        versions="3 bool; 2 int8",
        shape=lambda op: spliced(op.shape(0), op.integer(1)),
        dynamic=unless_known(1),
        delegate=DelegateRules(
            _ARG_REQUIREMENTS, same_operation(_input_and_scalar, named=Op.ARGMIN)
        ),
    ),
    "TOPK_V2": Entry(
        versions="3 int16; 3 in1=int16; 3 out1=int16; 2 int8",
        shape=_top_k_shapes,
        dynamic=lambda op: unless_known(1)(op) or if_dynamic_size(op),
        delegate=DelegateRules(
            [VERSION_2, FROM_10, ON_NUMBERS, constant_int32("k", 1)],
            same_operation(_input_and_scalar),
        ),
    ),
    "CUMSUM": Entry(shape=like_input),
}
