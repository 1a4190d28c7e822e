"""Composed mappings at the edges of their types: LiteRT's result, or a warning that it differs."""

from itertools import product

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.importer import read_tflite
from nntypes.rules import IMPORT_DIFFERS
from tests.formats.tflite.importer.cases import BOOL, I32, S8, U8, F, T, case, imported
from tests.formats.tflite.importer.test_operators import W8, lstm_cell
from tests.support.tflite_writer import Net, run_litert

FLOATS = [np.nan, 0.0, -0.0, 1e-30, -1e-30, 1, -1, 0.5, -0.5, 2.5, -7, 20, -20, 3e9, -3e9, 1e18]
INTEGERS = [-(2**31), 1 - 2**31, -300, -7, -2, 0, 1, 2, 7, 255, 256, 2**24 + 1, 2**31 - 1]
PLAIN_U8, PLAIN_S8 = T(dtype="uint8"), T(dtype="int8")
RESCALED = [(S8, S8(scale=0.05, zero_point=3)), (S8(scale=0.001), S8(scale=1.0))]


def edges(kind):
    if kind.dtype in ("int8", "uint8"):
        return range(np.iinfo(kind.dtype).min, np.iinfo(kind.dtype).max + 1)
    return {"float32": FLOATS, "int32": INTEGERS, "bool": [0, 1]}[kind.dtype]


def over_edges(name, kinds, result, **options):
    rows = product(*map(edges, kinds))
    if name in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        rows = (row for row in rows if row[1])
    columns = zip(kinds, zip(*rows, strict=True), strict=True)
    return case(name, [kind(len(c), values=c) for kind, c in columns], result, **options)


def same():
    for name in ("CEIL", "ROUND", "SIGN", "COS", "SQUARE", "RELU_0_TO_1", "GELU", "ELU"):
        yield over_edges(name, [F], F)
    for x, result in RESCALED:
        for name in ("ABS", "EXP", "LOG", "RELU", "RELU6", "RELU_0_TO_1", "GELU", "QUANTIZE"):
            yield over_edges(name, [x], result)
    for x, result in [(F, F), *RESCALED]:
        yield over_edges("GELU", [x], result, approximate=True)
        yield from (over_edges("LEAKY_RELU", [x], result, alpha=a) for a in (0, -1.5, 3))
    for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE", "ADD_N"):
        yield over_edges(name, [I32, I32], I32)
    yield over_edges("SIGN", [I32], I32)
    for x, result in [(F, BOOL), (I32, PLAIN_U8), (I32, BOOL), (PLAIN_S8, F), (BOOL, PLAIN_S8)]:
        yield over_edges("CAST", [x], result, steps=0)
    for x in (S8, U8(scale=0.004), U8(scale=0.9)):
        yield over_edges("LESS", [x, x], BOOL)
    yield case("FLOOR_DIV", [F(len(FLOATS), values=FLOATS), -0.25])
    for name in ("EQUAL", "GREATER", "LESS_EQUAL"):
        yield case(
            name,
            [
                U8(256, 1, scale=0.001, values=range(256)),
                U8(256, scale=0.0007, zero_point=3, values=range(256)),
            ],
            BOOL,
        )
        yield case(
            name, [S8(256, 1, scale=0.002, values=range(-128, 128)), S8.const(9, scale=0.001)], BOOL
        )


def differences(data):
    (operator,) = read_tflite(data).operators
    assert operator.refusal is None
    return [note for note in operator.warnings if note.rule == IMPORT_DIFFERS.id]


