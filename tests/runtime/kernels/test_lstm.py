import math
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntypes
from tests.support.cells import BATCH, CELLS, FEATURES, GATES, TIME, lstm_cell, prefixed, uniform
from tests.support.operations import operation_model, run_operation, tensor

OPTIONS = ("coupled", "peephole", "projection", "norm")
EVERY_CELL = [chosen for count in range(5) for chosen in combinations(OPTIONS, count)]
CLIPS = {"cell_clip": 0.6, "projection_clip": 0.7}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def naive_step(cell, x, h, c, activation):
    """One row of the batch, a number at a time."""

    def gate(name, function, seen):
        sums = [
            np.dot(cell[f"input_to_{name}_weights"][i], x)
            + np.dot(cell[f"recurrent_to_{name}_weights"][i], h)
            + cell.get(f"cell_to_{name}_weights", [0] * CELLS)[i] * seen[i]
            for i in range(CELLS)
        ]
        if (norm := cell.get(f"{name}_layer_norm_weights")) is not None:
            sums = (sums - np.mean(sums)) / np.std(sums) * norm
        return np.array([function(v) for v in sums + cell[f"{name}_gate_bias"]])

    forget = gate("forget", sigmoid, c)
    admit = gate("input", sigmoid, c) if "input_gate_bias" in cell else 1 - forget
    new = np.clip(forget * c + admit * gate("cell", activation, c), -0.6, 0.6)
    output = gate("output", sigmoid, new) * [activation(v) for v in new]
    if "projection_weights" in cell:
        output = np.clip(cell["projection_weights"] @ output + cell["projection_bias"], -0.7, 0.7)
    return output, new


def one_way(steps, cell, time_major=True):
    named = {"activation": "tanh", "time_major": time_major, "out": [None] * 3}
    return run_operation("UNIDIRECTIONAL_SEQUENCE_LSTM", steps, **cell, **CLIPS, **named)


def both_ways(steps, forward, backward, outputs=6, time_major=True, **named):
    named |= prefixed("fw_", forward) | prefixed("bw_", backward) | CLIPS
    named |= {"activation": "tanh", "time_major": time_major, "out": [None] * outputs}
    return run_operation("BIDIRECTIONAL_SEQUENCE_LSTM", steps, **named)


@pytest.mark.parametrize("options", EVERY_CELL, ids="+".join)
@pytest.mark.parametrize(("name", "activation"), [("tanh", math.tanh), ("none", float)])
def test_one_step(rng, options, name, activation):
    cell, x = lstm_cell(rng, *options), uniform(rng, BATCH, FEATURES)
    scratch, state, new, output = run_operation("LSTM", x, **cell, **CLIPS, activation=name)
    for row in range(BATCH):
        before = x[row], cell["output_state_in"][row], cell["cell_state_in"][row]
        expected_output, expected_cell = naive_step(cell, *before, activation)
        assert_allclose(output[row], expected_output, atol=1e-5)
        assert_allclose(new[row], expected_cell, atol=1e-5)
    assert_array_equal(state, output)
    assert scratch.shape == (BATCH, CELLS * (3 if "coupled" in options else 4))


def test_float16_is_rounded_once(rng):
    cell = lstm_cell(rng, *OPTIONS) | {"input": uniform(rng, BATCH, FEATURES)}
    half, full = (
        run_operation(
            "LSTM", **{n: v.astype(np.float16).astype(t) for n, v in cell.items()}, activation=4
        )[3]
        for t in (np.float16, np.float32)
    )
    assert_array_equal(half, full.astype(np.float16), strict=True)


