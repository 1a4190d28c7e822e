"""Computing, ahead of time, what depends only on constants."""

from collections.abc import Iterable

from nntypes.converters.lowering.ledger import SIZE_CAP, Budget
from nntypes.converters.lowering.rewrite_info import Unmet
from nntypes.converters.lowering.rewriter import rewrite
from nntypes.converters.lowering.site import Site
from nntypes.errors import ExecutionError
from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import dtype_of
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Node, Program, Value, is_sized
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures import SIGNATURES

_MEMORY_LIMIT = 1 << 29


def _is_fixed(value: Value) -> bool:
    return value.data is not None or value.present is False


def _is_repeatable(code: int) -> bool:
    return code in SIGNATURES and code != OperationType.RANDOM_MULTINOMIAL


@rewrite(
    "fold-constants",
    when=lambda site: all(map(_is_fixed, site.inputs)) and _is_repeatable(site.type),
    needs=f"Inputs that are constant or follow from constants, and {SIZE_CAP}.",
    cost="The result is stored in the model: dequantized weights take four times the space.",
)
def FOLD_CONSTANTS(site: Site) -> None:
    """Runs an operation on constants now, such as a DEQUANTIZE of weights, and keeps its result.
    An operation that fits is folded only if another rewrite needs its result as a constant.
    """
    for output, result in zip(site.outputs, evaluate(site.node, site.ledger.budget), strict=True):
        site.forward(result, output)


def evaluate(node: Node, budget: Budget) -> list[Value]:
    """The results of a node whose inputs are all fixed, as constants."""
    from nntypes.runtime.prepared import run

    replaced = sum(len(value.data) for value in set(node.inputs) if value.data is not None)
    for output in filter(is_sized, node.outputs):
        size = (product(output.shape or ()) or 0) * dtype_of(output.type).itemsize
        budget.spend(size, replaced)
    model = assemble(Program(Block([], [node], list(node.outputs))))
    try:
        arrays = run(model, [], memory_limit=_MEMORY_LIMIT)
    except ExecutionError as error:
        raise Unmet(f"an operation that runs ({error.message})") from None
    results = []
    for output, array in zip(node.outputs, arrays, strict=True):
        if not array.size:
            raise Unmet("a result that has elements")
        if not is_sized(output):
            budget.spend(array.nbytes, replaced)
        result = output.like(array.shape)
        result.data, result.name = array.tobytes(), output.name
        results.append(result)
    return results


class Derivations:
    """Values that follow from constants through operations that fit, to be computed on demand."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._writers: dict[Value, Node] = {}
        self._results: dict[Value, Value] = {}
        self.folded: list[Node] = []

    def __contains__(self, value: Value) -> bool:
        return value in self._writers

    def note(self, nodes: Iterable[Node]) -> None:
        """Take in nodes that have joined the graph."""
        writers = self._writers
        for node in nodes:
            for value in node.inputs:
                if value not in writers and not _is_fixed(value):
                    break
            else:
                if _is_repeatable(node.type):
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
        if not all(map(_is_fixed, inputs)):
            return list(node.outputs)
        try:
            results = evaluate(Node(node.type, inputs, node.outputs), self._budget)
        except Unmet:
            return list(node.outputs)
        self.folded.append(node)
        return results