def agrees(one):
    data, inputs = one.build()
    (result,) = nntypes.run(imported(data), inputs)
    (wanted,) = run_litert(data, inputs, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    steps = one.steps if wanted.dtype in (np.int8, np.uint8) else 1e-6
    relative = 1e-5 if wanted.dtype.kind == "f" else 0
    return np.allclose(result.astype(float), wanted, relative, steps, equal_nan=True)


@pytest.mark.parametrize("one", list(same()), ids=lambda one: one.name)
def test_the_result_is_litert_s_with_no_warning(one):
    assert not differences(one.build()[0])
    assert agrees(one)


DIFFERENT = {
    "steps of 1/256": case("EQUAL", [U8(None, 1, 1, 1, 9, scale=0.001, limits=(0, 3))] * 2, BOOL),
    "a scale of 1 or more": over_edges("LESS", [U8(scale=2.0)] * 2, BOOL),
    # A huge quotient overflows in LiteRT 2.4 and 2.5 alike, and a tiny one only up to 2.4.
    "8-bit DIV": case(
        "DIV", [S8(1, scale=1.0, values=[-128]), S8(1, scale=1e-4, values=[-70])], S8(scale=1e-5)
    ),
    "after each factor": case("REDUCE_PROD", [S8(9, 8, scale=0.25), [1]], S8),
    "no activation": case("LSTM", [F(2, 3), *lstm_cell(), *[F.state(2, 4)] * 2]),
}


@pytest.mark.parametrize("words", DIFFERENT)
def test_a_result_that_differs_needs_lossy(words):
    (note,) = differences(DIFFERENT[words].build()[0])
    assert words in note.cause.summary
    assert not agrees(DIFFERENT[words])
    data, _ = DIFFERENT[words].build()
    with pytest.raises(
        nntypes.ConversionError, match=f"{DIFFERENT[words].name}: .*{words}.*--lossy"
    ):
        nntypes.loads(data)
    assert nntypes.loads(data, lossy=True) == imported(data)


def test_floor_div_is_exact_where_a_quotient_rounds_up_to_a_whole_number():
    rng = np.random.default_rng(0)
    b = (rng.standard_normal(4000) * 10.0 ** rng.integers(-9, 9, 4000)).astype(np.float32)
    a = b * (rng.integers(-(2**22), 2**22, 4000) >> rng.integers(0, 22, 4000)).astype(np.float32)
    data, inputs = case("FLOOR_DIV", [F(4000, values=a), F(4000, values=b)]).build()
    (wanted,) = run_litert(data, inputs)
    assert (np.floor(a / b) != wanted).sum() > 1000
    model = nntypes.loads(data)
    assert np.array_equal(nntypes.run(model, inputs)[0], wanted)
    assert np.array_equal(run_litert(nntypes.to_tflite(model), inputs, "AUTO")[0], wanted)


@pytest.mark.parametrize("x", [F(3, 9, values=np.arange(27) % 2), U8(40, limits=(0, 3))], ids=str)
def test_of_equal_values_top_k_gives_the_first(x):
    data, inputs = case("TOPK_V2", [x, 5], [x(values=None), I32]).build()
    model, wanted = nntypes.loads(data), run_litert(data, inputs)
    exported = nntypes.to_tflite(model)
    for results in (nntypes.run(model, inputs), run_litert(exported, inputs)):
        assert all(map(np.array_equal, results, wanted))
    assert [op.name for op in read_tflite(exported).operators] == ["TOPK_V2"]


@pytest.mark.parametrize(
    ("words", "one"),
    [
        (
            "a scale for each channel",
            case(
                "DEPTHWISE_CONV_2D",
                [F(1, 2, 2, 3), W8.const(1, 1, 1, 3), F.const(3)],
                stride_w=1,
                stride_h=1,
            ),
        ),
        (
            "mixes up the states",
            case(
                "BIDIRECTIONAL_SEQUENCE_LSTM",
                [F(2, 5, 3), *lstm_cell() * 2, *[F.state(2, 4)] * 4, *[None] * 9],
                fused_activation_function=4,
                merge_outputs=True,
                time_major=False,
            ),
        ),
    ],
    ids=["depthwise", "lstm"],
)
def test_a_case_in_which_litert_reads_past_a_buffer_has_a_warning(words, one):
    (note,) = differences(one.build()[0])
    assert words in note.cause.summary


WINDOW = {"filter_width": 1, "filter_height": 1, "stride_w": 1, "stride_h": 1}


@pytest.mark.parametrize("scale", [None, 0.0])
def test_no_arithmetic_takes_a_missing_scale_for_1(scale):
    x = T((1, 1, 1, 2), "int8", scale)
    for one in (
        *(case(name, [x, x], S8) for name in ("ADD", "MUL", "CONCATENATION")),
        *(case(name, [x, [0]], x) for name in ("SUM", "MEAN")),
        case("DEQUANTIZE", [x]),
        case("LOGISTIC", [x], S8),
        case("PAD", [x, [[0, 1]] * 4], S8),
        case("MAX_POOL_2D", [x], x, fused_activation_function=3, **WINDOW),
    ):
        assert (
            one.operator().refusal.cause.summary
            == f"NNAPI has no {one.name} of plain 8-bit integers"
        )
    assert case("MAX_POOL_2D", [x], x, **WINDOW).operator().refusal is None


def test_an_input_may_be_set_anew():
    net = Net()
    x = net.input([2])
    net.op("EXP", [net.op("NEG", [x], net.tensor([2]))], x)
    (result,) = nntypes.run(imported(net.output(x).tobytes()), [np.array([0, -1], np.float32)])
    np.testing.assert_allclose(result, [1, np.e], rtol=1e-6)


@pytest.mark.parametrize("batch", [(2, 3), (1, 6), (6, 1)])
def test_a_hybrid_batch_matmul_warns_where_tflite_scales_its_rows_wrongly(batch):
    rng, net = np.random.default_rng(0), Net()
    inputs = [
        net.input((*batch, 2, 4)),
        net.constant(rng.integers(-127, 127, (4, 5), np.int8), 0.01),
    ]
    data = net.output(
        net.op("BATCH_MATMUL", inputs, net.tensor((*batch, 2, 5)), version=4)
    ).tobytes()
    x = [rng.standard_normal((*batch, 2, 4), np.float32)]
    (wanted,) = run_litert(data, x, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    is_close = np.abs(nntypes.run(imported(data), x)[0] - wanted).max() < 0.05
    assert is_close == (not differences(data)) == (1 in batch)
