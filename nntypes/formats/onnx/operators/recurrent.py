"""Recurrent layers."""

from collections.abc import Callable, Sequence

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, maps
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.layout_propagation import reshaped, transposed
from nntypes.formats.onnx.operators.slicing import sliced
from nntypes.formats.onnx.symbolic_shapes import shape_text, static
from nntypes.formats.onnx.tensors import Constant, Tensor
from nntypes.hal.enums import CellActivation
from nntypes.ir.core import Value

_CELL_ACTIVATIONS = {
    "tanh": CellActivation.TANH,
    "relu": CellActivation.RELU,
    "sigmoid": CellActivation.SIGMOID,
}
_DEFAULT_ACTIVATIONS = {
    "LSTM": ["sigmoid", "tanh", "tanh"],
    "GRU": ["sigmoid", "tanh"],
    "RNN": ["tanh"],
}
_LSTM_GATES = ("input", "output", "forget", "cell")
_NODES_PER_STEP = 20


class _Direction:
    """One direction of a layer, over an input that is [time, batch, features]."""

    def __init__(
        self, op: NodeContext, x: Tensor, direction: int, activations: Sequence[str]
    ) -> None:
        self.op, self.x, self.direction, self.activations = op, x, direction, activations
        (self.units,) = static(op.input(2).shape[-1:])

    def parts(self, position: int, number: int) -> list[Tensor]:
        """This direction's share of some weights, split into one part for each gate."""
        op, units = self.op, self.units
        whole: Tensor = Constant.of(np.zeros(op.reserve([number * units]), self.x.dtype))
        if op.has(position):
            whole = op.apply("Gather", op.input(position), Constant.of(self.direction))
        if whole.shape[:1] != (number * units,):
            raise Malformed(f"its input {position} is {shape_text(op.input(position).shape)}")
        return [sliced(op, whole, {0: slice(i * units, (i + 1) * units)}) for i in range(number)]

    def biases(self, gates: int) -> list[Tensor]:
        """Each gate's two biases as one."""
        parts = self.parts(3, 2 * gates)
        return [self.op.apply("Add", *parts[gate::gates]) for gate in range(gates)]

    def state(self, position: int) -> Tensor:
        """A state at the start, as [batch, units]."""
        op = self.op
        if not op.has(position):
            return op.apply("Expand", Constant.of(0, self.x.dtype), (self.x.shape[1], self.units))
        axis = op.integer("layout", 0)
        return op.apply("Gather", op.input(position), Constant.of(self.direction), axis=axis)

    def holding(self, value: Value, *, has_time: bool = True) -> Tensor:
        """The tensor that a result of NNAPI's operation holds."""
        shape = (*self.x.shape[not has_time : 2], self.units)
        return self.op.computed(value, Layout.of(shape), self.x.dtype)


def _lstm(direction: _Direction) -> list[Tensor]:
    op, (gate, cell, output) = direction.op, direction.activations
    if gate != "sigmoid" or cell != output or op.integer("input_forget", 0):
        raise op.unsupported("with these activations or coupled gates", "Use the default ones.")
    tensors = {
        "input": direction.x,
        "output_state_in": direction.state(5),
        "cell_state_in": direction.state(6),
    }
    for pattern, parts in (
        ("input_to_{}_weights", direction.parts(1, 4)),
        ("recurrent_to_{}_weights", direction.parts(2, 4)),
        ("{}_gate_bias", direction.biases(4)),
        ("cell_to_{}_weights", direction.parts(7, 3) if op.has(7) else []),
    ):
        tensors.update(zip(map(pattern.format, _LSTM_GATES), parts, strict=False))
    arguments = {name: op.materialize(each) for name, each in tensors.items()}
    # Only Android 11 gives the states, so they are asked for only where the cell's is read.
    results = op.tape.multi(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        activation=_CELL_ACTIVATIONS[cell],
        time_major=True,
        out=[None] * (3 if op.wants(2) else 1),
        **arguments,
    )
    return [
        direction.holding(results[0]),
        *(direction.holding(v, has_time=False) for v in results[2:]),
    ]


