"""The delegate's recipes for recurrent cells."""

from collections.abc import Iterable

from nntypes.backends.tflite.handed import Handed, Style, absent, boolean, integer, real
from nntypes.backends.tflite.handover import Handover, Unbuildable
from nntypes.backends.tflite.layer_recipes import weights
from nntypes.errors import Cause
from nntypes.formats.tflite.format.records import OMITTED
from nntypes.hal.enums import OperationType as Op
from nntypes.hal.versions import HalVersion
from nntypes.rules import ErrorKind
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_SIGNED, Q8_SYMM, Q16_SYMM

_OUTPUT_STATE, _CELL_STATE = 18, 19
_LAYER_NORM = range(20, 24)
# The type of each input that an int8 LSTM may omit, where it is not 16-bit.
_OMITTED_TYPES = {1: Q8_SYMM, 5: Q8_SYMM, 16: Q8_SYMM, 12: I32, 17: I32}

NO_INTERMEDIATES = Cause(
    ErrorKind.BUILD,
    "the delegate accepts an int8 LSTM, and then needs five intermediate scales that it lacks",
    "Quantize with an int16 cell state, as a current converter does.",
)


def _optional(h: Handover, positions: Iterable[int], style: Style | None = None) -> list[Handed]:
    return [h.input(i, style) if h.op.has(i) else absent(F32) for i in positions]


def _settings(h: Handover) -> list[Handed]:
    return [integer(h.op.activation), *_clips(h)]


def _clips(h: Handover) -> list[Handed]:
    return [real(h.op.number("cell_clip")), real(h.op.number("proj_clip"))]


def _next_state(h: Handover, position: int, type: int = F32) -> Handed:
    """The output that the delegate copies into a state tensor after each run."""
    state = h.op.input(position)
    h.states.append(Handed(type, state.shape, *(() if type == F32 else state.quantization)))
    return h.states[-1]


def simple_cell(h: Handover) -> None:
    """RNN or SVDF."""
    rank = [integer(h.op.integer("rank"))] if h.op.name == "SVDF" else []
    operands = [*_optional(h, range(5)), *rank, integer(h.op.activation)]
    h.emit(Op[h.op.name], operands, [_next_state(h, 4), *h.outputs()])


def sequence_rnn(h: Handover) -> None:
    """UNIDIRECTIONAL_SEQUENCE_RNN, whose last state is lost."""
    settings = [integer(h.op.activation), integer(h.op.integer("time_major"))]
    h.emit(Op.UNIDIRECTIONAL_SEQUENCE_RNN, [*h.inputs(), *settings])


def sequence_lstm(h: Handover) -> None:
    """UNIDIRECTIONAL_SEQUENCE_LSTM, whatever its types."""
    operands = [*_optional(h, range(20)), *_settings(h), boolean(h.op.option("time_major"))]
    h.emit(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, operands + _optional(h, _LAYER_NORM, Style.PLAIN))


def two_way_lstm(h: Handover) -> None:
    """BIDIRECTIONAL_SEQUENCE_LSTM, for which TFLite has no layer normalization."""
    flags = [boolean(h.op.option(name)) for name in ("merge_outputs", "time_major")]
    operands = [*_optional(h, range(len(h.op.inputs))), *_settings(h), *flags]
    h.emit(Op.BIDIRECTIONAL_SEQUENCE_LSTM, operands + [absent(F32)] * 8)


def lstm(h: Handover) -> None:
    """LSTM with 8-bit weights dequantized, or for an int8 input QUANTIZED_LSTM."""
    if h.op.input(0).type == "int8" and h.release >= HalVersion.V1_3:
        _int8_lstm(h)
        return
    operands = [weights(h, i) if h.op.has(i) else absent(F32) for i in range(20)] + _settings(h)
    if len(h.op.inputs) == 24:
        operands += _optional(h, _LAYER_NORM, h.style & Style.HYBRID)
    states = [_next_state(h, _OUTPUT_STATE), _next_state(h, _CELL_STATE)]
    h.emit(Op.LSTM, operands, [Handed(F32, [0, 0]), *states, *h.outputs()])


def _int8_lstm(h: Handover) -> None:
    operands = [
        h.input(i, Style.SIGNED if i in (0, _OUTPUT_STATE) else Style.PLAIN)
        if h.op.has(i)
        else absent(_OMITTED_TYPES.get(i, Q16_SYMM))
        for i in range(len(h.op.inputs))
    ]
    inner = [h.op.graph[i] for i in h.op.record.intermediates if i != OMITTED]
    if len(inner) != 5:
        raise Unbuildable(NO_INTERMEDIATES, None)
    *gates, hidden = inner
    operands += [*_clips(h), *[real(gate.scale) for gate in gates]]
    operands += [integer(hidden.zero_point), real(hidden.scale)]
    states = [_next_state(h, _OUTPUT_STATE, Q8_SIGNED), _next_state(h, _CELL_STATE, Q16_SYMM)]
    h.emit(Op.QUANTIZED_LSTM, operands, [*states, *h.outputs()])


def basic_lstm(h: Handover) -> None:
    """QUANTIZED_16BIT_LSTM, with the one matrix and the one bias cut up by gate."""
    op = h.op
    matrix, bias = op.input(2), op.input(3)
    units, columns = op.size(matrix, 0) // 4, op.size(matrix, 1)
    operands = [h.input(0, Style.PLAIN)]
    for width in (max(columns - units, 0), units):
        operands += [Handed(Q8, [units, width], *matrix.quantization, is_stored=True)] * 4
    operands += [Handed(I32, [units], *bias.quantization, is_stored=True)] * 4
    operands += [h.input(4, Style.PLAIN), h.input(1, Style.PLAIN)]
    outputs = [h.tensor(op.output(position), Style.PLAIN) for position in (1, 0)]
    h.emit(Op.QUANTIZED_16BIT_LSTM, operands, outputs)
