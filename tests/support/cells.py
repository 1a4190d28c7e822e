"""Random arguments for the recurrent operations, by name."""

import numpy as np

from nntypes.hal.enums import OperandType
from nntypes.ir.constants import constant
from tests.support.operations import quantized, tensor

GATES = ("input", "forget", "cell", "output")
BATCH, TIME, FEATURES, CELLS, PROJECTED = 2, 4, 3, 5, 6


def uniform(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def prefixed(prefix, arguments):
    return {prefix + name: value for name, value in arguments.items()}


def rnn_cell(rng, features=FEATURES, units=CELLS):
    return {
        "weights": uniform(rng, units, features),
        "recurrent_weights": uniform(rng, units, units),
        "bias": uniform(rng, units),
        "hidden_state_in": uniform(rng, BATCH, units),
    }


def svdf_arguments(rng, rank=2, units=3, memory=4):
    return {
        "input": uniform(rng, BATCH, FEATURES),
        "feature_weights": uniform(rng, rank * units, FEATURES),
        "time_weights": uniform(rng, rank * units, memory),
        "bias": uniform(rng, units),
        "state_in": uniform(rng, BATCH, rank * units * memory),
        "rank": rank,
        "activation": "none",
    }


def lstm_cell(rng, *options, features=FEATURES):
    """The options are "coupled", "peephole", "projection" and "norm"."""
    width = PROJECTED if "projection" in options else CELLS
    cell = {
        "output_state_in": uniform(rng, BATCH, width),
        "cell_state_in": uniform(rng, BATCH, CELLS),
    }
    for gate in GATES["coupled" in options :]:
        cell[f"input_to_{gate}_weights"] = uniform(rng, CELLS, features)
        cell[f"recurrent_to_{gate}_weights"] = uniform(rng, CELLS, width)
        cell[f"{gate}_gate_bias"] = uniform(rng, CELLS)
        if "peephole" in options and gate != "cell":
            cell[f"cell_to_{gate}_weights"] = uniform(rng, CELLS)
        if "norm" in options:
            cell[f"{gate}_layer_norm_weights"] = uniform(rng, CELLS)
    if "projection" in options:
        cell["projection_weights"] = uniform(rng, width, CELLS)
        cell["projection_bias"] = uniform(rng, width)
    return cell


def steps_of(real, scale, dtype, zero_point=0):
    limits = np.iinfo(dtype)
    return (np.rint(real / scale) + zero_point).clip(limits.min, limits.max).astype(dtype)


def quantized_lstm(real, hidden_zero_point=0):
    """QUANTIZED_LSTM's arguments and outputs for those of a float cell and its input."""
    projects = "projection_weights" in real
    state = (1 / 64, 7) if projects else (1 / 120, hidden_zero_point)
    arguments = {f"{gate}_intermediate_scale": 2**-12 for gate in GATES}
    arguments |= {"hidden_state_zero_point": hidden_zero_point, "hidden_state_scale": 1 / 120}
    for name, values in real.items():
        if name in ("input", "output_state_in"):
            scale, zero_point = (1 / 110, -9) if name == "input" else state
            value = quantized(steps_of(values, scale, np.int8, zero_point), scale, zero_point)
        elif name == "projection_bias":
            value = steps_of(values, 1 / 127 / 120, np.int32)
        elif name.endswith("bias"):
            normalizes = "output_layer_norm_weights" in real
            value = steps_of(values, 2**-24 if normalizes else 1 / 127 / 110, np.int32)
        elif values.ndim == 1 or name == "cell_state_in":
            scale = 2**-11 if name == "cell_state_in" else 2**-14
            value = quantized(steps_of(values, scale, np.int16), scale)
        else:
            stored = steps_of(values, 1 / 127, np.int8)
            value = constant(stored, OperandType.TENSOR_QUANT8_SYMM, 1 / 127)
        arguments[name] = value
    outputs = [tensor("TENSOR_QUANT8_ASYMM_SIGNED", None, *state) for _ in range(2)]
    arguments["out"] = [outputs[0], tensor("TENSOR_QUANT16_SYMM", None, 2**-11), outputs[1]]
    return arguments


def quantized_16bit_lstm(real):
    """QUANTIZED_16BIT_LSTM's arguments for those of a plain float cell and its input."""
    arguments = {}
    for name, values in real.items():
        if name.endswith("bias"):
            scale, dtype, zero_point = 2**-13, np.int32, 0
        elif name == "cell_state_in":
            scale, dtype, zero_point = 2**-11, np.int16, 0
        else:
            scale, dtype, zero_point = (
                (2**-6, np.uint8, 100) if "_to_" in name else (2**-7, np.uint8, 128)
            )
        arguments[name] = quantized(steps_of(values, scale, dtype, zero_point), scale, zero_point)
    return arguments
