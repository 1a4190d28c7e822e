"""The changes to a whole file that are made whatever they gain, as it is broken without them."""

from collections.abc import Mapping, Sequence

import numpy as np

from nntypes._plumbing.bulk import whole
from nntypes.fixing.editor import Repairs
from nntypes.fixing.tflite.rewrites.constants import is_plainly_quantized
from nntypes.formats.tflite.format import metadata
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor, TfliteFile
from nntypes.formats.tflite.misread_weights import misread_weights
from nntypes.formats.tflite.operators import entry_of, least_version
from nntypes.lowering.engine import AnyRule, RewriteRule

REPAIR_SCALES: AnyRule = RewriteRule(
    "repair-scales",
    does="Stores the scales of a float32 layer's 8-bit weights as LiteRT's kernel reads them: one "
    "for each output channel, or one for all. Failing that, it stores the weights as float32.",
    needs="Constant weights that LiteRT misreads.",
    cost="The results are those that the file states, which LiteRT did not give before.",
)
ADD_UNUSED_TENSORS: AnyRule = RewriteRule(
    "add-unused-tensors",
    does="Adds unused tensors, so that TFLite's table of tensors has room for the delegate's "
    "copies of constants. The delegate reads freed memory if that table moves.",
    needs="Float16 weights, int8 ones before Android 11, or another constant that it copies.",
    cost="Each takes 4 bytes in the file, and over 100 in the interpreter.",
)
REPAIRS = {rule.name: rule for rule in (REPAIR_SCALES, ADD_UNUSED_TENSORS)}

_UNUSED = Tensor("", "float32", (1,))


def with_scales_repaired(file: TfliteFile) -> tuple[TfliteFile, Repairs]:
    """A file whose weights LiteRT reads as they are stated. New tensors follow the old ones."""
    graphs, rewrites = list(file.subgraphs), []
    for index, graph in enumerate(file.subgraphs):
        tensors, operators, steps = list(graph.tensors), list(graph.operators), []
        for step, positions in misread_weights(graph):
            operator = operators[step]
            if replaced := _repaired_inputs(operator, positions, tensors):
                inputs = list(operator.inputs)
                for position, tensor in replaced.items():
                    inputs[position] = len(tensors)
                    tensors.append(tensor)
                operator = operator._replace(inputs=tuple(inputs))
                operators[step] = operator._replace(version=least_version(operator, tensors))
                steps.append(step)
        if steps:
            graphs[index] = graph._replace(tensors=tensors, operators=operators)
            rewrites.append((index, REPAIR_SCALES.at(steps)))
    return file._replace(subgraphs=graphs), rewrites


def _repaired_inputs(
    operator: Operator, positions: Sequence[int], tensors: Sequence[Tensor]
) -> dict[int, Tensor]:
    """New weights by position, or none if the file does not say what they are."""
    given = {position: tensors[i] for position, i in enumerate(operator.inputs) if i != OMITTED}
    if not all(is_plainly_quantized(given[position]) for position in positions):
        return {}
    if all(len(set(given[position].quantization.scales)) == 1 for position in positions):
        return {p: _with_scale_along(given[p], entry_of(operator).scales_axis) for p in positions}
    # A cell's weights must all have one type.
    weights = {p: tensor for p, tensor in given.items() if tensor.type in ("int8", "uint8")}
    if not all(map(is_plainly_quantized, weights.values())):
        return {}
    return {position: _as_floats(tensor) for position, tensor in weights.items()}


def _with_scale_along(weights: Tensor, axis: int | None) -> Tensor:
    """Weights of one scale, with that stored for each index along an axis, or else once."""
    stated, count = weights.quantization, 1 if axis is None else weights.shape[axis]
    scales, zero_points = stated.scales[:1] * count, stated.channel_zero_points[:1] * count
    return weights._replace(
        quantization=stated._replace(scales=scales, zero_points=zero_points, axis=axis or 0)
    )


def _as_floats(weights: Tensor) -> Tensor:
    """As in LiteRT's kernels, the stored bytes are int8 and their zero point is ignored."""
    assert weights.data is not None
    scales, _, axis, *_ = weights.quantization
    along = [-1 if each == axis else 1 for each in range(len(weights.shape))]
    steps = np.frombuffer(whole(weights.data), np.int8).reshape(weights.shape)
    floats = steps * np.array(scales, "<f4").reshape(along if scales[1:] else ())
    return Tensor(weights.name, "float32", weights.shape, floats.astype("<f4").tobytes())


def with_unused_tensors(file: TfliteFile, counts: Mapping[int, int]) -> tuple[TfliteFile, Repairs]:
    """A file in which some graphs end in so many more tensors."""
    graphs, plan = list(file.subgraphs), metadata.memory_plan(file)
    for index, count in counts.items():
        graphs[index] = graphs[index]._replace(tensors=[*graphs[index].tensors, *[_UNUSED] * count])
    file = file._replace(subgraphs=graphs)
    if plan:
        unplanned = [[metadata.UNPLANNED] * counts.get(index, 0) for index in range(len(plan))]
        file = metadata.with_memory_plan(
            file, [[*a, *b] for a, b in zip(plan, unplanned, strict=True)]
        )
    return file, [(index, ADD_UNUSED_TENSORS.at()) for index in counts]
