"""Patches that keep an operator, and change only its version or how its inputs are given."""

from collections.abc import Container, Iterator

from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.patches import (
    DROP_OMITTED,
    KEEP_ON_CPU,
    LOWER_VERSION,
    STORE_CONSTANTS,
    WIDEN_WEIGHTS,
    Patch,
    Placed,
)
from nntypes.fixing.weights import PlainWeights
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph
from nntypes.formats.tflite.format.versions import latest_version, least_version

_PLAIN_LSTM_INPUTS = 20


class Retoucher:
    """Makes such patches for a graph, in which the `derived` tensors follow from constants."""

    def __init__(self, graph: Subgraph, plain: PlainWeights, derived: Container[int]) -> None:
        self._graph, self._plain, self._derived = graph, plain, derived

    def attempts(self, step: int, stored: set[int]) -> Iterator[Patch]:
        """An operator with more and more of its inputs stored plainly, at its lowest version."""
        original = operator = self._graph.operators[step]

        def attempt(operator: Operator, *names: str) -> Patch:
            version = min(operator.version, least_version(operator, self._graph.tensors))
            if version < operator.version and not names:
                names = (LOWER_VERSION.name,)
            placed = Placed(step, operator._replace(version=version))
            return Patch([step], [placed], dict.fromkeys(names, (step,)))

        others = {i for i in original.inputs if i in self._derived and i not in self._plain.halves}
        for wanted in stored, others:
            operator = self._plain.with_stored(operator, wanted)
            names = [STORE_CONSTANTS.name] * (operator is not original)
            yield attempt(operator, *names)
        if widened := self._plain.widened(operator):
            names.append(WIDEN_WEIGHTS.name)
            yield attempt(operator := widened, *names)
        if operator.name == "LSTM" and set(operator.inputs[_PLAIN_LSTM_INPUTS:]) == {OMITTED}:
            shorter = operator._replace(inputs=operator.inputs[:_PLAIN_LSTM_INPUTS])
            yield attempt(shorter, *names, DROP_OMITTED.name)

    def kept_on_cpu(self, step: int, earlier: Patch | None, target: DelegateTarget) -> Patch | None:
        """What keeps an operator that can't be mended from making the whole delegate fail."""
        operator = retouched(earlier) if earlier else self._graph.operators[step]
        for version in range(operator.version, latest_version(operator.name) + 1):
            later = operator._replace(version=version)
            if not target.breaks(self._plain.as_handed([later])[0], self._graph.tensors):
                rewrites = {**(earlier.rewrites if earlier else {}), KEEP_ON_CPU.name: [step]}
                is_new = version > operator.version
                return Patch([step], [Placed(step, later)], rewrites) if is_new else None
        return None


def retouched(patch: Patch) -> Operator:
    """The one operator of such a patch."""
    return patch.operators[0].operator
