"""Constant folding: running nodes that read only constants, such as a transpose of weights."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nntypes._plumbing.bulk import SMALL_BYTES
from nntypes.errors import BuildError, ExecutionError
from nntypes.hal.enums import OperationType as Op
from nntypes.ir.arrays import dtype_of
from nntypes.ir.assembly import assemble
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Node, Program, Value, has_static_shape
from nntypes.ir.deferred import Deferred, rearranged
from nntypes.ir.patterns.failures import fixed, ranked
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures import SIGNATURES

_MEMORY_LIMIT = 1 << 29
_ROOM_TO_WORK = 16
_RESHAPING = (Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS)

_COSTLY_NAMES = """
    CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D FULLY_CONNECTED BATCH_MATMUL
    AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D ROI_POOLING ROI_ALIGN LOCAL_RESPONSE_NORMALIZATION
    LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM QUANTIZED_LSTM SVDF
    QUANTIZED_16BIT_LSTM RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN
    LSH_PROJECTION BOX_WITH_NMS_LIMIT GENERATE_PROPOSALS DETECTION_POSTPROCESSING
"""
COSTLY = frozenset(Op[name] for name in _COSTLY_NAMES.split())
"""The operations whose time is not in proportion to the size of their operands."""


class NotFoldable(BuildError):
    """Nodes can't be replaced by constants. `needs` says what that would have taken."""

    def __init__(self, needs: str) -> None:
        super().__init__(f"folding needs {needs}")
        self.needs = needs


def is_known_constant(value: Value) -> bool:
    """Whether a value is known before any run: a constant whose bytes are at hand, or omitted."""
    return (value.is_constant and value.region is None) or value.present is False


def is_deterministic(code: int) -> bool:
    """Whether the executor gives an operation the same results every time, with no subgraph."""
    return code in SIGNATURES and code != Op.RANDOM_MULTINOMIAL


def _bytes_in(value: Value) -> int | None:
    elements = None if value.shape is None else product(value.shape)
    return None if elements is None else elements * dtype_of(value.type).itemsize


def _read_by(nodes: Sequence[Node]) -> set[Value]:
    """The values that reach some nodes from outside them."""
    read = {value for node in nodes for value in node.inputs if value.present is not False}
    return read.difference(value for node in nodes for value in node.outputs)


def _as_view(nodes: Sequence[Node], results: Sequence[Value]) -> Value | None:
    """The result of one node that only rearranges large weights, with those left unread."""
    if len(nodes) != 1 or not nodes[0].inputs or list(results) != list(nodes[0].outputs[:1]):
        return None
    node, (result,) = nodes[0], results
    source, like = node.inputs[0], result.like(result.shape)
    if len(source._contents or b"") <= SMALL_BYTES or not has_static_shape(result):
        return None
    like.name = result.name
    if node.type in _RESHAPING and _bytes_in(source) == _bytes_in(result):
        return Deferred(like, source._contents)
    if node.type == Op.TRANSPOSE:
        order = node.inputs[1].array()
        with suppress(ValueError):
            if np.broadcast_to(0, fixed(ranked(source))).transpose(order).shape == result.shape:
                return rearranged(source, like, lambda array: array.transpose(order))
    return None


def evaluate(nodes: Sequence[Node], results: Sequence[Value], budget: Budget) -> list[Value]:
    """As constants, the `results` of nodes that read only constants and one another's outputs.

    Raises `NotFoldable` or `OverBudget`.
    """
    from nntypes.runtime.prepared import run

    if (view := _as_view(nodes, results)) is not None:
        return [view]
    replaced = sum(_bytes_in(value) or 0 for value in _read_by(nodes))
    for node in nodes:
        for output in node.outputs:
            budget.spend(_bytes_in(output) or 0, replaced)
    model = assemble(Program(Block([], list(nodes), list(results))))
    try:
        arrays = run(model, [], memory_limit=_MEMORY_LIMIT + _ROOM_TO_WORK * replaced)
    except ExecutionError as error:
        raise NotFoldable(f"an operation that runs ({error.message})") from None
    constants = []
    for result, array in zip(results, arrays, strict=True):
        if not array.size:
            raise NotFoldable("a result that has elements")
        if _bytes_in(result) is None:
            budget.spend(array.nbytes, replaced)
        constant = result.like(array.shape)
        constant.data, constant.name = array.tobytes(), result.name
        constants.append(constant)
    return constants


def fold(nodes: Sequence[Node], results: Sequence[Value], budget: Budget) -> list[Value] | None:
    """As `evaluate`, for any nodes: None unless they read only constants and are quick to run.

    What they read and write is charged in full, so that the budget bounds an import's time too.
    """
    if not nodes or not all(map(is_known_constant, nodes[0].inputs)):
        return None
    read, written = _read_by(nodes), {value for node in nodes for value in node.outputs}
    if not all(map(is_known_constant, read)) or not written.issuperset(results):
        return None
    if any(node.type in COSTLY or not is_deterministic(node.type) for node in nodes):
        return None
    lengths = [_bytes_in(value) for value in read | written]
    if None in lengths:
        return None
    size = sum(filter(None, lengths))
    try:
        budget.spend(size)
        return evaluate(nodes, results, Budget(size))
    except BuildError:
        return None
