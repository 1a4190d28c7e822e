"""The operators that must be replaced together, as the delegate can't be handed what they share."""

from collections.abc import Callable, Iterable

from nntypes.formats.tflite.format.records import OMITTED, Subgraph, Tensor


class Ties:
    """Groups the operators of one graph."""

    def __init__(self, graph: Subgraph) -> None:
        self._graph = graph
        self._users: dict[int, list[int]] = {}
        for step, operator in enumerate(graph.operators):
            for index in {*operator.inputs, *operator.outputs}:
                self._users.setdefault(index, []).append(step)

    def groups(self, members: Iterable[int], binds: Callable[[Tensor], bool]) -> list[list[int]]:
        """Some operators, in the groups that are held together by the tensors that bind."""
        left, seen, groups = set(members), {OMITTED}, []
        for first in sorted(left):
            if first not in left:
                continue
            left.remove(first)
            groups.append(group := [first])
            for step in group:
                operator = self._graph.operators[step]
                for index in {*operator.inputs, *operator.outputs} - seen:
                    seen.add(index)
                    tensor = self._graph.tensors[index]
                    if tensor.data is None and binds(tensor):
                        joining = left.intersection(self._users[index])
                        group += joining
                        left -= joining
            group.sort()
        return groups
