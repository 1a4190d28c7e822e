import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.cells import (
    BATCH,
    CELLS,
    FEATURES,
    TIME,
    prefixed,
    rnn_cell,
    svdf_arguments,
    uniform,
)
from tests.support.operations import run_operation, tensor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def one_way(steps, cell, time_major=1):
    return run_operation(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        steps,
        **cell,
        activation="tanh",
        time_major=time_major,
        out=[None] * 2,
    )


def both_ways(steps, forward, backward, outputs=4, time_major=True, **named):
    return run_operation(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        steps,
        **prefixed("fw_", forward),
        **prefixed("bw_", backward),
        **named,
        activation="tanh",
        time_major=time_major,
        out=[None] * outputs,
    )


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("none", [7.5, -2]),
        ("relu", [7.5, 0]),
        ("relu1", [1, -1]),
        ("relu6", [6, 0]),
        ("tanh", [0.9999994, -0.9640276]),
        ("sigmoid", [0.9994472, 0.1192029]),
    ],
)
def test_one_step(activation, expected):
    state, output = run_operation(
        "RNN",
        np.float32([[1, 2]]),
        weights=[[1, 2], [0, -1]],
        recurrent_weights=[[0, 1], [-1, 0]],
        bias=[0.5, 1],
        hidden_state_in=[[1, 2]],
        activation=activation,
    )
    assert_allclose(output, [expected], rtol=1e-6)
    assert_array_equal(state, output)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_sequence_equals_its_steps(rng, dtype):
    cell = {name: value.astype(dtype) for name, value in rnn_cell(rng).items()}
    steps = uniform(rng, TIME, BATCH, FEATURES).astype(dtype)
    outputs, last = one_way(steps, cell)
    assert outputs.dtype == dtype
    for step, expected in zip(steps, outputs, strict=True):
        cell["hidden_state_in"], output = run_operation("RNN", step, **cell, activation="tanh")
        assert_allclose(output, expected, atol=1e-6)
    assert_array_equal(last, outputs[-1])


def test_batch_major_equals_transposed_time_major(rng):
    cell, steps = rnn_cell(rng), uniform(rng, TIME, BATCH, FEATURES)
    outputs, last = one_way(steps.swapaxes(0, 1), cell, time_major=0)
    expected, expected_last = one_way(steps, cell)
    assert_allclose(outputs.swapaxes(0, 1), expected, atol=1e-6)
    assert_allclose(last, expected_last, atol=1e-6)


@pytest.mark.parametrize("linking", ["none", "parallel", "cross"])
def test_both_ways_equals_two_sequences(rng, linking):
    steps, aux = uniform(rng, TIME, BATCH, FEATURES), uniform(rng, TIME, BATCH, 7)
    cells = [rnn_cell(rng), rnn_cell(rng, 7 if linking == "parallel" else FEATURES, units=2)]
    named = {} if linking == "none" else {"aux_input": aux}
    alone, inputs = list(cells), [steps, aux if linking == "parallel" else steps]
    if linking == "cross":
        inputs = [np.concatenate([steps, aux], axis=2)] * 2
        for i, way in enumerate(["fw_", "bw_"]):
            named[way + "aux_weights"] = more = uniform(rng, len(cells[i]["bias"]), 7)
            alone[i] = cells[i] | {"weights": np.hstack([cells[i]["weights"], more])}
    forward, fw_state = one_way(inputs[0], alone[0])
    backward, bw_state = one_way(inputs[1][::-1], alone[1])
    results = both_ways(steps, *cells, **named)
    for actual, expected in zip(
        results, [forward, backward[::-1], fw_state, bw_state], strict=True
    ):
        assert_allclose(actual, expected, atol=1e-6)


def test_merged_batch_major_outputs(rng):
    steps, cells = uniform(rng, TIME, BATCH, FEATURES), [rnn_cell(rng), rnn_cell(rng, units=2)]
    forward, backward, _, bw_state = both_ways(steps, *cells)
    merged, _, state = both_ways(steps.swapaxes(0, 1), *cells, 3, False, merge_outputs=True)
    assert_allclose(merged.swapaxes(0, 1), np.concatenate([forward, backward], 2), atol=1e-6)
    assert_allclose(state, bw_state, atol=1e-6)


def test_an_empty_batch(rng):
    cell = rnn_cell(rng) | {"hidden_state_in": tensor("TENSOR_FLOAT32", (None, CELLS))}
    empty = [np.zeros((0, size), np.float32) for size in (FEATURES, CELLS)]
    results = run_operation("RNN", tensor("TENSOR_FLOAT32"), **cell, activation=0, inputs=empty)
    assert [result.shape for result in results] == [(0, CELLS)] * 2


@pytest.mark.parametrize(
    ("rank", "memory", "has_bias"), [(1, 1, True), (2, 4, True), (3, 2, False)]
)
def test_svdf_is_a_convolution_over_time(rng, rank, memory, has_bias):
    arguments = svdf_arguments(rng, rank, 3, memory) | {"activation": "relu"}
    arguments["state_in"] *= 0
    bias = arguments["bias"] if has_bias else np.zeros(3)
    if not has_bias:
        del arguments["bias"]
    history = []
    for _ in range(memory + 2):
        history.insert(0, uniform(rng, BATCH, FEATURES))
        arguments["state_in"], output = run_operation("SVDF", **arguments | {"input": history[0]})
        expected = np.tile(bias, (BATCH, 1))
        for age, past in enumerate(history[:memory]):
            for index, weights in enumerate(arguments["feature_weights"]):
                expected[:, index // rank] += (
                    past @ weights * arguments["time_weights"][index, ~age]
                )
        assert_allclose(output, np.maximum(expected, 0), atol=1e-5)


def test_svdf_shifts_its_state():
    state, output = run_operation(
        "SVDF", np.float32([[2]]), [[5]], [[100, 10, 1]], None, [[1, 2, 9]], 1, "none"
    )
    assert (state.tolist(), output.tolist()) == ([[2, 10, 0]], [[130]])
