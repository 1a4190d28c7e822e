"""Signatures of the general tensor operations: those that compute, and those that move elements."""

from nntypes.hal.enums import LshType, MirrorMode, OperandType
from nntypes.hal.versions import HalVersion
from nntypes.validation.signatures import constraints as must
from nntypes.validation.signatures.shorthand import (
    ACTIVATION,
    B8,
    BIAS,
    BOOLS,
    F16,
    F32,
    FLOAT,
    FLOAT_SCALAR,
    I32,
    INTS,
    NUMBER,
    Q8,
    Q8_CHANNEL,
    Q8_SIGNED,
    Q8_SYMM,
    Q16,
    Q16_SYMM,
    REAL,
    REAL_SCALAR,
    TRAILING_AXIS,
    UP_TO_4,
    V1_2,
    V1_3,
    flag,
    integer,
    like_input,
    scalar_of,
)
from nntypes.validation.signatures.terms import ANY_RANK, Arg, Constraint, Signature, Types, only


def _unary(types: Types, ranks: range = ANY_RANK, output: Arg | None = None) -> Signature:
    return Signature([Arg("input", types, ranks=ranks)], [output or Arg("output", types)])


def _binary(types: Types, result: Types | None = None) -> Signature:
    return Signature([Arg("a", types), Arg("b", types)], [Arg("output", result or types)])


def _fused(types: Types, *constraints: Constraint) -> Signature:
    inputs = [Arg("a", types), Arg("b", types), ACTIVATION]
    return Signature(inputs, [Arg("output", types)], must.broadcast_rank, *constraints)


def _reduction(types: Types, keep_dims: Arg) -> Signature:
    inputs = [Arg("input", types, ranks=UP_TO_4), Arg("axes", INTS), keep_dims]
    return Signature(inputs, [like_input(types)])


_UNIT_RANGE = (1 / 256, 0)
_SIGNED_UNIT_RANGE = (1 / 128, 128)
_LATE_Q8 = Types(F32, F16, Q8_SIGNED, later={Q8: V1_2})
_LATE_INT = Types(F32, F16, Q8, Q8_SIGNED, later={I32: V1_3})
_MATRIX = Types(F32, F16, I32, Q8_SIGNED)
_CASTABLE = (F32, F16, I32, Q8)
_CAST = Types(*_CASTABLE, Q8_SIGNED, later=dict.fromkeys((B8, Q8_SYMM, Q16, Q16_SYMM), V1_3))
_KEEP_DIMS = flag("keep_dims")

