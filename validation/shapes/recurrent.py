"""Shape rules of the LSTM and RNN families."""

import math
from collections.abc import Sequence

from nntypes._plumbing.wording import series
from nntypes.hal.fields import short_float32
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes, shape_rule
from nntypes.validation.shapes.sizes import (
    NamedSizes,
    agree,
    at_least,
    describe,
    not_empty,
    not_negative,
    positive,
    product,
    quantized_as,
)
from nntypes.validation.signatures.recurrent import GATES

DIRECTIONS = ("fw_", "bw_")

_CLIPS = ("cell_clip", "projection_clip")
# How far from a whole number Android lets the logarithm of a cell state's scale be.
_EXPONENT_TOLERANCE = 1e-3


@shape_rule("RNN")
def _rnn(call: AnyCall) -> Sequence[Shape]:
    sizes = NamedSizes(call)
    sizes.fit("input", "batch", "features")
    _rnn_weights(sizes)
    _flat_state(sizes, "hidden_state_in", "units")
    return [sizes.shape("batch", "units")] * 2


@shape_rule("UNIDIRECTIONAL_SEQUENCE_RNN")
def _sequence_rnn(call: AnyCall) -> Sequence[Shape]:
    not_empty(call)
    if (time_major := call.integer("time_major")) not in (None, 0, 1):
        raise ShapeError("time_major", f"is {time_major}; it must be 0 or 1")
    sizes, steps = _sequence(call)
    _rnn_weights(sizes)
    sizes.fit("hidden_state_in", "batch", "units")
    return [sizes.shape(*steps, "units"), sizes.shape("batch", "units")][: len(call.outputs)]


