"""Operators that run subgraphs or keep variables, and StableHLO, some of which do."""

import math
from collections.abc import Sequence

from nntypes.formats.tflite.format.schema import OPERATORS
from nntypes.formats.tflite.operators.terms import numerics as num
from nntypes.formats.tflite.operators.terms import preparing as prep
from nntypes.formats.tflite.operators.terms.entry import Entry, NoImporter
from nntypes.formats.tflite.operators.terms.preparing import CallRule, PreparedGraph
from nntypes.formats.tflite.view import OperatorView, Shape
from nntypes.ir import work

_NO_VARIABLES = NoImporter(
    "NNAPI keeps no variables between runs",
    "Freeze the variables, or pass the state as inputs and outputs.",
)
_STABLEHLO = NoImporter(
    "StableHLO operators are not mapped to NNAPI", "Export with TFLite's builtin operators only."
)


def _outputs(callee: PreparedGraph) -> list[Shape]:
    return [callee.shapes[index] for index in callee.graph.outputs]


def _branch_shapes(branches: Sequence[PreparedGraph]) -> list[Shape] | None:
    shapes = _outputs(branches[0])
    return None if any(b.dynamic or _outputs(b) != shapes for b in branches) else shapes


def _loop_shapes(callees: Sequence[PreparedGraph]) -> list[Shape] | None:
    _, body = callees
    before, after = [body.shapes[index] for index in body.graph.inputs], _outputs(body)
    # LiteRT lets a value change between a scalar and a vector of one, by their first sizes alone.
    steady = all(a == b or sum(a[:1] + b[:1]) == 1 for a, b in zip(before, after, strict=True))
    return after if steady and not body.dynamic else None


def _general_convolution_work(op: OperatorView) -> int:
    filters = op.shape(1)[op.options["kernel_output_feature_dimension"]]
    return work.matrix_product(op.output().shape, op.input(1).size) // max(int(filters), 1)


def _dot_general_work(op: OperatorView) -> int:
    depth = math.prod(op.shape(0)[axis] for axis in {*op.options["lhs_contracting_dimensions"]})
    return work.matrix_product(op.output().shape, depth)


_CONTINUOUS_STABLEHLO = (
    "ABS BROADCAST_IN_DIM CBRT CLAMP CONCATENATE CONVERT COSINE DIVIDE DYNAMIC_SLICE "
    "DYNAMIC_UPDATE_SLICE EXPONENTIAL GATHER IOTA LOG LOGISTIC NEGATE OR PAD POWER REDUCE "
    "REDUCE_WINDOW RESHAPE RNG_BIT_GENERATOR RSQRT SCATTER SELECT SLICE SUBTRACT TANH TRANSPOSE "
    "WHILE"
)

TABLE = {
    "IF": Entry(call=CallRule(1, _branch_shapes), is_control_flow=True, numerics=num.CONTINUOUS),
    "WHILE": Entry(call=CallRule(0, _loop_shapes), is_control_flow=True, numerics=num.CONTINUOUS),
    "CALL_ONCE": Entry(is_control_flow=True, no_importer=_NO_VARIABLES),
    "VAR_HANDLE": Entry(static_handle=True, no_importer=_NO_VARIABLES),
    "READ_VARIABLE": Entry(
        dynamic=lambda op: (
            None if op.outputs[0].record.shape else (prep.DynamicCause.NO_RANK, None)
        ),
        no_importer=_NO_VARIABLES,
        numerics=num.CONTINUOUS,
    ),
    "ASSIGN_VARIABLE": Entry(no_importer=_NO_VARIABLES, numerics=num.CONTINUOUS),
    # The lines below replace some of these.
    **{name: Entry(no_importer=_STABLEHLO) for name in OPERATORS if name.startswith("STABLEHLO_")},
    **{
        f"STABLEHLO_{name}": Entry(no_importer=_STABLEHLO, numerics=num.CONTINUOUS)
        for name in _CONTINUOUS_STABLEHLO.split()
    },
    **{
        f"STABLEHLO_{name}": Entry(
            shape=prep.common_shape, no_importer=_STABLEHLO, numerics=num.CONTINUOUS
        )
        for name in ("ADD", "MULTIPLY", "MAXIMUM", "AND", "MINIMUM")
    },
    "STABLEHLO_CONVOLUTION": Entry(
        work=_general_convolution_work, no_importer=_STABLEHLO, numerics=num.CONTINUOUS
    ),
    "STABLEHLO_DOT_GENERAL": Entry(
        work=_dot_general_work, no_importer=_STABLEHLO, numerics=num.CONTINUOUS
    ),
    "STABLEHLO_COMPOSITE": Entry(
        call=CallRule(0, _branch_shapes), no_importer=_STABLEHLO, numerics=num.CONTINUOUS
    ),
    "STABLEHLO_SHIFT_LEFT": Entry(
        shape=prep.like_input, no_importer=_STABLEHLO, numerics=num.CONTINUOUS
    ),
    "STABLEHLO_CASE": Entry(
        call=CallRule(1, _branch_shapes), no_importer=_STABLEHLO, numerics=num.CONTINUOUS
    ),
}
