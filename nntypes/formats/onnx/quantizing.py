"""Joining float operations between conversions into NNAPI's quantized ones.

A float value that a DEQUANTIZE gives has a twin, the quantized value that it stands for. An
operation on values with twins, whose result a QUANTIZE reads, is done on the twins in its place.
The float nodes stay, and are dropped afterwards unless something else reads them.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from nntypes.errors import BuildError
from nntypes.formats.onnx.fusing import ACTIVATIONS, count_reads
from nntypes.formats.onnx.quantized_forms import on_grid_of, quantized_form
from nntypes.formats.onnx.workshop import Workshop
from nntypes.hal.enums import OperationType as Op
from nntypes.ir.arrays import dtype_of
from nntypes.ir.core import Node, Value, is_8_bit
from nntypes.ir.patterns.idiom_tape import PatternTape
from nntypes.ir.patterns.moves import copy
from nntypes.ir.patterns.quantizing import alike, requantize
from nntypes.validation.signatures.shorthand import F32

_SELECTING_NAMES = """
    RESHAPE TRANSPOSE SQUEEZE EXPAND_DIMS STRIDED_SLICE GATHER TILE PAD DEPTH_TO_SPACE
    SPACE_TO_DEPTH MAX_POOL_2D RESIZE_NEAREST_NEIGHBOR REDUCE_MAX REDUCE_MIN
"""
_SELECTING = frozenset(Op[name] for name in _SELECTING_NAMES.split())
"""The operations whose results are elements of their first input, or zeros."""


def quantized(nodes: Sequence[Node], kept: Collection[Value], shop: Workshop) -> list[Node]:
    """Nodes in which all that can be is computed in 8 bits."""
    if not any(node.type == Op.QUANTIZE for node in nodes):
        return list(nodes)
    nodes = _quantized_early(nodes, kept, shop)
    conversions: dict[Value, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.type == Op.QUANTIZE:
            conversions[node.inputs[0]].append(node)
    twins: dict[Value, Value] = {}
    same: dict[Value, Value] = {}
    done: set[Node] = set()
    result = []
    for node in nodes:
        if node in done:
            continue
        node.inputs = [same.get(value, value) for value in node.inputs]
        source, output = node.inputs[0], node.outputs[0]
        tape = PatternTape(shop.tape.budget, node.origin)
        if node.type == Op.QUANTIZE and source in twins:
            if alike(twins[source], output) and output not in kept:
                same[output] = twins[source]
            else:
                result += _converted(tape, twins[source], output) or [node]
            continue
        result.append(node)
        if node.type == Op.DEQUANTIZE and is_8_bit(source):
            twins[output] = source
        elif node.type in _SELECTING and source in twins and _is_exact(node):
            with suppress(BuildError):
                twins[output] = _again(tape, node, twins[source], twins[source].like(output.shape))
                result += tape.nodes
        else:
            for conversion in conversions.get(output, ()):
                tape = PatternTape(shop.tape.budget, node.origin)
                with suppress(BuildError):
                    if quantized_form(tape, node, conversion.outputs[0], twins, shop.grids):
                        result += tape.nodes
                        done.add(conversion)
    return result


def _is_exact(node: Node) -> bool:
    """Whether a selecting operation has no activation, whose bounds may lie between two steps."""
    return node.type != Op.MAX_POOL_2D or not node.integer("activation")


def _again(tape: PatternTape, node: Node, source: Value, out: Value, *others: Value) -> Value:
    """A node's operation on other tensors."""
    return tape.op(node.type, source, *others, *node.inputs[1 + len(others) :], out=out)


def _converted(tape: PatternTape, x: Value, out: Value) -> list[Node]:
    """The nodes that take a quantized value to another, or none if NNAPI rejects those."""
    try:
        (copy if alike(x, out) else requantize)(tape, x, out)
    except BuildError:
        return []
    return tape.nodes


def _quantized_early(nodes: Sequence[Node], kept: Collection[Value], shop: Workshop) -> list[Node]:
    """Nodes with each QUANTIZE moved before the selecting and clamping operations that feed it.

    Quantizing keeps the order of numbers, so that changes no result.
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
                if early := _before(PatternTape(shop.tape.budget, node.origin), node, conversion):
                    replacement = early
                    moved.add(conversion)
        if replacement[0].type == Op.QUANTIZE and reads[source] == 1 and source.type == F32:
            waiting[source] = replacement[0]
        result += reversed(replacement)
    return [node for node in reversed(result) if node not in moved]


def _before(tape: PatternTape, node: Node, conversion: Node) -> list[Node]:
    """A QUANTIZE and then a node's operation, if those do what it and a QUANTIZE after it do."""
    source, out = node.inputs[0], conversion.outputs[0]
    if source.is_constant:
        if node.type == Op.GATHER:
            _again(tape, node, on_grid_of(out, source), out)
    elif node.type in _SELECTING or node.type in ACTIVATIONS:
        _again(tape, node, tape.op("QUANTIZE", source, out=out.like()), out)
    elif node.type in (Op.MAXIMUM, Op.MINIMUM) and node.inputs[1].is_constant:
        bound, limits = on_grid_of(out, node.inputs[1]), np.iinfo(dtype_of(out.type).name)
        limit = limits.min if node.type == Op.MAXIMUM else limits.max
        if source.shape == out.shape and np.all(bound.array() == limit):
            tape.op("QUANTIZE", source, out=out)
        else:
            _again(tape, node, tape.op("QUANTIZE", source, out=out.like()), out, bound)
    return tape.nodes
