"""Recurrent cells as plain layers, for a target whose own cells keep their state between runs."""

from collections.abc import Callable, Sequence

from nntypes.hal.enums import CellActivation, OperationType
from nntypes.ir.core import Value
from nntypes.ir.patterns.formulas import standardize
from nntypes.lowering import require
from nntypes.lowering.engine import Unmet
from nntypes.lowering.require import MAX_PIECES
from nntypes.lowering.site import Site
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.recurrent import GATES

_NEEDS = "A target without arguments for a cell's state, known sizes, and constant options."
_VARIANCE_EPSILON = 1e-8

_Cell = Callable[[Site, str, Value, Value | None, Sequence[Value]], list[Value]]
"""One step of the cell whose arguments have a prefix: from an input, perhaps an auxiliary one,
and its states, to its next states. The first state is also its output."""


def _lacks_state(site: Site) -> bool:
    names = SIGNATURES[site.type].args
    state = next(name for name in names if name.endswith("state_in"))
    weights = next(name for name in names if name.endswith("weights"))
    has = site.target.has_argument
    return has(site.type, weights) and not has(site.type, state)


def _given(site: Site, name: str) -> Value | None:
    """An optional argument, or None if it is omitted."""
    if (present := site.present(name)) is None:
        raise Unmet(f"{name} to be no input of the model, which a run may omit")
    return None if present is False else site[name]


def _dense(site: Site, x: Value, weights: Value, bias: Value | None = None) -> Value:
    bias = bias or site.filled([require.size(weights, 0)], 0, x)
    return site.op("FULLY_CONNECTED", x, weights, bias)


def _activated(site: Site, x: Value) -> Value:
    activation = CellActivation(site.setting("activation"))
    name = "LOGISTIC" if activation == CellActivation.SIGMOID else activation.name
    return site.op(name, x) if activation else x


def _clipped(site: Site, x: Value, name: str) -> Value:
    limit = site.real(name)
    return site.op("MINIMUM", site.op("MAXIMUM", x, [-limit]), [limit]) if limit > 0 else x


def _rnn_step(
    site: Site, prefix: str, x: Value, aux: Value | None, states: Sequence[Value]
) -> list[Value]:
    total = _dense(site, x, site[prefix + "weights"], site[prefix + "bias"])
    if aux:
        total = site.op("ADD", total, _dense(site, aux, site[prefix + "aux_weights"]))
    total = site.op("ADD", total, _dense(site, states[0], site[prefix + "recurrent_weights"]))
    return [_activated(site, total)]


def _lstm_step(
    site: Site, prefix: str, x: Value, aux: Value | None, states: Sequence[Value]
) -> list[Value]:
    def gate(name: str, cell: Value) -> Value:
        bias = site[f"{prefix}{name}_gate_bias"]
        norm = _given(site, f"{prefix}{name}_layer_norm_weights")
        total = _dense(site, x, site[f"{prefix}input_to_{name}_weights"], None if norm else bias)
        for source, kind in (aux, "aux_input"), (states[0], "recurrent"):
            if source:
                term = _dense(site, source, site[f"{prefix}{kind}_to_{name}_weights"])
                total = site.op("ADD", total, term)
        if peephole := _given(site, f"{prefix}cell_to_{name}_weights"):
            total = site.op("ADD", total, site.op("MUL", cell, peephole))
        if norm:
            total, _, _ = standardize(site.tape, total, [1], _VARIANCE_EPSILON)
            total = site.op("ADD", site.op("MUL", total, norm), bias)
        return _activated(site, total) if name == "cell" else site.op("LOGISTIC", total)

    cell = states[1]
    kept = gate("forget", cell)
    is_coupled = not _given(site, f"{prefix}input_to_input_weights")
    admitted = site.op("SUB", [1.0], kept) if is_coupled else gate("input", cell)
    terms = site.op("MUL", kept, cell), site.op("MUL", admitted, gate("cell", cell))
    cell = _clipped(site, site.op("ADD", *terms), "cell_clip")
    output = site.op("MUL", gate("output", cell), _activated(site, cell))
    if projection := _given(site, prefix + "projection_weights"):
        output = _dense(site, output, projection, _given(site, prefix + "projection_bias"))
        output = _clipped(site, output, "projection_clip")
    return [output, cell]


def _cell_of(site: Site, prefix: str, batch: int) -> tuple[_Cell, list[Value]]:
    """A cell's step and its first states, as matrices."""
    is_lstm = prefix + "cell_state_in" in site
    names = ("output_state_in", "cell_state_in") if is_lstm else ("hidden_state_in",)
    states = [site[prefix + name] for name in names]
    shaped = [
        s if require.sizes(s)[:-1] == (batch,) else site.reshape(s, (batch, None)) for s in states
    ]
    return _lstm_step if is_lstm else _rnn_step, shaped


