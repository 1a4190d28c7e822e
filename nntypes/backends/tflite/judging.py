"""What Android does with the models that the delegate builds."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from nntypes.backends.tflite.handed import tensor_behind
from nntypes.backends.tflite.objections import Harm, Objection, to_operand, to_signature
from nntypes.backends.tflite.partition_models import Contribution, PartitionModel
from nntypes.backends.tflite.running import DryRun, RunErrors
from nntypes.errors import Cause, Diagnostic, Spot
from nntypes.hal.catalog import code_name
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node, Value
from nntypes.ir.node_kinds import NodeKinds
from nntypes.rules import ANDROID_FAILS, ANDROID_REJECTS, WRONG_RESULT
from nntypes.validation.releases import Effect, rank_dependent, release_faults, releases_since
from nntypes.validation.releases.lookup import has_faults

_RULES = {Harm.REJECTED: ANDROID_REJECTS, Harm.FAILS: ANDROID_FAILS, Harm.WRONG: WRONG_RESULT}

NEVER_WRITTEN = Cause(
    "never-written",
    "the delegate takes DENSIFY and a float16 DEQUANTIZE without computing them, except for a "
    "CONV_2D's filter",
    "Export without the sparsity optimization, and with float32 activations.",
)
WEIGHTS_AS_OUTPUT = Cause(
    "weights-as-output",
    "the delegate never writes an output that is only dequantized float16 weights",
    "Store that output's value in float32.",
)


def fault_at(spot: Spot, harm: Harm, cause: Cause, detail: str = "") -> Diagnostic:
    """A fault or a warning, with its sentence."""
    return _RULES[harm].caused_by(cause, spot, detail)


class _Examined(NamedTuple):
    """The findings on a partition's model that do not depend on the Android release."""

    model: PartitionModel
    objections: dict[int, list[Objection]]
    """By the position of the step, for those that have any."""
    exposed: list[tuple[int, Node]]
    """The sound operations of a type that some old release has a fault for, with their steps."""
    rank_read: Container[Value]


class Judge:
    """Judges one graph's partitions.

    What holds on every release is worked out once, and what holds for like operations too.
    """

    def __init__(self) -> None:
        self._operands: dict[Value, list[Objection]] = {}
        self._validated: dict[Node, list[Objection]] = {}
        self._kinds = NodeKinds()
        self._valid_kinds: set[int] = set()
        self._run = RunErrors(self._kinds)
        self._examined: dict[int, _Examined] = {}
        self._spared: set[tuple[int, HalVersion, bool]] = set()

    def faults(self, model: PartitionModel, release: HalVersion) -> Iterator[Diagnostic]:
        """For each operator of a partition, the first thing that stops it, or else its warnings."""
        if id(model) not in self._examined:
            self._examined[id(model)] = self._examine(model)
        _, objections, exposed, rank_read = self._examined[id(model)]
        found = dict(objections)
        for position, node in exposed if releases_since(release) else ():
            key = self._kinds[node], release, node.outputs[0] in rank_read
            if key not in self._spared:
                if met := _old_kernels(node, release, rank_read):
                    found[position] = [*found.get(position, ()), *met]
                else:
                    self._spared.add(key)
        for position in sorted(found):
            op = model.steps[position].handover.op
            harms = [(harm, each) for each in found[position] if (harm := each.harm_on(release))]
            stops = [pair for pair in harms if pair[0] is not Harm.WRONG]
            for harm, objection in stops[:1] or harms:
                yield fault_at(op.spot(objection.tensor), harm, objection.cause, objection.detail)

    def _examine(self, model: PartitionModel) -> _Examined:
        outputs = model.outputs()
        rank_read = rank_dependent([n for step in model.steps for n in step.nodes], outputs)
        run = DryRun(outputs, self._run)
        found: dict[int, list[Objection]] = {}
        exposed = []
        for position, step in enumerate(model.steps):
            own = found[step.handover.op.position] = [*_slips(step, model, bool(outputs))]
            for node in step.nodes:
                own += self._validate(node)
                if not node.fit.faults:
                    if failure := run.step(node):
                        found[failure[0].origin[0]].append(failure[1])
                    if has_faults(node.type):
                        exposed.append((position, node))
        objections = {position: own for position, own in enumerate(found.values()) if own}
        return _Examined(model, objections, exposed, rank_read)

    def _validate(self, node: Node) -> list[Objection]:
        if self._kinds[node] in self._valid_kinds:
            return []
        if node not in self._validated:
            found = []
            for value in (*node.inputs, *node.outputs):
                if value.shape != () and value.present:
                    if value not in self._operands:
                        self._operands[value] = [*to_operand(value)]
                    found += self._operands[value]
            self._validated[node] = [*found, *to_signature(node)]
            if not self._validated[node]:
                self._valid_kinds.add(self._kinds[node])
        return self._validated[node]


def _old_kernels(node: Node, release: HalVersion, rank_read: Container[Value]) -> list[Objection]:
    return [
        Objection(
            Harm.WRONG if fault.effect is Effect.WRONG else Harm.FAILS,
            Cause(
                fault.name,
                f"where {code_name(node.type)} {fault.when}, NNAPI's CPU code "
                f"{fault.effect.clause}, though a vendor's driver may not",
                f"To avoid it, {fault.way_round}.",
            ),
            tensor_behind(node.inputs[0]),
            fault.name,
        )
        for fault in release_faults(node, release, rank_read)
    ]


def _slips(step: Contribution, model: PartitionModel, has_output: bool) -> Iterator[Objection]:
    """The mistakes that the delegate itself makes when it describes an operator to NNAPI."""
    handover = step.handover
    for harm, slips in ((Harm.REJECTED, handover.garbles), (Harm.WRONG, handover.distorts)):
        for cause, tensor in slips:
            yield Objection(harm, cause, tensor)
    if not step.nodes and not handover.garbles:
        result = handover.op.output()
        if result.index in model.operands:
            yield Objection(Harm.REJECTED, NEVER_WRITTEN, result)
        elif result.index in model.cut.outputs:
            cause = WEIGHTS_AS_OUTPUT if handover.op.widens_weights else NEVER_WRITTEN
            yield Objection(Harm.WRONG if has_output else Harm.REJECTED, cause, result)
