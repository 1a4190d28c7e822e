"""Leaving behind what the lowered model has no use for."""

from nntypes.ir.core import Block, Value
from nntypes.lowering.rewrite_info import RewriteInfo

DROP_UNUSED = RewriteInfo(
    "drop-unused",
    does="Drops operands, subgraphs, pools and extension names that no operation uses, and "
    "operations whose only readers were rewritten away.",
    needs="Nothing.",
    cost="Nothing.",
)
LEAVE_HARDWARE_BUFFERS = RewriteInfo(
    "leave-hardware-buffers",
    does="Copies the constants that lie in hardware buffers into ordinary shared memory.",
    needs="The contents of those pools.",
    cost="The lowered model holds the constants itself.",
)


def unread(graph: Block) -> list[Value]:
    """The values that are written but that no node reads."""
    read = {value for node in graph.nodes for value in node.inputs}
    return [value for node in graph.nodes for value in node.outputs if value not in read]
