"""The float LSTM cell in its three forms."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.kernels.sequences import activate, run_both_ways, run_one_way, sigmoid, weigh
from nntypes.validation.signatures.recurrent import GATES

_VARIANCE_EPSILON = 1e-8


@kernel("LSTM")
def _lstm(call: KernelCall) -> list[Array]:
    _, output, cell = _cell(call, "", call.real("input")[None], None)
    # The scratch buffer is working space for a driver, and its contents are unspecified.
    return [np.zeros(call.output_shape(0), np.float32), output, cell, output]


@kernel("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _sequence_lstm(call: KernelCall) -> list[Array]:
    return run_one_way(call, _cell)


@kernel("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(call: KernelCall) -> list[Array]:
    has_aux_weights = bool(call.present("fw_aux_input_to_output_weights"))
    return run_both_ways(call, _cell, has_aux_weights=has_aux_weights)


class _Gate:
    """One gate's weights, and what the inputs add to it at every step."""

    def __init__(
        self, call: KernelCall, way: str, gate: str, steps: Array, aux: Array | None
    ) -> None:
        self._from_inputs = weigh(steps, call.real(f"{way}input_to_{gate}_weights"))
        if aux is not None:
            self._from_inputs += weigh(aux, call.real(f"{way}aux_input_to_{gate}_weights"))
        self._recurrent = call.real(f"{way}recurrent_to_{gate}_weights").T
        self._peephole = _optional(call, f"{way}cell_to_{gate}_weights")
        self._norm = _optional(call, f"{way}{gate}_layer_norm_weights")
        self._bias = call.real(f"{way}{gate}_gate_bias")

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


def _cell(call: KernelCall, way: str, steps: Array, aux: Array | None) -> list[Array]:
    times, batch, _ = steps.shape
    cells, width = call.array(way + "recurrent_to_output_weights").shape
    call.reserve(len(GATES) * times * batch * cells * steps.itemsize)
    gates = {
        gate: _Gate(call, way, gate, steps, aux)
        for gate in GATES
        if call.present(f"{way}input_to_{gate}_weights")
    }
    projection = _optional(call, way + "projection_weights")
    projection_bias = _optional(call, way + "projection_bias")
    activation = call.integer("activation")
    cell_clip, projection_clip = call.number("cell_clip"), call.number("projection_clip")

    output = call.real(way + "output_state_in").reshape(batch, width)
    cell = call.real(way + "cell_state_in").reshape(batch, cells)
    outputs = np.empty((times, batch, width), np.float32)
    for time in range(times):
        kept = sigmoid(gates["forget"](time, output, cell))
        admitted = sigmoid(gates["input"](time, output, cell)) if "input" in gates else 1 - kept
        candidate = activate(gates["cell"](time, output, cell), activation)
        cell = _clip(kept * cell + admitted * candidate, cell_clip)
        output = sigmoid(gates["output"](time, output, cell)) * activate(cell, activation)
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
