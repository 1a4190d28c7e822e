"""What the float recurrent kernels share: activations, and running a cell along a sequence."""

from collections.abc import Callable

import numpy as np

from nntypes.hal.enums import CellActivation
from nntypes.ir.arrays import Array
from nntypes.runtime.activation import clamp
from nntypes.runtime.call import KernelCall

Cell = Callable[[KernelCall, str, Array, Array | None], list[Array]]
"""Runs the cell whose arguments have a prefix over `[time, batch, features]` and perhaps an
auxiliary input. Returns the output of every step, and then each final state."""


def sigmoid(values: Array) -> Array:
    """The logistic function."""
    result: Array = 1 / (1 + np.exp(-values))
    return result


def activate(values: Array, activation: int) -> Array:
    """A cell's activation. The codes below TANH are those of the fused activations."""
    if activation == CellActivation.TANH:
        result: Array = np.tanh(values)
        return result
    if activation == CellActivation.SIGMOID:
        return sigmoid(values)
    return clamp(values, activation)


def weigh(steps: Array, weights: Array) -> Array:
    """`steps @ weights.T` for all steps, in one matrix product."""
    return np.tensordot(steps, weights, (2, 1))


def run_one_way(call: KernelCall, cell: Cell) -> list[Array]:
    """The outputs of a unidirectional sequence operation."""
    outputs, *states = cell(call, "", _time_major(call, call.real("input")), None)
    return [_time_major(call, outputs), *states][: len(call.outputs)]


def run_both_ways(call: KernelCall, cell: Cell, *, has_aux_weights: bool) -> list[Array]:
    """The outputs of a bidirectional sequence operation.

    An auxiliary input with weights feeds both cells. Without, it is the backward cell's input.
    """
    steps = _time_major(call, call.real("input"))
    aux = _time_major(call, call.real("aux_input")) if call.present("aux_input") else None
    backward_steps = steps
    if aux is not None and not has_aux_weights:
        backward_steps, aux = aux, None
    forward, *fw_states = cell(call, "fw_", steps, aux)
    backward, *bw_states = cell(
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
