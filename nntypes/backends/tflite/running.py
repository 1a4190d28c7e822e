"""Following a partition's operations as Android's CPU code would run them."""

from collections.abc import Container, Iterator

from nntypes.backends.tflite.objections import Objection, to_running
from nntypes.backends.tflite.partition_models import swapped
from nntypes.ir.core import Node, Value
from nntypes.ir.node_kinds import NodeKinds
from nntypes.validation.shapes.call import ShapeError
from nntypes.validation.shapes.rules import WrongScale, infer, required_quantization


class RunErrors:
    """What each operation does with the operands that it declares, which no release changes."""

    def __init__(self, kinds: NodeKinds) -> None:
        self._kinds = kinds
        self._by_kind: dict[int, ShapeError | None] = {}

    def __getitem__(self, node: Node) -> ShapeError | None:
        if (kind := self._kinds[node]) not in self._by_kind:
            self._by_kind[kind] = _error(node)
        return self._by_kind[kind]


class DryRun:
    """One run of one partition, on shapes and scales alone.

    Many operations keep their input's scale. Android fails if the model's output declares another,
    but silently corrects a temporary. That can make a later operation fail in its place.
    """

    def __init__(self, outputs: Container[Value], known: RunErrors) -> None:
        self._outputs, self._known = outputs, known
        self._corrected: dict[Value, Value] = {}
        self._first_wrong: dict[Value, tuple[Node, ShapeError]] = {}

    def step(self, node: Node) -> tuple[Node, Objection] | None:
        """Run the next operation. If it fails: the operation that is to blame, and why."""
        own, actual = self._known[node], swapped(node, self._corrected)
        error = own if actual is node else _error(actual)
        if error is None:
            return None
        inherited = (self._first_wrong[v] for v in node.inputs if v in self._first_wrong)
        culprit = (node, own) if own else next(inherited)
        if isinstance(error, WrongScale):
            corrected = dict(_corrected_outputs(actual))
            self._corrected.update(corrected)
            self._first_wrong.update(dict.fromkeys(corrected, culprit))
            if not any(value in self._outputs for value in corrected):
                error = _error(swapped(actual, corrected))
                return (node, to_running(node, error)) if error else None
        return culprit[0], to_running(*culprit)


def _error(node: Node) -> ShapeError | None:
    try:
        infer(node)
    except ShapeError as error:
        return error.with_traceback(None)
    return None


def _corrected_outputs(node: Node) -> Iterator[tuple[Value, Value]]:
    form = node.fit.outputs
    assert form is not None
    for position, value in enumerate(node.outputs):
        arg = form.arg_at(position, len(node.outputs))
        required = required_quantization(arg, node.inputs, value.type)
        if required and required != (value.scale, value.zero_point):
            yield value, Value(value.type, value.shape, *required)
