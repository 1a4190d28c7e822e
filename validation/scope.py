"""One graph under validation, and what the checks so far have learnt about it."""

from nntypes._plumbing.wording import quote
from nntypes.errors import Diagnostic, Location
from nntypes.hal.base import ModelBase, SubgraphBase
from nntypes.validation.report import Findings, Need, within
from nntypes.validation.shapes.call import Shape
from nntypes.validation.signatures.matching import Match


class Scope:
    """One graph being validated, and the operands that were found faulty so far.

    Later checks skip those operands, so that one fault is not reported again through its effects.
    """

    def __init__(
        self,
        model: ModelBase,
        index: int | None,
        location: Location,
        graph: SubgraphBase,
        found: Findings,
    ) -> None:
        self.model = model
        self.index = index
        """The graph's index in `referenced`, or None for the main graph."""
        self.location = location
        self.graph = graph
        self.findings = found

        self.faulty: set[int] = set()
        """Operands with any error."""
        self.bad_description: set[int] = set()
        """Operands whose type, dimensions or quantization is invalid."""
        self.bad_shape: set[int] = set()
        """Those of them that have an error in more than their scale or zero point."""
        self.bad_lifetime: set[int] = set()
        """Operands whose lifetime is invalid, or disagrees with the graph's inputs and outputs."""
        self.references: dict[int, int] = {}
        """For each operand that names an existing subgraph, that subgraph's index."""
        self.miscounted_inputs = 0
        self.miscounted_outputs = 0
        """How many operations may have too few inputs, and too few outputs."""
        # A model's structs are scattered in memory, so what later checks read is gathered once.
        self.types: list[int | None] = []
        """Each operand's type, or None where that is unknown."""
        self.lifetimes: list[int] = []
        self.consumer_claims: list[int | None] = []
        self.operand_levels: list[int] = []
        self.operation_levels: list[int] = []
        self.shapes: list[Shape] = []
        """Each operand's inferred shape, once shapes have been checked."""
        self.matches: list[Match | None] = []
        """For each sound operation that has a signature, how it fits that signature."""

    def add(self, finding: Diagnostic, field: Location = (), operand: int | None = None) -> None:
        """Record a finding whose place starts from this graph, or from one of its fields."""
        self.findings.add(within(self.location + field, finding, operand))

    @property
    def operation_diagnostics(self) -> list[tuple[int, Diagnostic]]:
        """The errors and warnings about this graph's operations, each with that one's index."""
        subgraph = 0 if self.index is None else self.index + 1
        return [
            (found.spot.operator, found)
            for found in self.findings.entries
            if found.spot.subgraph == subgraph
            and found.spot.operator is not None
            and not isinstance(found, Need)
        ]

    def named(self, index: int) -> str:
        """An operand's name in brackets, if it has one, to follow a mention of it."""
        name = self.graph.operand_name(index)
        return f" ({quote(name)})" if name else ""

    def operand(self, index: int) -> str:
        """An operand as a sentence mentions it."""
        return f"operand {index}{self.named(index)}"
