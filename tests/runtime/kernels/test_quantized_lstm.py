from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nntypes.hal.enums import OperandType
from nntypes.ir.constants import omitted
from tests.support.cells import (
    BATCH,
    FEATURES,
    GATES,
    lstm_cell,
    quantized_16bit_lstm,
    quantized_lstm,
    uniform,
)
from tests.support.operations import run_operation

OPTIONS = ("coupled", "peephole", "projection", "norm")
EVERY_CELL = [chosen for count in range(5) for chosen in combinations(OPTIONS, count)]


def real_cell(*options):
    rng = np.random.default_rng(1)
    return lstm_cell(rng, *options) | {"input": uniform(rng, BATCH, FEATURES)}


@pytest.mark.parametrize("options", EVERY_CELL, ids="+".join)
@pytest.mark.parametrize("zero_point", [0, 5])
def test_it_follows_the_float_cell(options, zero_point):
    real = real_cell(*options)
    arguments = quantized_lstm(real, zero_point)
    state, cell, output = run_operation("QUANTIZED_LSTM", **arguments)
    _, _, real_cell_state, real_output = run_operation("LSTM", **real, activation="tanh")
    declared = arguments["out"][2]
    assert_allclose(cell / 2**11, real_cell_state, atol=0.02)
    assert_allclose((output - float(declared.zero_point)) * declared.scale, real_output, atol=0.03)
    assert_array_equal(state, output)


def test_clips_are_in_real_units():
    arguments = quantized_lstm(real_cell("projection"))
    _, cell, output = run_operation(
        "QUANTIZED_LSTM", **arguments, cell_clip=0.25, projection_clip=0.5
    )
    assert (np.abs(cell).max(), np.abs(output).max()) == (2**11 / 4, 64 / 2)


def test_omitted_clips_and_projection_bias_are_zero():
    real = real_cell("projection")
    real["projection_bias"] *= 0
    expected = run_operation("QUANTIZED_LSTM", **quantized_lstm(real))
    del real["projection_bias"]
    clips = {name: omitted(OperandType.FLOAT32) for name in ("cell_clip", "projection_clip")}
    assert_array_equal(
        run_operation("QUANTIZED_LSTM", **quantized_lstm(real), **clips)[2], expected[2]
    )


def test_normalizing_a_constant_row_leaves_the_bias():
    real = {name: value * ("_to_" not in name) for name, value in real_cell("norm").items()}
    cell = run_operation("QUANTIZED_LSTM", **quantized_lstm(real))[1]
    assert_allclose(cell / 2**11, run_operation("LSTM", **real, activation="tanh")[2], atol=2e-3)


def test_a_vanishing_intermediate_scale_saturates_the_gates():
    real = real_cell()
    real["output_state_in"] *= 0
    cells = [
        run_operation(
            "QUANTIZED_LSTM",
            **quantized_lstm(real) | {f"{gate}_intermediate_scale": scale for gate in GATES},
        )[1]
        for scale in (1e-12, 1e-45)
    ]
    assert_array_equal(*cells)


def test_the_16_bit_cell_follows_the_float_cell_with_its_weights_joined_as_on_android():
    real = real_cell()
    cell, output = run_operation("QUANTIZED_16BIT_LSTM", **quantized_16bit_lstm(real))
    for gate in GATES:
        names = f"input_to_{gate}_weights", f"recurrent_to_{gate}_weights"
        joined = np.hstack([real[names[1]], real[names[0]]])
        real[names[0]], real[names[1]] = np.hsplit(joined, [FEATURES])
    _, _, expected_cell, expected = run_operation("LSTM", **real, activation="tanh")
    assert_allclose(cell / 2**11, expected_cell, atol=0.02)
    assert_allclose((output - 128.0) / 128, expected, atol=0.02)


def test_the_16_bit_cell_saturates():
    real = {name: np.ones_like(value) for name, value in real_cell().items()}
    real["cell_state_in"] *= 16
    cell, output = run_operation("QUANTIZED_16BIT_LSTM", **quantized_16bit_lstm(real))
    assert (set(cell.flat), set(output.flat)) == ({32767}, {255})
