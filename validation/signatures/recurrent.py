"""Signatures of the LSTM and RNN families."""

from nntypes.hal.enums import CellActivation, OperandType
from nntypes.validation.signatures.shorthand import (
    FLOAT,
    FLOAT_SCALAR,
    INTS,
    Q8,
    Q8_SIGNED,
    Q8_SYMM,
    Q16_SYMM,
    V1_2,
    V1_3,
    flag,
    integer,
    like_input,
)
from nntypes.validation.signatures.terms import Arg, OneOf, Signature, Trailing, Types, only

GATES = ("input", "forget", "cell", "output")

_INPUT = Arg("input", FLOAT)
_CELL_ACTIVATION = integer("activation", enum=CellActivation)
_TIME_MAJOR = flag("time_major")
_MERGE = flag("merge_outputs")
_FLOAT32 = only(OperandType.FLOAT32)


def _floats(*names: str, optional: bool = False) -> list[Arg]:
    return [Arg(name, FLOAT, optional=optional) for name in names]


def _per_gate(pattern: str, types: Types, optional: tuple[str, ...] = ("input",)) -> list[Arg]:
    """One argument for each gate. A cell that couples input and forget has no input gate."""
    return [Arg(pattern.format(gate), types, optional=gate in optional) for gate in GATES]


def _cell(
    prefix: str = "", weights: Types = FLOAT, peephole: Types = FLOAT, bias: Types = FLOAT
) -> list[Arg]:
    return [
        *_per_gate(prefix + "input_to_{}_weights", weights),
        *_per_gate(prefix + "recurrent_to_{}_weights", weights),
        *(
            Arg(f"{prefix}cell_to_{gate}_weights", peephole, optional=True)
            for gate in GATES
            if gate != "cell"
        ),
        *_per_gate(prefix + "{}_gate_bias", bias),
        Arg(prefix + "projection_weights", weights, optional=True),
        Arg(prefix + "projection_bias", bias, optional=True),
    ]


def _layer_norm(prefix: str = "", types: Types = FLOAT) -> list[Arg]:
    return _per_gate(prefix + "{}_layer_norm_weights", types, GATES)


def _states(suffix: str, prefix: str = "") -> list[Arg]:
    return _floats(f"{prefix}output_state_{suffix}", f"{prefix}cell_state_{suffix}")


def _clips(types: Types = FLOAT_SCALAR, *, optional: bool = False) -> list[Arg]:
    return [Arg(name, types, 0.0, optional=optional) for name in ("cell_clip", "projection_clip")]


def _rnn_cell(prefix: str = "") -> list[Arg]:
    return _floats(
        *(prefix + n for n in ("weights", "recurrent_weights", "bias", "hidden_state_in"))
    )


_LSTM_INPUTS = [_INPUT, *_cell(), *_states("in"), _CELL_ACTIVATION, *_clips()]
_TWO_WAY_OUTPUTS = OneOf(separate=_floats("fw_output", "bw_output"), merged=_floats("fw_output"))

RECURRENT = {
    "RNN": Signature(
        [_INPUT, *_rnn_cell(), _CELL_ACTIVATION], _floats("hidden_state_out", "output")
    ),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Signature(
        [_INPUT, *_rnn_cell(), _CELL_ACTIVATION, integer("time_major", 0)],
        [*_floats("output"), Trailing(*_floats("hidden_state_out"), since=V1_3)],
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": Signature(
        [
            _INPUT,
            *_rnn_cell("fw_"),
            *_rnn_cell("bw_"),
            *_floats("aux_input", "fw_aux_weights", "bw_aux_weights", optional=True),
            _CELL_ACTIVATION,
            _TIME_MAJOR,
            _MERGE,
        ],
        [
            _TWO_WAY_OUTPUTS,
            Trailing(*_floats("fw_hidden_state_out", "bw_hidden_state_out"), since=V1_3),
        ],
    ),
    "SVDF": Signature(
        [
            *_floats("input", "feature_weights", "time_weights"),
            Arg("bias", FLOAT, optional=True),
            Arg("state_in", FLOAT),
            integer("rank"),
            _CELL_ACTIVATION,
        ],
        _floats("state_out", "output"),
    ),
    "LSTM": Signature(
        [*_LSTM_INPUTS, Trailing(*_layer_norm(), since=V1_2)],
        [*_floats("scratch_buffer"), *_states("out"), *_floats("output")],
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Signature(
        [*_LSTM_INPUTS, _TIME_MAJOR, *_layer_norm()],
        [*_floats("output"), Trailing(*_states("out"), since=V1_3)],
    ),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Signature(
        [
            _INPUT,
            *_cell("fw_"),
            *_cell("bw_"),
            *_states("in", "fw_"),
            *_states("in", "bw_"),
            Arg("aux_input", FLOAT, optional=True),
            *_per_gate("fw_aux_input_to_{}_weights", FLOAT, GATES),
            *_per_gate("bw_aux_input_to_{}_weights", FLOAT, GATES),
            _CELL_ACTIVATION,
            *_clips(),
            _MERGE,
            _TIME_MAJOR,
            *_layer_norm("fw_"),
            *_layer_norm("bw_"),
        ],
        [_TWO_WAY_OUTPUTS, Trailing(*_states("out", "fw_"), *_states("out", "bw_"), since=V1_3)],
    ),
    "QUANTIZED_16BIT_LSTM": Signature(
        [
            Arg("input", only(Q8)),
            *_per_gate("input_to_{}_weights", only(Q8), ()),
            *_per_gate("recurrent_to_{}_weights", only(Q8), ()),
            *_per_gate("{}_gate_bias", INTS, ()),
            Arg("cell_state_in", only(Q16_SYMM)),
            Arg("output_state_in", only(Q8)),
        ],
        [
            like_input(only(Q16_SYMM), "cell_state_out"),
            Arg("output", only(Q8), quantization=(1 / 128, 128)),
        ],
    ),
    "QUANTIZED_LSTM": Signature(
        [
            Arg("input", only(Q8_SIGNED)),
            *_cell("", only(Q8_SYMM), only(Q16_SYMM), INTS),
            Arg("output_state_in", only(Q8_SIGNED)),
            Arg("cell_state_in", only(Q16_SYMM)),
            *_layer_norm("", only(Q16_SYMM)),
            *_clips(_FLOAT32, optional=True),
            *_per_gate("{}_intermediate_scale", _FLOAT32, ()),
            integer("hidden_state_zero_point"),
            Arg("hidden_state_scale", _FLOAT32),
        ],
        [
            Arg("output_state_out", only(Q8_SIGNED), like="output_state_in"),
            Arg("cell_state_out", only(Q16_SYMM), like="cell_state_in"),
            Arg("output", only(Q8_SIGNED), like="output_state_in"),
        ],
    ),
}
