"""The 8-bit weights of float32 layers whose scales LiteRT's own CPU kernels read wrongly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nntypes.errors import Cause, Diagnostic, Spot, TensorLabel
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor
from nntypes.formats.tflite.operators import entry_of
from nntypes.rules import CPU_MISREADS

_FIX = "`nntypes fix` repairs it."
SCALE_PER_CHANNEL = Cause(
    "scale-per-channel",
    "beside float activations, TFLite's kernel reads a scale for each output channel of these "
    "weights, and the file has others",
    f"Quantize the weights per output channel. {_FIX}",
)
ONE_SCALE = Cause(
    "one-scale",
    "beside float activations, TFLite's kernel reads one scale for all of these weights, and the "
    "file has several",
    f"Quantize the weights per tensor. {_FIX}",
)


class Misread(NamedTuple):
    """An operator, by its index, and the positions of the inputs that its kernel misreads."""

    operator: int
    positions: list[int]


def misread_weights(graph: Subgraph) -> Iterator[Misread]:
    """Each operator of a graph that LiteRT runs with other scales than the file states."""
    for index, op in enumerate(graph.operators):
        if positions := _misread_inputs(op, graph.tensors):
            yield Misread(index, positions)


def misread_findings(graph: Subgraph, subgraph: int) -> Iterator[Diagnostic]:
    """A finding for each such operator, which names the first of its weights."""
    for index, positions in misread_weights(graph):
        op = graph.operators[index]
        tensor = graph.tensors[number := op.inputs[positions[0]]]
        spot = Spot(subgraph, index, op.name, TensorLabel(number, *tensor[:3]))
        cause = ONE_SCALE if entry_of(op).scales_axis is None else SCALE_PER_CHANNEL
        yield CPU_MISREADS.caused_by(cause, spot)


def _misread_inputs(op: Operator, tensors: Sequence[Tensor]) -> list[int]:
    if (activations := entry_of(op).hybrid_input) is None:
        return []
    given = {position: tensors[i] for position, i in enumerate(op.inputs) if i != OMITTED}
    source = given.get(activations)
    if source is None or source.type != "float32":
        return []
    return [
        position
        for position, tensor in given.items()
        if tensor.type in ("int8", "uint8") and _is_misread(op, tensor)
    ]


def _is_misread(op: Operator, weights: Tensor) -> bool:
    entry = entry_of(op)
    scales, _, axis, *_ = weights.quantization
    if entry.reads_one_scale:
        return len(scales) > 1
    if op.name == "CONV_2D":
        # For the old converters' uint8, it applies the first scale to all channels.
        return weights.type == "uint8" and len(set(scales)) > 1
    if entry.scales_axis is None:
        return False
    if weights.type != "int8" or len(weights.shape) != 4 or not scales or not 0 <= axis < 4:
        return False
    wanted, read = entry.scales_axis, len(scales)
    if op.name == "TRANSPOSE_CONV" and read == 1:
        # This kernel repeats a single scale, though along the stated axis.
        read = weights.shape[axis]
    return read < weights.shape[wanted] or (axis != wanted and len(set(scales)) > 1)
