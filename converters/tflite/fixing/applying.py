"""Applying a choice of patches, and tidying the seams between them."""

from collections.abc import Hashable, Sequence

from nntypes.converters.targets.version import target_of
from nntypes.converters.tflite.fixing import seams
from nntypes.converters.tflite.fixing.goal import DelegateTarget
from nntypes.converters.tflite.fixing.patches import Patch, PatchedGraph, patched
from nntypes.converters.tflite.fixing.patching import Patcher
from nntypes.converters.tflite.fixing.substitutes.curing import Curer
from nntypes.converters.tflite.format.records import Operator
from nntypes.hal.versions import HalVersion


class Applier:
    """Applies the patches of one `Patcher`."""

    def __init__(self, patcher: Patcher, target: DelegateTarget) -> None:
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
        return result

    def _cured(self, conversion: Operator) -> Sequence[Operator]:
        key = conversion.name, conversion.inputs, conversion.outputs
        if key not in self._cures:
            self._cures[key] = self._cure(conversion)
        return self._cures[key]

    def _cure(self, conversion: Operator) -> Sequence[Operator]:
        patcher, tensors = self._patcher, self._patcher.appender.tensors
        for target in self._targets:
            if not target.troubles([conversion], tensors):
                return [conversion]
            curer = Curer(patcher.appender, patcher.ranges, target.troubles)
            cure = curer.cure(conversion)
            if not cure and not seams.changes_only_sign(conversion, tensors):
                cure = patcher.relowerer.cure(conversion, target)
            if cure and not any(cure.rewrites.values()):
                return cure.operators
        leaves_int8 = conversion.name == "QUANTIZE" and tensors[conversion.inputs[0]].type == "int8"
        if leaves_int8 and self._target.breaks(conversion, tensors):
            return seams.through_floats(conversion, tensors)
        return [conversion]
