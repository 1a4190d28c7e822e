"""The plain recurrent cell in its three forms, and SVDF."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.kernels.sequences import activate, run_both_ways, run_one_way, weigh


@kernel("RNN")
def _rnn(call: KernelCall) -> list[Array]:
    _, state = _cell(call, "", call.real("input")[None], None)
    return [state, state]


@kernel("UNIDIRECTIONAL_SEQUENCE_RNN")
def _sequence_rnn(call: KernelCall) -> list[Array]:
    return run_one_way(call, _cell)


@kernel("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(call: KernelCall) -> list[Array]:
    return run_both_ways(call, _cell, has_aux_weights=bool(call.present("fw_aux_weights")))


def _cell(call: KernelCall, way: str, steps: Array, aux: Array | None) -> list[Array]:
    sums = weigh(steps, call.real(way + "weights")) + call.real(way + "bias")
    if aux is not None:
        sums += weigh(aux, call.real(way + "aux_weights"))
    recurrent, activation = call.real(way + "recurrent_weights").T, call.integer("activation")
    state = call.array(way + "hidden_state_in").reshape(sums.shape[1:])
    outputs = np.empty(sums.shape, state.dtype)
    for time, from_input in enumerate(sums):
        # A step reads the state as it is stored, so float16 is rounded each time, as on Android.
        outputs[time] = activate(from_input + state @ recurrent, activation)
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
    return [state.reshape(batch, -1), activate(output, call.integer("activation"))]
