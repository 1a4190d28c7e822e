"""Applying a choice of patches, and tidying the seams between them."""

from collections.abc import Hashable, Mapping, Sequence

from nntypes.fixing import seams
from nntypes.fixing.goal import DelegateTarget
from nntypes.fixing.in_place import with_copies
from nntypes.fixing.patches import Patch, PatchedGraph, patched
from nntypes.fixing.patching import Patcher
from nntypes.fixing.substitutes.curing import Curer
from nntypes.fixing.substitutes.signs import FROM_SIGNED
from nntypes.formats.tflite.format.records import Operator, Tensor
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.version import target_of


class Applier:
    """Applies the patches of one `Patcher`. The tensors in `ends` get those records back."""

    def __init__(
        self, patcher: Patcher, target: DelegateTarget, ends: Mapping[int, Tensor]
    ) -> None:
        self._ends = ends
        self._patcher, self._target = patcher, target
        self._cures: dict[Hashable, Sequence[Operator]] = {}
        # What stays on the CPU of Android 9 must not part a model that is whole on Android 10.
        is_older = target.release < HalVersion.V1_2
        self._targets = [target, *[DelegateTarget(target_of(HalVersion.V1_2))] * is_older]

    def apply(self, patches: Sequence[Patch]) -> PatchedGraph:
        """The graph with some patches."""
        graph, whole_floats = self._patcher.graph, self._patcher.ranges.whole_floats
        result = patched(graph, patches)
        made = [each.operator for patch in patches for each in patch.operators]
        if any(operator.name == "CAST" and operator.inputs[0] in whole_floats for operator in made):
            result = seams.with_casts_merged(result, graph, whole_floats)
        if any(seams.changes_only_sign(operator, graph.tensors) for operator in made):
            result = seams.with_signs_merged(result, graph)
            result = seams.with_conversions_cured(result, graph, self._cured)
        if patches:
            result = with_copies(result, graph, self._patcher.appender)
        tensors = list(graph.tensors)
        for index, tensor in self._ends.items():
            tensors[index] = tensor
        return result._replace(graph=result.graph._replace(tensors=tensors))

    def _cured(self, conversion: Operator, writer: Operator | None) -> Sequence[Operator]:
        key = conversion.name, conversion.inputs, conversion.outputs, writer and writer.inputs
        if key not in self._cures:
            self._cures[key] = self._cure(conversion, writer)
        return self._cures[key]

    def _cure(self, conversion: Operator, writer: Operator | None) -> Sequence[Operator]:
        patcher, tensors = self._patcher, self._patcher.appender.tensors
        for target in self._targets:
            if not target.troubles([conversion], tensors):
                return [conversion]
            cure = Curer(patcher.appender, patcher.ranges, target.troubles).cure(conversion)
            if not cure and not seams.changes_only_sign(conversion, tensors):
                cure = patcher.relowerer.cure(conversion, target)
            if not cure or any(cure.rewrites.values()):
                continue
            if writer and next(iter(cure.rewrites)) == FROM_SIGNED.info.name:
                # The writer mentions the tensor first, which is all that the copy is for.
                _, second, *rest = cure.operators
                shorter = [second._replace(inputs=conversion.inputs), *rest]
                if not target.troubles([writer, *shorter], tensors):
                    return shorter
            return cure.operators
        leaves_int8 = conversion.name == "QUANTIZE" and tensors[conversion.inputs[0]].type == "int8"
        if leaves_int8 and self._target.breaks(conversion, tensors):
            return seams.through_floats(conversion, tensors)
        return [conversion]
