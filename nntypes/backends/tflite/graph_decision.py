"""The delegate's decision on one graph."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nntypes.backends.delegation import DelegationError, RefusedOperator
from nntypes.backends.tflite import float16
from nntypes.backends.tflite.drivers import Accepts, declined, given_up_with
from nntypes.backends.tflite.judging import Judge, fault_at
from nntypes.backends.tflite.objections import Harm
from nntypes.backends.tflite.partition_limit import largest
from nntypes.backends.tflite.partition_models import Assembler, PartitionModel, missing_io
from nntypes.backends.tflite.readiness import unready
from nntypes.backends.tflite.refusals import refusal_on, shortfalls
from nntypes.backends.tflite.scheduling import Cut, cut
from nntypes.backends.tflite.views import Views
from nntypes.errors import Consequence, Diagnostic
from nntypes.formats.tflite.preparation.prepared import PreparedGraph
from nntypes.hal.versions import HalVersion
from nntypes.rules import LEFT_ON_CPU


@dataclass
class GraphDecision:
    """What becomes of one graph, leaving aside the file's other graphs."""

    refusals: dict[int, RefusedOperator] = field(default_factory=dict)
    partitions: list[list[int]] = field(default_factory=list)
    dropped: list[list[int]] = field(default_factory=list)
    error: DelegationError | None = None
    findings: list[Diagnostic] = field(default_factory=list)
    """Faults and warnings alike."""


class _GivesUp(Exception):
    def __init__(self, error: DelegationError) -> None:
        self.error = error


class GraphDelegate:
    """Decides on one prepared graph for any release, doing once what releases share."""

    def __init__(
        self, prepared: PreparedGraph, subgraph: int, waits_for: Mapping[int, Sequence[int]]
    ) -> None:
        self._prepared, self._waits_for = prepared, waits_for
        tensors = Views(prepared.graph.tensors, subgraph, prepared)
        self._unready = unready(prepared, tensors)
        records = () if self._unready else prepared.graph.operators
        self._stated = [tensors.operator(*pair) for pair in enumerate(records)]
        self._bypassing = float16.bypassing(self._stated)
        self._widening = {op.position for op in self._bypassing if op.widens_weights}
        self._shortfalls = {
            op.position: found for op in self._bypassing if (found := shortfalls(op))
        }
        self._assembler, self._judge = Assembler(self._bypassing), Judge()
        self._cuts: dict[frozenset[int], list[Cut]] = {}

    def decide(self, release: HalVersion, limit: int, accepts: Accepts | None) -> GraphDecision:
        """The decision on one release, with at most `limit` partitions unless that is 0."""
        if self._unready:
            return GraphDecision(error=self._unready)
        decision = GraphDecision()
        try:
            self._partition(decision, release, limit, accepts)
        except _GivesUp as stop:
            decision.error = stop.error
        decision.refusals = dict(sorted(decision.refusals.items()))
        return decision

    def _partition(
        self, decision: GraphDecision, release: HalVersion, limit: int, accepts: Accepts | None
    ) -> None:
        refusals = decision.refusals
        for index, found in self._shortfalls.items():
            if index not in self._widening and (refusal := refusal_on(release, found)):
                refusals[index] = refusal
        cuts = self._cut_around(refusals)
        # From Android 10 the delegate builds every partition first, to ask the driver about it.
        asks_driver = release >= HalVersion.V1_2
        models = self._build(cuts, release) if asks_driver or accepts else None
        if models and accepts and (reasons := self._ask(accepts, models, asks_driver)):
            refusals.update({index: RefusedOperator((each,)) for index, each in reasons.items()})
            cuts, models = self._cut_around(refusals), None

        kept, dropped = largest(cuts, limit)
        decision.dropped = [each.operators for each in dropped]
        returned = [index for each in dropped for index in each.operators]
        if dropped:
            taken = {index for each in kept for index in each.operators}
            kept, models = self._cut(taken, taken.union(returned)), None
        models = self._build(kept, release) if models is None else models
        pairs = [(self._stated[index], self._bypassing[index]) for index in returned]
        for op, tensor, is_noticed in float16.stranded(pairs):
            if is_noticed:
                raise _GivesUp(DelegationError.of(float16.STRANDED, op.spot(tensor)))
            decision.findings.append(fault_at(op.spot(tensor), Harm.WRONG, float16.MISREAD))
        decision.partitions = [each.operators for each in kept]
        for model in models:
            decision.findings += self._judge.faults(model, release)

    def _ask(
        self, accepts: Accepts, models: Sequence[PartitionModel], delegate_learns: bool
    ) -> dict[int, Diagnostic]:
        """The operators that stay on the CPU because the driver refuses them, with the reasons.

        From Android 10 the delegate learns of these, and gives up others with them. Before that,
        NNAPI falls back to its own CPU code and the delegate never knows.
        """
        reasons = {i: each for model in models for i, each in declined(model, accepts).items()}
        if reasons and delegate_learns:
            reasons |= given_up_with(models, reasons, has_float16_weights=bool(self._widening))
        return reasons

    def _cut_around(self, refusals: dict[int, RefusedOperator]) -> list[Cut]:
        """The partitions around refused operators, which float16 DEQUANTIZEs then join."""
        for index in self._widening if refusals else ():
            reason = Diagnostic(
                LEFT_ON_CPU.id, Consequence.NOTE, float16.STAYS_BEHIND, self._stated[index].spot()
            )
            refusals[index] = RefusedOperator((reason,))
        refused = frozenset(refusals)
        if refused not in self._cuts:
            taken = set(range(len(self._stated))) - refused
            self._cuts[refused] = self._cut(taken, taken)
        return self._cuts[refused]

    def _cut(self, taken: Collection[int], rewired: Collection[int]) -> list[Cut]:
        operators = [
            after if after.position in rewired else before
            for before, after in zip(self._stated, self._bypassing, strict=True)
        ]
        return cut(operators, taken, self._prepared.graph.outputs, self._waits_for)

    def _build(self, cuts: Iterable[Cut], release: HalVersion) -> list[PartitionModel]:
        models = []
        for each in cuts:
            model = self._assembler.build(each, release)
            if isinstance(model, DelegationError):
                raise _GivesUp(model)
            if error := missing_io(model):
                raise _GivesUp(error)
            models.append(model)
        return models
