"""Signatures of the operations that move, select or look up elements without computing on them."""

from nntypes.hal.enums import LshType, MirrorMode, OperandType
from nntypes.hal.versions import HalVersion
from nntypes.validation.signatures import constraints as must
from nntypes.validation.signatures.shorthand import (
    B8,
    F16,
    F32,
    FLOAT,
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
    UP_TO_4,
    V1_2,
    V1_3,
    integer,
    like_input,
    scalar_of,
)
from nntypes.validation.signatures.terms import ANY_RANK, Arg, Constraint, Signature, Types, only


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

TABLE = {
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
