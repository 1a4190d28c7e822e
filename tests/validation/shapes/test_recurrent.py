import re

import numpy as np
import pytest

import nntypes
from tests.support import cells, rule_checks
from tests.support.cells import GATES, prefixed
from tests.support.operations import inferred_shapes, tensor

SEQUENCE_RNN, TWO_WAY_RNN = "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"
SEQUENCE_LSTM, TWO_WAY_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"
Q8, Q16 = "QUANTIZED_LSTM", "QUANTIZED_16BIT_LSTM"


def floats(*shape):
    return tensor("TENSOR_FLOAT32", shape)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def arguments(name):
    """A batch of 2, 4 steps, 3 features, 5 cells and 6 projected outputs."""
    rng = np.random.default_rng(0)
    rnn, lstm = cells.rnn_cell(rng), cells.lstm_cell(rng, "peephole", "projection", "norm")
    step, steps = ({"input": zeros(*shape), "activation": 4} for shape in [(2, 3), (2, 4, 3)])
    aux = {f"aux_input_to_{gate}_weights": zeros(5, 3) for gate in GATES}
    plain = cells.lstm_cell(rng)
    return {
        "RNN": step | rnn,
        SEQUENCE_RNN: steps | rnn | {"out": [None] * 2},
        TWO_WAY_RNN: steps
        | prefixed("fw_", rnn)
        | prefixed("bw_", cells.rnn_cell(rng, 7, 8))
        | {"aux_input": zeros(2, 4, 7), "out": [None] * 4},
        "SVDF": cells.svdf_arguments(rng),
        "LSTM": step | lstm,
        SEQUENCE_LSTM: steps | lstm | {"out": [None] * 3},
        TWO_WAY_LSTM: steps
        | prefixed("fw_", lstm | aux)
        | prefixed("bw_", plain | aux)
        | {"aux_input": zeros(2, 4, 3), "merge_outputs": True, "out": [None] * 5},
        Q8: cells.quantized_lstm(lstm | {"input": zeros(2, 3)}),
        Q16: cells.quantized_16bit_lstm(plain | {"input": zeros(2, 3)}),
    }[name]


SHAPES = {
    "RNN": [(2, 5), (2, 5)],
    SEQUENCE_RNN: [(2, 4, 5), (2, 5)],
    TWO_WAY_RNN: [(2, 4, 5), (2, 4, 8), (2, 5), (2, 8)],
    "SVDF": [(2, 24), (2, 3)],
    "LSTM": [(2, 20), (2, 6), (2, 5), (2, 6)],
    SEQUENCE_LSTM: [(2, 4, 6), (2, 6), (2, 5)],
    TWO_WAY_LSTM: [(2, 4, 11), (2, 6), (2, 5), (2, 5), (2, 5)],
    Q8: [(2, 6), (2, 5), (2, 6)],
    Q16: [(2, 5), (2, 5)],
}
NO_INPUT_GATE = dict.fromkeys(
    ["input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias"]
)


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(name):
    assert inferred_shapes(name, **arguments(name)) == SHAPES[name]
    rule_checks.assert_knowing_less_is_no_fault(name, arguments(name))
    rule_checks.assert_no_shape_crashes_the_kernel(name, arguments(name))


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("RNN", {"input": tensor("TENSOR_FLOAT32"), "weights": floats(None, None)}, (2, 5)),
        (SEQUENCE_RNN, {"input": floats(None, None, 3)}, (2, None, 5)),
        (SEQUENCE_RNN, {"input": floats(None, None, 3), "time_major": 1}, (None, 2, 5)),
        (
            SEQUENCE_RNN,
            {"input": floats(4, None, 3), "time_major": tensor("INT32", ())},
            (4, None, 5),
        ),
        ("SVDF", {"time_weights": floats(None, None)}, (2, 24)),
        ("LSTM", NO_INPUT_GATE | {"input_layer_norm_weights": None}, (2, 15)),
        (TWO_WAY_LSTM, {"merge_outputs": tensor("BOOL", ())}, (2, 4, 11)),
        (Q8, {"cell_clip": -1}, (2, 6)),
        (SEQUENCE_LSTM, {"cell_clip": -1}, (2, 4, 6)),
    ],
)
def test_the_first_output(name, changes, expected):
    assert inferred_shapes(name, **arguments(name) | changes)[0] == expected


