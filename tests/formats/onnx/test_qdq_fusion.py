"""Layers as ONNX Runtime's quantizer writes them, in both forms."""

import numpy as np
import pytest

from nntypes.hal.enums import OperandType
from tests.support.onnx_graphs import OnnxBuilder, assert_matches, floats, operations
from tests.support.onnx_quantizer import quantize


def weights(*shape):
    return floats(*shape) * np.float32(0.3)


def conv(g, x, units=4, depth=4, **options):
    return g("Conv", x, weights(units, depth, 3, 3), weights(units), pads=[1] * 4, **options)


LAYERS = {
    "relu": lambda g, x: g("Relu", conv(g, x)),
    "clip": lambda g, x: g("Clip", conv(g, x), -0.5, 2.0),
    "depthwise": lambda g, x: conv(g, x, 8, 1, group=4),
    "groups": lambda g, x: conv(g, x, 4, 2, group=2),
    "silu": lambda g, x: g("Mul", y := conv(g, x), g("Sigmoid", y)),
    "leaky relu": lambda g, x: g("LeakyRelu", conv(g, x), alpha=0.1),
    "hard swish": lambda g, x: conv(g, g("HardSwish", conv(g, x))),
    "squeeze and excite": lambda g, x: g("Mul", y := conv(g, x), g("HardSigmoid", g("Conv", g("GlobalAveragePool", y), weights(4, 4, 1, 1)))),
    "concat": lambda g, x: g("Concat", conv(g, x), x, axis=1),
    "max pool": lambda g, x: g("MaxPool", conv(g, x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "average pool": lambda g, x: g("AveragePool", conv(g, x), kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    "mean": lambda g, x: g("MatMul", g("ReduceMean", conv(g, x), axes=[2], keepdims=0), weights(8, 5)),
    "classifier": lambda g, x: g("Softmax", g("Gemm", g("Flatten", conv(g, x)), weights(5, 256) / 10, weights(5), transB=1)),
    "upsampling": lambda g, x: conv(g, g("Resize", conv(g, x), None, [1.0, 1, 2, 2])),
    "pad": lambda g, x: conv(g, g("Pad", conv(g, x), [0, 0, 1, 1, 0, 0, 1, 2])),
    "split": lambda g, x: g("Add", *g("Split", conv(g, x), axis=1, outputs=2)),
    "batch normalization": lambda g, x: conv(g, g("BatchNormalization", conv(g, x), *weights(3, 4), abs(weights(4)) + 1)),
    "constants": lambda g, x: g("Mul", g("Add", conv(g, x), weights(4, 1, 1)), 0.5),
}  # fmt: skip
FORMS = {
    "QDQ int8 per channel": {"form": "QDQ", "activations": "QInt8", "per_channel": True},
    "QLinear uint8 with int8 weights": {"form": "QOperator", "activations": "QUInt8"},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", LAYERS)
def test_no_float_is_left_inside(name, form, tmp_path):
    g = OnnxBuilder()
    LAYERS[name](g, g.input(floats(1, 4, 8, 8)))
    quantized, step = quantize(g.model(), g.feeds, tmp_path, **FORMS[form])
    main = assert_matches(quantized, g.feeds, step=2 * step).main
    in_floats = [
        op.type.name
        for op in main.operations
        if main.operands[op.outputs[0]].type == OperandType.TENSOR_FLOAT32
    ]
    assert [name for name in in_floats if name not in ("TRANSPOSE", "RESHAPE")] == ["DEQUANTIZE"]


def test_a_quantized_input_takes_its_readers_scale():
    g = OnnxBuilder()
    x = g.input(np.arange(24, dtype=np.uint8).reshape(1, 2, 3, 4))
    real = g("DequantizeLinear", g("Transpose", x, perm=[0, 3, 1, 2]), 0.5, np.uint8(3))
    pooled = g("MaxPool", real, kernel_shape=[2, 2])
    model = g.check(g("QuantizeLinear", pooled, 0.5, np.uint8(3)))
    (operand,) = (model.main.operands[index] for index in model.main.input_indexes)
    assert (operand.scale, operand.zero_point) == (0.5, 3)
    assert not {"DEQUANTIZE", "QUANTIZE", "CAST"} & set(operations(model))


def test_a_tensor_that_is_read_under_two_scales_keeps_its_elements():
    g = OnnxBuilder()
    x = g.input(np.arange(-6, 6, dtype=np.int8))
    g.check(
        g("DequantizeLinear", x, 0.5, np.int8(3)), g("DequantizeLinear", x, 2.0), g("Cast", x, to=1)
    )


def test_weights_that_are_quantized_in_the_graph_become_quantized_constants():
    g = OnnxBuilder()

    def pair(x, scale, zero_point):
        return g("DequantizeLinear", g("QuantizeLinear", x, scale, zero_point), scale, zero_point)

    x, kernel = (
        pair(g.input(floats(1, 4, 5, 5)), 0.03, np.uint8(128)),
        pair(weights(2, 4, 3, 3), 0.01, np.int8(0)),
    )
    pair(g("Relu", g("Conv", x, kernel, weights(2))), 0.02, np.uint8(20))
    names = [name for name in operations(g.check(step=0.02)) if name != "TRANSPOSE"]
    assert names == ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]


def test_a_quantized_table_is_looked_up_in_8_bits():
    g = OnnxBuilder()
    table = g("DequantizeLinear", np.arange(12, dtype=np.uint8).reshape(4, 3), 0.5)
    rows = g("QuantizeLinear", g("Gather", table, g.input(np.array([3, 0]))), 0.5)
    assert operations(g.check(rows))[-1] == "GATHER"


def test_a_layer_that_must_stay_in_floats_is_warned_of():
    g = OnnxBuilder()
    x = g("DequantizeLinear", g.input(np.arange(8, dtype=np.uint8).reshape(1, 2, 2, 2)), 0.5)
    stored = np.uint8([255, 0, 3, 255]).reshape(2, 2, 1, 1)
    kernel = g("DequantizeLinear", stored, [0.01, 0.02], np.uint8([3, 200]), axis=0)
    g("QuantizeLinear", g("Conv", x, kernel), 0.1)
    g.check(step=1)
    (warning,) = g.source().operators[2].warnings
    assert "computed in float32" in warning.cause.summary


def test_a_result_far_finer_than_nnapis_own_stays_in_floats():
    g = OnnxBuilder()
    x = g("DequantizeLinear", g.input(np.arange(200, dtype=np.uint8)), 0.001)
    g("QuantizeLinear", g("Softmax", x), 0.0001)
    assert "DEQUANTIZE" in operations(g.check(step=1))
