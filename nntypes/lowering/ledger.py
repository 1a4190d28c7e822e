"""The state of one graph's lowering, which a failed trial can roll back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Node, Value
from nntypes.lowering.rewrite_info import RewriteInfo
from nntypes.lowering.targets.target import Target
from nntypes.validation.releases import ReleaseFault, rank_dependent

Permutation = tuple[int, ...]


class Transposition(NamedTuple):
    """How a value comes from another."""

    source: Value
    permutation: Permutation
    added: bool
    """Whether a rewrite made the TRANSPOSE."""


class Ledger:
    """The nodes accepted so far, and what is known of their values. Entries are only added."""

    def __init__(self, target: Target, budget: Budget, graph: Block) -> None:
        self.target = target
        self.budget = budget
        self.outputs = set(graph.outputs)
        self.rank_dependent = rank_dependent(graph.nodes, graph.outputs)
        """The outputs, and the values whose readers can't take them at rank 0."""
        self.rehearsing = False
        """Whether only the verdict is wanted, so that weights and hazards don't matter."""

        self.nodes: list[Node] = []
        self.applied: list[tuple[RewriteInfo, tuple[int, ...]]] = []
        self.aliases: dict[Value, Value] = {}
        """Values that nothing writes any more, and what to read in their place."""
        self.floats: dict[Value, Value] = {}
        """Quantized values that nothing writes any more, and the floats that stand for them."""
        self.transposed: dict[Value, Transposition] = {}
        self.views: dict[tuple[Value, Permutation], Value] = {}
        """`transposed`, the other way round."""
        self._tables: list[dict[Any, Any]] = [
            self.aliases,
            self.floats,
            self.transposed,
            self.views,
        ]

    def hazards(self, node: Node) -> Sequence[ReleaseFault]:
        """The faults to steer a node clear of. None is ever a reason for it not to fit."""
        return () if self.rehearsing else self.target.hazards(node, self.rank_dependent)

    def resolve(self, value: Value) -> Value:
        """What to read for a value."""
        while value in self.aliases:
            value = self.aliases[value]
        return value

    def mark(self) -> tuple[int, ...]:
        """A point to roll back to."""
        return self.budget.left, len(self.nodes), len(self.applied), *map(len, self._tables)

    def roll_back(self, mark: tuple[int, ...]) -> None:
        """Forget all that came after a mark."""
        self.budget.left, nodes, applied, *lengths = mark
        del self.nodes[nodes:], self.applied[applied:]
        for table, length in zip(self._tables, lengths, strict=True):
            while len(table) > length:
                table.popitem()
