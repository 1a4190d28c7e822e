"""How TFLite cuts a graph into partitions around the operators that a delegate takes."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from nntypes.backends.tflite.views import SeenOperator


class Cut(NamedTuple):
    """Operators that run in one go, and the tensors that cross their border."""

    operators: list[int]
    inputs: set[int]
    outputs: set[int]


def cut(
    operators: Sequence[SeenOperator],
    delegated: Container[int],
    results: Iterable[int],
    waits_for: Mapping[int, Sequence[int]],
) -> list[Cut]:
    """The delegate's partitions, in the order in which they run.

    The CPU and the delegate take turns, starting with whichever has the first operator. An
    operator runs in the first turn of its side by which its inputs are ready, and by which the
    earlier operators in `waits_for` have run.
    """
    delegate_starts = 0 in delegated
    turns: defaultdict[int, Cut] = defaultdict(lambda: Cut([], set(), set()))
    turn_of: list[int] = []
    written_in: dict[int, int] = {}
    for op in operators:
        read = [tensor.index for tensor in op.inputs if tensor]
        earliest = max(
            [written_in.get(tensor, 0) for tensor in read]
            + [turn_of[earlier] for earlier in waits_for.get(op.position, ())],
            default=0,
        )
        starts = (op.position in delegated) == delegate_starts
        turn = earliest + (earliest % 2 == starts)
        turn_of.append(turn)
        turns[turn].operators.append(op.position)
        for tensor in read:
            if (source := written_in.get(tensor)) != turn:
                turns[turn].inputs.add(tensor)
                if source is not None:
                    turns[source].outputs.add(tensor)
        for output in op.outputs:
            written_in[output.index] = turn
    for result in results:
        if result in written_in:
            turns[written_in[result]].outputs.add(result)
    return [turns[turn] for turn in sorted(turns) if turn % 2 != delegate_starts]
