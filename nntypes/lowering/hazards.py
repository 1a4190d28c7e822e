"""Finding the operations of a graph that fit a target, but meet a known fault there."""

from contextlib import suppress

from nntypes.ir.core import Block, Node, Value, is_sized
from nntypes.lowering.control_flow import fill_in_shapes
from nntypes.lowering.targets.target import Target
from nntypes.validation.releases import ReleaseFault, rank_dependent
from nntypes.validation.shapes.call import ShapeError


def hazards_in(graph: Block, target: Target) -> dict[Node, list[ReleaseFault]]:
    """The faults that each node meets, given all that can be inferred. The graph is not touched."""
    exposed = rank_dependent(graph.nodes, graph.outputs)
    inferred: dict[Value, Value] = {}
    found = {}
    for node in graph.nodes:
        for value in node.outputs:
            if not is_sized(value):
                inferred[value] = value.like(value.shape)
                if value in exposed:
                    exposed.add(inferred[value])
        twin = node
        if inferred:
            inputs, outputs = (
                [inferred.get(value, value) for value in side]
                for side in (node.inputs, node.outputs)
            )
            twin = Node(node.type, inputs, outputs, node.origin)
        if faults := target.hazards(twin, exposed):
            found[node] = list(faults)
        if not all(map(is_sized, twin.outputs)):
            with suppress(ShapeError):
                fill_in_shapes(twin)
    return found