ARITHMETIC = {
    "ADD": _fused(_LATE_INT),
    "MUL": _fused(_LATE_INT, must.product_scale),
    "SUB": _fused(Types(F32, F16, Q8_SIGNED, later={Q8: V1_2, I32: V1_3})),
    "DIV": _fused(Types(F32, F16, Q8_SIGNED, later={I32: V1_3})),
    "MAXIMUM MINIMUM": _binary(NUMBER),
    "POW": _binary(FLOAT),
    "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL": _binary(
        Types(*NUMBER.allowed, B8), BOOLS
    ),
    "LOGICAL_AND LOGICAL_OR": _binary(BOOLS),
    "LOGICAL_NOT": _unary(BOOLS),
    "SELECT": Signature(
        [Arg("condition", BOOLS), Arg("a", NUMBER), Arg("b", NUMBER)], [Arg("output", NUMBER)]
    ),
    "ABS": _unary(Types(F32, F16, later={I32: V1_3})),
    "NEG": _unary(Types(F32, F16, I32)),
    "EXP LOG SIN SQRT": _unary(FLOAT),
    "RSQRT": _unary(Types(F32, F16, later=dict.fromkeys((Q8, Q8_SIGNED), HalVersion.AIDL_3))),
    "FLOOR": _unary(FLOAT, UP_TO_4),
    "RELU RELU1 RELU6": _unary(REAL, UP_TO_4, like_input(REAL)),
    "LOGISTIC": _unary(REAL, UP_TO_4, Arg("output", REAL, quantization=_UNIT_RANGE)),
    "TANH": _unary(_LATE_Q8, UP_TO_4, Arg("output", _LATE_Q8, quantization=_SIGNED_UNIT_RANGE)),
    "HARD_SWISH": _unary(REAL),
    "ELU": Signature(
        [Arg("input", FLOAT), Arg("alpha", FLOAT_SCALAR, 1.0)], [Arg("output", FLOAT)]
    ),
    "PRELU": Signature([Arg("input", REAL), Arg("alpha", REAL)], [Arg("output", REAL)]),
    "CAST": Signature(
        [Arg("input", _CAST)],
        [Arg("output", _CAST.then(dict.fromkeys(_CASTABLE, _CASTABLE)))],
        must.cast_dimensions,
    ),
    "QUANTIZE": Signature([Arg("input", FLOAT)], [Arg("output", Types(Q8, Q8_SIGNED))]),
    "DEQUANTIZE": Signature(
        [Arg("input", Types(Q8, Q8_SIGNED, Q8_SYMM, Q8_CHANNEL), ranks=UP_TO_4)],
        [Arg("output", FLOAT)],
    ),
    "MEAN": _reduction(REAL, integer("keep_dims", 0)),
    "REDUCE_SUM REDUCE_PROD": _reduction(FLOAT, _KEEP_DIMS),
    "REDUCE_MAX REDUCE_MIN": _reduction(REAL, _KEEP_DIMS),
    "REDUCE_ALL REDUCE_ANY": _reduction(BOOLS, _KEEP_DIMS),
    "ARGMAX ARGMIN": Signature([Arg("input", NUMBER), integer("axis")], [Arg("output", INTS)]),
    "TOPK_V2": Signature(
        [Arg("input", NUMBER), integer("k")], [like_input(NUMBER, "values"), Arg("indices", INTS)]
    ),
    "SOFTMAX": Signature(
        [Arg("input", REAL, ranks=UP_TO_4), Arg("beta", REAL_SCALAR, 1.0), TRAILING_AXIS],
        [Arg("output", REAL, quantization=_UNIT_RANGE)],
        must.early_rank_2_or_4,
    ),
    "LOG_SOFTMAX": Signature(
        [Arg("input", FLOAT), Arg("beta", FLOAT_SCALAR, 1.0), integer("axis", -1)],
        [Arg("output", FLOAT)],
    ),
    "L2_NORMALIZATION": Signature(
        [Arg("input", _LATE_Q8, ranks=UP_TO_4), TRAILING_AXIS],
        [Arg("output", _LATE_Q8, quantization=_SIGNED_UNIT_RANGE)],
        must.early_rank_4,
    ),
    "LOCAL_RESPONSE_NORMALIZATION": Signature(
        [
            Arg("input", FLOAT, ranks=UP_TO_4),
            integer("radius"),
            *(Arg(name, FLOAT_SCALAR) for name in ("bias", "alpha", "beta")),
            TRAILING_AXIS,
        ],
        [Arg("output", FLOAT)],
        must.early_rank_4,
    ),
    "FULLY_CONNECTED": Signature(
        [Arg("input", REAL), Arg("weights", REAL), Arg("bias", BIAS), ACTIVATION],
        [Arg("output", REAL)],
        must.dense_sizes,
        must.early_product_scale,
    ),
    "BATCH_MATMUL": Signature(
        [Arg("a", _MATRIX), Arg("b", _MATRIX), flag("adjoint_a"), flag("adjoint_b")],
        [Arg("output", _MATRIX)],
    ),
    "RANDOM_MULTINOMIAL": Signature(
        [Arg("input", FLOAT), integer("samples"), Arg("seeds", INTS)], [Arg("output", INTS)]
    ),
}


def _moves(
    types: Types, *args: Arg, ranks: range = ANY_RANK, needs: tuple[Constraint, ...] = ()
) -> Signature:
    return Signature([Arg("input", types, ranks=ranks), *args], [like_input(types)], *needs)


