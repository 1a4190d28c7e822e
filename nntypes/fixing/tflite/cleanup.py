"""Applying patches, and cleaning up: merging boundary conversions, and guarding in-place writes."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from nntypes.fixing.tflite import conversions
from nntypes.fixing.tflite.patches import PatchedSubgraph, Placed, TflitePatch, patched
from nntypes.fixing.tflite.proposing import Proposer
from nntypes.fixing.tflite.rewrites.operators import FROM_SIGNED
from nntypes.fixing.tflite.search import OperatorSearch
from nntypes.fixing.tflite.target import DelegateTarget
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import (
    OMITTED,
    Operator,
    Subgraph,
    Tensor,
    options_of,
)
from nntypes.formats.tflite.format.versions import least_version
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.version import target_of

_SHARING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST")
# With the number of leading inputs that each may write over.
_OVERWRITING = {"ADD": 2, "SUB": 2, "MUL": 2, "DIV": 2, "SOFTMAX": 1, "DYNAMIC_UPDATE_SLICE": 1}


class Cleaner:
    """Applies the patches of one `Proposer`. The tensors in `restored` get those records back."""

    def __init__(self, proposer: Proposer, restored: Mapping[int, Tensor]) -> None:
        self._proposer, self._restored = proposer, restored
        self._legalized: dict[Hashable, Sequence[Operator]] = {}
        self._targets = [proposer.target]
        if proposer.target.release < HalVersion.V1_2:
            # What stays on the CPU of Android 9 must not split a model that is whole on Android 10.
            self._targets.append(DelegateTarget(target_of(HalVersion.V1_2)))

    def apply(self, patches: Sequence[TflitePatch]) -> PatchedSubgraph:
        """The graph with some patches, cleaned up."""
        graph, whole_floats = self._proposer.graph, self._proposer.ranges.whole_floats
        result = patched(graph, patches)
        made = [each.operator for patch in patches for each in patch.operators]
        if any(operator.name == "CAST" and operator.inputs[0] in whole_floats for operator in made):
            result = conversions.with_casts_merged(result, graph, whole_floats)
        if any(conversions.changes_only_sign(operator, graph.tensors) for operator in made):
            result = conversions.with_signs_merged(result, graph)
            result = conversions.with_conversions_legalized(result, graph, self._legal)
        if patches:
            result = with_copies(result, graph, self._proposer.appender)
        tensors = list(graph.tensors)
        for index, tensor in self._restored.items():
            tensors[index] = tensor
        return result._replace(graph=result.graph._replace(tensors=tensors))

    def _legal(self, conversion: Operator, writer: Operator | None) -> Sequence[Operator]:
        key = conversion.name, conversion.inputs, conversion.outputs, writer and writer.inputs
        if key not in self._legalized:
            self._legalized[key] = self._legalize(conversion, writer)
        return self._legalized[key]

    def _legalize(self, conversion: Operator, writer: Operator | None) -> Sequence[Operator]:
        """Exact operators that the delegate takes for a conversion, or at least can't fail on."""
        proposer, tensors = self._proposer, self._proposer.appender.tensors
        for target in self._targets:
            search = OperatorSearch(proposer.appender, proposer.ranges, target.obstacles)
            found = search.legalize([conversion])
            if not found and not conversions.changes_only_sign(conversion, tensors):
                found = proposer.relowerer.replacement(conversion, target)
            if not found or any(rewrite.lossy for rewrite in found.rewrites):
                continue
            if writer and found.rewrites and found.rewrites[0].name == FROM_SIGNED.name:
                # The writer mentions the tensor first, which is all that the copy is for.
                _, second, *rest = found.operators
                shorter = [second._replace(inputs=conversion.inputs), *rest]
                if not target.obstacles([writer, *shorter], tensors):
                    return shorter
            return found.operators
        leaves_int8 = conversion.name == "QUANTIZE" and tensors[conversion.inputs[0]].type == "int8"
        if leaves_int8 and proposer.target.fails(conversion, tensors):
            return conversions.through_floats(conversion, tensors)
        return [conversion]


def unsafe_overwrites(graph: Subgraph) -> Iterator[tuple[int, int]]:
    """Each operator that would overwrite what is read later, with the input that it shares.

    A reshaping operator shares its input's memory, and some others write their result over an
    input. LiteRT checks that the input and the first tensor in its memory have one reader each, but
    forgets the tensors between those two (`IdentifyInPlaceTensors` in `arena_planner.cc`). Each
    operator that is found is assumed to get a copy of that input.
    """
    tensors, given = graph.tensors, set(graph.inputs)
    readers = Counter(index for operator in graph.operators for index in operator.inputs)
    readers.update(graph.outputs)
    last_read = {i: step for step, operator in enumerate(graph.operators) for i in operator.inputs}
    last_read |= dict.fromkeys(outputs := set(graph.outputs), len(graph.operators))
    # For a tensor in another's memory: the first one there, and when that memory is last read.
    firsts: dict[int, int] = {}
    needed_until: dict[int, int] = {}
    for step, operator in enumerate(graph.operators):
        overwrites = operator.name in _OVERWRITING
        if not (overwrites or operator.name in _SHARING) or len(operator.outputs) != 1:
            continue
        (result,) = operator.outputs
        sources = [
            index
            for index in operator.inputs[: _OVERWRITING.get(operator.name, 1)]
            if index != OMITTED and index not in given and tensors[index].data is None
            if not overwrites or (readers[index], tensors[index].size) == (1, tensors[result].size)
        ]
        if not sources or result in outputs:
            continue
        first = firsts.get(sources[0], sources[0])
        if overwrites and readers[first] > 1:
            continue
        if overwrites and needed_until.get(first, step) > step:
            yield step, sources[0]
            continue
        firsts[result] = first
        needed_until[first] = max(needed_until.get(first, step), last_read.get(result, step))


def with_copies(result: PatchedSubgraph, original: Subgraph, appender: Appender) -> PatchedSubgraph:
    """A graph with a copy before each unsafe overwrite that the original does not have."""
    graph, tensors = result.graph, appender.tensors
    if not (found := dict(unsafe_overwrites(graph))):
        return result
    known = {original.operators[step].outputs for step, _ in unsafe_overwrites(original)}
    placed = []
    for step, (origin, operator) in enumerate(zip(result.origins, graph.operators, strict=True)):
        if step in found and operator.outputs not in known and tensors[found[step]].shape:
            copy = appender.new_tensor(tensors[source := found[step]])
            # The delegate has no CONCATENATION of int32, and no MAXIMUM before Android 10.
            name, times = ("MAXIMUM", 2) if tensors[copy].type == "int32" else ("CONCATENATION", 1)
            copying = Operator(name, (source,) * times, (copy,), options_of(name))
            placed.append(Placed(origin, copying._replace(version=least_version(copying, tensors))))
            operator = operator._replace(
                inputs=tuple([copy if index == source else index for index in operator.inputs])
            )
        placed.append(Placed(origin, operator))
    return PatchedSubgraph.of(graph, placed)
