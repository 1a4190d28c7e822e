"""The findings of one validation, and the reports that callers get."""

from dataclasses import dataclass, field

from nntypes._plumbing.results import as_data
from nntypes.errors import Consequence, Diagnostic, Location, Rule, Spot, TensorLabel, listing
from nntypes.hal.base import OperandBase
from nntypes.hal.document import spot_at
from nntypes.hal.versions import HalVersion
from nntypes.validation.features import Feature

NEEDS_NEWER_VERSION = Rule(
    "needs-newer-version",
    "The document uses something that the version it claims does not have: an operation, a type, "
    "an argument, or a value that older drivers refuse. Convert it to the version named, or lower "
    "it (`convert` with `--lower`) to keep the older one.",
    consequence=Consequence.UNSUPPORTED,
)


class Need(Diagnostic):
    """A version requirement: the use of a feature that came with the version in `needs`.

    Its detail is a clause: "CONV_2D's filter is TENSOR_FLOAT16".
    """

    __slots__ = ()
    cause: Feature
    needs: HalVersion

    @classmethod
    def of(cls, version: HalVersion, place: Spot | Location, detail: str, cause: Feature) -> "Need":
        """A need at a spot, or at a field of a document."""
        rule = NEEDS_NEWER_VERSION
        spot = place if isinstance(place, Spot) else Spot(field=place)
        return cls(rule.id, rule.consequence, cause, spot, detail, version)

    def against(self, limit: str) -> Diagnostic:
        """This need as an error. `limit` is a clause, such as "the model claims 1.0"."""
        detail = f"{self.detail}, which needs {self.needs.label}; {limit}"
        return NEEDS_NEWER_VERSION.caused_by(self.cause, self.spot, detail, self.needs)


def is_invalid(finding: Diagnostic) -> bool:
    """True if a finding is an error in every version, and not a warning or a `Need`."""
    return finding.consequence is Consequence.INVALID


def within(field: Location, finding: Diagnostic, operand: int | None = None) -> Diagnostic:
    """A finding about a part of a document, placed under the field that holds the part."""
    tensor = None if operand is None else TensorLabel(operand)
    spot = spot_at(field + finding.spot.field, tensor)
    return type(finding)(
        finding.rule, finding.consequence, finding.cause, spot, finding.detail, finding.needs
    )


class Findings:
    """Collects one validation's findings, and the feature level that the document needs.

    A `Need` always counts toward that level, but is listed only if it exceeds `ceiling`.
    """

    def __init__(self, ceiling: HalVersion) -> None:
        self.ceiling = ceiling
        self.entries: list[Diagnostic] = []
        self.level = 1
        self.runtime_only = False

    def add(self, finding: Diagnostic) -> None:
        """Record an error, a warning or a `Need`."""
        if isinstance(finding, Need):
            if finding.needs is HalVersion.CANONICAL:
                self.runtime_only = True
            else:
                self.level = max(self.level, finding.needs.feature_level)
            if finding.needs <= self.ceiling:
                return
        self.entries.append(finding)

    @property
    def level_if_ok(self) -> int | None:
        """The feature level for a `Report`, which is None if there is any error."""
        return None if self.faults or self.needs else self.level

    @property
    def version(self) -> HalVersion:
        """The oldest version whose level suffices."""
        return HalVersion.CANONICAL if self.runtime_only else HalVersion.at_level(self.level)

    @property
    def needs(self) -> list[Need]:
        """The version requirements that exceed the ceiling."""
        return [entry for entry in self.entries if isinstance(entry, Need)]

    @property
    def faults(self) -> list[Diagnostic]:
        """The errors that hold in every version."""
        return [e for e in self.entries if is_invalid(e)]

    def diagnostics(self, limit: str) -> list[Diagnostic]:
        """Everything found, with each need as an error that ends in the clause `limit`."""
        return [e.against(limit) if isinstance(e, Need) else e for e in self.entries]


@dataclass(frozen=True)
class CheckResult:
    """The diagnostics of a check. It is true if none of them is an error."""

    diagnostics: list[Diagnostic]

    @property
    def errors(self) -> list[Diagnostic]:
        """The diagnostics that make the document invalid."""
        return [found for found in self.diagnostics if found.severity == "error"]

    @property
    def warnings(self) -> list[Diagnostic]:
        """The diagnostics that Android lets pass."""
        return [found for found in self.diagnostics if found.severity == "warning"]

    @property
    def ok(self) -> bool:
        """Whether there is no error. Warnings don't count."""
        return all(found.severity != "error" for found in self.diagnostics)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(listing(self.diagnostics)) or "ok"


@as_data()
@dataclass(frozen=True)
class Report(CheckResult):
    """The result of a validation: every independent fault, and what the document needs."""

    feature_level: int | None = None
    """The lowest level, 1 to 8, that has all that the document uses. None unless `ok`."""
    runtime_only: bool = False
    """Whether it uses something that Android's runtime can run but no driver can be handed."""
    operation_levels: list[int] = field(default_factory=list)
    """The level of each operation of a model's main graph, with its operands."""


@as_data()
@dataclass(frozen=True)
class MemoryDescReport(Report):
    """A report on a memory descriptor, with what a valid one describes."""

    dimensions: list[int] | None = None
    """The descriptor's dimensions combined with those of every role. None unless `ok`."""
    operand: OperandBase | None = None
    """The first role's operand, with the combined dimensions. None unless `ok`."""
