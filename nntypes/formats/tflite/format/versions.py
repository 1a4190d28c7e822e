"""The version that TFLite's converter gives an operator, for the features that it uses.

The facts are those of LiteRT's `tflite/converter/tools/versioning/op_version.cc`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor, options_of

# Each rule is a version and its conditions, and the first rule whose conditions all hold decides.
# With none, the version is 1. A condition is one of these:
#   int8|int16     the type of input 0
#   in1=int8       the type of an input, or of an output: out0=int8. `float8` is either kind.
#   rank>4         the rank of input 0
#   keep_num_dims  an option that is not zero, or a feature in `_FEATURES`; after `!`, its absence
_HYBRID = "float32 in1=int8 out0=float32"
_HYBRID_CELL = "float32 in2=int8 out0=float32"
_ASYMMETRIC = "asymmetric_quantize_inputs"
_INT8 = "int8 in1=int8 out0=int8"
_INT4 = "int8 in1=int4 out0=int8"
_INT16 = "int16 in1=int16 out0=int16"
_NARROW_BIAS = "int16 in1=int8 out0=int16 quantized_bias_type"

_RULES = {
    "ABS": "5 int32; 3 int16 quantized; 4 int16; 2 int8|uint8",
    "ADD": "6 float16; 5 int16 !quantized; 4 int64; 3 int16 out0=int16 !pot_scale_int16; 2 int8",
    "ARG_MAX ARG_MIN": "3 bool; 2 int8",
    "AVERAGE_POOL_2D MAX_POOL_2D LOGISTIC TANH": "3 int16 out0=int16; 2 int8",
    "BATCH_MATMUL": f"3 int16; 2 int8; 4 {_HYBRID} {_ASYMMETRIC}",
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": "4 int16; 3 rank>4; 3 !rank>3; 2 int8",
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN": (
        f"3 in1=int8 out0=float32 {_ASYMMETRIC}; 2 in1=int8 out0=float32"
    ),
    "BROADCAST_TO": "4 float8; 3 int8|int16; 2",
    "CAST": "9 float8; 9 out0=float8; 8 int2|uint4; 8 out0=int2|uint4; 7 bfloat16; "
    "7 out0=bfloat16; 6 int4 out0=float32; 5 float16|float64; 5 out0=float16|float64; 4 uint16; "
    "4 out0=uint16; 3 int8; 3 out0=int8; 2 uint32; 2 out0=uint32",
    "CONCATENATION": "7 float8; 6 float16; 5 int4; 4 uint32; 3 int16; 2 int8",
    "CONV_2D": f"8 {_NARROW_BIAS}; 6 grouped; 4 {_INT16}; 3 {_INT8}; 7 {_INT4}; "
    f"5 {_HYBRID} scale_for_each_row; 2 {_HYBRID}",
    "COS SIN": "2 float16",
    "DEPTHWISE_CONV_2D": f"5 {_INT16}; 6 {_HYBRID} scale_for_each_column; 4 {_HYBRID}; "
    f"3 {_INT8}; 7 {_INT4}; 2 dilated",
    "DEPTH_TO_SPACE GREATER LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": "2 int8",
    "DEQUANTIZE": "9 float8; 8 uint4; 7 int2; 6 int4; 3 int16|float16; 5 int8 per_channel_input; "
    "2 int8",
    "DIV": "2 broadcast_above_rank_4",
    "DYNAMIC_UPDATE_SLICE": "6 bfloat16; 5 int4; 4 int16; 3 float16; 2 in2=int64",
    "EMBEDDING_LOOKUP": "4 in1=int4; 4 per_channel_table; 5 in1=int2",
    "EQUAL": "5 int16; 3 string; 2 int8",
    "EXP FLOOR_MOD LOG REDUCE_PROD SQRT": "2 int8|int16",
    "FAKE_QUANT": "2 narrow_range",
    "FILL": "5 in1=float8; 4 in1=float16; 3 in1=int8|int16; 2 in1=bool|string",
    "FLOOR_DIV": "3 int8|int16; 2 float32",
    "FULLY_CONNECTED": "14 in1=int2; 13 int16 in1=int4 out0=int16; "
    f"12 {_HYBRID} scale_for_each_row; 11 {_NARROW_BIAS}; 8 sparse_weights; 7 {_INT16}; "
    f"6 two_inputs; 5 keep_num_dims; 4 {_INT8}; 10 {_INT4}; 9 {_HYBRID} {_ASYMMETRIC}; "
    f"3 {_HYBRID}; 2 weights_format",
    "GATHER": "8 float8; 7 int4; 6 in1=int16; 5 batch_dims; 4 int16; 3 bool; 2 int8",
    "GATHER_ND": "6 float8; 5 bool; 4 in1=int16; 3 int16; 2 string",
    "GELU": "3 float16; 2 int8|uint8",
    "GREATER_EQUAL LESS MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT": "3 int16; 2 int8",
    "L2_NORMALIZATION": "2 out0=int8",
    "LEAKY_RELU": "2 int16",
    "LSTM": "2 kernel_type; 5 int16 in2=int8 out0=int16; "
    f"4 {_HYBRID_CELL} {_ASYMMETRIC}; 3 {_HYBRID_CELL}",
    "MAXIMUM MINIMUM": "4 int16 out0=int16; 3 broadcast_above_rank_4; 2 int8",
    "MUL": "8 float16; 7 int16 !quantized; 7 uint32; 6 complex64; 5 int64; 4 int16; "
    "3 magnifying; 2 int8",
    "NOT_EQUAL": "4 int16; 3 string; 2 int8",
    "PACK": "5 float8; 4 uint32; 3 int16 out0=int16; 2 int8",
    "PAD PADV2": "6 float8; 5 bool; 4 rank>4; 3 int16; 2 int8",
    "QUANTIZE": "5 uint4; 5 out0=uint4; 4 int4; 4 out0=int4; 3 per_channel_output; 2 out0=int16",
    "RANGE": "2 int64",
    "RELU": "3 int16; 2 int8|uint8",
    "RESIZE_BILINEAR": "4 int16; 3 half_pixel_centers; 2 int8",
    "RESIZE_NEAREST_NEIGHBOR": "4 int16; 3 half_pixel_centers; 3 align_corners; 2 int8",
    "REVERSE_V2": "4 float8; 3 int8; 2 bool",
    "SELECT": "4 uint32; 3 any_of_rank_5; 2 int8",
    "SELECT_V2": "2 uint32",
    "SIGN": "2 int32",
    "SLICE": "8 float16; 7 int4; 6 uint32; 5 rank>4; 4 int16; 3 string; 2 int8",
    "SOFTMAX": "4 float16; 3 int16; 2 int8",
    "SPARSE_TO_DENSE": "3 in2=int8|uint8; 2 in2=int64",
    "SPLIT": "5 in1=float8; 4 in1=int16; 3 in1=int32; 2 in1=int8",
    "SPLIT_V": "3 float8; 2 int8",
    "SQUEEZE": "2 string",
    "STRIDED_SLICE": "8 offset; 7 uint32; 6 ellipsis_mask; 6 new_axis_mask; 5 string; 4 rank>4; "
    "3 bool; 2 int8",
    "SUB": "5 int16 out0=int16 !pot_scale_int16; 4 int64; 3 broadcast_above_rank_4; 2 int8",
    "SVDF": f"3 int8; 4 {_HYBRID} {_ASYMMETRIC}; 2 {_HYBRID}",
    "TILE": "3 int8; 2 string",
    "TOPK_V2": "3 int16; 3 in1=int16; 3 out1=int16; 2 int8",
    "TRANSPOSE": "9 float16; 8 bfloat16; 8 rank>6; 7 int4; 6 rank>5; 5 int16; 4 rank>4; 3 bool; "
    "2 int8",
    "TRANSPOSE_CONV": f"5 {_NARROW_BIAS}; 4 fused_activation_function; 3 fourth_input; 2 in1=int8",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "5 int16 in2=int8 out0=int16; 4 diagonal_recurrent_tensors; "
    f"3 {_HYBRID_CELL} {_ASYMMETRIC}; 2 {_HYBRID_CELL}",
    "UNPACK": "6 float8; 5 float16|bfloat16; 4 int16 out0=int16; 3 bool; 2 int8|uint8",
    "WHERE": "2 !bool",
}
RULES = {name: rules for names, rules in _RULES.items() for name in names.split()}

_ABSENT = Tensor("", "", ())
_ZERO_MEMBERS = ("NONE", "DEFAULT", "FULL", "float32")


class _Use(NamedTuple):
    """An operator in its graph."""

    operator: Operator
    tensors: Sequence[Tensor]

    def input(self, position: int) -> Tensor:
        return self._tensor(self.operator.inputs, position)

    def output(self, position: int) -> Tensor:
        return self._tensor(self.operator.outputs, position)

    def option(self, name: str) -> object:
        return self.operator.options[name]

    def _tensor(self, indexes: tuple[int, ...], position: int) -> Tensor:
        index = indexes[position] if position < len(indexes) else OMITTED
        return _ABSENT if index == OMITTED else self.tensors[index]


def _has_scale_for_each(tensor: Tensor, axis: int, least: int = 1) -> bool:
    scales = len(tensor.quantization.scales)
    return scales >= least and tensor.shape[axis : axis + 1] == (scales,)


def _is_per_channel(tensor: Tensor) -> bool:
    return _has_scale_for_each(tensor, tensor.quantization.axis, least=2)


def _is_magnifying(use: _Use) -> bool:
    a, b, result = (t.quantization.scale for t in (use.input(0), use.input(1), use.output(0)))
    # The converter multiplies in float32, which rounds a product just below the scale up to it.
    return result > 0 and a * b >= result * (1 - 2**-25)


def _broadcasts_above_rank_4(use: _Use) -> bool:
    a, b = use.input(0).shape, use.input(1).shape
    return a != b and max(len(a), len(b)) > 4


_Condition = Callable[[_Use], bool]

_FEATURES: dict[str, _Condition] = {
    "any_of_rank_5": lambda use: any(len(use.input(n).shape) == 5 for n in range(3)),
    "broadcast_above_rank_4": _broadcasts_above_rank_4,
    "dilated": lambda use: any(use.option(f"dilation_{axis}_factor") != 1 for axis in "hw"),
    "fourth_input": lambda use: use.input(3) is not _ABSENT,
    "grouped": lambda use: use.input(0).shape[3:] not in ((), use.input(1).shape[3:]),
    "magnifying": _is_magnifying,
    "per_channel_input": lambda use: _is_per_channel(use.input(0)),
    "per_channel_output": lambda use: _is_per_channel(use.output(0)),
    "per_channel_table": lambda use: _has_scale_for_each(use.input(1), 0, least=2),
    "quantized": lambda use: bool(use.input(0).quantization.scales),
    "scale_for_each_column": lambda use: _has_scale_for_each(use.input(1), 3),
    "scale_for_each_row": lambda use: _has_scale_for_each(use.input(1), 0),
    "sparse_weights": lambda use: use.input(1).sparsity is not None,
    "two_inputs": lambda use: len(use.operator.inputs) == 2,
}


def least_version(operator: Operator, tensors: Sequence[Tensor]) -> int:
    """The lowest version that is right for an operator, given its graph's tensors.

    A custom or unknown operator keeps its own version.
    """
    if operator.is_custom or operator.name.startswith("BUILTIN_"):
        return operator.version
    use = _Use(operator.with_defaults(), tensors)
    for version, conditions in _rules(operator.name):
        if all(holds(use) for holds in conditions):
            return version
    return 1


@cache
def _rules(name: str) -> list[tuple[int, list[_Condition]]]:
    rules = [rule.split() for rule in RULES.get(name, "1").split(";")]
    return [(int(version), [_condition(name, t) for t in terms]) for version, *terms in rules]


def _condition(name: str, term: str) -> _Condition:
    if term.startswith("!"):
        opposite = _condition(name, term[1:])
        return lambda use: not opposite(use)
    if term in _FEATURES:
        return _FEATURES[term]
    if term in options_of(name):
        return lambda use: use.option(term) not in (0, *_ZERO_MEMBERS)
    if term.startswith("rank>"):
        return lambda use: len(use.input(0).shape) > int(term[-1])
    place, _, kinds = term.rpartition("=")
    types = kinds.replace("float8", "float8_e4m3fn|float8_e5m2").split("|")
    side, position = _Use.output if place.startswith("out") else _Use.input, int(place[-1:] or 0)
    return lambda use: side(use, position).type in types


def latest_version(name: str) -> int:
    """The highest version that the converter gives a kind of operator."""
    return max(int(rule.split()[0]) for rule in RULES.get(name, "1").split(";"))
