"""What keeps one node of the editable graph out of a version."""

from collections.abc import Container, Iterator, Sequence
from functools import cache

from nntypes.errors import Diagnostic
from nntypes.hal.catalog import OPERATION_SINCE, code_name, is_extension, operand_types
from nntypes.hal.enums import OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node, Value, is_empty, is_sized
from nntypes.rules import CANNOT_LOWER
from nntypes.validation import aidl
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.defaults import arguments_in_use
from nntypes.validation.features import Feature, FeatureKind
from nntypes.validation.operands import type_facts
from nntypes.validation.operations import type_findings
from nntypes.validation.pools import is_hardware_buffer
from nntypes.validation.queries import supports
from nntypes.validation.releases import ReleaseFault, faults_since
from nntypes.validation.report import is_invalid
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import Match, operand_findings
from nntypes.validation.signatures.terms import ARGUMENT_TYPE

_V1_2 = HalVersion.V1_2


class VersionTarget:
    """A HAL version as a `Target`."""

    def __init__(self, version: HalVersion) -> None:
        self.version = version
        self.label = version.label
        # Such a version wants every rank known, and lacks empty tensors and hardware buffers.
        self._is_early = version < _V1_2
        self._is_aidl = version.is_aidl
        self._level = version.feature_level
        self._types = frozenset(operand_types(version))

    def has(self, operation: OperationType, type: int | None = None) -> bool:
        """Whether the version has an operation: for tensors of one type, or else for any."""
        if type is None:
            return OPERATION_SINCE[operation] <= self.version
        return supports(operation, self.version, type)

    def has_argument(self, operation: int, name: str) -> bool:
        """Whether the version has an argument of an operation."""
        since = SIGNATURES[operation].args[name].since
        return max(since, OPERATION_SINCE[operation]) <= self.version

    def has_type(self, type: int) -> bool:
        """Whether the version has an operand type."""
        return type in self._types

    def hazards(self, node: Node, graph_outputs: Container[Value]) -> Sequence[ReleaseFault]:
        """The faults of the version's Android release, and of later ones, that a node meets."""
        return list(faults_since(node, self.version, graph_outputs))

    def fits(self, node: Node) -> bool:
        """Whether the version has a node as it is, leaving aside any subgraphs that it runs."""
        fit = node.fit if node.type in SIGNATURES else None
        if fit and fit.level > self._level:
            return False
        return next(self._needs(node, fit), None) is None

    def needs(self, node: Node) -> list[Diagnostic]:
        """A finding for each kind of thing in a node that the version lacks."""
        found: dict[object, str] = {}
        for cause, sentence in self._needs(node, node.fit if node.type in SIGNATURES else None):
            found.setdefault(cause, sentence)
        others = [sentence for cause, sentence in found.items() if not _is_argument(cause)]
        if len(others) < len(found) and (used := self._arguments_in_use(node)):
            return list(map(CANNOT_LOWER.because, used + others))
        return list(map(CANNOT_LOWER.because, found.values()))

    def _arguments_in_use(self, node: Node) -> list[str]:
        """A sentence for each argument that the version lacks and that is not at its default."""
        return [
            _dated(f"{code_name(node.type)} has the {arg.name} argument", arg.since)
            for arg in arguments_in_use(node, self.version)
            if arg.since > self.version
        ]

    def value_needs(self, value: Value) -> Iterator[str]:
        """What the version lacks in a value, as clauses that follow its name."""
        if self._is_aidl and _overflows_aidl(value):
            yield "has a size that AIDL's signed integers can't hold"
        elif value.type not in self._types and (facts := type_facts(value.type)):
            if facts.since > self.version:
                yield _dated(f"is {code_name(value.type)}", facts.since)
            elif self._is_aidl and any(aidl.operand_refusals(value.operand(), "")):
                yield f"is {code_name(value.type)}, which AIDL lacks"
        if self._is_early and not is_extension(value.type):
            if value.shape is None:
                yield _dated("has an unknown rank", _V1_2)
            elif 0 in value.shape:
                yield _dated("has no elements", _V1_2)
            if value.region and is_hardware_buffer(value.region.memory):
                yield _dated("lies in a hardware buffer that has no contents here", _V1_2)

    def _needs(self, node: Node, fit: Match | None) -> Iterator[tuple[object, str]]:
        for finding in self._findings(node, fit):
            if finding.needs and finding.needs > self.version:
                yield finding.cause, _dated(finding.detail, finding.needs)
            elif is_invalid(finding):
                yield (
                    ARGUMENT_TYPE,
                    f"{code_name(node.type)} does not take the types of {self.version}",
                )
        for side, values in (("input", node.inputs), ("output", node.outputs)):
            for position, value in enumerate(values):
                shape = value.shape
                plain = value.type in self._types and shape is not None and 0 not in shape
                if (
                    plain
                    and value.region is None
                    and not (self._is_aidl and _overflows_aidl(value))
                ):
                    continue
                for clause in self.value_needs(value):
                    yield (
                        clause,
                        f"{code_name(node.type)}'s {_role(node, fit, side, position)} {clause}",
                    )
        if fit is None:
            yield from ((sentence, sentence) for sentence in self._unsigned_needs(node))

    def _findings(self, node: Node, fit: Match | None) -> Sequence[Diagnostic]:
        if fit is None:
            return type_findings(node.type)
        # No constraint asks for more than 1.2.
        if self._is_early and fit.constraints:
            return [*fit.findings, *operand_findings(node.type, fit, node.inputs, node.outputs)]
        return fit.findings

    def _unsigned_needs(self, node: Node) -> Iterator[str]:
        if self._is_aidl and (node.type < 0 or node.type == OperationType.OEM_OPERATION):
            yield f"the operation is {code_name(node.type)}, which AIDL lacks"
        if self.version is not HalVersion.CANONICAL and carries_unknown_sizes(node):
            yield "WHILE carries a value of unknown size, which no driver takes"


@cache
def target_of(version: HalVersion) -> VersionTarget:
    """The one target for a version."""
    return VersionTarget(version)


def carries_unknown_sizes(node: Node) -> bool:
    """Whether a node is a WHILE that only Android's runtime can run."""
    if node.type != OperationType.WHILE:
        return False
    carried = [*node.inputs[len(LEADING_INPUTS[node.type]) :], *node.outputs]
    for value in node.inputs:
        if value.subgraph:
            carried += value.subgraph.inputs + value.subgraph.outputs
    return any((not is_sized(v) or is_empty(v)) and not is_extension(v.type) for v in carried)


def _overflows_aidl(value: Value) -> bool:
    sizes = [size for size in value.shape or () if size]
    pools = [value.region.memory] if value.region else []
    return any(aidl.dimension_refusals(sizes, "")) or any(aidl.pool_refusals(pools))


def _is_argument(cause: object) -> bool:
    return isinstance(cause, Feature) and cause.kind is FeatureKind.ARGUMENT


def _dated(clause: str, since: HalVersion) -> str:
    return f"{clause}, which needs {since.label}"


def _role(node: Node, fit: Match | None, side: str, position: int) -> str:
    count = len(getattr(node, side + "s"))
    # Naming an argument takes time in proportion to their number.
    if fit and len(node.inputs) + len(node.outputs) < 100:
        return str(getattr(fit, side + "s").arg_at(position, count).name)
    return f"{side} {position}"
