"""Making the least patch that ends each operator's trouble."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nntypes.fixing.composites import inlined
from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.integer_ranges import IntegerRanges
from nntypes.fixing.patches import (
    INLINE_COMPOSITE,
    RESPELL,
    STORE_CONSTANTS,
    WIDEN_WEIGHTS,
    Patch,
    Placed,
    Reasons,
)
from nntypes.fixing.relowering import Relowerer
from nntypes.fixing.retouching import Retoucher, retouched
from nntypes.fixing.seams import is_conversion
from nntypes.fixing.ties import Ties
from nntypes.fixing.weights import PlainWeights
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor, TfliteFile
from nntypes.formats.tflite.importer.fragments import Fragments
from nntypes.formats.tflite.preparation.prepared import PreparedGraph
from nntypes.hal.versions import HalVersion
from nntypes.ir.budget import Budget
from nntypes.ir.patterns.failures import USUAL_MAX_RANK


class Proposal(NamedTuple):
    """Patches that can all be applied together, and why other operators have none."""

    patches: list[Patch]
    stuck: Reasons


class Patcher:
    """Makes the patches of a file's main graph, all over one list of tensors that only grows."""

    def __init__(self, file: TfliteFile, prepared: PreparedGraph, size: int, lossy: bool) -> None:
        self._file, self._prepared = file, prepared
        self.appender = Appender(tensors := list(prepared.graph.tensors))
        self.graph = graph = prepared.graph._replace(tensors=tensors)
        # Told that no shape is known, the importer keeps open the sizes that the records do.
        as_stated = prepared._replace(graph=graph, unsized=frozenset(range(len(tensors))))
        self._fragments = Fragments(as_stated, Budget.for_file(size))
        self.plain = PlainWeights(graph, tensors, self._fragments)
        self.ranges = IntegerRanges(tensors)
        self.relowerer = Relowerer(self._fragments, self.appender, self.plain, self.ranges, lossy)
        self._ties = Ties(graph)
        written = {index for operator in graph.operators for index in operator.outputs}
        self.derived = set(filter(self._fragments.constant, written))
        """The tensors that operators compute from constants alone."""
        self._retoucher = Retoucher(graph, self.plain, self.derived)
        self._made: dict[Hashable, Patch | Reasons] = {}
        for operator in graph.operators:
            self.ranges.note(operator)

    def troubled_alone(self, target: DelegateTarget) -> set[int]:
        """The operators that would be in trouble even with no others around them."""
        halves = set(self.plain.halves.values())
        return {
            step
            for step, operator in enumerate(self.graph.operators)
            if step not in halves and self._is_troubled(operator, target)
        }

    def signed(self) -> set[int]:
        """The operators that read or write an int8 tensor that is no constant."""
        return {
            step
            for step, op in enumerate(self.graph.operators)
            if any(
                _is_signed(self.graph.tensors[i]) for i in op.inputs + op.outputs if i != OMITTED
            )
        }

    def proposal(self, troubled: Collection[int], target: DelegateTarget) -> Proposal:
        """Patches for troubled operators. For an `unsigned` target, all that use int8 get one."""
        operators, signed = self.graph.operators, self.signed() if target.unsigned else set()
        # Such a conversion merges with those that the patches beside it end in.
        merging = {step for step in signed if is_conversion(operators[step])}
        troubled = {*troubled, *signed} - merging
        stored, affected = self._spread(troubled)
        least: dict[int, Patch] = {}
        plainest: dict[int, Patch] = {}
        for step in affected:
            needs_constants = not stored.isdisjoint(operators[step].inputs)
            if not (
                needs_constants or step in signed or self._is_troubled(operators[step], target)
            ):
                continue
            attempts = list(self._retoucher.attempts(step, stored))
            cures = (each for each in attempts if each.rewrites and step not in signed)
            cure = next((p for p in cures if not self._is_troubled(retouched(p), target)), None)
            if patch := cure or self._inlined(step) or self._partial_cure(step, attempts):
                least[step] = patch
            if not cure and step in troubled and not operators[step].subgraphs:
                plainest[step] = attempts[-1]

        is_awkward = partial(_is_awkward, target.release)
        others = [i for i, op in enumerate(operators) if stored.isdisjoint(op.outputs)]
        for group in self._ties.groups(others if plainest else (), is_awkward):
            for step in group if any(step in plainest for step in group) else ():
                plainest[step] = [*self._retoucher.attempts(step, stored)][-1]
        found, stuck = self._replacements(plainest, target)
        replaced = {step for patch in found for step in patch.replaced}
        for step in stuck:
            if patch := self._retoucher.kept_on_cpu(step, least.get(step), target):
                least[step] = patch
        found += [patch for step, patch in sorted(least.items()) if step not in replaced]
        return Proposal(found, stuck)

    def _replacements(self, plainest: Mapping[int, Patch], target: DelegateTarget) -> Proposal:
        """A patch for each group that can have one. An operator that can't is then tried alone."""

        def binds(tensor: Tensor) -> bool:
            return _is_awkward(target.release, tensor) or (target.unsigned and _is_signed(tensor))

        found, stuck = list[Patch](), Reasons()
        for step in plainest:
            operator = self.graph.operators[step]
            if not self._prepared.unsized.isdisjoint(operator.inputs + operator.outputs):
                stuck[step] = ["its shapes depend on the data"]
        pending = self._ties.groups(plainest.keys() - stuck, binds)
        while pending:
            group = {step: plainest[step] for step in pending.pop()}
            key = target, *((step, retouched(patch).inputs) for step, patch in group.items())
            if key not in self._made:
                self._made[key] = self._replacement(group, target)
            if isinstance(outcome := self._made[key], Patch):
                found.append(outcome)
            elif len(group) > 1:
                pending += [[step] for step in outcome]
                pending += self._ties.groups(group.keys() - outcome, binds)
            else:
                stuck |= outcome
        return Proposal(found, stuck)

    def _replacement(self, group: Mapping[int, Patch], target: DelegateTarget) -> Patch | Reasons:
        sources = {step: retouched(patch) for step, patch in group.items()}
        step, *others = group
        if not (others or target.unsigned or self._is_troubled(sources[step], target)):
            return {}
        outcome = self.relowerer.lowered(sources, target)
        if not others and (other := self.relowerer.substituted(step, sources[step], target)):
            outcome = min(other, outcome, key=_cost) if isinstance(outcome, Patch) else other
        if not isinstance(outcome, Patch):
            return outcome
        rewrites = dict(outcome.rewrites)
        for name in STORE_CONSTANTS.name, WIDEN_WEIGHTS.name:
            rewrites[name] = [step for step, patch in group.items() if name in patch.rewrites]
        names: dict[int, list[str]] = {}
        for step, operator in outcome.operators:
            names.setdefault(step, []).append(operator.name)
        same = {
            step
            for step in rewrites[STORE_CONSTANTS.name]
            if names.get(step) == [sources[step].name]
        }
        rewrites[RESPELL.name] = set(rewrites.get(RESPELL.name, ())) - same
        return replace(outcome, rewrites=rewrites, sources=list(sources.values()))

    def _is_troubled(self, operator: Operator, target: DelegateTarget) -> bool:
        return bool(
            operator.subgraphs or self.relowerer.troubles(target, [operator], self.graph.tensors)
        )

    def _spread(self, troubled: Collection[int]) -> tuple[set[int], list[int]]:
        """The computed tensors that are to be stored, and the other operators that are to change.

        What computes a constant needs no cure of its own, if its readers are given the constant.
        """
        stored, affected = set[int](), []
        storable = self.derived - set(self.graph.outputs)
        for step, operator in enumerate(self.graph.operators):
            if step in troubled or not stored.isdisjoint(operator.inputs):
                # Float16 weights stay small if they can.
                stays = step not in troubled and self.plain.halves.keys() & operator.outputs
                if operator.outputs and storable.issuperset(operator.outputs) and not stays:
                    stored.update(operator.outputs)
                else:
                    affected.append(step)
        return stored, affected

    def _inlined(self, step: int) -> Patch | None:
        if not (operators := inlined(self.graph.operators[step], self._file, self.appender)):
            return None
        return Patch(
            [step], [Placed(step, op) for op in operators], {INLINE_COMPOSITE.name: [step]}
        )

    def _partial_cure(self, step: int, attempts: list[Patch]) -> Patch | None:
        """What helps the rest of the graph, although this operator stays on the CPU."""
        outputs = self.graph.operators[step].outputs
        patch = attempts[any(index in self._prepared.dynamic for index in outputs)]
        return patch if STORE_CONSTANTS.name in patch.rewrites else None


def _cost(patch: Patch) -> tuple[bool, bool, int]:
    return bool(patch.left), bool(patch.lossy), len(patch.operators)


def _is_awkward(release: HalVersion, tensor: Tensor) -> bool:
    """Whether few operators, if any, can be handed over with a tensor."""
    is_scalar = not tensor.shape and release < HalVersion.V1_2
    return is_scalar or len(tensor.shape) > USUAL_MAX_RANK or tensor.type == "int64"


def _is_signed(tensor: Tensor) -> bool:
    return tensor.type == "int8" and tensor.data is None
