"""The two quantized LSTM cells, in integers throughout.

In four places Android's CPU kernel for QUANTIZED_LSTM is at odds with the operation's definition,
and this one does as the definition and TFLite do. Without layer normalization the gates' biases
count. The input and forget peepholes read the previous cell state, not an unwritten output. The
projection clip is in the output's scale. Without a projection the hidden zero point is added.
"""

import math

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.fixed_point import (
    FRACTION_BITS16,
    ONE16,
    high_product,
    logistic16,
    multiply16,
    rescale,
    saturate16,
    shift_right,
    tanh16,
)
from nntypes.runtime.quantization import centered, saturate
from nntypes.validation.signatures.recurrent import GATES

# The integer bits of a gate before its activation, and of QUANTIZED_16BIT_LSTM's cell state.
_GATE_BITS = 3
_STATE_BITS = 4
_GATE_UNITS = 2 ** (FRACTION_BITS16 - _GATE_BITS)
# Layer normalization works with this many bits more than its input has.
_NORM_BITS = 10
_INT8 = (-128, 127)


@kernel("QUANTIZED_16BIT_LSTM")
def _quantized_16bit_lstm(call: KernelCall) -> list[Array]:
    # Android joins the weights in the opposite order to the vectors that they multiply. Its
    # examples, and the way that TFLite splits a matrix for it, rest on that.
    joined = np.hstack([_centered(call, "input"), _centered(call, "output_state_in")])
    factor = call["input_gate_bias"].scale * _GATE_UNITS
    gates = {}
    for gate in GATES:
        halves = [_centered(call, f"{half}_to_{gate}_weights") for half in ("recurrent", "input")]
        sums = _weigh(joined, np.hstack(halves)) + call.array(f"{gate}_gate_bias")
        activation = tanh16 if gate == "cell" else logistic16
        gates[gate] = activation(saturate16(rescale(sums, factor)), _GATE_BITS)
    added = shift_right(multiply16(gates["input"], gates["cell"]), _STATE_BITS)
    cell = saturate16(added + multiply16(gates["forget"], _centered(call, "cell_state_in")))
    squashed = tanh16(saturate16(cell << _STATE_BITS - _GATE_BITS), _GATE_BITS)
    output = shift_right(multiply16(gates["output"], squashed), 8) + call.outputs[1].zero_point
    return [cell, saturate(output, call.outputs[1])]


@kernel("QUANTIZED_LSTM")
def _quantized_lstm(call: KernelCall) -> list[Array]:
    cell, exponent = _centered(call, "cell_state_in"), _cell_exponent(call)
    kept = logistic16(_gate(call, "forget", cell), _GATE_BITS)
    if call.present("input_to_input_weights"):
        admitted = logistic16(_gate(call, "input", cell), _GATE_BITS)
    else:
        admitted = ONE16 - kept
    candidate = tanh16(_gate(call, "cell", cell), _GATE_BITS)
    added = shift_right(admitted * candidate, 2 * FRACTION_BITS16 + exponent)
    cell = saturate16(shift_right(kept * cell, FRACTION_BITS16) + added)
    cell = _clip(call, "cell_clip", cell, call["cell_state_in"].scale, ONE16)

    shown = logistic16(_gate(call, "output", cell), _GATE_BITS)
    hidden_factor = np.float32(2.0 ** (-2 * FRACTION_BITS16) / call.number("hidden_state_scale"))
    hidden = rescale(shown * tanh16(cell, FRACTION_BITS16 + exponent), hidden_factor)
    output = _project(call, hidden)
    return [output, cell, output]


def _gate(call: KernelCall, gate: str, cell: Array) -> Array:
    """A gate's value before its activation. Each term is rescaled, and each sum saturates."""
    scale, bias = call.number(f"{gate}_intermediate_scale"), call.array(f"{gate}_gate_bias")
    norm, peephole = f"{gate}_layer_norm_weights", f"cell_to_{gate}_weights"

    def term(vectors: str, weights: str, bias: Array | int = 0) -> Array:
        sums = _weigh(_centered(call, vectors), call.array(weights)) + bias
        return rescale(sums, _factor(call[weights].scale, call[vectors].scale, scale))

    total = saturate16(term("input", f"input_to_{gate}_weights", 0 if call.present(norm) else bias))
    total = saturate16(total + term("output_state_in", f"recurrent_to_{gate}_weights"))
    if call.present(peephole):
        factor = _factor(call[peephole].scale, 2.0 ** _cell_exponent(call), scale)
        total = saturate16(total + rescale(cell * call.array(peephole), factor))
    if call.present(norm):
        weighted = shift_right(_normalize(total) * call.array(norm) + bias, _NORM_BITS)
        total = saturate16(rescale(weighted, call[norm].scale * _GATE_UNITS))
    return total


