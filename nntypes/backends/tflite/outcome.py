"""What the delegate makes of a graph, as plain data. Sentences are made only by `str`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nntypes._plumbing.wording import printable, quote, sizes
from nntypes.backends.tflite.failure_kinds import ErrorKind, FailureType
from nntypes.errors import Diagnostic
from nntypes.hal.versions import HalVersion


class Trouble(NamedTuple):
    """A kind of trouble. It is equal for all operators that share it, so reports group by it."""

    summary: str
    """A clause: "the delegate takes CONV_2D with dilation only from Android 10"."""
    advice: str
    """What the model's owner can do about it, as a sentence."""


class TensorLabel(NamedTuple):
    """One of the file's tensors, as a message names it."""

    number: int
    name: str
    type: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        name = f" {quote(self.name)}" if self.name else ""
        return f"tensor {self.number}{name} is {self.type} {sizes(self.shape)}"


class Spot(NamedTuple):
    """Where in the file some trouble lies."""

    subgraph: int
    operator: int | None
    """The operator's index in its subgraph, or None if no one operator is to blame."""
    operator_name: str = ""
    tensor: TensorLabel | None = None

    @property
    def path(self) -> str:
        """The place as a diagnostic gives it. The main graph goes without saying."""
        steps = [f"subgraphs[{self.subgraph}]"] if self.subgraph else []
        return ".".join(steps + [f"operators[{self.operator}]"] * (self.operator is not None))

    def __str__(self) -> str:
        parts = [f"subgraph {self.subgraph}"] if self.subgraph else []
        if self.operator is not None:
            parts.append(f"operator {self.operator}, {printable(self.operator_name)}")
        return "; ".join(filter(None, [", ".join(parts), str(self.tensor or "")]))


def sentence(cause: Trouble, *details: object) -> str:
    """A cause, with its details in brackets and then its advice."""
    detail = "; ".join(filter(None, [str(detail or "") for detail in details]))
    return f"{cause.summary}{f' ({detail})' * bool(detail)}. {cause.advice}".removesuffix(".")


class Reason(NamedTuple):
    """One reason why an operator is left to the CPU."""

    failure: FailureType | None
    """None where the delegate logs none: for DENSIFY, float16 weights, and a driver's refusal."""
    cause: Trouble
    spot: Spot
    lifted_in: HalVersion | None = None
    """The first release on which this reason no longer holds, if there is one."""
    is_harmless: bool = False
    """Whether the operator only widens float16 weights, of which NNAPI gets its own copy."""

    def __str__(self) -> str:
        return sentence(self.cause, self.spot.tensor)


@dataclass(frozen=True, slots=True)
class RefusedOperator:
    """An operator that the delegate leaves to the CPU, with every reason."""

    reasons: tuple[Reason, ...]

    @property
    def failures(self) -> list[FailureType]:
        """The failure types, as the delegate's verbose log lists them."""
        return [reason.failure for reason in self.reasons if reason.failure]

    @property
    def chief(self) -> Reason:
        """The reason to show if there is room for one: that which holds on the most releases.

        An operator's version mostly follows from its types and options, so it loses a tie.
        """
        return max(
            self.reasons,
            key=lambda reason: (
                reason.lifted_in or HalVersion.CANONICAL,
                reason.failure is not FailureType.OPERATOR_VERSION,
            ),
        )

    def __str__(self) -> str:
        return "; ".join(map(str, self.reasons))


@dataclass(frozen=True, slots=True)
class Breakdown:
    """Why applying the delegate fails. Nothing runs on NNAPI, and most apps throw an exception."""

    kind: ErrorKind
    cause: Trouble
    spot: Spot

    def __str__(self) -> str:
        return sentence(self.cause, self.spot)


@dataclass(frozen=True, slots=True)
class HandoverFault(Diagnostic):
    """What goes wrong with an operator after the delegate has accepted it."""

    cause: Trouble
    spot: Spot


@dataclass(frozen=True)
class Delegation:
    """What TFLite's NNAPI delegate does with one graph of a file, on one Android release.

    An operator is its index in that graph. The driver is taken to support all of its release,
    unless a profile says otherwise.
    """

    release: HalVersion
    partitions: list[list[int]]
    """The operators that go to NNAPI, by partition. Empty if there is an error."""
    refusals: dict[int, RefusedOperator]
    """The operators that the delegate or the driver won't take. Those in `dropped` are not here."""
    error: Breakdown | None
    """Why applying the delegate fails. A cause in any one graph of the file fails them all."""
    faults: list[HandoverFault]
    """What is handed over and Android then rejects or fails to run, in all the file's graphs."""
    warnings: list[HandoverFault]
    """What is handed over and runs, but may give a wrong result, in all the file's graphs."""
    dropped: list[list[int]]
    """The partitions that the limit on their number sends back to the CPU."""
    operator_names: Sequence[str] = field(repr=False)
    multiply_adds: Sequence[int] = field(repr=False)
    """Each operator's work."""
    subgraph: int = 0
    signatures: Sequence[str] = ()
    """The names of the file's signatures that run this graph."""
    subgraphs: Mapping[int, "Delegation"] = field(default_factory=dict)
    """The file's other graphs, by index: other signatures, and the bodies of loops and branches."""

    @property
    def whole(self) -> bool:
        """Whether every operator is in one partition, with no error and no fault."""
        is_split = len(self.partitions) > 1 or self._delegated() < len(self.operator_names)
        return not (is_split or self.error or self.faults)

    @property
    def multiply_add_share(self) -> float:
        """The share of the graph's multiply-adds that goes to NNAPI, from 0 to 1.

        For a graph that has none, it is the share of its operators.
        """
        if total := sum(self.multiply_adds):
            return sum(self.multiply_adds[i] for part in self.partitions for i in part) / total
        if self.operator_names:
            return self._delegated() / len(self.operator_names)
        return float(self.whole)

    def _delegated(self) -> int:
        return sum(map(len, self.partitions))
