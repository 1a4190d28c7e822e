"""QDQ fusion: DEQUANTIZE, a float operation and QUANTIZE become one quantized operation.

`quantized_of` maps each dequantized float value to its 8-bit source. An operation on such values,
whose result a QUANTIZE reads, is repeated on those sources. The float nodes stay, and are removed
afterwards if they are dead.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np

from nntypes.errors import BuildError
from nntypes.formats.onnx.context import ImportContext
from nntypes.formats.onnx.fusion import ACTIVATIONS, LAYERS, count_reads
from nntypes.formats.onnx.tensors import QuantParams
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.enums import Padding
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value, is_8_bit
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.ir.patterns.movement import copy, reshape
from nntypes.ir.patterns.quantization import requantize, same_quantization
from nntypes.ir.patterns.tape import PatternTape, constant_like, full, retyped
from nntypes.ir.tape import Argument
from nntypes.validation.shapes.sizes import product
from nntypes.validation.shapes.windows import slides
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_CHANNEL, Q8_SIGNED

_DATA_MOVEMENT_NAMES = """
    RESHAPE TRANSPOSE SQUEEZE EXPAND_DIMS STRIDED_SLICE GATHER TILE PAD DEPTH_TO_SPACE
    SPACE_TO_DEPTH MAX_POOL_2D RESIZE_NEAREST_NEIGHBOR REDUCE_MAX REDUCE_MIN
"""
_DATA_MOVEMENT = frozenset(Op[name] for name in _DATA_MOVEMENT_NAMES.split())
"""The operations whose results are elements of their first input, or zeros."""
_RESCALING = {Op.ADD, Op.SUB, Op.MUL, Op.PRELU, Op.HARD_SWISH, Op.BATCH_MATMUL}
"""The operations that give their result any scale."""
_FIXED_SCALE = {Op.LOGISTIC, Op.TANH, Op.SOFTMAX}
_AVERAGING = {Op.AVERAGE_POOL_2D, Op.MEAN, Op.RESIZE_BILINEAR}
_SAME_SCALE = {Op.MAXIMUM, Op.MINIMUM, Op.SELECT, Op.CONCATENATION}
"""Those whose results are elements of their inputs. TFLite wants one scale throughout for them."""
_MAX_SCALE_RATIO = 2
"""How much coarser than the wanted scale an operation's own may be before it is requantized."""
_LARGEST_POOLED_AREA = 256
"""TFLite's delegate refuses a quantized average over more."""
_STEP_TOLERANCE = 1e-3


