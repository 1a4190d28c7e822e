"""The rewrite "respell-operator": importing operators, lowering them, and exporting them again."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from nntypes.errors import Diagnostic
from nntypes.fixing.editor import Reasons
from nntypes.fixing.tflite.analysis.integer_ranges import IntegerRanges
from nntypes.fixing.tflite.patching.patches import Placed, TflitePatch, changes_only_sign
from nntypes.fixing.tflite.patching.target import DelegateTarget
from nntypes.fixing.tflite.rewrites.builder import OperatorBuilder, OperatorRule
from nntypes.fixing.tflite.rewrites.canonical import RESPELL
from nntypes.fixing.tflite.rewrites.constants import Constants
from nntypes.fixing.tflite.rewrites.nodes import DELEGATE_RULES
from nntypes.fixing.tflite.rewrites.search import OperatorSearch, Replacement
from nntypes.formats.tflite.cost import cost_of
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.exporter.builder import TfliteCall
from nntypes.formats.tflite.exporter.exactness import bound_quantized_floats
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor
from nntypes.formats.tflite.importer.fragments import Fragment, FragmentRefused, Fragments
from nntypes.hal.enums import OperationType
from nntypes.ir.core import Program
from nntypes.ir.cost import OPERATOR_WORK
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.lowering.catalog import rules_for
from nntypes.lowering.engine import NO_REWRITE, merged, reason
from nntypes.lowering.lower import Attempt, lower_program
from nntypes.rules import CANNOT_LOWER

# The index of an operator that a rewrite wrote, and so is not in the graph.
_NO_STEP = 0
# A replacement that costs this many times what its operator does is worth a look for another.
_COSTLY, _FEW_OPERATORS, _MOST_ALTERNATIVES = 1.5, 16, 3


@dataclass
class Relowerer:
    """Lowers operators of one graph. New tensors are appended to those of the graph."""

    _fragments: Fragments
    _appender: Appender
    _constants: Constants
    _ranges: IntegerRanges
    _lossy: bool
    infinite: Container[int]
    """The tensors that the model's own arithmetic can make infinite."""
    _unrivalled: set[Hashable] = field(default_factory=set, init=False)
    """The kinds of operators, each with some rules, for which no other rule is written."""

    def obstacles(
        self, target: DelegateTarget, operators: Sequence[Operator], tensors: Sequence[Tensor]
    ) -> list[Diagnostic]:
        """As the target's `obstacles`, for operators that may read float16 weights."""
        return target.obstacles(self._constants.as_delegated(operators), tensors)

    def as_rule(self, target: DelegateTarget) -> OperatorRule:
        """Relowering as a rule, for the search to try on what other rules write."""

        def apply(builder: OperatorBuilder) -> None:
            if found := self.replacement(builder.operator, target):
                builder.made += found.operators
                builder.rewrites += found.rewrites

        return replace(RESPELL, apply=apply)

    def replacement(self, operator: Operator, target: DelegateTarget) -> Replacement | None:
        """What lowering makes of one new operator, if the delegate takes all of that."""
        patch = self.patch({_NO_STEP: operator}, target, is_new=True)
        if not isinstance(patch, TflitePatch) or patch.fallbacks:
            return None
        return Replacement([each.operator for each in patch.operators], patch.rewrites)

    def alternatives(
        self, first: TflitePatch, step: int, operator: Operator, target: DelegateTarget
    ) -> Iterator[TflitePatch]:
        """An operator's patches by other rules, if the `first` is costly.

        Lowering stops at the first rule that works, since NNAPI's nodes have no cost of their own.
        """
        weights, skipped = self._constants.float16_weights, set[str]()
        cost = partial(cost_of, tensors=self._appender.tensors, weights=weights)
        enough = _COSTLY * cost([operator]).total + _FEW_OPERATORS * OPERATOR_WORK
        found: TflitePatch | Reasons = first
        while isinstance(found, TflitePatch) and len(skipped) < _MOST_ALTERNATIVES:
            names = [each.name for each in found.rewrites if each.name in _rules_with_rivals()]
            if not names or names[0] in skipped:
                return
            if cost([op for _, op in found.operators]).total <= enough:
                return
            skipped.add(names[0])
            types = [self._appender.tensors[index].type for index in operator.outputs]
            if (kind := (target, operator.name, *types, *sorted(skipped))) in self._unrivalled:
                return
            found = self.patch({step: operator}, target, skipped=skipped)
            if isinstance(found, TflitePatch):
                yield found
            elif NO_REWRITE in found.get(step, ()):
                self._unrivalled.add(kind)

    def patch(
        self,
        group: Mapping[int, Operator],
        target: DelegateTarget,
        *,
        is_new: bool = False,
        skipped: Container[str] = (),
    ) -> TflitePatch | Reasons:
        """A patch for all of a group, or the reasons of the operators that can have none."""
        found = self._patch(group, target, is_new, skipped, merge_io=False)
        tensors = self._appender.tensors
        used = (tensors[i] for op in group.values() for i in op.inputs + op.outputs if i != OMITTED)
        if isinstance(found, TflitePatch) or all(len(t.shape) <= USUAL_MAX_RANK for t in used):
            return found
        # The CPU then reshapes what the group takes or gives above rank 4.
        return self._patch(group, target, is_new, skipped, merge_io=True)

    def _patch(
        self,
        group: Mapping[int, Operator],
        target: DelegateTarget,
        is_new: bool,
        skipped: Container[str],
        *,
        merge_io: bool,
    ) -> TflitePatch | Reasons:
        try:
            fragment = self._fragments.fragment_of(group, all_results=is_new, merge_io=merge_io)
        except FragmentRefused as refusal:
            return _as_reasons(refusal.notes)
        if fragment.differences:
            return _as_reasons(fragment.differences)
        attempt = lower_program(
            Program(fragment.block),
            target,
            lossy=self._lossy,
            extra_rules=DELEGATE_RULES,
            skipped=skipped,
            meets_infinity=any(i in self.infinite for op in group.values() for i in op.inputs),
        )
        reasons = dict(attempt.remaining)
        for step, faults in attempt.known_faults.items():
            reasons[step] = [
                reason(fault.name, f"where it {fault.when}, NNAPI's CPU code {fault.effect.clause}")
                for fault in faults
            ]
        if reasons or not attempt.ok:
            return reasons or {
                step: [reason("input", attempt.obstacles[0].message)] for step in group
            }

        rewrites = [each for each in attempt.rewrites if each.operations]
        placed, fallbacks, tensors = list[Placed](), Reasons(), self._appender.tensors
        search = OperatorSearch(self._appender, self._ranges, partial(self.obstacles, target))
        for step, operators in self._exported(fragment, attempt, max(group)):
            for operator in operators:
                self._ranges.note(operator)
                found = as_it_is = Replacement([operator], [])
                # A change of sign is left as it is, since the next patch may well undo it.
                if not changes_only_sign(operator, tensors):
                    found = search.legalize([operator]) or as_it_is
                    if found is as_it_is:
                        fallbacks[step] = self.obstacles(target, [operator], tensors)
                placed += [Placed(step, each) for each in found.operators]
                rewrites += [replace(each, operations=(step,)) for each in found.rewrites]
        if untouched := set(group).difference(*(each.operations for each in rewrites)):
            rewrites.append(RESPELL.at(untouched))
        return TflitePatch(list(group), placed, merged(rewrites), fallbacks=fallbacks)

    def _exported(
        self, fragment: Fragment, attempt: Attempt, last: int
    ) -> Iterator[tuple[int, list[Operator]]]:
        block, appender = attempt.program.main, self._appender
        bound_quantized_floats(block)
        outputs, quantizing = list(block.outputs), []
        for position, (old, new) in enumerate(zip(fragment.block.outputs, outputs, strict=True)):
            if old.scale and not new.scale:
                # Lowering let a float stand for it, as the target has no QUANTIZE.
                outputs[position] = old.like(new.shape)
                quantizing.append(TfliteCall("QUANTIZE", [new], [outputs[position]], {}))
        boundary = zip(block.inputs + outputs, fragment.inputs + fragment.outputs, strict=True)
        float16_weights = (
            pair for pair in fragment.derived.items() if pair[1] in self._constants.float16_weights
        )
        for value, index in (*boundary, *float16_weights):
            appender.bind(value, index)
        for node in block.nodes:
            yield max(node.origin, default=last), appender.append([node])
        yield last, appender.append_calls(quantizing)


@cache
def _rules_with_rivals() -> set[str]:
    """The names of the rules for some operation that another one for it comes after."""
    names = set[str]()
    for code in OperationType:
        own = [rule for rule in (*DELEGATE_RULES, *rules_for(code)) if code in rule.operations]
        names.update(rule.name for rule in own[:-1])
    return names


def _as_reasons(findings: Mapping[int, Diagnostic]) -> Reasons:
    return {step: [CANNOT_LOWER.caused_by(each.cause)] for step, each in findings.items()}
