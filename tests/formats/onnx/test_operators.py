"""Forms of operators that the node tests and the random graphs do not reach, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

import nntypes
from tests.support.onnx_graphs import OnnxBuilder, floats, operations

IMAGE = floats(1, 4, 6, 7)
NONE = np.zeros(0, np.float32)
INTEGERS = np.arange(-12, 12).reshape(2, 3, 4)
BYTES = np.arange(0, 240, 10, np.uint8).reshape(1, 2, 3, 4)
SEQUENCE = floats(5, 2, 3)


def layer(name, gates, ways=1, *states, **options):
    def build(g, x):
        weights = floats(ways, gates * 4, 3), floats(ways, gates * 4, 4), floats(ways, gates * 8)
        return g(
            name, x, *weights, None, *states, hidden_size=4, outputs=2 + (name == "LSTM"), **options
        )

    return build


CASES = {
    "clip by attributes": (9, IMAGE, lambda g, x: g("Clip", x, min=-0.5, max=0.25)),
    "clip to 0 and 1": (13, IMAGE, lambda g, x: g("Clip", x, 0.0, 1.0)),
    "clip to a computed bound": (13, IMAGE, lambda g, x: g("Clip", x, 0.0, g("ReduceMean", g("Abs", x), keepdims=0))),
    "clip from a computed bound": (13, IMAGE, lambda g, x: g("Clip", x, g("ReduceMean", x, keepdims=0), 6.0)),
    "pad by attributes": (9, IMAGE, lambda g, x: g("Pad", x, pads=[0, 1, 0, 2, 0, 0, 1, 0], value=1.5)),
    "pad that crops": (13, IMAGE, lambda g, x: g("Pad", x, [0, 0, -1, 2, 0, -1, 1, -3])),
    "pad that wraps": (19, IMAGE, lambda g, x: g("Pad", x, [2, 3], None, [-1], mode="wrap")),
    "split by an attribute": (11, IMAGE, lambda g, x: g("Split", x, axis=-1, split=[3, 4], outputs=2)),
    "split with a short end": (18, IMAGE, lambda g, x: g("Split", x, axis=3, num_outputs=3, outputs=3)),
    "squeeze by an attribute": (11, IMAGE, lambda g, x: g("Unsqueeze", g("Squeeze", x, axes=[0]), axes=[-1])),
    "top k by an attribute": (9, IMAGE.round(), lambda g, x: g("TopK", x, k=2, axis=1, outputs=2)),
    "softmax over the last axes": (11, IMAGE, lambda g, x: g("Softmax", x)),
    "softmax over one axis": (13, IMAGE, lambda g, x: g("Softmax", x, axis=1)),
    "hardmax over the last axes": (11, IMAGE, lambda g, x: g("Hardmax", x, axis=2)),
    "upsample by an attribute": (7, IMAGE, lambda g, x: g("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0], mode="linear")),
    "resize as TensorFlow did": (11, IMAGE, lambda g, x: g("Resize", x, NONE, [1.0, 1, 1.5, 2], coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor")),
    "resize that keeps the size": (13, IMAGE, lambda g, x: g("Resize", x, None, [1.0, 1, 1.1, 1.1], nearest_mode="floor")),
    "resize of NHWC": (13, IMAGE, lambda g, x: g("Resize", x, None, [1.0, 2, 2, 1], mode="linear")),
    "resize of a line": (13, IMAGE[0], lambda g, x: g("Resize", x, None, [1.0, 1, 2], mode="linear")),
    "resize of bytes": (13, BYTES, lambda g, x: g("Resize", x, None, [1.0, 1, 2, 2])),
    "padding beyond the window": (13, IMAGE, lambda g, x: g("Conv", x, floats(2, 4, 1, 1), pads=[1, 2, 0, 1])),
    "a computed filter": (13, IMAGE, lambda g, x: g("Conv", x, g("Reshape", x, [6, 4, 1, 7]))),
    "dilated groups": (13, IMAGE, lambda g, x: g("Conv", x, floats(6, 2, 2, 2), group=2, dilations=[2, 3])),
    "a stride beyond the window": (13, IMAGE, lambda g, x: g("Conv", x, floats(2, 4, 1, 1), strides=[3, 4], auto_pad="SAME_UPPER")),
    "transposed to a shape": (13, IMAGE, lambda g, x: g("ConvTranspose", x, floats(4, 2, 3, 3), strides=[2, 2], output_shape=[12, 14])),
    "pixel shuffle": (13, IMAGE, lambda g, x: g("DepthToSpace", g("Concat", x, g("Neg", x), axis=1), blocksize=2, mode="CRD")),
    "group normalization": (21, IMAGE, lambda g, x: g("GroupNormalization", x, floats(4), floats(4, seed=1), num_groups=2)),
    "group normalization as PyTorch did": (13, IMAGE, lambda g, x: g("Reshape", g("InstanceNormalization", g("Reshape", x, [0, 2, -1]), floats(2), floats(2)), g("Shape", x))),
    "layer normalization before its opset": (13, IMAGE, lambda g, x: g("LayerNormalization", x, floats(7), floats(7))),
    "a mask of infinities": (13, IMAGE, lambda g, x: g("IsInf", g("Add", x, np.float32([0, -np.inf] * 3 + [0])))),
    "rounding of ties": (13, np.float32([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609, np.inf]), lambda g, x: g("Round", x)),
    "attention by einsum": (13, IMAGE, lambda g, x: g("Einsum", x, g("Tanh", x), equation="bhid,bhjd->bjhi")),
    "einsum of three": (13, IMAGE, lambda g, x: g("Einsum", x, floats(7, 2), floats(4, 3), equation="...chw,wa,cb")),
    "integer division": (13, INTEGERS, lambda g, x: g("Div", x, np.array([5, -5, 2, -7]))),
    "integer remainders": (13, INTEGERS, lambda g, x: [g("Mod", x, np.array([5, -5, 2, -7]), fmod=f) for f in (0, 1)]),
    "integer reductions": (13, INTEGERS, lambda g, x: [g(name, g("Clip", x, -99, 99), axes=[1, 2]) for name in ("ReduceMax", "ReduceMean")]),
    "integer moves": (13, INTEGERS, lambda g, x: g("Concat", g("Transpose", x, perm=[0, 2, 1]), g("Reshape", x, [2, 4, 3]), axis=1)),
    "positions from a mask": (14, INTEGERS, lambda g, x: g("CumSum", g("Cast", g("Greater", x, 0), to=6), 2)),
    "bool moves": (13, INTEGERS > 2, lambda g, x: g("Tile", g("Gather", g("Transpose", x), [2, 0, 1]), [1, 2, 1])),
    "integers to bytes": (13, INTEGERS * 30, lambda g, x: [g("Cast", x, to=code) for code in (2, 3)]),
    "bytes to floats": (13, BYTES, lambda g, x: g("Cast", g("Transpose", x, perm=[0, 3, 1, 2]), to=1)),
    "negative indices": (13, INTEGERS[0], lambda g, x: g("Gather", floats(12, 5), x)),
    "computed places": (13, IMAGE, lambda g, x: g("GatherElements", x, g("TopK", x, [3], axis=1, outputs=2)[1], axis=1)),
    "classes of pixels": (13, IMAGE, lambda g, x: g("ArgMax", g("Conv", x, floats(5, 4, 1, 1)), axis=1, keepdims=0)),
    "a slice that is assigned": (13, IMAGE, lambda g, x: g("ScatterND", x, [[0, 1], [0, -1]], g("Neg", g("Gather", g("Squeeze", x), [0, 2])))),
    "an LSTM both ways": (14, SEQUENCE, layer("LSTM", 4, 2, floats(2, 2, 4), floats(2, 2, 4, seed=1), floats(2, 12), direction="bidirectional")),
    "an LSTM backwards": (9, SEQUENCE, layer("LSTM", 4, direction="reverse")),
    "a GRU as PyTorch has it": (14, SEQUENCE, layer("GRU", 3, 2, floats(2, 2, 4), direction="bidirectional", linear_before_reset=1)),
    "an RNN with ReLU": (14, SEQUENCE, layer("RNN", 1, activations=["Relu"])),
    "dynamic quantization": (13, IMAGE, lambda g, x: g("MatMulInteger", (q := g("DynamicQuantizeLinear", x, outputs=3))[0], np.int8(floats(7, 3) * 20), q[2])),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_against_onnx_runtime(name):
    opset, array, build = CASES[name]
    g = OnnxBuilder(opset)
    results = build(g, g.input(array))
    g.check(*[results] if isinstance(results, str) else results)


@pytest.mark.parametrize(
    ("mode", "coordinates"),
    list(itertools.product(["nearest", "linear"], ["half_pixel", "asymmetric", "align_corners"])),
)
def test_the_usual_resizes_are_one_operation_even_at_dynamic_shapes(mode, coordinates):
    g = OnnxBuilder(13)
    x = g.input(IMAGE, ["n", 4, "h", "w"])
    rounding = {"asymmetric": "floor", "align_corners": "round_prefer_ceil"}.get(coordinates)
    g(
        "Resize",
        x,
        None,
        [1.0, 1, 2, 2],
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding,
    )
    model = g.check()
    assert len(operations(model)) == 3
    is_old = coordinates == "asymmetric" or mode == "nearest"
    assert str(nntypes.required_version(model)) == ("1.2" if is_old else "1.3")


def between_transposes(build, array=IMAGE):
    g = OnnxBuilder(17)
    g("Conv", build(g, g("Conv", g.input(array), floats(4, 4, 1, 1))), floats(2, 4, 1, 1))
    first, _, *names, _, last = operations(g.check())
    assert first == last == "TRANSPOSE"
    return names


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (lambda g, x: g("Relu", g("BatchNormalization", x, *floats(3, 4), abs(floats(4)))), []),
        (lambda g, x: g("Clip", g("Mul", g("Sub", x, floats(4, 1, 1)), 2.0), 0.0, 6.0), []),
        (lambda g, x: g("Add", g("Relu", x), floats(4, 1, 1)), ["ADD"]),
        (lambda g, x: g("Add", g("Relu", x), x), ["RELU", "ADD"]),
        (lambda g, x: g("Mul", x, floats(6, 1)), ["MUL"]),
        (lambda g, x: g("Mul", x, g("Sigmoid", g("GlobalAveragePool", x))), ["AVERAGE_POOL_2D", "LOGISTIC", "MUL"]),
        (lambda g, x: g("Softmax", x, axis=1), ["SOFTMAX"]),
        (lambda g, x: g("Mul", x, g("Expand", g("Reshape", g("Gemm", g("ReduceMean", x, axes=[2, 3], keepdims=0), floats(4, 4)), [1, 4, 1, 1]), g("Shape", x))), ["AVERAGE_POOL_2D", "FULLY_CONNECTED", "RESHAPE", "TILE", "MUL"]),
        (lambda g, x: g("Reshape", g("InstanceNormalization", g("Reshape", x, [0, 2, -1]), floats(2), floats(2)), g("Shape", x)), ["RESHAPE", "MEAN", "SUB", "MUL", "MEAN", "ADD", "RSQRT", "MUL", "MUL", "ADD", "RESHAPE"]),
        (lambda g, x: g("Concat", *g("Split", x, axis=1, outputs=2)[::-1], axis=1), ["STRIDED_SLICE", "STRIDED_SLICE", "CONCATENATION"]),
        (lambda g, x: g("Transpose", g("MatMul", g("Transpose", x, perm=[0, 2, 3, 1]), floats(4, 4)), perm=[0, 3, 1, 2]), ["FULLY_CONNECTED", "RESHAPE"]),
        (lambda g, x: g("Reshape", g("Transpose", g("Reshape", x, [1, 2, 2, 6, 7]), perm=[0, 2, 1, 3, 4]), [1, 4, 6, 7]), ["RESHAPE", "TRANSPOSE", "RESHAPE"]),
    ],
)  # fmt: skip
def test_what_is_left_between_two_convolutions(build, names):
    assert between_transposes(build) == names


@pytest.mark.parametrize(
    ("size", "stride", "pads", "arguments"),
    [
        (8, 1, [1, 1], 7),
        (7, 2, [1, 1], 7),
        (8, 2, [0, 1], 7),
        (7, 2, [0, 1], 7),
        (8, 2, [1, 1], 10),
    ],
)
def test_padding_is_implicit_where_that_is_the_same(size, stride, pads, arguments):
    g = OnnxBuilder()
    g(
        "Conv",
        g.input(floats(1, 2, size, size)),
        floats(2, 2, 3, 3),
        strides=[stride] * 2,
        pads=np.repeat(pads, 2),
    )
    assert len(g.check().main.operations[1].inputs) == arguments


def test_a_shape_with_a_dynamic_batch_goes_into_a_reshape():
    g = OnnxBuilder()
    x = g("Conv", g.input(floats(3, 4, 6, 7), ["n", 4, 6, 7]), floats(2, 4, 1, 1))
    batch = g("Unsqueeze", g("Gather", g("Shape", x), 0), [0])
    g("Gemm", g("Reshape", x, g("Concat", batch, [-1], axis=0)), floats(84, 5))
    assert operations(g.check()) == ["TRANSPOSE", "CONV_2D", "RESHAPE", "FULLY_CONNECTED"]


def test_constants_are_repeated_to_a_dynamic_batch():
    g = OnnxBuilder()
    x = g.input(floats(3, 5, 4), ["n", 5, 4])
    wanted = g("Concat", g("Slice", g("Shape", x), [0], [1]), [-1, -1], axis=0)
    ones = g("ConstantOfShape", g("Shape", wanted), value=numpy_helper.from_array(np.array([1])))
    token = g("Expand", floats(1, 1, 4), g("Where", g("Equal", wanted, -1), ones, wanted))
    masked = g("Where", floats(6, 4) > 0, g("Concat", token, x, axis=1), -np.inf)
    states = layer("LSTM", 4)(g, g("Transpose", g("Slice", x, [1], [4], [2]), perm=[1, 0, 2]))
    g.check(masked, *states)


def test_float16_is_computed_in_float32_between_casts():
    g = OnnxBuilder()
    g("Relu", g("Conv", g.input(IMAGE.astype(np.float16)), floats(2, 4, 3, 3).astype(np.float16)))
    assert operations(g.check(step=2**-7)) == ["CAST", "TRANSPOSE", "CONV_2D", "TRANSPOSE", "CAST"]


def test_weights_that_layers_share_are_stored_once():
    g = OnnxBuilder()
    x, weights = g.input(floats(1, 64)), g.constant(floats(64, 64) / 8)
    for _ in range(5):
        x = g("Mul", g("MatMul", x, weights), 0.5)
    assert sum(pool.size for pool in g.check().pools) < 2 * 64 * 64 * 4
