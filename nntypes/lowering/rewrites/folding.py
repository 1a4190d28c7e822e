"""Constant folding, and dropping what the lowered model does not use."""

from collections.abc import Iterable

from nntypes.ir.budget import SIZE_CAP, Budget, OverBudget
from nntypes.ir.core import Node, Value
from nntypes.lowering.engine import AnyRule, RewriteRule
from nntypes.lowering.site import Site
from nntypes.runtime.folding import NotFoldable, evaluate, is_deterministic, is_known_constant

DROP_UNUSED: AnyRule = RewriteRule(
    "drop-unused",
    does="Drops operands, subgraphs, pools and extension names that no operation uses, and "
    "operations whose only readers were rewritten away.",
)
LEAVE_HARDWARE_BUFFERS: AnyRule = RewriteRule(
    "leave-hardware-buffers",
    does="Copies the constants that lie in hardware buffers into ordinary shared memory.",
    needs="The contents of those pools.",
    cost="The lowered model holds the constants itself.",
)


@Site.rewrite(
    when=lambda site: all(map(is_known_constant, site.inputs)) and is_deterministic(site.type),
    needs=f"Inputs that are constant or follow from constants, and {SIZE_CAP}.",
    cost="The result is stored in the model: dequantized weights take four times the space.",
)
def FOLD_CONSTANTS(site: Site) -> None:
    """Runs an operation on constants now, such as a DEQUANTIZE of weights, and keeps its result.
    An operation that fits is folded only if another rewrite needs its result as a constant.
    """
    results = evaluate([site.node], site.outputs, site.state.budget)
    for output, result in zip(site.outputs, results, strict=True):
        site.forward(result, output)


class ConstantFolder:
    """Folds on demand the values that operations which fit compute from constants alone."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._writers: dict[Value, Node] = {}
        self._results: dict[Value, Value] = {}
        self.folded: list[Node] = []

    def note(self, nodes: Iterable[Node]) -> None:
        """Take in nodes that have joined the graph."""
        writers = self._writers
        for node in nodes:
            for value in node.inputs:
                if value not in writers and not is_known_constant(value):
                    break
            else:
                if is_deterministic(node.type):
                    writers.update(dict.fromkeys(node.outputs, node))

    def constant(self, value: Value) -> Value:
        """A value as a constant if it can be computed, and otherwise itself."""
        results, pending = self._results, [value] if value in self._writers else []
        while pending:
            if pending[-1] in results:
                pending.pop()
                continue
            node = self._writers[pending[-1]]
            if waiting := [v for v in node.inputs if v in self._writers and v not in results]:
                pending += waiting
            else:
                results.update(zip(node.outputs, self._evaluate(node), strict=True))
        return results.get(value, value)

    def _evaluate(self, node: Node) -> list[Value]:
        inputs = [self._results.get(value, value) for value in node.inputs]
        if not all(map(is_known_constant, inputs)):
            return list(node.outputs)
        try:
            results = evaluate([Node(node.type, inputs, node.outputs)], node.outputs, self._budget)
        except (NotFoldable, OverBudget):
            return list(node.outputs)
        self.folded.append(node)
        return results