def _rnn(direction: _Direction) -> list[Tensor]:
    tensors = (
        direction.x,
        *direction.parts(1, 1),
        *direction.parts(2, 1),
        *direction.biases(1),
        direction.state(5),
    )
    values = map(direction.op.materialize, tensors)
    activation = _CELL_ACTIVATIONS[direction.activations[0]]
    return [
        direction.holding(direction.op.emit("UNIDIRECTIONAL_SEQUENCE_RNN", *values, activation, 1))
    ]


def _gru(direction: _Direction) -> list[Tensor]:
    op, state, biases = direction.op, direction.state(5), direction.parts(3, 6)
    gate, candidate = (name.capitalize() for name in direction.activations)
    (steps,) = static(direction.x.shape[:1])
    op.reserve_nodes(steps * _NODES_PER_STEP)

    def layer(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        return op.apply("Add", op.apply("MatMul", x, transposed(op, weights, (1, 0))), bias)

    inflows = list(map(layer, [direction.x] * 3, direction.parts(1, 3), biases))
    recurrent, states = list(zip(direction.parts(2, 3), biases[3:], strict=True)), []
    for time in range(steps):
        now = [op.apply("Gather", inflow, Constant.of(time)) for inflow in inflows]
        update, reset = (
            op.apply(gate, op.apply("Add", now[i], layer(state, *recurrent[i]))) for i in (0, 1)
        )
        if op.integer("linear_before_reset", 0):
            memory = op.apply("Mul", reset, layer(state, *recurrent[2]))
        else:
            memory = layer(op.apply("Mul", reset, state), *recurrent[2])
        new = op.apply(candidate, op.apply("Add", now[2], memory))
        state = op.apply("Add", new, op.apply("Mul", update, op.apply("Sub", state, new)))
        states.append(reshaped(op, state, (1, *state.shape)))
    return [op.apply("Concat", *states, axis=0)]


_CELLS: dict[str, Callable[[_Direction], list[Tensor]]] = {"LSTM": _lstm, "GRU": _gru, "RNN": _rnn}


@maps("LSTM GRU RNN")
def _layer(op: NodeContext) -> list[Tensor | None]:
    """UNIDIRECTIONAL_SEQUENCE_LSTM or _RNN for each direction. A GRU is unrolled."""
    x, is_batch_first = op.floats(), op.integer("layout", 0)
    if len(x.shape) != 3 or is_batch_first not in (0, 1):
        raise Malformed(f"its input is {shape_text(x.shape)}")
    x = transposed(op, x, (1, 0, 2)) if is_batch_first else x
    if op.has(4) and set(op.dims(4, "sequence lengths")) != {x.shape[0]}:
        raise op.unsupported(
            "of sequences that end early", "Pad them, and leave sequence_lens out."
        )
    direction = op.string("direction", "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    defaults = _DEFAULT_ACTIVATIONS[op.name]
    names = [name.lower() for name in op.items("activations", str, defaults * len(backwards))]
    if "clip" in op.attributes or not set(names) <= set(_CELL_ACTIVATIONS):
        raise op.unsupported("with a clip or these activations", "Use tanh, and no clip.")
    passes = []
    for index, is_backward in enumerate(backwards):
        turn = {0: slice(None, None, -1)} if is_backward else {}
        own = names[index * len(defaults) :][: len(defaults)]
        outputs, *cell = _CELLS[op.name](_Direction(op, sliced(op, x, turn), index, own))
        last = op.apply("Gather", outputs, Constant.of(-1)) if op.wants(1) else None
        passes.append([sliced(op, outputs, turn), last, *cell])
    results: list[Tensor | None] = []
    for position, parts in enumerate(zip(*passes, strict=True)):
        axis = 0 if position else 1
        stacked = [op.apply("Unsqueeze", part, [axis]) for part in parts if part]
        joined = op.apply("Concat", *stacked, axis=axis) if stacked else None
        if joined and is_batch_first:
            joined = transposed(op, joined, (1, 0, 2) if position else (2, 0, 1, 3))
        results.append(joined)
    return results
