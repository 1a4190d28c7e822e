"""Finding the shortest row of operators that the delegate takes in place of one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nntypes.fixing.integer_ranges import IntegerRanges
from nntypes.fixing.substitutes import integers, logic, ranks, signs
from nntypes.fixing.substitutes.sketch import Sketch, Substitute
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor

SUBSTITUTES = [
    each
    for family in (ranks, signs, integers, logic)
    for each in vars(family).values()
    if isinstance(each, Substitute)
]


class Cure(NamedTuple):
    """Operators that the delegate takes, and the rewrites that made them."""

    operators: Sequence[Operator]
    rewrites: Mapping[str, bool]
    """By name, whether each costs accuracy."""


@dataclass(frozen=True)
class Curer:
    """Applies substitutes, and again to whatever they write that is still in trouble."""

    appender: Appender
    ranges: IntegerRanges
    troubles: Callable[[Sequence[Operator], Sequence[Tensor]], Sequence[str]]
    lowered: Callable[[Operator], Cure | None] = lambda operator: None
    """Another way to cure what a substitute has written."""

    def cure(self, operator: Operator, active: Sequence[Substitute] = ()) -> Cure | None:
        """The shortest cure for an operator that is in trouble, if there is one."""
        found = [*self._by_substitutes(operator, active)]
        if active and (lowered := self.lowered(operator)):
            found.append(lowered)
        return min(found, key=lambda cure: len(cure.operators), default=None)

    def cure_all(
        self, operators: Sequence[Operator], active: Sequence[Substitute] = ()
    ) -> Cure | None:
        """Some operators, with a cure in place of each that needs one, if all have one."""
        tensors = self.appender.tensors
        if not self.troubles(operators, tensors):
            return Cure(operators, {})
        cures = []
        for operator in operators:
            is_fine = not self.troubles([operator], tensors)
            if not (cure := Cure([operator], {}) if is_fine else self.cure(operator, active)):
                return None
            cures.append(cure)
        whole = joined(cures)
        return None if self.troubles(whole.operators, tensors) else whole

    def _by_substitutes(self, operator: Operator, active: Sequence[Substitute]) -> Iterator[Cure]:
        used = (*operator.inputs, *operator.outputs)
        if not operator.inputs or not operator.outputs or OMITTED in used:
            return
        if any(
            t.is_variable or t.sparsity or not t.size
            for t in map(self.appender.tensors.__getitem__, used)
        ):
            return
        for each in SUBSTITUTES:
            if operator.name in each.operators and each not in active:
                each.write(sketch := Sketch(operator, self.appender, self.ranges))
                if sketch.made and (cure := self.cure_all(sketch.made, (*active, each))):
                    yield Cure(cure.operators, {each.info.name: False, **cure.rewrites})


def joined(cures: Iterable[Cure]) -> Cure:
    """Several cures, one after the other."""
    operators, rewrites = list[Operator](), dict[str, bool]()
    for cure in cures:
        operators += cure.operators
        rewrites |= cure.rewrites
    return Cure(operators, rewrites)
