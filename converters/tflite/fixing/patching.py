"""Making the least patch that ends each operator's trouble."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from nntypes.converters.tflite.exporter.appending import Appender
from nntypes.converters.tflite.fixing.goal import DelegateTarget
from nntypes.converters.tflite.fixing.patches import (
    LOWER_VERSION,
    STORE_CONSTANTS,
    WIDEN_WEIGHTS,
    Patch,
    Placed,
)
from nntypes.converters.tflite.fixing.relowering import Relowerer
from nntypes.converters.tflite.fixing.signs import is_conversion
from nntypes.converters.tflite.fixing.sizes import SizedGraph
from nntypes.converters.tflite.fixing.weights import PlainWeights
from nntypes.converters.tflite.format.records import OMITTED, Operator, Tensor
from nntypes.converters.tflite.format.versions import least_version
from nntypes.converters.tflite.importer.fragments import Fragments
from nntypes.ir.budget import Budget
from nntypes.ir.idioms.failures import USUAL_MAX_RANK


class Patcher:
    """Makes the patches of one graph, all over one list of tensors that only grows."""

    def __init__(self, sized: SizedGraph, file_size: int, lossy: bool) -> None:
        self._prepared = prepared = sized.prepared
        self.tensors = list(prepared.graph.tensors)
        self.graph = prepared.graph._replace(tensors=self.tensors)
        # Told that no shape is known, the importer keeps open the sizes that the records do.
        as_stated = prepared._replace(unsized=frozenset(range(len(self.tensors))))
        self._fragments = Fragments(as_stated, Budget.for_file(file_size))
        self._relowerer = Relowerer(self.graph, self._fragments, Appender(self.tensors), lossy)
        self._plain = PlainWeights(self.tensors, self._fragments)
        self._writers = {t: i for i, op in enumerate(self.graph.operators) for t in op.outputs}
        self.stuck: dict[int, list[str]] = {}
        """For each operator that no patch helps, the reasons."""

    def troubled_alone(self, target: DelegateTarget) -> set[int]:
        """The operators that would be in trouble even with no others around them."""
        return {
            index
            for index, operator in enumerate(self.graph.operators)
            if not operator.subgraphs and target.troubles([operator], self.tensors)
        }

    def float16_weights(self) -> set[int]:
        """The operators that widen float16 weights."""
        return {index for index in range(len(self.graph.operators)) if self._widens(index)}

    def signed(self) -> set[int]:
        """The operators that read or write an int8 tensor that is no constant."""
        return {
            index
            for index, operator in enumerate(self.graph.operators)
            if any(map(_is_signed, self._tensors_of(operator)))
        }

    def conversions(self) -> set[int]:
        """The operators that only change how numbers are stored."""
        return {index for index, op in enumerate(self.graph.operators) if is_conversion(op)}

    def patches(
        self, troubled: Collection[int], target: DelegateTarget, unsigned: Collection[int] = ()
    ) -> list[Patch]:
        """Patches for troubled operators, and for those that are to compute on uint8."""
        dropped, affected = self._spread({*troubled, *unsigned})
        least: dict[int, Patch] = {}
        plain: dict[int, Patch] = {}
        for index in affected:
            attempts = list(self._attempts(index, dropped))
            cure = None if index in unsigned else self._first_cure(attempts, target)
            if patch := cure or self._partial_cure(index, attempts):
                least[index] = patch
            if not cure and (index in troubled or index in unsigned):
                plain[index] = attempts[-1]

        def binds(tensor: Tensor) -> bool:
            return _is_awkward(tensor) or (bool(unsigned) and _is_signed(tensor))

        for index in self._tied_to(plain, dropped):
            plain[index] = list(self._attempts(index, dropped))[-1]
        movable = list(filter(self._has_known_shapes, plain))
        found = list(self._relowerer.patches(movable, target, binds, self.stuck))
        found = [_with_earlier_steps(patch, plain) for patch in found]
        replaced = {index for patch in found for index in patch.replaced}
        return found + [patch for index, patch in sorted(least.items()) if index not in replaced]

    def _spread(self, troubled: set[int]) -> tuple[set[int], list[int]]:
        """The operators whose results are to be stored, and all others that are to change.

        What computes a constant needs no cure of its own, if its readers are given the constant.
        """
        dropped, affected = set[int](), []
        ends = set(self.graph.outputs)
        for index, operator in enumerate(self.graph.operators):
            is_reader = any(self._writers.get(tensor) in dropped for tensor in operator.inputs)
            if index not in troubled and not is_reader:
                continue
            is_constant = all(
                self._fragments.constant(t) and t not in ends for t in operator.outputs
            )
            # Float16 weights stay small if they can.
            if is_constant and (index in troubled or not self._widens(index)):
                dropped.add(index)
            else:
                affected.append(index)
        return dropped, affected

    def _attempts(self, index: int, dropped: Collection[int]) -> Iterator[Patch]:
        """An operator with more and more of its inputs stored plainly, at its lowest version."""
        original = self.graph.operators[index]

        def attempt(operator: Operator, *names: str) -> Patch:
            version = min(operator.version, least_version(operator, self.tensors))
            if version < operator.version and not names:
                names = (LOWER_VERSION.name,)
            placed = Placed(index, operator._replace(version=version))
            rewrites = {name: [index] for name in names}
            return Patch([index], [placed], rewrites)

        for wanted in (dropped, range(len(self.graph.operators))):
            inputs = tuple(
                self._plain.stored(tensor) if self._writers.get(tensor) in wanted else tensor
                for tensor in original.inputs
            )
            names = [STORE_CONSTANTS.name] * (inputs != original.inputs)
            operator = original._replace(inputs=inputs)
            yield attempt(operator, *names)
        if widened := self._plain.widened(operator):
            yield attempt(widened, *names, WIDEN_WEIGHTS.name)

    def _first_cure(self, attempts: Iterable[Patch], target: DelegateTarget) -> Patch | None:
        for patch in attempts:
            operator = patch.operators[0].operator
            is_candidate = patch.rewrites and not operator.subgraphs
            if is_candidate and not target.troubles([operator], self.tensors):
                return patch
        return None

    def _partial_cure(self, index: int, attempts: list[Patch]) -> Patch | None:
        """What helps the rest of the graph, although this operator stays on the CPU."""
        outputs = self.graph.operators[index].outputs
        patch = attempts[any(tensor in self._prepared.dynamic for tensor in outputs)]
        return patch if STORE_CONSTANTS.name in patch.rewrites else None

    def _tied_to(self, chosen: Collection[int], dropped: Collection[int]) -> list[int]:
        """The other operators that awkward tensors tie to the chosen ones."""
        others = [i for i in range(len(self.graph.operators)) if i not in dropped] if chosen else []
        groups = self._relowerer.groups(others, _is_awkward)
        tied = [group for group in groups if any(index in chosen for index in group)]
        return [index for group in tied for index in group if index not in chosen]

    def _has_known_shapes(self, index: int) -> bool:
        operator = self.graph.operators[index]
        if not self._prepared.unsized.isdisjoint((*operator.inputs, *operator.outputs)):
            self.stuck[index] = ["its shapes depend on the data"]
            return False
        return True

    def _widens(self, index: int) -> bool:
        operator = self.graph.operators[index]
        if operator.name != "DEQUANTIZE" or not is_conversion(operator):
            return False
        is_half = self.tensors[operator.inputs[0]].type == "float16"
        return is_half and self._fragments.constant(operator.outputs[0]) is not None

    def _tensors_of(self, operator: Operator) -> Iterator[Tensor]:
        return (self.tensors[i] for i in (*operator.inputs, *operator.outputs) if i != OMITTED)


def _with_earlier_steps(patch: Patch, steps: Mapping[int, Patch]) -> Patch:
    """A patch that also lists what was done to its operators' inputs before they were imported."""
    earlier = {
        name: [index for index in patch.replaced if name in steps[index].rewrites]
        for name in (STORE_CONSTANTS.name, WIDEN_WEIGHTS.name)
    }
    sources = [steps[index].operators[0].operator for index in patch.replaced]
    return replace(patch, rewrites={**earlier, **patch.rewrites}, sources=sources)


def _is_awkward(tensor: Tensor) -> bool:
    """Whether the importer holds a tensor in another shape or type than the file does."""
    return not 0 < len(tensor.shape) <= USUAL_MAX_RANK or tensor.type == "int64"


def _is_signed(tensor: Tensor) -> bool:
    return tensor.type == "int8" and tensor.data is None