def fuse_qdq(nodes: Sequence[Node], kept: Collection[Value], context: ImportContext) -> list[Node]:
    """The nodes with every operation that has a quantized form computed in 8 bits."""
    if not any(node.type == Op.QUANTIZE for node in nodes):
        return list(nodes)
    nodes = _hoist_quantize(nodes, kept, context)
    conversions: dict[Value, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.type == Op.QUANTIZE:
            conversions[node.inputs[0]].append(node)
    quantized_of: dict[Value, Value] = {}
    same: dict[Value, Value] = {}
    done: set[Node] = set()
    result = []
    for node in nodes:
        if node in done:
            continue
        node.inputs = [same.get(value, value) for value in node.inputs]
        source, output = node.inputs[0], node.outputs[0]
        tape = PatternTape(context.tape.budget, node.origin)
        if node.type == Op.QUANTIZE and source in quantized_of:
            if same_quantization(quantized_of[source], output) and output not in kept:
                same[output] = quantized_of[source]
            else:
                result += _converted(tape, quantized_of[source], output) or [node]
            continue
        result.append(node)
        if node.type == Op.DEQUANTIZE and is_8_bit(source):
            quantized_of[output] = source
        elif node.type in _DATA_MOVEMENT and source in quantized_of and _is_exact(node):
            with suppress(BuildError):
                quantized_of[output] = _reapply(
                    tape, node, quantized_of[source], quantized_of[source].like(output.shape)
                )
                result += tape.nodes
        else:
            for conversion in conversions.get(output, ()):
                tape = PatternTape(context.tape.budget, node.origin)
                with suppress(BuildError):
                    if _quantized_form(
                        tape, node, conversion.outputs[0], quantized_of, context.quant_params
                    ):
                        result += tape.nodes
                        done.add(conversion)
    return result


def _is_exact(node: Node) -> bool:
    """True unless the node has a fused activation, whose bounds may lie between two steps."""
    return node.type != Op.MAX_POOL_2D or not node.integer("activation")


def _reapply(tape: PatternTape, node: Node, source: Value, out: Value, *others: Value) -> Value:
    """Emit a node's operation again, on other tensors."""
    return tape.op(node.type, source, *others, *node.inputs[1 + len(others) :], out=out)


def _converted(tape: PatternTape, x: Value, out: Value) -> list[Node]:
    """The nodes that requantize a value, or none if NNAPI rejects those."""
    try:
        (copy if same_quantization(x, out) else requantize)(tape, x, out)
    except BuildError:
        return []
    return tape.nodes


def _hoist_quantize(
    nodes: Sequence[Node], kept: Collection[Value], context: ImportContext
) -> list[Node]:
    """Move each QUANTIZE ahead of the data movement and clamping operations that feed it.

    Quantization is monotonic, so that changes no result.
    """
    reads = count_reads(nodes, kept)
    result: list[Node] = []
    waiting: dict[Value, Node] = {}
    moved: set[Node] = set()
    for node in reversed(nodes):
        source, conversion = node.inputs[0], waiting.pop(node.outputs[0], None)
        replacement = [node]
        if conversion is not None:
            with suppress(BuildError):
                tape = PatternTape(context.tape.budget, node.origin)
                if early := _hoisted(tape, node, conversion):
                    replacement = early
                    moved.add(conversion)
        if replacement[0].type == Op.QUANTIZE and reads[source] == 1 and source.type == F32:
            waiting[source] = replacement[0]
        result += reversed(replacement)
    return [node for node in reversed(result) if node not in moved]


def _hoisted(tape: PatternTape, node: Node, conversion: Node) -> list[Node]:
    """The nodes that do a QUANTIZE and then `node`, or none if the two don't commute."""
    source, out = node.inputs[0], conversion.outputs[0]
    if source.is_constant:
        if node.type == Op.GATHER:
            _reapply(tape, node, _quantized_like(out, source), out)
    elif node.type in _DATA_MOVEMENT or node.type in ACTIVATIONS:
        _reapply(tape, node, tape.op("QUANTIZE", source, out=out.like()), out)
    elif node.type in (Op.MAXIMUM, Op.MINIMUM) and node.inputs[1].is_constant:
        bound, limits = _quantized_like(out, node.inputs[1]), np.iinfo(dtype_of(out.type).name)
        limit = limits.min if node.type == Op.MAXIMUM else limits.max
        if source.shape == out.shape and np.all(bound.array() == limit):
            tape.op("QUANTIZE", source, out=out)
        else:
            _reapply(tape, node, tape.op("QUANTIZE", source, out=out.like()), out, bound)
    return tape.nodes


def _quantized_form(
    tape: PatternTape,
    node: Node,
    out: Value,
    quantized_of: Mapping[Value, Value],
    params_of: Mapping[Value, QuantParams],
) -> bool:
    """Write to `out` the quantized result of a float node, if NNAPI can. Raises `BuildError`."""
    floats = [value for value in node.inputs if value.type == F32]
    computed = [value for value in floats if not value.is_constant]
    if not computed or any(value not in quantized_of for value in computed):
        return False
    x = quantized_of[computed[0]]
    if node.type in LAYERS:
        return computed == floats[:1] and _layer(tape, node, x, params_of.get(node.inputs[1]), out)
    if node.type in _AVERAGING and _as_convolution(tape, node, x, out):
        return True
    if node.type not in (*_RESCALING, *_FIXED_SCALE, *_AVERAGING, *_SAME_SCALE):
        return False
    operands = []
    for value in node.inputs:
        operand: Value | None = quantized_of.get(value, value)
        if node.type in _SAME_SCALE and value in quantized_of:
            if not same_quantization(quantized_of[value], out):
                operand = requantize(tape, quantized_of[value], out.like())
        elif node.type in _SAME_SCALE and value.type == F32:
            operand = _quantized_like(out, value)
        elif value.type == F32 and value.is_constant:
            operand = _stored(value, params_of.get(value), x.type)
        if operand is None:
            return False
        operands.append(operand)
    if node.type == Op.CONCATENATION:
        tape.op(node.type, operands[:-1], operands[-1], out=out)
    elif node.type in (*_RESCALING, *_SAME_SCALE):
        tape.op(node.type, *operands, out=out)
    else:
        return _then_rescaled(tape, node, operands, out)
    return True


def _then_rescaled(tape: PatternTape, node: Node, operands: list[Value], out: Value) -> bool:
    """Emit an operation with its own output scale, and requantize. False if that is too coarse."""
    own = tape.op(node.type, *operands)
    if same_quantization(own, out):
        tape.nodes[-1].outputs = [out]
    else:
        requantize(tape, own, out)
    return own.scale <= _MAX_SCALE_RATIO * out.scale


def _quantized_like(like: Value, floats: Value) -> Value:
    """Quantize a float constant with another value's scale and zero point."""
    limits = np.iinfo(dtype_of(like.type).name)
    steps = np.rint(np.asarray(floats.array()) / np.float32(like.scale)) + like.zero_point
    return constant_like(like, steps.clip(limits.min, limits.max))


def _steps(numbers: Array, scales: Array, low: int, high: int) -> Array | None:
    """Numbers in units of their scales, or None unless those are whole and within a range."""
    ratios = numbers / scales
    steps: Array = np.rint(ratios)
    is_whole = (scales > 0).all() and np.abs(ratios - steps).max() <= _STEP_TOLERANCE
    return steps if is_whole and low <= steps.min() and steps.max() <= high else None


def _unit_scales(numbers: Array, axes: tuple[int, ...] | None) -> Array:
    """The scales under which numbers of one magnitude, such as a lone factor, are exact."""
    largest = np.abs(numbers).max(axes, keepdims=True)
    return np.where(largest > 0, largest / np.float32(127), np.float32(1))


def _stored(floats: Value, quant_params: QuantParams | None, type: int) -> Value | None:
    """Quantize a float constant per tensor, or return None if that is not exact."""
    numbers, lowest = np.asarray(floats.array()), 0 if type == Q8 else -128
    if quant_params is not None and quant_params.scales.size == quant_params.zero_points.size == 1:
        scale = quant_params.scales.reshape(())
        above_lowest = (
            int(quant_params.zero_points[0]) - np.iinfo(quant_params.zero_points.dtype.name).min
        )
    else:
        scale, above_lowest = _unit_scales(numbers, None).reshape(()), 128
    steps = _steps(numbers, scale, -above_lowest, 255 - above_lowest)
    zero_point = lowest + above_lowest
    if steps is None:
        return None
    return constant_like(Value(type, None, float(scale), zero_point), steps + zero_point)


def _per_channel(floats: Value, quant_params: QuantParams | None, axis: int) -> Value | None:
    """Quantize float weights per output channel, or return None if that is not exact."""
    numbers = np.asarray(floats.array())
    scales = _unit_scales(numbers, tuple(other for other in range(numbers.ndim) if other != axis))
    if quant_params is not None and quant_params.scales.size == scales.size:
        scales = quant_params.scales.reshape(scales.shape)
    steps = _steps(numbers, scales, -128, 127)
    if steps is None:
        return None
    return constant(steps.astype(np.int8), Q8_CHANNEL, scales.ravel().tolist(), 0, axis)


def _layer(
    tape: PatternTape, node: Node, x: Value, quant_params: QuantParams | None, out: Value
) -> bool:
    _, floats, offsets, *options = node.inputs
    tape.budget.spend(math.prod(fixed(ranked(floats))))
    is_per_channel = quant_params is not None and quant_params.scales.size > 1
    weights = None if is_per_channel else _stored(floats, quant_params, x.type)
    weights = weights or _per_channel(floats, quant_params, LAYERS[node.type])
    if weights is None:
        return False
    params = weights.channel_quant
    scales = np.float32(x.scale) * np.array(params.scales if params else weights.scale, np.float32)
    steps = np.rint(np.asarray(offsets.array(), np.float64) / scales)
    if not np.abs(steps).max() < 2**31:
        return False
    bias = constant_like(Value(I32, None, 0.0 if params else float(scales)), steps)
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
    if same_quantization(x, out) and (area <= _LARGEST_POOLED_AREA or node.type == Op.MEAN):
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
