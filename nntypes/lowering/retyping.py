"""Copying graphs, with each type that the target lacks replaced by one that it has."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from nntypes.errors import Diagnostic
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Node, Value
from nntypes.ir.deferred import converted
from nntypes.lowering.engine import RewriteRule
from nntypes.lowering.targets.target import Target
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.shorthand import F16, F32, Q8, Q8_SIGNED, Q8_SYMM

# These round stored values away from zero, and so round a tie differently once 128 is added.
_ROUND_BY_SIGN = frozenset(
    OperationType[name]
    for name in (
        *("AVERAGE_POOL_2D", "MEAN", "RESIZE_BILINEAR", "ROI_ALIGN", "L2_NORMALIZATION"),
        *("QUANTIZE", "HEATMAP_MAX_KEYPOINT"),
    )
)
_RESCALE_BY_SIGN = frozenset(
    OperationType[name] for name in ("MAXIMUM", "MINIMUM", "SELECT", "CONCATENATION")
)
# These only move, pick or negate floats, or give whole numbers.
_NEVER_ROUND = frozenset(
    OperationType[name]
    for name in (
        *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "CONCATENATION", "PACK", "SPLIT"),
        *("SLICE", "STRIDED_SLICE", "REVERSE", "TILE", "GATHER", "EMBEDDING_LOOKUP", "FILL"),
        *("PAD", "PAD_V2", "MIRROR_PAD", "CHANNEL_SHUFFLE", "RESIZE_NEAREST_NEIGHBOR"),
        *("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
        *("MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "MAX_POOL_2D", "SELECT", "TOPK_V2"),
        *("RELU", "RELU1", "RELU6", "ABS", "NEG", "FLOOR", "IF", "WHILE"),
    )
)


def _rounds_by_sign(node: Node) -> bool:
    if node.type not in _RESCALE_BY_SIGN:
        return node.type in _ROUND_BY_SIGN
    return len({value.scale for value in (*node.inputs, *node.outputs) if value.scale}) > 1


SIGNED_TO_UNSIGNED: RewriteRule[Node] = RewriteRule(
    "signed-to-unsigned",
    does="Adds 128 to the elements and the zero point of each signed 8-bit tensor, which leaves "
    "the real numbers that they stand for as they were.",
    needs="The contents of signed constants, a constant value in PAD_V2, and no extension or OEM "
    "operation on a signed tensor.",
    cost="Signed inputs and outputs become unsigned. A tie may round the other way, by one step.",
    rounds=_rounds_by_sign,
)
FLOAT16_TO_FLOAT32: RewriteRule[Node] = RewriteRule(
    "float16-to-float32",
    does="Converts each float16 tensor and scalar to float32.",
    needs="The contents of float16 constants, and no operation that reads a float16's bits: "
    "LSH_PROJECTION on its input, an extension or an OEM operation.",
    cost="Those values take twice the memory, and float16 inputs and outputs become float32. "
    "Results are no longer rounded to float16, nor do they overflow at 65,504.",
    rounds=lambda node: node.type not in _NEVER_ROUND,
)
FILL_IN_SHAPES: RewriteRule[Node] = RewriteRule(
    "fill-in-shapes",
    does="Writes the ranks and sizes that shape inference finds into operands that left them "
    "unknown, those that a WHILE carries included.",
    needs="Known sizes in the model's inputs, and constants wherever an argument decides a size. "
    "A WHILE's values must keep their sizes from one iteration to the next.",
)

SIGN_OFFSET = 128


def flip_sign(array: Array) -> Array:
    """int8 as uint8 with 128 added, or uint8 as int8 with 128 taken away."""
    flipped: Array = array.view(np.uint8) ^ np.uint8(SIGN_OFFSET)
    return flipped.view(np.int8) if array.dtype == np.uint8 else flipped


def _to_float32(array: Array) -> Array:
    return array.astype(np.float32)


class _Retyping(NamedTuple):
    rewrite: RewriteRule[Node]
    type: OperandType
    offset: int
    convert: Callable[[Array], Array]


_RETYPINGS: dict[int, _Retyping] = {
    Q8_SIGNED: _Retyping(SIGNED_TO_UNSIGNED, Q8, SIGN_OFFSET, flip_sign),
    Q8_SYMM: _Retyping(SIGNED_TO_UNSIGNED, Q8, SIGN_OFFSET, flip_sign),
    F16: _Retyping(FLOAT16_TO_FLOAT32, F32, 0, _to_float32),
    OperandType.FLOAT16: _Retyping(FLOAT16_TO_FLOAT32, OperandType.FLOAT32, 0, _to_float32),
}


class Copier:
    """Makes the working copies of a program's graphs. Constants and subgraphs are shared."""

    def __init__(self, target: Target, sensitive: Iterable[Value]) -> None:
        self.sensitive = set(sensitive)
        """The values that are sensitive to rounding, and their copies."""
        self._wants_ranks = any(target.value_needs(Value(F32, None)))
        self._retypings = {
            code: retyping
            for code, retyping in _RETYPINGS.items()
            if not target.has_type(code) and target.has_type(retyping.type)
        }
        self._constants: dict[Value, Value] = {}
        self.changes: dict[Node, set[RewriteRule[Node]]] = {}
        """What was done to the operands of each copied node."""
        self.blocked: dict[Node, Diagnostic] = {}
        """The copied nodes that no longer compute what they did, and why."""

    def graph(self, graph: Block, given: dict[Value, Value] | None = None) -> Block:
        """A copy of a graph, in which the values in `given` have those replacements."""
        copies = given or {}
        for value in graph.values():
            if value not in copies:
                copies[value] = self._value(value)
        copy_of = copies.__getitem__
        self.sensitive.update(map(copy_of, self.sensitive.intersection(copies)))
        nodes = []
        for node in graph.nodes:
            inputs, outputs = list(map(copy_of, node.inputs)), list(map(copy_of, node.outputs))
            nodes.append(Node(node.type, inputs, outputs, node.origin))
            if self._retypings:
                self._record_changes(node, nodes[-1])
        return Block(list(map(copy_of, graph.inputs)), nodes, list(map(copy_of, graph.outputs)))

    def rewrite_of(self, value: Value) -> RewriteRule[Node] | None:
        """The rewrite that changes a value's type, if any does."""
        retyping = self._retypings.get(value.type)
        return retyping.rewrite if retyping else None

    def _value(self, value: Value) -> Value:
        retyping = self._retypings.get(value.type)
        if value.subgraph or value.region or (value._contents is not None and not retyping):
            return value
        if value in self._constants:
            return self._constants[value]
        copy = value.like(value.shape)
        copy.name, copy.present = value.name, value.present
        copy.channel_quant, copy.extension_data = value.channel_quant, value.extension_data
        if self._wants_ranks and value.present is False and value.shape is None:
            copy.shape = (None,)
        if retyping:
            copy.type = retyping.type
            copy.zero_point += retyping.offset
            if value._contents is not None:
                copy = converted(value, copy, lambda elements, _: retyping.convert(elements))
                self._constants[value] = copy
        return copy

    def _record_changes(self, node: Node, copy: Node) -> None:
        for value in (*node.inputs, *node.outputs):
            if value.present is False and value.shape is None and self._wants_ranks:
                self.changes.setdefault(copy, set()).add(FILL_IN_SHAPES)
            if rewrite := self.rewrite_of(value):
                self.changes.setdefault(copy, set()).add(rewrite)
                if lack := _unmet_need(node, value):
                    self.blocked[copy] = rewrite.lacks(lack)
        pads_signed = node.type == OperationType.PAD_V2 and node.inputs[0].type == Q8_SIGNED
        is_shifted = pads_signed and Q8_SIGNED in self._retypings
        if is_shifted and (stored := node.integer("value")) is not None:
            # Android casts the value to the tensor's type, so it wraps.
            shifted = (stored + SIGN_OFFSET) % 256
            copy.inputs = [*copy.inputs[:2], constant(shifted, OperandType.INT32)]


def _unmet_need(node: Node, value: Value) -> str | None:
    if value.region:
        return "the contents of a constant whose pool has none"
    if node.type not in SIGNATURES and node.type not in LEADING_INPUTS:
        return f"to know what {code_name(node.type)} does with {code_name(value.type)}"
    if node.type == OperationType.LSH_PROJECTION and value is node["input"]:
        return "an operation that does not hash its input's bits"
    if node.type == OperationType.PAD_V2 and value.type == Q8_SIGNED:
        return "a constant value" if node.integer("value") is None else None
    return None
