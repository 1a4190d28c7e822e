"""Counting the multiply-adds of a file's operators, as `ir.work` does for NNAPI's operations."""

import math
from collections.abc import Callable, Sequence

from nntypes.formats.tflite.format.records import OMITTED, Operator
from nntypes.formats.tflite.preparation.prepared import PreparedGraph, Shape

_Count = Callable[[Operator, Sequence[Shape], int], int]
"""Given an operator, its inputs' shapes and the number of elements in its first output."""

_ABSENT = (0,)


def _recurrent(*weights: int) -> _Count:
    """A recurrent cell applies each of its weights once to each row of its input."""
    return lambda _, inputs, results: (
        math.prod(inputs[0][:-1])
        * sum(math.prod(inputs[position]) for position in weights if position < len(inputs))
    )


def _spreading(image: int) -> _Count:
    """A transposed convolution spreads each element of its input over a window of results."""
    return lambda _, inputs, results: math.prod(inputs[image]) * math.prod(inputs[1][:-1])


_LSTM_WEIGHTS = (*range(1, 12), 16)
_LAYER_NORM_WEIGHTS = range(20, 24)
_BACKWARD_WEIGHTS = (*range(18, 29), 33)
_AUXILIARY_WEIGHTS = range(40, 48)
_full_lstm, _basic_lstm = _recurrent(*_LSTM_WEIGHTS, *_LAYER_NORM_WEIGHTS), _recurrent(2)


def _lstm(operator: Operator, inputs: Sequence[Shape], results: int) -> int:
    rule = _basic_lstm if operator.options.get("kernel_type") == "BASIC" else _full_lstm
    return rule(operator, inputs, results)


def _matrix_product(operator: Operator, inputs: Sequence[Shape], results: int) -> int:
    return results * inputs[0][-2 if operator.options.get("adj_x") else -1]


def _general_product(operator: Operator, inputs: Sequence[Shape], results: int) -> int:
    return results * math.prod(
        inputs[0][a] for a in {*operator.options["lhs_contracting_dimensions"]}
    )


def _general_convolution(operator: Operator, inputs: Sequence[Shape], results: int) -> int:
    filters = inputs[1][operator.options["kernel_output_feature_dimension"]]
    return results * math.prod(inputs[1]) // max(filters, 1)


_BUILTIN: dict[str, _Count] = {
    "BATCH_MATMUL": _matrix_product,
    "BIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(
        *_LSTM_WEIGHTS, *_BACKWARD_WEIGHTS, *_AUXILIARY_WEIGHTS
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1, 2, 5, 6, 10, 11),
    "CONV_2D": lambda _, inputs, results: results * math.prod(inputs[1][1:]),
    "CONV_3D": lambda _, inputs, results: results * math.prod(inputs[1][:-1]),
    "CONV_3D_TRANSPOSE": _spreading(2),
    "DEPTHWISE_CONV_2D": lambda _, inputs, results: results * math.prod(inputs[1][:-1]),
    "FULLY_CONNECTED": lambda _, inputs, results: results * inputs[1][-1],
    "LSTM": _lstm,
    "RNN": _recurrent(1, 2),
    "STABLEHLO_CONVOLUTION": _general_convolution,
    "STABLEHLO_DOT_GENERAL": _general_product,
    "SVDF": _recurrent(1, 2),
    "TRANSPOSE_CONV": _spreading(2),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _full_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1, 2),
}
_CUSTOM: dict[str, _Count] = {"Convolution2DTransposeBias": _spreading(0)}


def multiply_adds(operator: Operator, prepared: PreparedGraph) -> int:
    """The multiply-adds of a convolution, a matrix product or a recurrent cell, and otherwise 0.

    The work of a subgraph is that graph's own, and not its caller's.
    """
    rule = _CUSTOM.get(operator.custom_code) if operator.is_custom else _BUILTIN.get(operator.name)
    if rule is None:
        return 0
    shapes = prepared.shapes
    inputs = [_ABSENT if index == OMITTED else shapes[index] for index in operator.inputs]
    try:
        return rule(operator, inputs, math.prod(shapes[operator.outputs[0]]))
    except IndexError:
        # LiteRT refuses an operator that lacks an input or an axis, so it does no work.
        return 0
