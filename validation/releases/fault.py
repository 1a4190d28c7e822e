"""What is recorded of one fault of an old release."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from nntypes._plumbing.wording import series
from nntypes.hal.enums import OperationType
from nntypes.hal.versions import HalVersion
from nntypes.validation.shapes.call import Call, OperandFacts

Condition = Callable[[Call[OperandFacts], HalVersion], bool]
"""Whether an operation is known to meet a fault on a release. It is false where only a run can
tell, unless a likely run would meet the fault."""


class Effect(StrEnum):
    """What happens when a release's CPU code meets a fault."""

    FAILS = "fails"
    """The execution returns an error."""
    CRASHES = "crashes"
    """The process dies or hangs."""
    WRONG = "wrong"
    """The execution succeeds, with wrong numbers for some inputs or all."""

    @property
    def clause(self) -> str:
        """What the code does with the operation, as the end of a sentence."""
        return _CLAUSES[self]


_CLAUSES = {
    Effect.FAILS: "fails to run it",
    Effect.CRASHES: "crashes or hangs on it",
    Effect.WRONG: "can give wrong results for it",
}


@dataclass(frozen=True, eq=False)
class ReleaseFault:
    """A kind of valid operation that the CPU code of some releases does not run right."""

    name: str
    releases: tuple[HalVersion, ...]
    """Each release that has the fault, as the version that came with it."""
    operations: tuple[OperationType, ...]
    when: str
    """The condition as a clause that follows an operation's name: "has a rank other than 4"."""
    effect: Effect
    reason: str
    """What the release's code does, as a sentence."""
    way_round: str
    """What to do about it, as a command: "pad at rank 4"."""
    is_met: Condition = field(repr=False)
    needs_rank_read: bool = False
    """Whether it does harm only where something depends on the rank of the operation's output."""
    observed: bool = True
    """Whether the release's compiled code showed it. If not, it was only read from the source."""

    def describe(self, operation: int, releases: Iterable[HalVersion]) -> str:
        """A sentence on an operation of some type that meets this fault on some releases."""
        return (
            f"{OperationType(operation)} {self.when}, and NNAPI's CPU code in Android "
            f"{series((release.android for release in releases), 'and')} {self.effect.clause} "
            f"({self.name}). A vendor's driver may not share the fault. To avoid it, "
            f"{self.way_round}"
        )
