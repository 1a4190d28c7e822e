"""The 8-bit weights of float32 layers whose scales LiteRT's own CPU kernels read wrongly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nntypes.errors import Cause, Diagnostic, Spot, TensorLabel
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor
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

CHANNEL_AXES = {"DEPTHWISE_CONV_2D": 3, "TRANSPOSE_CONV": 0}
"""The kernels that index a filter's scales by output channel, whatever axis the file states."""
# These read `TfLiteTensor.params.scale`, which is 0 for a tensor that has several scales.
_CELLS = frozenset(
    {"RNN", "LSTM", "SVDF"}
    | {f"{way}DIRECTIONAL_SEQUENCE_{cell}" for way in ("UNI", "BI") for cell in ("RNN", "LSTM")}
)
_CHECKED = {*CHANNEL_AXES, *_CELLS, "CONV_2D"}


class Misread(NamedTuple):
    """An operator, by its index, and the positions of the inputs that its kernel misreads."""

    operator: int
    positions: list[int]


def misread_weights(graph: Subgraph) -> Iterator[Misread]:
    """Each operator of a graph that LiteRT runs with other scales than the file states."""
    for index, op in enumerate(graph.operators):
        if op.name in _CHECKED and (positions := _misread_inputs(op, graph.tensors)):
            yield Misread(index, positions)


def misread_findings(graph: Subgraph, subgraph: int) -> Iterator[Diagnostic]:
    """A finding for each such operator, which names the first of its weights."""
    for index, positions in misread_weights(graph):
        op = graph.operators[index]
        tensor = graph.tensors[number := op.inputs[positions[0]]]
        spot = Spot(subgraph, index, op.name, TensorLabel(number, *tensor[:3]))
        cause = SCALE_PER_CHANNEL if op.name in CHANNEL_AXES else ONE_SCALE
        yield CPU_MISREADS.caused_by(cause, spot)


def _misread_inputs(op: Operator, tensors: Sequence[Tensor]) -> list[int]:
    given = {position: tensors[i] for position, i in enumerate(op.inputs) if i != OMITTED}
    source = given.get(2 if op.name == "TRANSPOSE_CONV" else 0)
    if source is None or source.type != "float32":
        return []
    return [
        position
        for position, tensor in given.items()
        if tensor.type in ("int8", "uint8") and _is_misread(op.name, tensor)
    ]


def _is_misread(operator: str, weights: Tensor) -> bool:
    scales, _, axis, *_ = weights.quantization
    if operator in _CELLS:
        return len(scales) > 1
    if operator == "CONV_2D":
        # For the old converters' uint8, it applies the first scale to all channels.
        return weights.type == "uint8" and len(set(scales)) > 1
    if weights.type != "int8" or len(weights.shape) != 4 or not scales or not 0 <= axis < 4:
        return False
    wanted, read = CHANNEL_AXES[operator], len(scales)
    if operator == "TRANSPOSE_CONV" and read == 1:
        # This kernel repeats a single scale, though along the stated axis.
        read = weights.shape[axis]
    return read < weights.shape[wanted] or (axis != wanted and len(set(scales)) > 1)