def cell_state(scale):
    return {"cell_state_in": tensor("TENSOR_QUANT16_SYMM", (2, 5), scale)}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("RNN", {"input": floats(2, 3, 4)}, "input is [2, 3, 4]; it must be [?, ?]"),
        ("RNN", {"weights": floats(5, 4)}, "weights is [5, 4]; it must be [?, 3]"),
        ("RNN", {"weights": floats(None, 3), "recurrent_weights": floats(5, 4)}, "must be [5, 5]"),
        ("RNN", {"bias": floats(4)}, "bias is [4]; it must be [5]"),
        ("RNN", {"hidden_state_in": floats(3, 5)}, "it must be [2, 5], or as many elements"),
        ("RNN", {"activation": 7}, "activation is 7"),
        (SEQUENCE_RNN, {"time_major": 2}, "time_major is 2; it must be 0 or 1"),
        (SEQUENCE_RNN, {"time_major": 1}, "hidden_state_in is [2, 5]; it must be [4, 5]"),
        (TWO_WAY_RNN, {"merge_outputs": True}, "is true, so there must be 1 or 3 outputs, not 4"),
        (TWO_WAY_RNN, {"aux_input": None}, "bw_weights is [8, 7]; it must be [?, 3]"),
        (TWO_WAY_RNN, {"aux_input": floats(2, 5, 7)}, "it must be [2, 4, ?]"),
        (TWO_WAY_RNN, {"fw_aux_weights": floats(5, 7)}, "bw_aux_weights has no value"),
        ("SVDF", {"rank": 0}, "rank is 0; it must be 1 or more"),
        ("SVDF", {"rank": 4}, "rank is 4; it must divide the number of filters, 6"),
        ("SVDF", {"bias": floats(6)}, "bias is [6]; it must be [3]"),
        ("SVDF", {"time_weights": floats(5, 4)}, "it must be [6, ?]"),
        ("SVDF", {"state_in": floats(2, 18)}, "it must be [2, 24]"),
        ("LSTM", {"cell_clip": -1}, "cell_clip is -1; it must be 0 or more"),
        ("LSTM", {"input_to_cell_weights": floats(4, 3)}, "is [4, 3]; it must be [5, 3]"),
        ("LSTM", {"cell_layer_norm_weights": floats(4)}, "is [4]; it must be [5]"),
        ("LSTM", {"projection_weights": floats(5, 6)}, "it must be [6, 5]"),
        ("LSTM", {"projection_weights": None}, "it must have one beside projection_bias"),
        ("LSTM", {"input_gate_bias": None}, "it must have one beside input_to_input_weights"),
        ("LSTM", {"cell_to_input_weights": None}, "cell_to_input_weights has no value"),
        ("LSTM", {"cell_to_output_weights": None}, "cell_to_output_weights has no value"),
        ("LSTM", {"input_layer_norm_weights": None}, "input_layer_norm_weights has no value"),
        ("LSTM", NO_INPUT_GATE, "it must have one beside input_layer_norm_weights"),
        (SEQUENCE_LSTM, {"projection_weights": None}, "are not square but [5, 6]"),
        (SEQUENCE_LSTM, {"cell_state_in": floats(10)}, "cell_state_in is [10]; it must be [2, 5]"),
        (
            TWO_WAY_LSTM,
            {"merge_outputs": False},
            "is false, so there must be 2 or 6 outputs, not 5",
        ),
        (TWO_WAY_LSTM, {"aux_input": None}, "aux_input has no value"),
        (TWO_WAY_LSTM, {"aux_input": floats(2, 4, 7)}, "it must be [2, 4, 3]"),
        (TWO_WAY_LSTM, {"bw_aux_input_to_cell_weights": None}, "to_cell_weights has no value"),
        (TWO_WAY_LSTM, {"bw_aux_input_to_input_weights": None}, "to_input_weights has no value"),
        (Q8, cell_state(2**-8), "it must have 2^-15, 2^-14, 2^-13, 2^-12, 2^-11, 2^-10 or 2^-9"),
        (Q8, cell_state(0.0007), "cell_state_in has the scale 0.0007"),
        (Q8, {"hidden_state_scale": 0}, "hidden_state_scale is 0; it must be above 0"),
        (Q8, {"input_intermediate_scale": 0}, "input_intermediate_scale is 0"),
        (Q16, cell_state(2**-12), "it must have 2^-11"),
        (
            Q16,
            {"input": tensor("TENSOR_QUANT8_ASYMM", (2, 3), 1, 128)},
            "must have 0.0078125 and 128",
        ),
        (
            Q16,
            {"cell_gate_bias": tensor("TENSOR_INT32", (5,), 1)},
            "cell_gate_bias has the scale 1",
        ),
        (
            Q16,
            {"input_to_cell_weights": tensor("TENSOR_QUANT8_ASYMM", (5, 3), 2**-6, 99)},
            "zero point 99; it must have 0.015625 and 100",
        ),
    ],
)
def test_faults(name, changes, message):
    with pytest.raises(nntypes.BuildError, match=re.escape(message)):
        inferred_shapes(name, **arguments(name) | changes)
