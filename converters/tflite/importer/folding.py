"""Computing at import what depends only on constants, such as a shape or transposed weights."""

from collections.abc import Sequence

from nntypes.converters.tflite.importer.refusal import Allowance
from nntypes.converters.tflite.importer.tensors import holding
from nntypes.errors import ExecutionError
from nntypes.hal.catalog import code_name
from nntypes.ir.arrays import dtype_of
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.validation.shapes.sizes import product

# The time that these take is not in proportion to the size of their operands.
_COSTLY = (
    "CONV",
    "POOL",
    "CONNECTED",
    "MATMUL",
    "LSTM",
    "RNN",
    "SVDF",
    "LSH",
    "LOCAL",
    "IF",
    "WHILE",
)


def fold(
    nodes: Sequence[Node], results: Sequence[Value], allowance: Allowance
) -> list[Value] | None:
    """The results of some nodes as constants, or None if they must be left to run."""
    written = {value for node in nodes for value in node.outputs}
    read = {value for node in nodes for value in node.inputs if value.present is not False}
    if not all(value.is_constant for value in read - written) or not written.issuperset(results):
        return None
    if any(word in code_name(node.type) for node in nodes for word in _COSTLY):
        return None
    size = 0
    for value in read | written:
        elements = None if value.shape is None else product(value.shape)
        if elements is None:
            return None
        size += elements * dtype_of(value.type).itemsize
    if not allowance.covers(size):
        return None
    allowance.spend(size)

    from nntypes.runtime.prepared import run

    try:
        arrays = run(assemble(Program(Block([], list(nodes), list(results)))), [])
    except ExecutionError:
        return None
    return list(map(holding, results, arrays))
