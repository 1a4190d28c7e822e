"""Element-wise arithmetic, comparisons and logic."""

import math
import operator
from dataclasses import replace
from functools import reduce

from nntypes.errors import Cause
from nntypes.formats.tflite.operators.terms.entry import DelegateRules, Entry
from nntypes.formats.tflite.operators.terms.mapping import (
    ACTIVATION_NONE,
    OPERAND_TYPES,
    MappedOperand,
    MappingError,
    NnapiMapping,
    TensorFlag,
    integer,
    never,
    same_operation,
)
from nntypes.formats.tflite.operators.terms.preparing import (
    broadcast,
    broadcasting,
    common_shape,
    elementwise,
    inputs_are_known,
    like_input,
    require,
)
from nntypes.formats.tflite.operators.terms.requirements import (
    ANDROID_9,
    ANDROID_10,
    ANDROID_11,
    FLOAT,
    FOR_FLOAT16,
    FOR_HIGH_RANK,
    FOR_INT8,
    FOR_INT64,
    FROM_9,
    FROM_10,
    INT32,
    LEVEL_7,
    NO_ACTIVATION,
    NUMBER,
    ON_FLOATS,
    ON_NUMBERS,
    REAL,
    VERSION_1,
    VERSION_2,
    VERSION_3,
    NewestVersion,
    TakesTypes,
    bad_value,
    has_activation,
    refuses,
    types,
    up_to_rank_4,
    where,
)
from nntypes.formats.tflite.view import EIGHT_BITS, OperatorView, Shape
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.fields import to_float32
from nntypes.rules import ANDROID_REJECTS, WRONG_RESULT, ErrorKind
from nntypes.rules import FailureType as F
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_SIGNED

_BOTH_UP_TO_RANK_4 = up_to_rank_4(0, 1)
_EXTREMUM_VERSIONS = "4 int16 out0=int16; 3 broadcast_above_rank_4; 2 int8"
UNSHIFTED_SCALAR = Cause(
    "unshifted-scalar",
    "the delegate shifts an int8 scalar to uint8 and forgets its zero point",
    "Give the constant the shape [1].",
)
_COMPARISON = DelegateRules(
    [VERSION_2, FROM_10, TakesTypes(NUMBER | types("bool"))], scalars_as_vectors=True
)


def _has_integer_activation(op: OperatorView) -> bool:
    """Whether an activation is fused into an operator on int32."""
    return op.input(0).type == "int32" and has_activation(op)


_NO_INT32_ACTIVATION = replace(
    NO_ACTIVATION, what="of int32 with an activation", test=_has_integer_activation
)
_ARITHMETIC = [
    TakesTypes(REAL | {"int32": ANDROID_11}),
    replace(_NO_INT32_ACTIVATION, since=ANDROID_11),
    _BOTH_UP_TO_RANK_4,
]


def _inputs_and_activation(m: NnapiMapping) -> list[MappedOperand]:
    return [*m.inputs(), integer(m.op.activation)]


def _divide(a: float, b: float) -> float:
    """Integers are divided toward zero."""
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (-1 if a * b < 0 else 1)


def _map_squared_difference(m: NnapiMapping) -> None:
    """SUB and MUL. A quantized difference spans the square root of the output's range."""
    kind, result = m.op.input(0).type, m.op.output()
    type, top, middle = {"uint8": (Q8, 255, 128), "int8": (Q8_SIGNED, 127, 0)}.get(
        kind, (I32 if kind == "int32" else F32, result.zero_point, 0)
    )
    largest = to_float32((top - result.zero_point) * result.scale)
    scale = to_float32(to_float32(math.sqrt(largest)) / 127) if largest > 0 else 0.0
    operands = [*m.inputs(TensorFlag.SIGNED | TensorFlag.AS_VECTOR), ACTIVATION_NONE]
    difference = m.emit_temporary(
        Op.SUB, operands, MappedOperand(type, result.shape, scale, middle)
    )
    m.emit(Op.MUL, [difference, difference, ACTIVATION_NONE], m.outputs(TensorFlag.SIGNED))


def _extremum_operand(m: NnapiMapping, position: int) -> MappedOperand:
    tensor = m.op.input(position)
    if tensor.shape:
        return m.input(position)
    if tensor.type not in ("float32", "int32", *EIGHT_BITS):
        summary = f"the delegate accepts {m.op.name} with a {tensor.type} scalar, and can't copy it"
        raise MappingError(
            Cause(ErrorKind.BUILD, summary, "Give the constant the shape [1]."), tensor
        )
    type, scale = OPERAND_TYPES[tensor.type], tensor.scale
    if tensor.type == "int8":
        type, scale = (Q8_SIGNED if TensorFlag.SIGNED in m.flags else Q8), scale or 1.0
        if type == Q8:
            # A zero point below 0 is out of uint8's range, which Android notices.
            rule = ANDROID_REJECTS if tensor.zero_point < 0 else WRONG_RESULT
            m.report(rule, UNSHIFTED_SCALAR, tensor)
    zero_point = max(tensor.zero_point, 0) if type == Q8 else tensor.zero_point
    return MappedOperand(type, [1], scale, zero_point, is_stored=True)


