"""Replacing operators by substitutes, or by importing, lowering and exporting them again."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.integer_ranges import IntegerRanges
from nntypes.fixing.patches import RESPELL, Patch, Placed, Reasons
from nntypes.fixing.rules import DELEGATE_RULES
from nntypes.fixing.seams import changes_only_sign
from nntypes.fixing.substitutes.curing import Cure, Curer
from nntypes.fixing.weights import PlainWeights
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.exporter.draft import TfliteCall
from nntypes.formats.tflite.format.records import Operator, Tensor
from nntypes.formats.tflite.importer.fragments import Fragment, Fragments, RefusedStep
from nntypes.ir.core import Program
from nntypes.lowering.attempt import Attempt, lower_program

# The step of an operator that a substitute wrote.
_NO_STEP = 0


class Relowerer:
    """Makes patches for one graph. New tensors are appended to those of the graph."""

    def __init__(
        self,
        fragments: Fragments,
        appender: Appender,
        plain: PlainWeights,
        ranges: IntegerRanges,
        lossy: bool,
    ) -> None:
        self._fragments, self._appender, self._plain = fragments, appender, plain
        self._ranges, self._lossy = ranges, lossy

    def troubles(
        self, target: DelegateTarget, operators: Sequence[Operator], tensors: Sequence[Tensor]
    ) -> list[str]:
        """As the target's `troubles`, for operators that may read float16 weights."""
        return target.troubles(self._plain.as_handed(operators), tensors)

    def substituted(self, step: int, operator: Operator, target: DelegateTarget) -> Patch | None:
        """A patch from the substitutes for an operator, if it is in trouble and has one."""
        troubles = partial(self.troubles, target)
        curer = Curer(self._appender, self._ranges, troubles, partial(self.cure, target=target))
        if not troubles([operator], self._appender.tensors) or not (cure := curer.cure(operator)):
            return None
        return Patch(
            [step],
            [Placed(step, each) for each in cure.operators],
            dict.fromkeys(cure.rewrites, (step,)),
            frozenset(name for name, is_lossy in cure.rewrites.items() if is_lossy),
        )

    def cure(self, operator: Operator, target: DelegateTarget) -> Cure | None:
        """What lowering makes of one operator, if the delegate takes all of that."""
        patch = self.lowered({_NO_STEP: operator}, target, is_new=True)
        if not isinstance(patch, Patch) or patch.left:
            return None
        names = {name: name in patch.lossy for name, steps in patch.rewrites.items() if steps}
        return Cure([each.operator for each in patch.operators], names)

    def lowered(
        self, group: Mapping[int, Operator], target: DelegateTarget, *, is_new: bool = False
    ) -> Patch | Reasons:
        """A patch for all of a group, or the reasons of the operators that can have none."""
        try:
            fragment = self._fragment(group, is_new)
        except RefusedStep as refusal:
            return {step: [note.cause.summary] for step, note in refusal.notes.items()}
        if fragment.differences:
            return {step: [note.cause.summary] for step, note in fragment.differences.items()}
        attempt = lower_program(
            Program(fragment.block), target, lossy=self._lossy, own_rules=DELEGATE_RULES
        )
        reasons = dict(attempt.remaining)
        for step, faults in attempt.hazards.items():
            reasons[step] = [
                f"where it {fault.when}, NNAPI's CPU code {fault.effect.clause}" for fault in faults
            ]
        if reasons or not attempt.ok:
            return reasons or {step: [attempt.obstacles[0].message] for step in group}

        rewrites = {each.name: set(each.operations) for each in attempt.rewrites}
        placed, left = list[Placed](), Reasons()
        curer = Curer(self._appender, self._ranges, partial(self.troubles, target))
        for step, operators in self._exported(fragment, attempt, max(group)):
            for operator in operators:
                cure = self._cured(operator, curer)
                if cure is None:
                    left[step] = list(curer.troubles([operator], self._appender.tensors))
                placed += [Placed(step, each) for each in (cure.operators if cure else [operator])]
                for name in cure.rewrites if cure else ():
                    rewrites.setdefault(name, set()).add(step)
        rewrites[RESPELL.name] = set(group).difference(*rewrites.values())
        lossy = frozenset(each.name for each in attempt.rewrites if each.lossy)
        return Patch(list(group), placed, rewrites, lossy, left=left)

    def _cured(self, operator: Operator, curer: Curer) -> Cure | None:
        self._ranges.note(operator)
        # A change of sign is left as it is, since the next patch may well undo it.
        if changes_only_sign(operator, self._appender.tensors):
            return Cure([operator], {})
        return curer.cure_all([operator])

    def _fragment(self, group: Mapping[int, Operator], is_new: bool) -> Fragment:
        of_group = partial(self._fragments.fragment_of, group, all_results=is_new)
        try:
            return of_group()
        except RefusedStep:
            # The CPU then reshapes what the group takes or gives above rank 4.
            return of_group(merge_ends=True)

    def _exported(
        self, fragment: Fragment, attempt: Attempt, last: int
    ) -> Iterator[tuple[int, list[Operator]]]:
        block, appender = attempt.program.main, self._appender
        outputs, quantizing = list(block.outputs), []
        for position, (old, new) in enumerate(zip(fragment.block.outputs, outputs, strict=True)):
            if old.scale and not new.scale:
                # Lowering let a float stand for it, as the target has no QUANTIZE.
                outputs[position] = old.like(new.shape)
                quantizing.append(TfliteCall("QUANTIZE", [new], [outputs[position]], {}))
        ends = zip(block.inputs + outputs, fragment.inputs + fragment.outputs, strict=True)
        halves = (pair for pair in fragment.derived.items() if pair[1] in self._plain.halves)
        for value, index in (*ends, *halves):
            appender.bind(value, index)
        for node in block.nodes:
            yield max(node.origin, default=last), appender.append([node])
        yield last, appender.append_calls(quantizing)
