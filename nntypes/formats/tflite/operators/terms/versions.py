"""Version rules: the version that TFLite's converter gives an operator for the features it uses.

The facts are those of LiteRT's `tflite/converter/tools/versioning/op_version.cc`. A rule is a
version and its conditions, and semicolons part the rules. The first whose conditions all hold
decides; with none, the version is 1. A condition is one of these:

    int8|int16     the type of input 0
    in1=int8       the type of an input, or of an output: out0=int8. `float8` is either kind.
    rank>4         the rank of input 0
    keep_num_dims  an option that is not zero, or a feature in `_FEATURES`; after `!`, its absence
"""

from collections.abc import Callable
from functools import cache

from nntypes.formats.tflite.format.records import Tensor, options_of
from nntypes.formats.tflite.view import OperatorView

HYBRID = "float32 in1=int8 out0=float32"
HYBRID_CELL = "float32 in2=int8 out0=float32"
ASYMMETRIC = "asymmetric_quantize_inputs"
ALL_INT8 = "int8 in1=int8 out0=int8"
INT4_WEIGHTS = "int8 in1=int4 out0=int8"
ALL_INT16 = "int16 in1=int16 out0=int16"
NARROW_BIAS = "int16 in1=int8 out0=int16 quantized_bias_type"

_ABSENT = Tensor("", "", ())
_ZERO_MEMBERS = ("NONE", "DEFAULT", "FULL", "float32")


def _input(op: OperatorView, position: int) -> Tensor:
    tensor = op.inputs[position] if position < len(op.inputs) else None
    return tensor.record if tensor else _ABSENT


def _output(op: OperatorView, position: int) -> Tensor:
    return op.outputs[position].record if position < len(op.outputs) else _ABSENT


def _has_scale_for_each(tensor: Tensor, axis: int, least: int = 1) -> bool:
    scales = len(tensor.quantization.scales)
    return scales >= least and tensor.shape[axis : axis + 1] == (scales,)


def _is_per_channel(tensor: Tensor) -> bool:
    return _has_scale_for_each(tensor, tensor.quantization.axis, least=2)


def _is_magnifying(op: OperatorView) -> bool:
    a, b, result = (t.quantization.scale for t in (_input(op, 0), _input(op, 1), _output(op, 0)))
    # The converter multiplies in float32, which rounds a product just below the scale up to it.
    return result > 0 and a * b >= result * (1 - 2**-25)


def _broadcasts_above_rank_4(op: OperatorView) -> bool:
    a, b = _input(op, 0).shape, _input(op, 1).shape
    return a != b and max(len(a), len(b)) > 4


VersionCondition = Callable[[OperatorView], bool]
_FEATURES: dict[str, VersionCondition] = {
    "any_of_rank_5": lambda op: any(len(_input(op, n).shape) == 5 for n in range(3)),
    "broadcast_above_rank_4": _broadcasts_above_rank_4,
    "dilated": lambda op: any(op.options[f"dilation_{axis}_factor"] != 1 for axis in "hw"),
    "fourth_input": lambda op: op.has(3),
    "grouped": lambda op: _input(op, 0).shape[3:] > _input(op, 1).shape[3:],
    "magnifying": _is_magnifying,
    "per_channel_input": lambda op: _is_per_channel(_input(op, 0)),
    "per_channel_output": lambda op: _is_per_channel(_output(op, 0)),
    "per_channel_table": lambda op: _has_scale_for_each(_input(op, 1), 0, least=2),
    "quantized": lambda op: bool(_input(op, 0).quantization.scales),
    "scale_for_each_column": lambda op: _has_scale_for_each(_input(op, 1), 3),
    "scale_for_each_row": lambda op: _has_scale_for_each(_input(op, 1), 0),
    "sparse_weights": lambda op: _input(op, 1).sparsity is not None,
    "two_inputs": lambda op: len(op.inputs) == 2,
}


@cache
def parse_versions(name: str, rules: str) -> list[tuple[int, list[VersionCondition]]]:
    """Each rule of the operator `name`, as its version and its conditions."""
    split = [rule.split() for rule in rules.split(";")]
    return [(int(version), [_condition(name, t) for t in terms]) for version, *terms in split]


def _condition(name: str, term: str) -> VersionCondition:
    if term.startswith("!"):
        opposite = _condition(name, term[1:])
        return lambda op: not opposite(op)
    if term in _FEATURES:
        return _FEATURES[term]
    if term in options_of(name):
        return lambda op: op.options[term] not in (0, *_ZERO_MEMBERS)
    if term.startswith("rank>"):
        return lambda op: len(_input(op, 0).shape) > int(term[-1])
    place, _, kinds = term.rpartition("=")
    types = kinds.replace("float8", "float8_e4m3fn|float8_e5m2").split("|")
    side, position = _output if place.startswith("out") else _input, int(place[-1:] or 0)
    return lambda op: side(op, position).type in types