_EXTREMUM = DelegateRules(
    [
        VERSION_3,
        FROM_10,
        ON_NUMBERS,
        *(
            refuses(
                F.INPUT_TYPE,
                f"whose {ordinal} operand is a computed scalar",
                where(lambda t: not t.shape and not t.is_constant, position),
                "Give it the shape [1].",
            )
            for position, ordinal in enumerate(("first", "second"))
        ),
    ],
    same_operation(lambda m: [_extremum_operand(m, 0), _extremum_operand(m, 1)]),
    scalars_as_vectors=True,
)


def _map_cosine(m: NnapiMapping) -> None:
    """The sine of a quarter turn less the input."""
    shape = m.op.input(0).shape
    operands = [
        MappedOperand(F32, shape, is_stored=True),
        m.input(0, TensorFlag.NONE),
        ACTIVATION_NONE,
    ]
    m.emit(Op.SIN, [m.emit_temporary(Op.SUB, operands, MappedOperand(F32, shape))])


def _has_one_element(op: OperatorView) -> bool:
    """Whether the inputs and the result have one element each. LiteRT then resizes nothing."""
    shapes = [*op.all_shapes(), op.outputs[0].record.fixed_shape]
    return all(math.prod(shape) == 1 for shape in shapes)


def _select_shape(op: OperatorView) -> Shape:
    if _has_one_element(op):
        return op.outputs[0].record.fixed_shape
    condition, a, b = shapes = op.all_shapes()
    require(a == b and condition in (a, a[:1], ()), "it can't choose by {} from {} and {}", *shapes)
    return a


def _select_v2_shape(op: OperatorView) -> Shape:
    if _has_one_element(op):
        return op.outputs[0].record.fixed_shape
    return reduce(broadcast, op.all_shapes(), ())