@shape_rule("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(call: AnyCall) -> Sequence[Shape]:
    not_empty(call)
    sizes, steps = _sequence(call)
    _all_or_none(call, "fw_aux_weights", "bw_aux_weights")
    sizes.fit("aux_input", *steps, "aux_features")
    features = _features(call, "fw_aux_weights", "bw_aux_weights")
    for prefix in DIRECTIONS:
        _rnn_weights(sizes, prefix, features[prefix])
        sizes.fit(prefix + "aux_weights", prefix + "units", "aux_features")
        sizes.fit(prefix + "hidden_state_in", "batch", prefix + "units")
    states = [sizes.shape("batch", prefix + "units") for prefix in DIRECTIONS]
    return _two_way_outputs(sizes, steps, "units", states)


@shape_rule("SVDF")
def _svdf(call: AnyCall) -> Sequence[Shape]:
    sizes = NamedSizes(call)
    sizes.fit("input", "batch", "features")
    sizes.fit("feature_weights", "filters", "features")
    sizes.fit("time_weights", "filters", "memory")
    not_empty(call, "time_weights")
    rank, filters = at_least(call, "rank", 1), sizes["filters"]
    if rank and filters:
        if filters % rank:
            raise ShapeError("rank", f"is {rank}; it must divide the number of filters, {filters}")
        sizes["units"] = filters // rank
    sizes.fit("bias", "units")
    sizes["state"] = product(sizes.shape("filters", "memory"))
    _flat_state(sizes, "state_in", "state")
    return [sizes.shape("batch", "state"), sizes.shape("batch", "units")]


@shape_rule("LSTM")
def _lstm(call: AnyCall) -> Sequence[Shape]:
    sizes = NamedSizes(call)
    sizes.fit("input", "batch", "features")
    not_negative(call, *_CLIPS)
    _needs(call, "projection_weights", "projection_bias")
    _lstm_weights(sizes)
    _flat_state(sizes, "output_state_in", "outputs")
    _flat_state(sizes, "cell_state_in", "cells")
    has_input_gate = _group_present(call, *_input_gate())
    gates = None if has_input_gate is None else 3 + has_input_gate
    output, cell = _lstm_states(sizes)
    return [(sizes["batch"], product([gates, sizes["cells"]])), output, cell, output]


@shape_rule("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _sequence_lstm(call: AnyCall) -> Sequence[Shape]:
    not_empty(call)
    sizes, steps = _sequence(call)
    _lstm_weights(sizes)
    sizes.fit("output_state_in", "batch", "outputs")
    sizes.fit("cell_state_in", "batch", "cells")
    return [sizes.shape(*steps, "outputs"), *_lstm_states(sizes)][: len(call.outputs)]


@shape_rule("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(call: AnyCall) -> Sequence[Shape]:
    sizes, steps = _sequence(call)
    not_negative(call, *_CLIPS)
    aux_weights = [
        f"{prefix}aux_input_to_{gate}_weights" for prefix in DIRECTIONS for gate in GATES[1:]
    ]
    _all_or_none(call, *aux_weights)
    crossed = _group_present(call, *aux_weights)
    sizes.fit("aux_input", *steps, "features" if crossed else "aux_features")
    features = _features(call, *aux_weights)
    states = []
    for prefix in DIRECTIONS:
        _needs(call, prefix + "projection_weights", prefix + "projection_bias")
        _lstm_weights(sizes, prefix, features[prefix])
        _per_gate(call, prefix, "aux_input_to_{}_weights")
        for gate in GATES:
            sizes.fit(f"{prefix}aux_input_to_{gate}_weights", prefix + "cells", "features")
        states.append(_flat_state(sizes, prefix + "output_state_in", prefix + "outputs"))
        states.append(_flat_state(sizes, prefix + "cell_state_in", prefix + "cells"))
    return _two_way_outputs(sizes, steps, "outputs", states)


@shape_rule("QUANTIZED_LSTM")
def _quantized_lstm(call: AnyCall) -> Sequence[Shape]:
    not_empty(call)
    sizes = NamedSizes(call)
    sizes.fit("input", "batch", "features")
    _lstm_weights(sizes)
    sizes.fit("output_state_in", "batch", "outputs")
    sizes.fit("cell_state_in", "batch", "cells")
    _cell_scale(call, range(-15, -8))
    gates = GATES if _group_present(call, *_input_gate()) else GATES[1:]
    positive(call, *(f"{gate}_intermediate_scale" for gate in gates), "hidden_state_scale")
    output, cell = _lstm_states(sizes)
    return [output, cell, output]


@shape_rule("QUANTIZED_16BIT_LSTM")
def _quantized_16bit_lstm(call: AnyCall) -> Sequence[Shape]:
    sizes = NamedSizes(call)
    sizes.fit("input", "batch", "features")
    sizes.fit("output_state_in", "batch", "cells")
    sizes.fit("cell_state_in", "batch", "cells")
    quantized_as(call, "input", 1 / 128, 128)
    quantized_as(call, "output_state_in", 1 / 128, 128)
    _cell_scale(call, range(-11, -10))
    first = call["input_to_input_weights"]
    for gate in GATES:
        for source, columns in (("input", "features"), ("recurrent", "cells")):
            sizes.fit(f"{source}_to_{gate}_weights", "cells", columns)
            quantized_as(call, f"{source}_to_{gate}_weights", first.scale, first.zero_point)
        sizes.fit(f"{gate}_gate_bias", "cells")
        quantized_as(call, f"{gate}_gate_bias", first.scale / 128, 0)
    return [sizes.shape("batch", "cells")] * 2


def _sequence(call: AnyCall) -> tuple[NamedSizes, tuple[str, str]]:
    """The sizes of a sequence's input, and the names of its first two."""
    by_order = {True: ("time", "batch"), False: ("batch", "time"), None: ("first", "second")}
    sizes, steps = NamedSizes(call), by_order[call.flag("time_major")]
    sizes.fit("input", *steps, "features")
    return sizes, steps


def _features(call: AnyCall, *aux_weights: str) -> dict[str, str]:
    """The name of the size that each direction reads.

    An auxiliary input that has no weights of its own is the backward cell's input.
    """
    for name in aux_weights:
        _needs(call, "aux_input", name)
    has_aux, crossed = call.present("aux_input"), _group_present(call, *aux_weights)
    if crossed or has_aux is False:
        backward = "features"
    else:
        backward = "aux_features" if has_aux and crossed is False else "bw_features"
    return {"fw_": "features", "bw_": backward}


def _two_way_outputs(
    sizes: NamedSizes, steps: tuple[str, str], width: str, states: Sequence[Shape]
) -> Sequence[Shape]:
    call = sizes.call
    assert call.fit.outputs is not None
    merged = call.fit.outputs.label == "merged"
    if call.flag("merge_outputs") not in (None, merged):
        allowed = (2, 2 + len(states)) if merged else (1, 1 + len(states))
        raise ShapeError(
            "merge_outputs",
            f"is {'false' if merged else 'true'}, so there must be {series(allowed)} outputs, not "
            f"{len(call.outputs)}",
        )
    forward, backward = (sizes[prefix + width] for prefix in DIRECTIONS)
    both = None if forward is None or backward is None else forward + backward
    widths: list[Size] = [both] if merged else [forward, backward]
    return [*(sizes.shape(*steps, size) for size in widths), *states][: len(call.outputs)]


def _rnn_weights(sizes: NamedSizes, prefix: str = "", features: str = "features") -> None:
    units = prefix + "units"
    sizes.fit(prefix + "weights", units, features)
    sizes.fit(prefix + "recurrent_weights", units, units)
    sizes.fit(prefix + "bias", units)


def _lstm_weights(sizes: NamedSizes, prefix: str = "", features: str = "features") -> None:
    call, cells, outputs = sizes.call, prefix + "cells", prefix + "outputs"
    _all_or_none(call, *_input_gate(prefix))
    _per_gate(call, prefix, "{}_layer_norm_weights")
    _per_gate(call, prefix, "cell_to_{}_weights", spare_allowed=True)
    # The output gate comes first: it is the one that Android measures the others against.
    for gate in reversed(GATES):
        sizes.fit(f"{prefix}input_to_{gate}_weights", cells, features)
        sizes.fit(f"{prefix}recurrent_to_{gate}_weights", cells, outputs)
        for vector in ("cell_to_{}_weights", "{}_gate_bias", "{}_layer_norm_weights"):
            if (name := prefix + vector.format(gate)) in call:
                sizes.fit(name, cells)
    sizes.fit(prefix + "projection_weights", outputs, cells)
    sizes.fit(prefix + "projection_bias", outputs)
    if call.present(prefix + "projection_weights") is False:
        if not agree(sizes.shape(cells), sizes.shape(outputs)):
            raise ShapeError(
                prefix + "projection_weights",
                "has no value; it must have one, since the recurrent weights are not square but "
                + describe(sizes.shape(cells, outputs)),
            )
        sizes[cells] = sizes[outputs] = sizes[outputs] if sizes[cells] is None else sizes[cells]


def _lstm_states(sizes: NamedSizes) -> tuple[Sizes, Sizes]:
    return sizes.shape("batch", "outputs"), sizes.shape("batch", "cells")


def _flat_state(sizes: NamedSizes, name: str, width: str) -> Shape:
    """The shape of a state that Android reads as `[batch, width]`, whatever shape it has."""
    expected = sizes.shape("batch", width)
    shape = sizes.call.shape(name, expected)
    if shape is None:
        return None
    if agree(shape, expected):
        sizes.fit(name, "batch", width)
        return sizes.shape("batch", width)
    if not agree((product(shape),), (product(expected),)):
        raise ShapeError(
            name, f"is {describe(shape)}; it must be {describe(expected)}, or as many elements"
        )
    return shape


def _cell_scale(call: AnyCall, exponents: range) -> None:
    scale = call["cell_state_in"].scale
    exact = math.log2(scale) if 0 < scale < math.inf else 0
    if round(exact) not in exponents or abs(exact - round(exact)) >= _EXPONENT_TOLERANCE:
        allowed = series(f"2^{exponent}" for exponent in exponents)
        raise ShapeError(
            "cell_state_in", f"has the scale {short_float32(scale)}; it must have {allowed}"
        )


def _input_gate(prefix: str = "") -> list[str]:
    names = ("input_to_input_weights", "recurrent_to_input_weights", "input_gate_bias")
    return [prefix + name for name in names]


def _per_gate(call: AnyCall, prefix: str, pattern: str, *, spare_allowed: bool = False) -> None:
    """Check that an optional argument is given for all gates or for none.

    A cell that has no input gate leaves out that gate's.
    """
    names = [name for gate in GATES if (name := prefix + pattern.format(gate)) in call]
    if not names:
        return
    for_input, *others = names
    _all_or_none(call, *others)
    for other in others:
        _needs(call, other, for_input)
        for part in _input_gate(prefix):
            _needs(call, for_input, other, part)
    if not spare_allowed:
        for part in _input_gate(prefix):
            _needs(call, part, for_input)


def _group_present(call: AnyCall, *names: str) -> bool | None:
    """Whether arguments that come together are there, or None if only a run can tell."""
    return next((known for known in map(call.present, names) if known is not None), None)


def _all_or_none(call: AnyCall, *names: str) -> None:
    if given := next(filter(call.present, names), None):
        for name in names:
            _needs(call, name, given)


def _needs(call: AnyCall, name: str, *users: str) -> None:
    """An optional argument must have a value if all of `users` have one."""
    if call.present(name) is False and all(map(call.present, users)):
        raise ShapeError(name, f"has no value; it must have one beside {series(users, 'and')}")
