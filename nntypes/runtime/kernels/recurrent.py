"""The float recurrent operations: SVDF, and RNN and LSTM as cells and along sequences."""

import numpy as np

from nntypes.hal.enums import CellActivation
from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.kernels.activations import clamp, sigmoid
from nntypes.validation.signatures.recurrent import GATES

_VARIANCE_EPSILON = 1e-8


def _activate(values: Array, activation: int) -> Array:
    """A cell's activation. The codes below TANH are those of the fused activations."""
    if activation == CellActivation.TANH:
        result: Array = np.tanh(values)
        return result
    if activation == CellActivation.SIGMOID:
        return sigmoid(values)
    return clamp(values, activation)


def _weigh(steps: Array, weights: Array) -> Array:
    """`steps @ weights.T` for all steps, in one matrix product."""
    return np.tensordot(steps, weights, (2, 1))


def _run_cell(call: KernelCall, prefix: str, steps: Array, aux: Array | None) -> list[Array]:
    """Run the cell whose arguments have a prefix over `[time, batch, features]`.

    It returns the output of every step, and then each final state.
    """
    return (_lstm_cell if "cell_clip" in call else _rnn_cell)(call, prefix, steps, aux)


@kernel("UNIDIRECTIONAL_SEQUENCE_RNN", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _unidirectional(call: KernelCall) -> list[Array]:
    outputs, *states = _run_cell(call, "", _time_major(call, call.real("input")), None)
    return [_time_major(call, outputs), *states][: len(call.outputs)]


@kernel("BIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional(call: KernelCall) -> list[Array]:
    """With weights, `aux_input` feeds both cells. Without, it is the backward one's input."""
    has_aux_weights = any(map(call.present, ("fw_aux_weights", "fw_aux_input_to_output_weights")))
    steps = _time_major(call, call.real("input"))
    aux = _time_major(call, call.real("aux_input")) if call.present("aux_input") else None
    backward_steps = steps
    if aux is not None and not has_aux_weights:
        backward_steps, aux = aux, None
    forward, *fw_states = _run_cell(call, "fw_", steps, aux)
    backward, *bw_states = _run_cell(
        call, "bw_", backward_steps[::-1], aux if aux is None else aux[::-1]
    )
    outputs = [_time_major(call, forward), _time_major(call, backward[::-1])]
    if call.flag("merge_outputs"):
        outputs = [np.concatenate(outputs, axis=2)]
    results = [*outputs, *fw_states, *bw_states][: len(call.outputs)]
    return [result.reshape(call.output_shape(i)) for i, result in enumerate(results)]


def _time_major(call: KernelCall, sequence: Array) -> Array:
    """From the operation's order to time-major order, or back."""
    return sequence if call.flag("time_major") else sequence.swapaxes(0, 1)


@kernel("RNN")
def _rnn(call: KernelCall) -> list[Array]:
    _, state = _rnn_cell(call, "", call.real("input")[None], None)
    return [state, state]


def _rnn_cell(call: KernelCall, prefix: str, steps: Array, aux: Array | None) -> list[Array]:
    sums = _weigh(steps, call.real(prefix + "weights")) + call.real(prefix + "bias")
    if aux is not None:
        sums += _weigh(aux, call.real(prefix + "aux_weights"))
    recurrent, activation = call.real(prefix + "recurrent_weights").T, call.integer("activation")
    state = call.array(prefix + "hidden_state_in").reshape(sums.shape[1:])
    outputs = np.empty(sums.shape, state.dtype)
    for time, from_input in enumerate(sums):
        # A step reads the state as it is stored, so float16 is rounded each time, as on Android.
        outputs[time] = _activate(from_input + state @ recurrent, activation)
        state = outputs[time]
    return [outputs, state]


@kernel("SVDF")
def _svdf(call: KernelCall) -> list[Array]:
    time_weights = call.real("time_weights")
    batch, units = call.output_shape(1)
    # Each filter remembers its latest results, oldest first, and keeps the last place for the next.
    memory = call.real("state_in").reshape(batch, *time_weights.shape).copy()
    memory[..., -1] = call.real("input") @ call.real("feature_weights").T
    output = (memory * time_weights).reshape(batch, units, -1).sum(axis=2)
    if call.present("bias"):
        output += call.real("bias")
    state = np.zeros_like(memory)
    state[..., :-1] = memory[..., 1:]
    return [state.reshape(batch, -1), _activate(output, call.integer("activation"))]


@kernel("LSTM")
def _lstm(call: KernelCall) -> list[Array]:
    _, output, cell = _lstm_cell(call, "", call.real("input")[None], None)
    # The scratch buffer is working space for a driver, and its contents are unspecified.
    return [np.zeros(call.output_shape(0), np.float32), output, cell, output]


class _Gate:
    """One gate's weights, and what the inputs add to it at every step."""

    def __init__(
        self, call: KernelCall, prefix: str, gate: str, steps: Array, aux: Array | None
    ) -> None:
        self._from_inputs = _weigh(steps, call.real(f"{prefix}input_to_{gate}_weights"))
        if aux is not None:
            self._from_inputs += _weigh(aux, call.real(f"{prefix}aux_input_to_{gate}_weights"))
        self._recurrent = call.real(f"{prefix}recurrent_to_{gate}_weights").T
        self._peephole = _optional(call, f"{prefix}cell_to_{gate}_weights")
        self._norm = _optional(call, f"{prefix}{gate}_layer_norm_weights")
        self._bias = call.real(f"{prefix}{gate}_gate_bias")

    def __call__(self, time: int, output: Array, cell: Array) -> Array:
        """The gate's value before its activation."""
        total: Array = self._from_inputs[time] + output @ self._recurrent
        if self._peephole is not None:
            total += cell * self._peephole
        if self._norm is not None:
            total -= total.mean(axis=1, keepdims=True)
            variance = np.square(total).mean(axis=1, keepdims=True)
            total *= self._norm / np.sqrt(variance + _VARIANCE_EPSILON)
        total += self._bias
        return total


def _lstm_cell(call: KernelCall, prefix: str, steps: Array, aux: Array | None) -> list[Array]:
    times, batch, _ = steps.shape
    cells, width = call.array(prefix + "recurrent_to_output_weights").shape
    call.reserve(len(GATES) * times * batch * cells * steps.itemsize)
    gates = {
        gate: _Gate(call, prefix, gate, steps, aux)
        for gate in GATES
        if call.present(f"{prefix}input_to_{gate}_weights")
    }
    projection = _optional(call, prefix + "projection_weights")
    projection_bias = _optional(call, prefix + "projection_bias")
    activation = call.integer("activation")
    cell_clip, projection_clip = call.number("cell_clip"), call.number("projection_clip")

    output = call.real(prefix + "output_state_in").reshape(batch, width)
    cell = call.real(prefix + "cell_state_in").reshape(batch, cells)
    outputs = np.empty((times, batch, width), np.float32)
    for time in range(times):
        kept = sigmoid(gates["forget"](time, output, cell))
        admitted = sigmoid(gates["input"](time, output, cell)) if "input" in gates else 1 - kept
        candidate = _activate(gates["cell"](time, output, cell), activation)
        cell = _clip(kept * cell + admitted * candidate, cell_clip)
        output = sigmoid(gates["output"](time, output, cell)) * _activate(cell, activation)
        if projection is not None:
            output = output @ projection.T
            if projection_bias is not None:
                output += projection_bias
            output = _clip(output, projection_clip)
        outputs[time] = output
    return [outputs, output, cell]


def _optional(call: KernelCall, name: str) -> Array | None:
    return call.real(name) if call.present(name) else None


def _clip(values: Array, limit: float) -> Array:
    return values.clip(-limit, limit) if limit > 0 else values
