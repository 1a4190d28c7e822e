"""Shape rules of element-wise operations and normalizations."""

from nntypes._plumbing.limits import MAX_RANK
from nntypes.hal.enums import Activation, OperandType, OperationType
from nntypes.hal.fields import short_float32
from nntypes.validation.shapes.axes import up_to_rank
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, shape_rule
from nntypes.validation.shapes.sizes import at_least, broadcast, check_axis, positive, with_sizes
from nntypes.validation.signatures.shorthand import Q8, Q8_SIGNED


@shape_rule("ABS", "NEG", "EXP", "LOG", "SIN", "SQRT", "RSQRT", "ELU", "LOGICAL_NOT")
@shape_rule("CAST", "QUANTIZE")
def _unary(call: AnyCall) -> list[Shape]:
    return [call.inputs[0].shape]


@shape_rule("FLOOR", "RELU", "RELU1", "RELU6", "LOGISTIC", "TANH", "DEQUANTIZE")
def _unary_up_to_rank_4(call: AnyCall) -> list[Shape]:
    return [up_to_rank(call, "input", 4)]


@shape_rule("HARD_SWISH")
def _hard_swish(call: AnyCall) -> list[Shape]:
    _check_output_scale(call, call["input"].scale / 2**7)
    return [call.shape("input")]


@shape_rule("ADD", "SUB", "MUL", "DIV")
def _fused(call: AnyCall) -> list[Shape]:
    a, b = call.inputs[:2]
    if a.type == OperandType.TENSOR_INT32 and (activation := call.integer("activation")):
        clause = f"is {Activation(activation)}; for TENSOR_INT32 it must be {Activation.NONE}"
        raise ShapeError("activation", clause)
    if call.type == OperationType.DIV and a.type == Q8_SIGNED:
        raise ShapeError("a", f"is {Q8_SIGNED}; Android can divide only floats and TENSOR_INT32")
    if call.type != OperationType.MUL:
        _check_output_scale(call, max(a.scale, b.scale) / 2**19)
    return [broadcast(up_to_rank(call, "a", 4), up_to_rank(call, "b", 4), "b")]


def _check_output_scale(call: AnyCall, bound: float) -> None:
    """A fixed-point kernel works at a finer scale, and can only scale down from there."""
    output = call.outputs[0]
    if output.type in (Q8, Q8_SIGNED) and output.scale <= bound:
        clause = (
            f"has the scale {short_float32(output.scale)}; for such an input it must be above "
            f"{bound:.7g}"
        )
        raise ShapeError("output", clause, is_output=True)


@shape_rule("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
@shape_rule("MAXIMUM", "MINIMUM", "POW", "LOGICAL_AND", "LOGICAL_OR", "PRELU")
def _binary(call: AnyCall) -> list[Shape]:
    a, b = call.inputs
    return [broadcast(a.shape, b.shape, call.form.args[1].name)]


@shape_rule("SELECT")
def _select(call: AnyCall) -> list[Shape]:
    shape = call.shape("condition")
    for name in ("a", "b"):
        shape = call.shape(name) if shape is None else with_sizes(call, name, *shape)
    return [shape]


@shape_rule("SOFTMAX")
def _softmax(call: AnyCall) -> list[Shape]:
    positive(call, "beta")
    return [_normalized(call, 4)]


@shape_rule("LOG_SOFTMAX")
def _log_softmax(call: AnyCall) -> list[Shape]:
    return [_normalized(call, MAX_RANK)]


@shape_rule("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(call: AnyCall) -> list[Shape]:
    at_least(call, "radius", 0)
    return [_normalized(call, 4)]


@shape_rule("L2_NORMALIZATION")
def _l2_normalization(call: AnyCall) -> list[Shape]:
    return [_normalized(call, 4)]


def _normalized(call: AnyCall, highest_rank: int) -> Shape:
    shape, axis = up_to_rank(call, "input", highest_rank), call.integer("axis")
    if shape is not None and axis is not None:
        check_axis("axis", axis, len(shape))
    return shape
