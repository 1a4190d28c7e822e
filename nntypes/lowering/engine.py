"""One pass over each graph, which places each node in turn and never looks at it again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Node, Program, is_sized
from nntypes.ir.traversal import callees_first, live_nodes
from nntypes.lowering import search
from nntypes.lowering.control_flow import (
    INLINE_IF,
    Specializer,
    callees,
    fill_in_shapes,
    reference_to,
)
from nntypes.lowering.folding import FOLD_CONSTANTS, Derivations
from nntypes.lowering.hazards import hazards_in
from nntypes.lowering.ledger import Ledger
from nntypes.lowering.retyping import FILL_IN_SHAPES, Copier
from nntypes.lowering.rewrite_info import RewriteInfo, Unmet
from nntypes.lowering.rewriter import Rewriter
from nntypes.lowering.sweep import DROP_UNUSED, unread
from nntypes.lowering.targets.target import Target
from nntypes.lowering.targets.version import carries_unknown_sizes
from nntypes.validation.shapes.call import ShapeError

Origin = tuple[int, ...]

# Each caller repeats the reasons of all the subgraphs below it.
_MOST_INNER_REASONS = 20


class Obstacle(NamedTuple):
    """Why some of the source's operators still don't fit."""

    origin: Origin
    reasons: list[str]
    is_inner: bool = False
    """Whether the reasons are about a subgraph that those operators run."""

    def sentences(self) -> list[str]:
        """The reasons, as they are told of the operators."""
        return ["in a subgraph that it runs, " * self.is_inner + why for why in self.reasons]


@dataclass
class LoweredBlock:
    """A lowered graph, what was done to it, and what still does not fit."""

    graph: Block
    applied: list[tuple[RewriteInfo, Origin]] = field(default_factory=list)
    stuck: list[Obstacle] = field(default_factory=list)

    def condense(self) -> None:
        """Keep only what the callers of a subgraph report."""
        self.applied = [(info, ()) for info in dict.fromkeys(info for info, _ in self.applied)]
        reasons = dict.fromkeys(reason for each in self.stuck for reason in each.reasons)
        first = list(islice(reasons, _MOST_INNER_REASONS))
        self.stuck = [Obstacle((), first, is_inner=True)] if first else []


class Engine:
    """The lowering of one program, which it leaves untouched."""

    def __init__(
        self,
        program: Program,
        target: Target,
        lossy: bool,
        rehearsal: bool,
        own_rules: Sequence[Rewriter],
    ) -> None:
        self.own_rules = own_rules
        self.target = target
        self.lossy = lossy
        self.rehearsal = rehearsal
        self.budget = Budget.for_rewrites()
        self.copier = Copier(target)
        self._main = program.main
        self._fitting: set[Block] = set()
        node_count = 0
        for graph in callees_first(program.main, _callees_of):
            node_count += len(graph.nodes)
            if all(map(self.fits, graph.nodes)):
                self._fitting.add(graph)
        self.specializer = Specializer(self.copier, node_count)

    def fits(self, node: Node) -> bool:
        """Whether a node fits, with all the subgraphs that it runs."""
        return self.target.fits(node) and self._fitting.issuperset(callees(node))

    def run(self) -> LoweredBlock:
        """Lower the main graph, and each subgraph that is still run and does not fit."""
        if self._main in self._fitting:
            return self._steer_clear()
        outcomes: dict[Block, LoweredBlock] = {}

        def lower(graph: Block) -> Iterator[Block]:
            outcome = outcomes[graph] = _Pass(self, self.copier.graph(graph)).run()
            inner = _callees_of(outcome.graph) if self.target.has_type(OperandType.SUBGRAPH) else ()
            return (callee for callee in inner if callee not in self._fitting)

        for graph in callees_first(self._main, lower):
            if len(outcomes) > 1:
                _link(outcomes[graph], outcomes)
            if graph is not self._main:
                outcomes[graph].condense()
        return outcomes[self._main]

    def _steer_clear(self) -> LoweredBlock:
        """A main graph that fits. It is changed only if that leaves it with fewer hazards."""
        if not self.rehearsal and (before := hazards_in(self._main, self.target)):
            outcome = _Pass(self, self.copier.graph(self._main)).run()
            if not outcome.stuck and len(hazards_in(outcome.graph, self.target)) < len(before):
                return outcome
        return LoweredBlock(self.copier.graph(self._main))


def _lacks(target: Target, node: Node) -> list[str]:
    return [finding.cause.summary for finding in target.needs(node)]


def _callees_of(graph: Block) -> list[Block]:
    return [callee for node in graph.nodes for callee in callees(node)]


def _link(outcome: LoweredBlock, outcomes: dict[Block, LoweredBlock]) -> None:
    """Point each IF and WHILE at its lowered subgraphs, and report their outcomes as its own."""
    for node in outcome.graph.nodes:
        inputs = list(node.inputs)
        for position, value in enumerate(inputs):
            if value.subgraph and (inner := outcomes.get(value.subgraph)):
                inputs[position] = reference_to(inner.graph)
                outcome.applied += [(info, node.origin) for info, _ in inner.applied]
                outcome.stuck += [each._replace(origin=node.origin) for each in inner.stuck]
        node.inputs = inputs


class _Pass:
    """Lowers a working copy of one graph."""

    def __init__(self, engine: Engine, graph: Block) -> None:
        self._engine = engine
        self._graph = graph
        self._ledger = Ledger(engine.target, engine.budget, graph)
        self._ledger.rehearsing = engine.rehearsal
        self._derivations = Derivations(engine.budget)
        self._pending = graph.nodes[::-1]
        self._outcome = LoweredBlock(graph, self._ledger.applied)

    def run(self) -> LoweredBlock:
        graph, ledger, copier = self._graph, self._ledger, self._engine.copier
        wanted, originals = unread(graph), set(graph.nodes)
        with stage("Rewriting operations", len(self._pending)) as rewriting:
            while self._pending:
                rewriting.done = max(len(graph.nodes) - len(self._pending), 0)
                node, start = self._pending.pop(), len(ledger.nodes)
                node.inputs = list(map(ledger.resolve, node.inputs))
                if blocked := copier.blocked.get(node):
                    reasons: list[str] | None = [*_lacks(ledger.target, node), blocked]
                else:
                    reasons = self._lower(node)
                if reasons is None:
                    self._derivations.note(ledger.nodes[start:])
                    self._note(sorted(copier.changes.get(node, ()), key=lambda i: i.name), node)
                else:
                    ledger.nodes.append(node)
                    wanted += node.outputs
                    self._outcome.stuck.append(Obstacle(node.origin, list(dict.fromkeys(reasons))))

        graph.outputs = [ledger.floats.get(value, value) for value in graph.outputs]
        wanted = [ledger.floats.get(v, v) for v in map(ledger.resolve, wanted)]
        graph.nodes = live_nodes(ledger.nodes, map(ledger.resolve, graph.outputs + wanted))
        for node in self._derivations.folded:
            self._note([FOLD_CONSTANTS.info], node)
        dropped = originals.intersection(ledger.nodes) - {*graph.nodes, *self._derivations.folded}
        ledger.applied += [(DROP_UNUSED, node.origin) for node in dropped]
        return self._outcome

    def _note(self, rewrites: Iterable[RewriteInfo], node: Node) -> None:
        self._ledger.applied += [(info, node.origin) for info in rewrites]

    def _lower(self, node: Node) -> list[str] | None:
        """Place a node, or say why it can't be."""
        target = self._ledger.target
        if node.type in (OperationType.IF, OperationType.WHILE):
            return self._lower_control_flow(node)
        if fault := self._infer(node):
            # Android checks some things for one type only, so a fault may come from a new type.
            retyped = node in self._engine.copier.changes
            if retyped or not target.fits(node) or any(map(self._ledger.floats.get, node.inputs)):
                return [*_lacks(target, node), fault]
            self._ledger.nodes.append(node)
            return None
        if self._ledger.hazards(node):
            # A detour may need as a constant an argument that only follows from constants.
            self._fold_inputs(node, only_integers=True)
        stuck = self._place(node)
        if stuck and self._fold_inputs(node):
            if fault := self._infer(node):
                return [*_lacks(target, node), fault]
            stuck = self._place(node)
        if stuck is None:
            return None
        return _lacks(target, stuck.node) + (stuck.reasons or ["no rewrite removes that"])

    def _place(self, node: Node) -> search.Stuck | None:
        return search.place(node, self._ledger, self._engine.lossy, self._engine.own_rules)

    def _infer(self, node: Node) -> str | None:
        """Fill in a node's shapes, and say what would keep it from running."""
        try:
            learnt = fill_in_shapes(node)
            if not all(map(is_sized, node.outputs)) and self._fold_inputs(node, only_integers=True):
                learnt |= fill_in_shapes(node)
        except ShapeError as error:
            return f"it would fail to run, as {code_name(node.type)}'s {error}"
        if learnt:
            self._note([FILL_IN_SHAPES], node)
        return None

    def _fold_inputs(self, node: Node, only_integers: bool = False) -> bool:
        """Make constants of the inputs that follow from constants, and say whether any did."""
        before = node.inputs
        node.inputs = [
            value
            if only_integers and value.type != OperandType.TENSOR_INT32
            else self._derivations.constant(value)
            for value in before
        ]
        return node.inputs != before

    def _lower_control_flow(self, node: Node) -> list[str] | None:
        engine, reasons = self._engine, []
        is_if = node.type == OperationType.IF
        rewrite = INLINE_IF if is_if else FILL_IN_SHAPES
        try:
            if is_if and not engine.fits(node):
                node.inputs = [self._derivations.constant(node.inputs[0]), *node.inputs[1:]]
                self._pending += reversed(engine.specializer.taken_branch(node))
                self._note([rewrite], node)
                return None
            if carries_unknown_sizes(node) and engine.target.has(OperationType.WHILE):
                engine.specializer.fix_sizes(node)
                self._note([rewrite], node)
        except Unmet as unmet:
            reasons.append(f"{rewrite.name} needs {unmet}")
        if needs := _lacks(engine.target, node):
            return needs + (reasons or ["no rewrite removes that"])
        self._ledger.nodes.append(node)
        return None
