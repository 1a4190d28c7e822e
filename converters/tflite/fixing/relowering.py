"""Replacing operators by importing them, lowering them for the delegate, and exporting them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from nntypes.converters.lowering.attempt import lower_program
from nntypes.converters.tflite.exporter.appending import Appender
from nntypes.converters.tflite.fixing.goal import DelegateTarget
from nntypes.converters.tflite.fixing.patches import RESPELL, Patch, Placed
from nntypes.converters.tflite.format.records import OMITTED, Subgraph, Tensor
from nntypes.converters.tflite.importer.fragments import Fragment, Fragments, RefusedStep
from nntypes.ir.core import Block, Program

Binds = Callable[[Tensor], bool]
"""Whether a tensor ties the operators around it together, as the delegate can't be handed it."""


class Relowerer:
    """Makes patches for one graph. New tensors are appended to those of the graph."""

    def __init__(
        self, graph: Subgraph, fragments: Fragments, appender: Appender, lossy: bool
    ) -> None:
        self._graph, self._fragments, self._appender = graph, fragments, appender
        self._lossy = lossy
        self._users: dict[int, list[int]] = {}
        for index, operator in enumerate(graph.operators):
            for tensor in dict.fromkeys((*operator.inputs, *operator.outputs)):
                self._users.setdefault(tensor, []).append(index)

    def patches(
        self,
        operators: Iterable[int],
        target: DelegateTarget,
        binds: Binds,
        stuck: dict[int, list[str]],
    ) -> Iterator[Patch]:
        """A patch for each group of operators that can have one. The rest are put in `stuck`."""
        pending = self.groups(operators, binds)
        while pending:
            group = pending.pop()
            outcome = self._patch(group, target)
            if isinstance(outcome, Patch):
                yield outcome
            else:
                stuck.update(outcome)
                pending += self.groups([i for i in group if i not in outcome], binds)

    def groups(self, members: Iterable[int], binds: Binds) -> list[list[int]]:
        """Operators, in the groups that binding tensors hold together."""
        left, seen, groups = set(members), set[int](), []
        for first in sorted(left):
            if first not in left:
                continue
            left.remove(first)
            groups.append(group := [first])
            for index in group:
                operator = self._graph.operators[index]
                for number in {*operator.inputs, *operator.outputs} - seen - {OMITTED}:
                    seen.add(number)
                    tensor = self._graph.tensors[number]
                    if tensor.data is None and binds(tensor):
                        joining = left.intersection(self._users[number])
                        group += joining
                        left -= joining
            group.sort()
        return groups

    def _patch(self, group: Sequence[int], target: DelegateTarget) -> Patch | dict[int, list[str]]:
        """A patch for all of a group, or the reasons of those that can have none."""
        try:
            fragment = self._fragment(group)
        except RefusedStep as refusal:
            return {refusal.step: [refusal.note.cause]}
        if fragment.differences:
            return {index: [note.cause] for index, note in fragment.differences.items()}
        attempt = lower_program(Program(fragment.block), target, lossy=self._lossy)
        reasons = dict(attempt.remaining)
        for index, faults in attempt.hazards.items():
            reasons[index] = [f"it would meet the fault {fault.name}" for fault in faults]
        if reasons or not attempt.ok:
            return reasons or {index: [attempt.obstacles[0].message] for index in group}

        rewrites = {each.name: each.operations for each in attempt.rewrites}
        touched = {index for indexes in rewrites.values() for index in indexes}
        rewrites[RESPELL.name] = tuple([index for index in group if index not in touched])
        return Patch(
            group,
            list(self._exported(fragment, attempt.program.main, group[-1])),
            rewrites,
            frozenset(each.name for each in attempt.rewrites if each.lossy),
            (fragment.inputs, fragment.outputs),
        )

    def _fragment(self, group: Sequence[int]) -> Fragment:
        try:
            return self._fragments.fragment(group)
        except RefusedStep:
            # The CPU then reshapes what the group takes or gives above rank 4.
            return self._fragments.fragment(group, merge_ends=True)

    def _exported(self, fragment: Fragment, block: Block, last: int) -> Iterator[Placed]:
        ends = zip(block.inputs + block.outputs, fragment.inputs + fragment.outputs, strict=True)
        for value, index in (*ends, *fragment.constants.items()):
            self._appender.bind(value, index)
        for node in block.nodes:
            for operator in self._appender.append([node]):
                yield Placed(max(node.origin, default=last), operator)
