"""The quantized form of each float operation that has one."""

import math
from collections.abc import Mapping

import numpy as np

from nntypes.formats.onnx.fusing import LAYERS
from nntypes.formats.onnx.tensors import Grid
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.enums import Padding
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.literals import full, holding, retyped
from nntypes.ir.patterns.moves import reshape
from nntypes.ir.patterns.quantizing import alike, requantize
from nntypes.ir.tape import Argument
from nntypes.validation.shapes.sizes import product
from nntypes.validation.shapes.windows import slides
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_CHANNEL, Q8_SIGNED

_RESCALING = {Op.ADD, Op.SUB, Op.MUL, Op.PRELU, Op.HARD_SWISH, Op.BATCH_MATMUL}
"""The operations that give their result any scale."""
_FIXED_SCALE = {Op.LOGISTIC, Op.TANH, Op.SOFTMAX}
_AVERAGING = {Op.AVERAGE_POOL_2D, Op.MEAN, Op.RESIZE_BILINEAR}
_CHOOSING = {Op.MAXIMUM, Op.MINIMUM, Op.SELECT, Op.CONCATENATION}
"""Those whose results are elements of their inputs. TFLite wants one scale throughout for them."""
_COARSEST_DETOUR = 2
"""How many of the result's steps a step of an operation's own result may be."""
_LARGEST_POOLED_AREA = 256
"""TFLite's delegate refuses a quantized average over more."""
_OFF_GRID = 1e-3


def quantized_form(
    tape: PatternTape,
    node: Node,
    out: Value,
    twins: Mapping[Value, Value],
    grids: Mapping[Value, Grid],
) -> bool:
    """Write to `out` the quantized result of a float node, if NNAPI can. Raises `BuildError`."""
    floats = [value for value in node.inputs if value.type == F32]
    computed = [value for value in floats if not value.is_constant]
    if not computed or any(value not in twins for value in computed):
        return False
    x = twins[computed[0]]
    if node.type in LAYERS:
        return computed == floats[:1] and _layer(tape, node, x, grids.get(node.inputs[1]), out)
    if node.type in _AVERAGING and _as_convolution(tape, node, x, out):
        return True
    if node.type not in (*_RESCALING, *_FIXED_SCALE, *_AVERAGING, *_CHOOSING):
        return False
    operands = []
    for value in node.inputs:
        operand: Value | None = twins.get(value, value)
        if value.type == F32 and node.type in _CHOOSING:
            operand = _like(tape, twins[value], out) if value in twins else on_grid_of(out, value)
        elif value.type == F32 and value.is_constant:
            operand = _stored(value, grids.get(value), x.type)
        if operand is None:
            return False
        operands.append(operand)
    if node.type == Op.CONCATENATION:
        tape.op(node.type, operands[:-1], operands[-1], out=out)
    elif node.type in (*_RESCALING, *_CHOOSING):
        tape.op(node.type, *operands, out=out)
    else:
        return _then_rescaled(tape, node, operands, out)
    return True


def _like(tape: PatternTape, x: Value, like: Value) -> Value:
    return x if alike(x, like) else requantize(tape, x, like.like())


def _then_rescaled(tape: PatternTape, node: Node, operands: list[Value], out: Value) -> bool:
    """An operation whose result has a scale of its own, if that loses little."""
    own = tape.op(node.type, *operands)
    if alike(own, out):
        tape.nodes[-1].outputs = [out]
    else:
        requantize(tape, own, out)
    return own.scale <= _COARSEST_DETOUR * out.scale


def on_grid_of(like: Value, floats: Value) -> Value:
    """A float constant rounded and clamped to another value's quantization."""
    limits = np.iinfo(dtype_of(like.type).name)
    steps = np.rint(np.asarray(floats.array()) / np.float32(like.scale)) + like.zero_point
    return holding(like, steps.clip(limits.min, limits.max))


def _steps(numbers: Array, scales: Array, low: int, high: int) -> Array | None:
    """Numbers in units of their scales, or None unless those are whole and within a range."""
    ratios = numbers / scales
    steps: Array = np.rint(ratios)
    is_whole = (scales > 0).all() and np.abs(ratios - steps).max() <= _OFF_GRID
    return steps if is_whole and low <= steps.min() and steps.max() <= high else None


def _unit_scales(numbers: Array, axes: tuple[int, ...] | None) -> Array:
    """The scales under which numbers of one magnitude, such as a lone factor, are exact."""
    largest = np.abs(numbers).max(axes, keepdims=True)
    return np.where(largest > 0, largest / np.float32(127), np.float32(1))


