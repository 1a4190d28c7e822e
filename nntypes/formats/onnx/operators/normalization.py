"""Normalizations."""

from collections.abc import Sequence

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, axis_in, maps
from nntypes.formats.onnx.operators.arithmetic import floats
from nntypes.formats.onnx.operators.convolution import scaled
from nntypes.formats.onnx.operators.layout_propagation import AxisMap, reshaped, split_interleaved
from nntypes.formats.onnx.operators.windows import NHWC, Taps, blend, from_nhwc, spatial_rank
from nntypes.formats.onnx.symbolic_shapes import quotient, volume
from nntypes.formats.onnx.tensors import FLOAT32, Computed, Tensor
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.ir.patterns.formulas import standardize


@maps("BatchNormalization")
def _batch_normalization(op: NodeContext) -> Tensor:
    """Part of the convolution or the Gemm before it, or else MUL and ADD."""
    if op.integer("training_mode", 0) or len(op.wanted) > 1 or not op.integer("spatial", 1):
        raise op.unsupported("in training mode", "Export the model in evaluation mode.")
    scale, bias, mean, variance = (op.cast(op.input(i), FLOAT32) for i in range(1, 5))
    deviation = op.apply("Sqrt", op.apply("Add", variance, op.number("epsilon", 1e-5)))
    factor = op.apply("Div", scale, deviation)
    return scaled(op, floats(op), factor, op.apply("Sub", bias, op.apply("Mul", mean, factor)))


def _standardized(op: NodeContext, x: Tensor, axes: Sequence[int]) -> list[Tensor]:
    """The tensor standardized over its last axes, their mean, and their inverse deviation."""
    shape, first = x.shape, axes[0]
    small = (*shape[:first], *[1] * len(axes))
    if (
        isinstance(x, Computed)
        and small != shape
        and (found := split_interleaved(op, x, [x], [small]))
    ):
        kept, (axis_map, (x,)) = x.layout.factored(small), found
    else:
        if len(shape) > USUAL_MAX_RANK:
            x = reshaped(op, x, (*shape[:first], volume(shape[first:])))
        kept, axis_map = small[: len(x.shape)], AxisMap.choose([x], axes)
    spans = axis_map.sizes(x.shape)
    units = [place for place, size in enumerate(axis_map.sizes(kept)) if size == 1]
    places = [place for place in units if spans[place] != 1] or units
    epsilon = op.number("epsilon", 1e-5)
    result, *statistics = standardize(op.tape, axis_map.materialize(op, x), places, epsilon)
    return [
        reshaped(op, axis_map.computed(op, result, x.shape, x.dtype), shape),
        *(reshaped(op, axis_map.computed(op, each, kept, FLOAT32), small) for each in statistics),
    ]


@maps("LayerNormalization")
def _layer_normalization(op: NodeContext) -> list[Tensor]:
    """MEANs, RSQRT and arithmetic."""
    rank = len(floats(op).shape)
    axes = range(axis_in(op.integer("axis", -1), rank), rank)
    result, *statistics = _standardized(op, op.input(), axes)
    result = op.apply("Mul", result, op.input(1))
    return [op.apply("Add", result, op.input(2)) if op.has(2) else result, *statistics]


@maps("InstanceNormalization")
def _instance_normalization(op: NodeContext) -> Tensor:
    """MEANs, RSQRT and arithmetic."""
    axes = range(2, 2 + spatial_rank(floats(op)))
    return scaled(op, _standardized(op, op.input(), axes)[0], op.input(1), op.input(2))


@maps("GroupNormalization")
def _group_normalization(op: NodeContext) -> Tensor:
    """MEANs, RSQRT and arithmetic."""
    x, groups = floats(op), op.integer("num_groups")
    share = quotient(x.shape[1], groups) if groups > 0 else None
    if share is None:
        raise Malformed(f"its channels do not divide into {groups} groups")
    split = reshaped(op, x, (x.shape[0], groups, share, volume(x.shape[2:])))
    result = _standardized(op, split, (2, 3))[0]
    if op.opset < 21:
        return reshaped(op, scaled(op, result, op.input(1), op.input(2)), x.shape)
    return scaled(op, reshaped(op, result, x.shape), op.input(1), op.input(2))


@maps("LpNormalization")
def _unit_norm(op: NodeContext) -> Tensor:
    """A reduction and DIV."""
    x, power = floats(op), op.integer("p", 2)
    if power not in (1, 2):
        raise Malformed(f"its p is {power}")
    norm = op.apply(f"ReduceL{power}", x, [op.integer("axis", -1)])
    return op.apply("Div", x, op.apply("Max", norm, float(np.finfo(np.float32).tiny)))


@maps("LRN")
def _local_response(op: NodeContext) -> Tensor:
    """LOCAL_RESPONSE_NORMALIZATION, or for an even size or another rank than 4 its formula."""
    x, size = floats(op), op.integer("size")
    if size < 1:
        raise Malformed(f"its size is {size}")
    bias, alpha, beta = op.number("bias", 1.0), op.number("alpha", 1e-4), op.number("beta", 0.75)
    if size % 2 and len(x.shape) == 4:
        arguments = size // 2, bias, alpha / size, beta
        result = op.emit(
            "LOCAL_RESPONSE_NORMALIZATION", op.context.materialize(x, NHWC), *arguments
        )
        return from_nhwc(op, result, x)
    _, channels = op.reserve((size, *x.shape[1:2]))
    indices = np.add.outer(np.arange(size) - (size - 1) // 2, np.arange(channels))
    inside = indices.clip(0, channels - 1)
    energy = blend(op, op.apply("Mul", x, x), 1, Taps(inside, (inside == indices) * alpha / size))
    return op.apply("Div", x, op.apply("Pow", op.apply("Add", energy, bias), beta))
