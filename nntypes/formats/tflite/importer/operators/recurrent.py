"""The LSTM and RNN families. Their state is a variable, which starts from zero on every run."""

import numpy as np

from nntypes._plumbing.wording import sizes
from nntypes.formats.refusal import Refusal
from nntypes.formats.tflite.format.records import OMITTED
from nntypes.formats.tflite.importer.context import ImportContext
from nntypes.formats.tflite.importer.registry import Results, imports
from nntypes.hal.enums import CellActivation
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.patterns.failures import fixed
from nntypes.ir.patterns.tape import constant_like, full, retyped
from nntypes.ir.tape import Argument
from nntypes.validation.signatures.recurrent import GATES
from nntypes.validation.signatures.shorthand import I32, Q8, Q8_SIGNED, Q8_SYMM

_USE_FLOAT = "Leave this layer's activations in float32; its weights may be int8."

# Positions among an LSTM's inputs.
_GATE_BIASES = range(12, 16)
_PROJECTION, _PROJECTION_BIAS = 16, 17
_LAYER_NORM = range(20, 24)


def _floats(op: ImportContext, positions: range) -> list[Argument]:
    """Some inputs of a float cell, which stand in the same order in NNAPI."""
    x = op.value()
    if is_8_bit(x):
        raise Refusal(
            f"NNAPI has no quantized {op.name}",
            f"{op.input(0).title} is {op.input(0).type}",
            _USE_FLOAT,
        )
    return [op.weights(i, x) if op.is_given(i) else None for i in positions]


def _activation(op: ImportContext) -> int:
    return op.fused_activation(highest=CellActivation.TANH)


def _cell_options(op: ImportContext) -> list[Argument]:
    if not _activation(op):
        op.differs(
            "TFLite's LSTMs leave the cell state out of their result if they have no activation",
            f"{op.output().title} follows the usual formula in NNAPI",
            "Give the cell an activation, such as tanh.",
        )
    return [_activation(op), op.options["cell_clip"], op.options["proj_clip"]]


@imports("RNN")
def _rnn(op: ImportContext) -> Value:
    """RNN. Int8 weights become float32."""
    return op.tape.multi("RNN", *_floats(op, range(5)), _activation(op))[-1]


@imports("SVDF")
def _svdf(op: ImportContext) -> Value:
    """SVDF, for float activations. Int8 weights become float32."""
    return op.tape.multi("SVDF", *_floats(op, range(5)), op.options["rank"], _activation(op))[-1]


@imports("UNIDIRECTIONAL_SEQUENCE_RNN")
def _sequence_rnn(op: ImportContext) -> Value:
    """{}. Int8 weights become float32."""
    return op.emit(op.name, *_floats(op, range(5)), _activation(op), int(op.options["time_major"]))


@imports("BIDIRECTIONAL_SEQUENCE_RNN")
def _two_way_rnn(op: ImportContext) -> Results:
    """{}. Int8 weights become float32."""
    flags = op.options["time_major"], op.options["merge_outputs"]
    return op.tape.multi(op.name, *_floats(op, range(12)), _activation(op), *flags)