def _write_outputs(site: Site, results: Sequence[Value]) -> None:
    for result, output in zip(results, site.outputs, strict=False):
        site.forward(site.reshape(result, output.shape or require.sizes(result)), output)


@Site.rewrite(
    "RNN LSTM",
    when=_lacks_state,
    needs=_NEEDS,
    cost="About 4 operations for an RNN, and 20 to 60 for an LSTM.",
    rounds=True,
)
def CELL_TO_LAYERS(site: Site) -> None:
    """Decomposes a cell into FULLY_CONNECTED and element-wise operations."""
    x = site["input"]
    step, states = _cell_of(site, "", require.size(x, 0))
    states = step(site, "", x, None, states)
    scratch = []
    if site.type == OperationType.LSTM:
        gates = len(GATES) - (not _given(site, "input_to_input_weights"))
        batch, cells = require.sizes(states[1])
        scratch = [site.filled([batch, gates * cells], 0, x)]
    _write_outputs(site, [*scratch, *states, states[0]])


@Site.rewrite(
    "UNIDIRECTIONAL_SEQUENCE_RNN UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN "
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    when=_lacks_state,
    needs=f"{_NEEDS} At most {MAX_PIECES} steps.",
    cost="Those of cell-to-layers, for each step and direction.",
    rounds=True,
)
def SEQUENCE_TO_LAYERS(site: Site) -> None:
    """Splits the sequence, decomposes the cell for each step, and packs the results."""
    axis = 0 if site.setting("time_major") else 1
    steps = _steps(site, site["input"], axis)
    if "merge_outputs" not in site:
        outputs, states = _run(site, "", steps, None)
        _write_outputs(site, [site.op("PACK", axis, outputs), *states])
        return
    aux_input = _given(site, "aux_input")
    aux = _steps(site, aux_input, axis) if aux_input else None
    backward_steps = steps
    if aux and not (_given(site, "fw_aux_weights") or _given(site, "fw_aux_input_to_cell_weights")):
        # Without weights of its own, the auxiliary input is the backward cell's input.
        backward_steps, aux = aux, None
    forward, fw_states = _run(site, "fw_", steps, aux)
    backward, bw_states = _run(site, "bw_", backward_steps[::-1], aux and aux[::-1])
    packed = [site.op("PACK", axis, outputs) for outputs in (forward, backward[::-1])]
    if site.setting("merge_outputs"):
        packed = [site.op("CONCATENATION", packed, 2)]
    _write_outputs(site, [*packed, *fw_states, *bw_states])


def _steps(site: Site, sequence: Value, axis: int) -> list[Value]:
    """Each step of a sequence, of rank 3 with one size of 1, which FULLY_CONNECTED flattens."""
    require.few(count := require.size(sequence, axis), "steps")
    return site.tape.multi("SPLIT", sequence, axis, count) if count > 1 else [sequence]


def _run(
    site: Site, prefix: str, steps: Sequence[Value], aux: Sequence[Value] | None
) -> tuple[list[Value], list[Value]]:
    """The output of each step of one cell, and its last states."""
    step, states = _cell_of(site, prefix, require.size(steps[0], 0) * require.size(steps[0], 1))
    outputs = []
    for time, x in enumerate(steps):
        states = step(site, prefix, x, aux[time] if aux else None, states)
        outputs.append(states[0])
    return outputs, states


@Site.rewrite("SVDF", when=_lacks_state, needs=_NEEDS, cost="About 12 operations.", rounds=True)
def SVDF_TO_LAYERS(site: Site) -> None:
    """Appends each filter's result to its memory, and sums that by the weights over time."""
    x, weights = site["input"], site["time_weights"]
    batch, (filters, length) = require.size(x, 0), require.sizes(weights)
    memory = site.reshape(_dense(site, x, site["feature_weights"]), (batch, filters, 1))
    state = site.filled([batch, filters, 1], 0, x)
    if length > 1:
        before = site.reshape(site["state_in"], (batch, filters, length))
        memory = site.op("CONCATENATION", [site.part(before, 2, 0, length - 1), memory], 2)
        state = site.op("CONCATENATION", [site.part(memory, 2, 1, length - 1), state], 2)
    units = filters // site.setting("rank")
    terms = site.reshape(site.op("MUL", memory, weights), (batch, units, None))
    total = site.op("REDUCE_SUM", terms, [2])
    if bias := _given(site, "bias"):
        total = site.op("ADD", total, bias)
    _write_outputs(site, [site.reshape(state, (batch, filters * length)), _activated(site, total)])
