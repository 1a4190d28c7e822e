"""Multiply-adds, counted by hand and by `ir.work`."""

import pytest

import nntypes
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Operator
from nntypes.formats.tflite.operators import multiply_adds
from nntypes.formats.tflite.prepare import prepare_graph
from nntypes.ir import work
from tests.formats.tflite.operators.uses import USES, f, sketched
from tests.support.shared import shared_path
from tests.support.tflite_records import Sketch

LSTM_STEP = 4 * (4 * 3 + 4 * 4)
RNN_STEP = 4 * 3 + 4 * 4
COUNTS = {
    "BATCH_MATMUL": 2 * 5 * 4 * 6 * 3,
    "BIDIRECTIONAL_SEQUENCE_LSTM": 10 * 2 * LSTM_STEP,
    "BIDIRECTIONAL_SEQUENCE_RNN": 10 * 2 * RNN_STEP,
    "CONV_2D": 2 * 2 * 6 * (3 * 2 * 2),
    "CONV_3D": 4 * 3 * 2 * 4 * (2 * 3 * 1 * 2),
    "CONV_3D_TRANSPOSE": 3 * 4 * 3 * 2 * (2 * 3 * 1 * 5),
    "DEPTHWISE_CONV_2D": 4 * 2 * 8 * (3 * 3),
    "FULLY_CONNECTED": 7 * 6 * 4 * 5,
    "LSTM": 2 * LSTM_STEP,
    "RNN": 2 * RNN_STEP,
    "SVDF": 2 * (8 * 3 + 8 * 5),
    "TRANSPOSE_CONV": 7 * 6 * 4 * (5 * 3 * 3),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": 10 * LSTM_STEP,
    "UNIDIRECTIONAL_SEQUENCE_RNN": 10 * RNN_STEP,
}


def total(file):
    prepared = prepare_graph(file)
    return sum(map(multiply_adds, prepared.operators))


def test_each_operators_count():
    for use in USES:
        assert total(sketched(*use).file()) == COUNTS.get(use[0], 0), use[0]


@pytest.mark.parametrize(
    ("name", "inputs", "result", "options", "count"),
    [
        ("STABLEHLO_DOT_GENERAL", [f(2, 3), f(3, 4)], (2, 4), {"lhs_contracting_dimensions": (1,)}, 24),
        ("STABLEHLO_CONVOLUTION", [f(1, 5, 2), f(3, 2, 4)], (1, 3, 4), {"kernel_output_feature_dimension": 2}, 72),
    ],
)  # fmt: skip
def test_stablehlos_products(name, inputs, result, options, count):
    sketch = sketched(name, inputs, options)
    sketch.tensors[-1] = sketch.tensors[-1]._replace(shape=result)
    assert total(sketch.file()) == count


def test_mediapipes_transposed_convolution():
    sketch = Sketch()
    inputs = sketch.input([1, 4, 4, 3]), sketch.input([5, 2, 2, 3])
    code = "Convolution2DTransposeBias"
    sketch.operators.append(Operator("CUSTOM", inputs, (sketch.tensor(),), custom_code=code))
    assert total(sketch.file()) == 4 * 4 * 3 * (5 * 2 * 2)


@pytest.mark.parametrize("name", ["tflite/mobilenet_v2_224_int8", "published/deeplabv3_float"])
def test_a_file_and_its_import_count_the_same(name):
    path = shared_path(f"models/{name}.tflite")
    nodes = nntypes.edit(nntypes.load(path)).nodes
    assert total(read_file(path.read_bytes())) == sum(map(work.multiply_adds, nodes)) > 0
