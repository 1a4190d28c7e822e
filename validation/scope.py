"""One graph under validation, and what the checks so far have learnt about it."""

from nntypes._plumbing.wording import quote
from nntypes.errors import Diagnostic, Rule, Spot, TensorLabel
from nntypes.hal.base import ModelBase, SubgraphBase
from nntypes.hal.versions import HalVersion
from nntypes.validation.features import Feature
from nntypes.validation.report import Findings, Need
from nntypes.validation.shapes.call import Shape
from nntypes.validation.signatures.matching import Match


class Scope:
    """One graph being validated, and the operands that were found faulty so far.

    Later checks skip those operands, so that one fault is not reported again through its effects.
    """

    def __init__(
        self, model: ModelBase, index: int | None, prefix: str, graph: SubgraphBase, found: Findings
    ) -> None:
        self.model = model
        self.index = index
        self.prefix = prefix
        self.graph = graph
        self.findings = found
        self._names = graph.operand_names

        self.faulty: set[int] = set()
        """Operands with any error."""
        self.misdescribed: set[int] = set()
        """Operands whose type, dimensions or quantization can't be trusted."""
        self.misshapen: set[int] = set()
        """Those of them whose fault is not just in a scale or a zero point."""
        self.misplaced: set[int] = set()
        """Operands whose lifetime can't be trusted."""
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
        self.operation_diagnostics: list[tuple[int, Diagnostic]] = []
        """The faults and warnings that are about one operation, each with that one's index."""

    def add(self, rule: Rule, path: str, message: str) -> None:
        """Note a finding at a path within this graph."""
        self.findings.add(rule, self.prefix + path, message)

    def add_at_operation(self, rule: Rule, step: int, field: str, message: str) -> None:
        """Note a finding about an operation, or about a field of it such as ".inputs[0]"."""
        self.note_at_operation(step, rule.at(f"{self.prefix}operations[{step}]{field}", message))

    def note_at_operation(self, step: int, diagnostic: Diagnostic) -> None:
        """As `add_at_operation`, for a finding that has its path already."""
        self.findings.entries.append(diagnostic)
        self.operation_diagnostics.append((step, diagnostic))

    def need(
        self,
        version: HalVersion,
        path: str,
        finding: str,
        cause: Feature,
        operation: int | None = None,
        operand: int | None = None,
    ) -> None:
        """Note that something at a path within this graph needs a version."""
        subgraph = 0 if self.index is None else self.index + 1
        tensor = None if operand is None else TensorLabel(operand)
        spot = Spot(subgraph, operation, "", tensor, (self.prefix + path,))
        self.findings.need(Need.of(version, spot, finding, cause))

    def named(self, index: int) -> str:
        """An operand's name in brackets, if it was imported with one, to follow a mention of it."""
        name = self._names[index] if 0 <= index < len(self._names) else None
        return f" ({quote(name)})" if name else ""

    def operand(self, index: int) -> str:
        """An operand as a sentence mentions it."""
        return f"operand {index}{self.named(index)}"