@imports("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _sequence_lstm(op: ImportContext) -> Value:
    """{}, for float activations. Int8 weights become float32."""
    if op.options["diagonal_recurrent_tensors"]:
        raise Refusal(
            "NNAPI's LSTMs have no diagonal recurrent weights",
            "its option diagonal_recurrent_tensors is on",
            "Store the recurrent weights as full matrices.",
        )
    if is_8_bit(op.value()) and not op.is_given(_LAYER_NORM[1]):
        raise Refusal(
            f"NNAPI has no quantized {op.name}",
            f"{op.input(0).title} is {op.input(0).type}, and a QUANTIZED_LSTM for each step "
            "would drop the gates' biases, as it does without layer normalization",
            _USE_FLOAT,
        )
    cell = [*_floats(op, range(20)), *_cell_options(op), op.options["time_major"]]
    return op.emit(op.name, *cell, *_floats(op, _LAYER_NORM))


@imports("BIDIRECTIONAL_SEQUENCE_LSTM")
def _two_way_lstm(op: ImportContext) -> Results:
    """{}. Int8 weights become float32."""
    flags = [op.options["merge_outputs"], op.options["time_major"]]
    if flags == [True, False] and op.value_shape_of_rank(0, 3)[0] != 1:
        op.differs(
            "TFLite's two-way LSTM mixes up the states of a batch whose outputs it merges",
            f"{op.output().title} follows the usual formula in NNAPI",
            "Make the layer time-major, or concatenate its two outputs afterwards.",
        )
    return op.tape.multi(op.name, *_floats(op, range(48)), *_cell_options(op), *flags)


@imports("LSTM")
def _lstm(op: ImportContext) -> Results:
    """LSTM, QUANTIZED_LSTM for int8, or QUANTIZED_16BIT_LSTM for the basic uint8 kernel."""
    if op.options["kernel_type"] != "FULL":
        return _basic_lstm(op)
    if op.value().type == Q8_SIGNED:
        return _integer_lstm(op)
    cell = [*_floats(op, range(20)), *_cell_options(op), *_floats(op, _LAYER_NORM)]
    return op.tape.multi("LSTM", *cell)[-1]


def _basic_lstm(op: ImportContext) -> Results:
    """The kernel whose gates share one matrix, and whose state is among its inputs and outputs."""
    x, matrix, bias = op.value(0), op.array(2, "weight matrix"), op.array(3, "bias")
    units = len(matrix) // 4
    is_gates = matrix.ndim == 2 and len(matrix) % 4 == 0 and matrix.shape[1] > units
    if not is_gates or bias.shape != (4 * units,):
        raise op.malformed(
            f"its weights are {sizes(matrix.shape)} and its bias {sizes(bias.shape)}"
        )
    op.tape.budget.spend(matrix.nbytes)
    # Android's quantized cell joins its two halves with the recurrent one first, and then applies
    # the whole to the input followed by the state, as TFLite does with its own matrix.
    halves = [matrix[:, units:], matrix[:, :units]]
    if x.type != Q8:
        halves = [matrix[:, :-units], matrix[:, -units:]]
    named: dict[str, Argument] = {"output_state_in": op.value(1), "cell_state_in": op.value(4)}
    for block, gate in enumerate(("input", "cell", "forget", "output")):
        rows = slice(block * units, (block + 1) * units)
        named[f"input_to_{gate}_weights"] = constant_like(op.value(2), halves[0][rows])
        named[f"recurrent_to_{gate}_weights"] = constant_like(op.value(2), halves[1][rows])
        named[f"{gate}_gate_bias"] = constant_like(op.value(3), bias[rows])
    if x.type == Q8:
        state, output = op.tape.multi("QUANTIZED_16BIT_LSTM", x, out=None, **named)
    else:
        *_, state, output = op.tape.multi("LSTM", x, activation="tanh", out=None, **named)
    return [output, state, None, None]


def _integer_lstm(op: ImportContext) -> Value:
    tensors = op.scope.tensors
    steps = [tensors[i].record.quantization for i in op.record.intermediates if i != OMITTED]
    if len(steps) != 5 or not steps[4].scales or not 0 < steps[4].scales[0] < np.inf:
        raise Refusal(
            "NNAPI's QUANTIZED_LSTM has 16-bit gates and 5 intermediate scales",
            f"this LSTM has {len(steps)} intermediate tensors, or no scale for its hidden state",
            _USE_FLOAT,
        )
    hidden_scale, hidden_zero_point = steps[4].scales[0], steps[4].channel_zero_points[0]
    _check_integer_lstm(op, hidden_zero_point)
    scales = [2.0**-12] * len(GATES)
    if op.is_given(_LAYER_NORM[1]):
        scales = [(step.scales or scales)[0] for step in steps[:4]]
    inputs: list[Argument] = [op.value(i) if op.is_given(i) else None for i in range(24)]
    for position in (*range(1, 9), _PROJECTION):
        if op.is_given(position):
            op.constant(position, "weight matrix")
            inputs[position] = retyped(op.value(position), Q8_SYMM, op.value(position).scale or 1.0)
    if op.is_given(_PROJECTION) and not op.is_given(_PROJECTION_BIAS):
        inputs[_PROJECTION_BIAS] = full(
            op.tape, Value(I32), fixed(op.value_shape(_PROJECTION)[:1]), 0
        )
    return op.tape.multi(
        "QUANTIZED_LSTM",
        *inputs,
        op.options["cell_clip"],
        0.0,
        *scales,
        hidden_zero_point,
        hidden_scale,
        out=[op.value(18).like(), op.value(19).like(), op.result()],
    )[-1]


def _check_integer_lstm(op: ImportContext, hidden_zero_point: int) -> None:
    """Refuse the cells for which Android's kernel computes something else than TFLite's."""
    differences = {
        "drops the gates' biases without layer normalization": not op.is_given(_LAYER_NORM[1])
        and any(op.array(i, "bias").any() for i in _GATE_BIASES if op.is_given(i)),
        "clips a projection in another scale than TFLite": op.is_given(_PROJECTION)
        and op.options["proj_clip"] > 0,
        "takes a projection's zero point with the other sign than TFLite": op.is_given(_PROJECTION)
        and hidden_zero_point != 0,
        "takes symmetric int8 weights with one scale each": any(
            op.value(i).type != Q8_SIGNED or op.value(i).zero_point
            for i in (*range(1, 9), _PROJECTION)
            if op.is_given(i)
        ),
    }
    for difference, applies in differences.items():
        if applies:
            raise Refusal(f"NNAPI's QUANTIZED_LSTM {difference}", op.input(0).title, _USE_FLOAT)
