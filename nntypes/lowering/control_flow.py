"""IF and WHILE, whose branches are inlined and whose sizes are fixed; and shape inference."""

from collections.abc import Iterable
from contextlib import suppress

from nntypes.hal.enums import OperandType
from nntypes.ir.core import Block, Node, Value, has_static_shape
from nntypes.lowering.engine import AnyRule, RewriteRule, Unmet
from nntypes.lowering.retyping import Copier
from nntypes.validation.shapes.call import Call, ShapeError
from nntypes.validation.shapes.rules import infer
from nntypes.validation.shapes.sizes import agree, merge
from nntypes.validation.signatures import SIGNATURES

_SPARE_COPIES = 100_000

INLINE_IF: AnyRule = RewriteRule(
    "inline-constant-if",
    does="Replaces an IF by the branch that it always takes.",
    needs=f"A constant condition. Copies of subgraphs add at most {_SPARE_COPIES:,} operations.",
    cost="A subgraph that several IFs share is copied for each.",
)


def callees(node: Node) -> list[Block]:
    """The subgraphs that a node names."""
    return [value.subgraph for value in node.inputs if value.subgraph]


def reference_to(graph: Block) -> Value:
    """An operand that names a subgraph."""
    value = Value(OperandType.SUBGRAPH, ())
    value.subgraph = graph
    return value


class Specializer:
    """Copies subgraphs for their callers, within a limit, as nested copies can multiply."""

    def __init__(self, copier: Copier, node_count: int) -> None:
        self._copier = copier
        self._left = node_count + _SPARE_COPIES

    def taken_branch(self, node: Node) -> list[Node]:
        """The nodes that stand for an IF."""
        condition = node.inputs[0].elements()
        if condition is None:
            raise Unmet("a constant condition")
        branch = callees(node)[0 if condition[0] else 1]
        inner, outer = branch.inputs + branch.outputs, [*node.inputs[3:], *node.outputs]
        if not all(agree(a.shape, b.shape) for a, b in zip(inner, outer, strict=True)):
            raise Unmet("values that have the sizes which the branch declares")
        for declared, output in zip(branch.outputs, node.outputs, strict=True):
            output.shape = merge(output.shape, declared.shape)
        nodes = self._copy(branch, dict(zip(inner, outer, strict=True))).nodes
        for made in nodes:
            made.origin = node.origin
        return nodes

    def fix_sizes(self, node: Node) -> None:
        """Give a WHILE subgraphs of its own, with the sizes of the values that it starts from."""
        passed = node.inputs[2:]
        if not all(map(has_static_shape, passed)):
            raise Unmet("known sizes in the values that the loop starts from")
        test, body = (self._sized(graph, passed) for graph in callees(node))
        if any(a.shape != b.shape for a, b in zip(passed, body.outputs, strict=False)):
            raise Unmet("a body that is known to keep the sizes of the loop's values")
        if not all(agree(a.shape, b.shape) for a, b in zip(passed, node.outputs, strict=False)):
            raise Unmet("outputs that have the sizes of the loop's values")
        for before, output in zip(passed, node.outputs, strict=False):
            output.shape = before.shape
        node.inputs = [reference_to(test), reference_to(body), *passed]

    def _sized(self, graph: Block, passed: Iterable[Value]) -> Block:
        copy = self._copy(graph, {})
        for inner, outer in zip(copy.inputs, passed, strict=True):
            if not agree(inner.shape, outer.shape):
                raise Unmet("values that have the sizes which the subgraphs declare")
            inner.shape = outer.shape
        for node in copy.nodes:
            with suppress(ShapeError):
                fill_in_shapes(node)
        return copy

    def _copy(self, graph: Block, given: dict[Value, Value]) -> Block:
        if len(graph.nodes) > self._left:
            raise Unmet(f"copies of subgraphs that add at most {_SPARE_COPIES:,} operations")
        self._left -= len(graph.nodes)
        return self._copier.graph(graph, given)


def fill_in_shapes(node: Node) -> bool:
    """Write what can be inferred into a node's outputs, and say whether any of it is new."""
    if node.type not in SIGNATURES:
        return False
    before = [output.shape for output in node.outputs]
    after = infer(Call(node.type, node.inputs, node.outputs, node.fit))
    for output, shape in zip(node.outputs, after, strict=True):
        output.shape = shape
    return before != after
