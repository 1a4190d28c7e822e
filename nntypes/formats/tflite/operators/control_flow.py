"""Operators that run subgraphs or keep variables, and StableHLO, some of which do."""

import math
from collections.abc import Sequence

from nntypes.formats.tflite.operators.terms.entry import Entry, NoImporter
from nntypes.formats.tflite.operators.terms.preparing import (
    CallRule,
    DynamicCause,
    PreparedGraph,
    common_shape,
    like_input,
)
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


TABLE = {
    "IF": Entry(call=CallRule(1, _branch_shapes), is_control_flow=True),
    "WHILE": Entry(call=CallRule(0, _loop_shapes), is_control_flow=True),
    "CALL_ONCE": Entry(is_control_flow=True, no_importer=_NO_VARIABLES),
    "VAR_HANDLE": Entry(static_handle=True, no_importer=_NO_VARIABLES),
    "READ_VARIABLE": Entry(
        dynamic=lambda op: None if op.outputs[0].record.shape else (DynamicCause.NO_RANK, None),
        no_importer=_NO_VARIABLES,
    ),
    "ASSIGN_VARIABLE": Entry(no_importer=_NO_VARIABLES),
    "STABLEHLO_LOGISTIC STABLEHLO_DIVIDE STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT "
    "STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER "
    "STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE "
    "STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER "
    "STABLEHLO_TRANSPOSE STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_CBRT": Entry(no_importer=_STABLEHLO),
    "STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_AND STABLEHLO_MINIMUM": Entry(
        shape=common_shape, no_importer=_STABLEHLO
    ),
    "STABLEHLO_CONVOLUTION": Entry(work=_general_convolution_work, no_importer=_STABLEHLO),
    "STABLEHLO_DOT_GENERAL": Entry(work=_dot_general_work, no_importer=_STABLEHLO),
    "STABLEHLO_COMPOSITE": Entry(call=CallRule(0, _branch_shapes), no_importer=_STABLEHLO),
    "STABLEHLO_SHIFT_LEFT": Entry(shape=like_input, no_importer=_STABLEHLO),
    "STABLEHLO_CASE": Entry(call=CallRule(1, _branch_shapes), no_importer=_STABLEHLO),
}