_AXIS = integer("axis")
_PADDINGS = Arg("paddings", INTS)
_FILLED = Types(F32, F16, I32)
_EMBEDDED = Types(F32, Q8_SIGNED, later={I32: V1_2, Q8: V1_2, F16: V1_3})
_HASHED = Types(F32, I32, Q8)
_ANY_TENSOR = Types(*NUMBER.allowed, B8, Q8_SYMM, Q8_CHANNEL, Q16, Q16_SYMM)

MOVEMENT = {
    "RESHAPE": _moves(
        Types(*REAL.allowed, later={I32: HalVersion.AIDL_2}), Arg("shape", INTS), ranks=UP_TO_4
    ),
    "SQUEEZE": _moves(REAL, Arg("axes", INTS, optional=True), ranks=UP_TO_4),
    "EXPAND_DIMS": _moves(NUMBER, _AXIS),
    "TRANSPOSE": _moves(REAL, Arg("permutation", INTS, optional=True), ranks=UP_TO_4),
    "CHANNEL_SHUFFLE": _moves(REAL, integer("groups"), _AXIS, ranks=UP_TO_4),
    "REVERSE": _moves(
        NUMBER,
        Arg("axis", INTS, ranks=range(1, 2)),
        needs=(must.single_axis, must.same_rank_and_scale),
    ),
    "TILE": _moves(NUMBER, Arg("multiples", INTS)),
    "PAD": _moves(REAL, _PADDINGS, ranks=UP_TO_4, needs=(must.early_zero_point,)),
    "PAD_V2": _moves(
        REAL, _PADDINGS, Arg("value", scalar_of(REAL, OperandType.INT32)), ranks=UP_TO_4
    ),
    "MIRROR_PAD": _moves(
        NUMBER,
        Arg("paddings", INTS, ranks=range(2, 3)),
        integer("mode", enum=MirrorMode),
        needs=(must.padding_table, must.same_rank_and_scale),
    ),
    "SLICE": _moves(NUMBER, Arg("begin", INTS), Arg("size", INTS)),
    "STRIDED_SLICE": _moves(
        REAL,
        *(Arg(name, INTS) for name in ("begin", "end", "strides")),
        *(integer(f"{name}_mask", 0) for name in ("begin", "end", "shrink_axis")),
        ranks=UP_TO_4,
    ),
    "GATHER": _moves(NUMBER, _AXIS, Arg("indices", INTS)),
    "SPLIT": Signature(
        [Arg("input", NUMBER), _AXIS, integer("splits")],
        [like_input(NUMBER, "outputs")._replace(at_least=0)],
        must.some_output,
    ),
    "CONCATENATION": Signature(
        [Arg("inputs", REAL, ranks=UP_TO_4, at_least=1), _AXIS],
        [Arg("output", REAL)],
        must.early_equal_scales,
    ),
    "PACK": Signature(
        [_AXIS, Arg("inputs", NUMBER, at_least=1)], [like_input(NUMBER)], must.packed_alike
    ),
    "FILL": Signature(
        [Arg("shape", INTS), Arg("value", scalar_of(_FILLED))], [Arg("output", _FILLED)]
    ),
    "RANK": Signature([Arg("input", _ANY_TENSOR)], [integer("output")]),
    "EMBEDDING_LOOKUP": Signature(
        [Arg("lookups", INTS), Arg("values", _EMBEDDED)], [like_input(_EMBEDDED)]
    ),
    "HASHTABLE_LOOKUP": Signature(
        [Arg("lookups", INTS), Arg("keys", INTS), Arg("values", _HASHED)],
        [like_input(_HASHED), Arg("hits", only(Q8), quantization=(1.0, 0))],
    ),
    "LSH_PROJECTION": Signature(
        [
            Arg("hash", FLOAT),
            Arg("input", Types(F32, F16, I32, Q8)),
            Arg("weights", FLOAT, optional=True),
            integer("projection", enum=LshType),
        ],
        [Arg("output", INTS)],
    ),
}
