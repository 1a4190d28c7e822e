"""Rules, what they find, and the reports that callers get."""

from dataclasses import dataclass, field

from nntypes.errors import Consequence, Diagnostic, Location, Rule, Spot, listing
from nntypes.hal.base import OperandBase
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
    """A finding whose cause is a feature that only the version in `needs`, and later ones, have.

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
        """This need as an error, given a clause that says what it exceeds."""
        detail = f"{self.detail}, which needs {self.needs.label}; {limit}"
        return NEEDS_NEWER_VERSION.caused_by(self.cause, self.spot, detail, self.needs)


def is_invalid(finding: Diagnostic) -> bool:
    """True if a finding is an error in every version, and not a warning or a `Need`."""
    return finding.consequence is Consequence.INVALID


class Findings:
    """Gathers one validation's results. Needs are kept only where they exceed `ceiling`."""

    def __init__(self, ceiling: HalVersion) -> None:
        self.ceiling = ceiling
        self.entries: list[Diagnostic] = []
        self.level = 1
        self.runtime_only = False

    def add(self, rule: Rule, path: str, message: str) -> None:
        """Note a fault or a warning."""
        self.entries.append(rule.at(path, message))

    def need(self, need: Need) -> None:
        """Note that the document needs a version."""
        if need.needs is HalVersion.CANONICAL:
            self.runtime_only = True
        else:
            self.level = max(self.level, need.needs.feature_level)
        if need.needs > self.ceiling:
            self.entries.append(need)

    @property
    def version(self) -> HalVersion:
        """The oldest version whose level suffices."""
        return HalVersion.CANONICAL if self.runtime_only else HalVersion.at_level(self.level)

    @property
    def needs(self) -> list[Need]:
        """All that exceeds the ceiling."""
        return [entry for entry in self.entries if isinstance(entry, Need)]

    @property
    def faults(self) -> list[Diagnostic]:
        """The errors that no version would forgive."""
        return [e for e in self.entries if e.severity == "error" and not isinstance(e, Need)]

    def diagnostics(self, limit: str) -> list[Diagnostic]:
        """Everything found, with each need as an error that ends in the clause `limit`."""
        return [e.against(limit) if isinstance(e, Need) else e for e in self.entries]


@dataclass(frozen=True)
class Judgement:
    """Diagnostics, as a verdict that is true if none of them is an error."""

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


@dataclass(frozen=True)
class Report(Judgement):
    """The result of a validation: every independent fault, and what the document needs."""

    feature_level: int | None = None
    """The lowest level, 1 to 8, that has all that the document uses. None unless `ok`."""
    runtime_only: bool = False
    """Whether it uses something that Android's runtime can run but no driver can be handed."""
    operation_levels: list[int] = field(default_factory=list)
    """The level of each operation of a model's main graph, with its operands."""


@dataclass(frozen=True)
class MemoryDescReport(Report):
    """A report on a memory descriptor, with what a valid one describes."""

    dimensions: list[int] | None = None
    """The descriptor's dimensions combined with those of every role. None unless `ok`."""
    operand: OperandBase | None = None
    """The first role's operand, with the combined dimensions. None unless `ok`."""


def level_if_ok(findings: Findings) -> int | None:
    """The feature level for a report on these findings."""
    return None if findings.faults or findings.needs else findings.level