def _stored(floats: Value, grid: Grid | None, type: int) -> Value | None:
    """A float constant in an 8-bit type with one scale, if that holds it exactly."""
    numbers, lowest = np.asarray(floats.array()), 0 if type == Q8 else -128
    if grid is not None and grid.scales.size == grid.zero_points.size == 1:
        scale = grid.scales.reshape(())
        above_lowest = int(grid.zero_points[0]) - np.iinfo(grid.zero_points.dtype.name).min
    else:
        scale, above_lowest = _unit_scales(numbers, None).reshape(()), 128
    steps = _steps(numbers, scale, -above_lowest, 255 - above_lowest)
    zero_point = lowest + above_lowest
    if steps is None:
        return None
    return holding(Value(type, None, float(scale), zero_point), steps + zero_point)


def _per_channel(floats: Value, grid: Grid | None, axis: int) -> Value | None:
    """Float weights with a scale for each output channel, if that holds them exactly."""
    numbers = np.asarray(floats.array())
    scales = _unit_scales(numbers, tuple(other for other in range(numbers.ndim) if other != axis))
    if grid is not None and grid.scales.size == scales.size:
        scales = grid.scales.reshape(scales.shape)
    steps = _steps(numbers, scales, -128, 127)
    if steps is None:
        return None
    return constant(steps.astype(np.int8), Q8_CHANNEL, scales.ravel().tolist(), 0, axis)


def _layer(tape: PatternTape, node: Node, x: Value, grid: Grid | None, out: Value) -> bool:
    _, floats, offsets, *options = node.inputs
    tape.budget.spend(math.prod(fixed(ranked(floats))))
    is_per_channel = grid is not None and grid.scales.size > 1
    weights = None if is_per_channel else _stored(floats, grid, x.type)
    weights = weights or _per_channel(floats, grid, LAYERS[node.type])
    if weights is None:
        return False
    params = weights.channel_quant
    scales = np.float32(x.scale) * np.array(params.scales if params else weights.scale, np.float32)
    steps = np.rint(np.asarray(offsets.array(), np.float64) / scales)
    if not np.abs(steps).max() < 2**31:
        return False
    bias = holding(Value(I32, None, 0.0 if params else float(scales)), steps)
    if not params or node.type != Op.FULLY_CONNECTED:
        tape.op(node.type, x, weights, bias, *options, out=out)
        return True
    # FULLY_CONNECTED takes no scale for each channel, and a 1x1 convolution does.
    (units, depth), rows = ranked(weights), ranked(out)[0]
    kernel = retyped(weights, weights.type, 0.0)
    kernel.shape, kernel.channel_quant = (units, 1, 1, depth), params
    image = reshape(tape, x, (rows, 1, 1, depth))
    result = tape.op("CONV_2D", image, kernel, bias, activation=options[0], out=out.like())
    reshape(tape, result, (rows, units), out)
    return True


def _as_convolution(tape: PatternTape, node: Node, x: Value, out: Value) -> bool:
    """An average under another scale as a depthwise convolution, which rounds only once."""
    shape, activation = ranked(x), 0
    if node.type == Op.AVERAGE_POOL_2D and (ways := slides(node)):
        if any(way.before or way.after for way in ways):
            return False
        taps, strides = [way.taps for way in ways], [way.stride for way in ways]
        activation, image = node.integer("activation") or 0, shape
    elif node.type == Op.MEAN and (axes := list(node.integers("axes") or ())):
        first, end = axes[0], axes[-1] + 1
        image = (product(shape[:first]), product(shape[first:end]), 1, product(shape[end:]))
        if len(axes) < end - first or None in image[1:]:
            return False
        taps, strides = list(fixed(image[1:3])), [1, 1]
    else:
        return False
    area = math.prod(taps)
    if alike(x, out) and (area <= _LARGEST_POOLED_AREA or node.type == Op.MEAN):
        return False
    channels = fixed(image[3:])
    # Each weight is 127 steps, as a product of scales below the output's suits every version.
    zero_point = 0 if x.type == Q8_SIGNED else 128
    step = 127 if area * 127 * 255 < 2**31 else 1
    like = Value(x.type, None, 1 / (step * area), zero_point)
    weights = full(tape, like, (1, *taps, *channels), zero_point + step)
    bias = full(tape, Value(I32, None, x.scale * weights.scale), channels, 0)
    arguments: list[Argument] = [reshape(tape, x, image), weights, bias, Padding.VALID]
    arguments += [*strides[::-1], 1, activation]
    if node.type == Op.MEAN:
        reshape(tape, tape.op("DEPTHWISE_CONV_2D", *arguments, out=out.like()), ranked(out), out)
    else:
        tape.op("DEPTHWISE_CONV_2D", *arguments, out=out)
    return True