def _normalize(rows: Array) -> Array:
    """Each row with a mean of 0 and a variance of 1, in units of `2**-_NORM_BITS`."""
    width, unit = rows.shape[1], 1 << 2 * _NORM_BITS
    sums = rows.sum(axis=1, keepdims=True) << _NORM_BITS
    mean = np.sign(sums) * (np.abs(sums) // width)
    squares = np.square(rows).sum(axis=1, keepdims=True) * (unit // width)
    fraction, bits = _inverse_sqrt((squares - mean * mean) // unit)
    return shift_right(high_product((rows << _NORM_BITS) - mean, fraction), bits)


def _inverse_sqrt(values: Array) -> tuple[Array, Array]:
    """`1 / sqrt(max(x, 1))` as `fraction * 2**(-31 - bits)`, by five of Newton's steps."""
    # A power of four brings each value into [1/4, 1), and there are three integer bits.
    fours = (31 - np.frexp(np.maximum(values, 1))[1].astype(np.int64)) // 2 - 1
    half = shift_right((values << 2 * fours + 2) >> 3, 1)
    root = np.full_like(values, 1 << 28)
    for _ in range(5):
        cube = high_product(high_product(root, root), root) << 6
        root = high_product(root, 3 << 27) - high_product(half, cube.clip(max=2**31 - 1)) << 3
    fraction, bits = high_product(root, round(2**30.5)) << np.maximum(fours - 11, 0), 11 - fours
    return np.where(values > 1, fraction, 2**31 - 1), np.maximum(bits, 0)


def _project(call: KernelCall, hidden: Array) -> Array:
    """The output, from the hidden state before it has its zero point and is saturated."""
    # Android reads only the lowest byte of the zero point.
    zero_point = (call.integer("hidden_state_zero_point") + 128) % 256 - 128
    if not call.present("projection_weights"):
        return saturate(hidden + zero_point, call["output_state_in"])
    weights, state = call["projection_weights"], call["output_state_in"]
    # On the way to a projection, the hidden state is stored with its zero point subtracted.
    sums = _weigh((hidden - zero_point).clip(*_INT8) + zero_point, weights.array)
    if call.present("projection_bias"):
        sums += call.array("projection_bias")
    factor = _factor(weights.scale, call.number("hidden_state_scale"), state.scale)
    output = saturate(rescale(sums, factor) + state.zero_point, state)
    return _clip(call, "projection_clip", output, state.scale, _INT8[1])


def _clip(call: KernelCall, name: str, values: Array, scale: float, most: int) -> Array:
    """Stored values within a real limit, unless that is omitted or less than one step."""
    steps = float(np.float32(call.number(name) if call.present(name) else 0) / np.float32(scale))
    limit = int(min(steps, most)) if steps > 0 else 0
    return values.clip(-limit, limit) if limit else values


def _cell_exponent(call: KernelCall) -> int:
    return round(math.log2(call["cell_state_in"].scale))


def _factor(a: float, b: float, result: float) -> float:
    """What takes a product of two scales to a third, worked out in float32 as on Android."""
    # An infinite factor has no fixed-point form, and one this large saturates anyway.
    return min(float(np.float32(a) * np.float32(b) / np.float32(result)), 2.0**31)


def _centered(call: KernelCall, name: str) -> Array:
    return centered(call.array(name), call[name])


def _weigh(vectors: Array, weights: Array) -> Array:
    """`vectors @ weights.T`. float64 is exact here, and numpy multiplies it much faster."""
    sums: Array = vectors.astype(np.float64) @ weights.astype(np.float64).T
    return sums.astype(np.int64)