TABLE = {
    "ADD": Entry(
        versions=(
            "6 float16; 5 int16 !quantized; 4 int64; 3 int16 out0=int16 !pot_scale_int16; 2 int8"
        ),
        shape=broadcasting,
        values=elementwise(operator.add),
        overwrites=2,
        delegate=DelegateRules(
            [NewestVersion(2, {4: FOR_INT64, 6: FOR_FLOAT16}), *_ARITHMETIC],
            same_operation(_inputs_and_activation),
            scalars_as_vectors=True,
        ),
    ),
    "SUB": Entry(
        versions="5 int16 out0=int16 !pot_scale_int16; 4 int64; 3 broadcast_above_rank_4; 2 int8",
        shape=broadcasting,
        values=elementwise(operator.sub),
        overwrites=2,
        delegate=DelegateRules(
            [
                NewestVersion(3, {4: FOR_INT64}),
                TakesTypes(
                    types(float32=ANDROID_9, uint8=ANDROID_10, int8=ANDROID_10, int32=ANDROID_11)
                ),
                _NO_INT32_ACTIVATION,
                _BOTH_UP_TO_RANK_4,
            ],
            same_operation(_inputs_and_activation),
            scalars_as_vectors=True,
        ),
    ),
    "MUL": Entry(
        versions=(
            "8 float16; 7 int16 !quantized; 7 uint32; 6 complex64; 5 int64; 4 int16; "
            "3 magnifying; 2 int8"
        ),
        shape=broadcasting,
        values=elementwise(operator.mul),
        folds=inputs_are_known,
        overwrites=2,
        delegate=DelegateRules(
            [
                NewestVersion(
                    2,
                    {
                        3: (
                            "an output scale that is at most the product of the inputs' scales",
                            "Keep this operator in float32.",
                        ),
                        5: FOR_INT64,
                        8: FOR_FLOAT16,
                    },
                    later={3: ANDROID_10},
                ),
                *_ARITHMETIC,
            ],
            same_operation(_inputs_and_activation),
            scalars_as_vectors=True,
        ),
    ),
    "DIV": Entry(
        versions="2 broadcast_above_rank_4",
        shape=broadcasting,
        values=elementwise(_divide),
        overwrites=2,
        delegate=DelegateRules(
            [NewestVersion(1, {2: FOR_HIGH_RANK}), FROM_9, ON_FLOATS, _BOTH_UP_TO_RANK_4],
            same_operation(_inputs_and_activation),
            scalars_as_vectors=True,
        ),
    ),
    "ADD_N": Entry(shape=common_shape),
    "FLOOR_DIV": Entry(
        versions="3 int8|int16; 2 float32",
        shape=broadcasting,
        values=elementwise(lambda a, b: math.floor(a / b) if isinstance(a, float) else a // b),
    ),
    "FLOOR_MOD": Entry(
        versions="2 int8|int16", shape=broadcasting, values=elementwise(operator.mod)
    ),
    "POW": Entry(
        shape=broadcasting,
        delegate=DelegateRules([VERSION_1, FROM_10, ON_FLOATS], scalars_as_vectors=True),
    ),
    "SQUARED_DIFFERENCE": Entry(
        versions="2 int8",
        shape=broadcasting,
        delegate=DelegateRules(
            [
                VERSION_2,
                FROM_9,
                TakesTypes(types("float32", uint8=ANDROID_10, int8=ANDROID_11, int32=ANDROID_11)),
                _BOTH_UP_TO_RANK_4,
            ],
            _map_squared_difference,
        ),
    ),
    "MAXIMUM": Entry(
        versions=_EXTREMUM_VERSIONS,
        shape=broadcasting,
        values=elementwise(max),
        picks=slice(2),
        delegate=_EXTREMUM,
    ),
    "MINIMUM": Entry(
        versions=_EXTREMUM_VERSIONS,
        shape=broadcasting,
        values=elementwise(min),
        picks=slice(2),
        delegate=_EXTREMUM,
    ),
    "ABS": Entry(
        versions="5 int32; 3 int16 quantized; 4 int16; 2 int8|uint8",
        shape=like_input,
        delegate=DelegateRules(
            [
                NewestVersion(1, {2: FOR_INT8, 5: ("int32", "Keep this operator in float32.")}),
                FROM_10,
                ON_FLOATS,
            ]
        ),
    ),
    "NEG": Entry(
        shape=like_input,
        values=elementwise(operator.neg, 1),
        delegate=DelegateRules([VERSION_2, FROM_10, TakesTypes(FLOAT | INT32)]),
    ),
    "SIGN": Entry(versions="2 int32", shape=like_input),
    "SQUARE ROUND ATAN2": Entry(shape=like_input),
    "SQRT EXP LOG": Entry(
        versions="2 int8|int16",
        shape=like_input,
        delegate=DelegateRules([NewestVersion(1, {2: FOR_INT8}), FROM_10, ON_FLOATS]),
    ),
    "RSQRT": Entry(
        versions="3 int16; 2 int8",
        shape=like_input,
        delegate=DelegateRules(
            [VERSION_2, FROM_10, TakesTypes(types("float32", uint8=LEVEL_7, int8=LEVEL_7))]
        ),
    ),
    "SIN": Entry(
        versions="2 float16",
        shape=like_input,
        delegate=DelegateRules([VERSION_1, FROM_10, ON_FLOATS]),
    ),
    "COS": Entry(
        versions="2 float16",
        shape=like_input,
        delegate=DelegateRules([VERSION_1, FROM_10, ON_FLOATS], _map_cosine),
    ),
    "FLOOR": Entry(
        shape=like_input,
        values=elementwise(math.floor, 1),
        delegate=DelegateRules([VERSION_1], int8_as_uint8=never, unchecked_float16=(0,)),
    ),
    "CEIL": Entry(shape=like_input, values=elementwise(math.ceil, 1)),
    "EQUAL": Entry(versions="5 int16; 3 string; 2 int8", shape=broadcasting, delegate=_COMPARISON),
    "NOT_EQUAL": Entry(
        versions="4 int16; 3 string; 2 int8", shape=broadcasting, delegate=_COMPARISON
    ),
    "GREATER LESS_EQUAL": Entry(versions="2 int8", shape=broadcasting, delegate=_COMPARISON),
    "GREATER_EQUAL LESS": Entry(
        versions="3 int16; 2 int8", shape=broadcasting, delegate=_COMPARISON
    ),
    "LOGICAL_AND LOGICAL_OR": Entry(
        shape=broadcasting, delegate=DelegateRules([VERSION_1, FROM_10, TakesTypes(types("bool"))])
    ),
    "LOGICAL_NOT": Entry(
        shape=like_input, delegate=DelegateRules([VERSION_1, FROM_10, TakesTypes(types("bool"))])
    ),
    "SELECT": Entry(
        versions="4 uint32; 3 any_of_rank_5; 2 int8",
        shape=_select_shape,
        picks=slice(1, 3),
        delegate=DelegateRules(
            [
                NewestVersion(2, {3: FOR_HIGH_RANK}),
                FROM_10,
                TakesTypes(NUMBER, 1, "values"),
                bad_value(
                    "that broadcasts",
                    lambda op: op.input(0).shape != op.input(1).shape and op.input(0),
                    "Broadcast the condition beforehand.",
                    None,
                ),
            ],
            int8_as_uint8=lambda op: op.input(1).type == "int8",
        ),
    ),
    "SELECT_V2": Entry(versions="2 uint32", shape=_select_v2_shape, picks=slice(1, 3)),
}