@pytest.mark.parametrize("options", [(), OPTIONS], ids="+".join)
@pytest.mark.parametrize("time_major", [True, False])
def test_a_sequence_equals_its_steps(rng, options, time_major):
    cell, steps = lstm_cell(rng, *options), uniform(rng, TIME, BATCH, FEATURES)
    order = (0, 1, 2) if time_major else (1, 0, 2)
    outputs, state, last = one_way(steps.transpose(order), cell, time_major)
    for step, expected in zip(steps, outputs.transpose(order), strict=True):
        results = run_operation("LSTM", step, **cell, **CLIPS, activation="tanh")
        _, cell["output_state_in"], cell["cell_state_in"], output = results
        assert_allclose(output, expected, atol=1e-5)
    assert_allclose(state, cell["output_state_in"], atol=1e-5)
    assert_allclose(last, cell["cell_state_in"], atol=1e-5)


@pytest.mark.parametrize("linking", ["none", "parallel", "cross"])
def test_both_ways_equals_two_sequences(rng, linking):
    features = 7 if linking == "parallel" else FEATURES
    steps, aux = uniform(rng, TIME, BATCH, FEATURES), uniform(rng, TIME, BATCH, features)
    cells = [lstm_cell(rng, "peephole"), lstm_cell(rng, "projection", "norm", features=features)]
    named = {} if linking == "none" else {"aux_input": aux}
    alone, inputs = list(map(dict, cells)), [steps, aux if linking == "parallel" else steps]
    if linking == "cross":
        inputs = [np.concatenate([steps, aux], axis=2)] * 2
        for way, cell in zip(["fw_", "bw_"], alone, strict=True):
            for name in (f"input_to_{gate}_weights" for gate in GATES):
                named[f"{way}aux_{name}"] = more = uniform(rng, CELLS, features)
                cell[name] = np.hstack([cell[name], more])
    forward, *fw_states = one_way(inputs[0], alone[0])
    backward, *bw_states = one_way(inputs[1][::-1], alone[1])
    expected = [forward, backward[::-1], *fw_states, *bw_states]
    for actual, wanted in zip(both_ways(steps, *cells, **named), expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-5)


def test_merged_batch_major_outputs(rng):
    steps = uniform(rng, TIME, BATCH, FEATURES)
    cells = [lstm_cell(rng), lstm_cell(rng, "projection")]
    merged = both_ways(steps.swapaxes(0, 1), *cells, 1, False, merge_outputs=True)
    expected = np.concatenate(both_ways(steps, *cells, 2), axis=2)
    assert_allclose(merged.swapaxes(0, 1), expected, atol=1e-5)


def test_no_steps_leave_the_states_as_they_are(rng):
    cell, empty = lstm_cell(rng), np.zeros((0, BATCH, FEATURES), np.float32)
    results = both_ways(tensor("TENSOR_FLOAT32"), cell, cell, inputs=[empty])
    assert results[0].shape == (0, BATCH, CELLS)
    assert_array_equal(results[5], cell["cell_state_in"])


def test_a_flat_state_is_read_as_rows(rng):
    cell, steps = lstm_cell(rng), uniform(rng, TIME, BATCH, FEATURES)
    flat = cell | {"cell_state_in": cell["cell_state_in"].ravel()}
    assert_array_equal(both_ways(steps, flat, cell)[3], both_ways(steps, cell, cell)[3].ravel())


def test_the_input_gate_may_be_omitted_when_the_model_runs(rng):
    cell, x = lstm_cell(rng), uniform(rng, BATCH, TIME, FEATURES)
    names = ["input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias"]
    gate = {name: cell.pop(name) for name in names}
    unknown = {name: tensor("TENSOR_FLOAT32", value.shape) for name, value in gate.items()}
    model = operation_model("UNIDIRECTIONAL_SEQUENCE_LSTM", x, **cell, **unknown, activation="tanh")
    for given, arguments in [(list(gate.values()), cell | gate), ([None] * 3, cell)]:
        expected = run_operation("UNIDIRECTIONAL_SEQUENCE_LSTM", x, **arguments, activation="tanh")
        assert_array_equal(nntypes.run(model, given)[0], expected)
    with pytest.raises(nntypes.ExecutionError, match="input_gate_bias has no value"):
        nntypes.run(model, [*list(gate.values())[:2], None])
