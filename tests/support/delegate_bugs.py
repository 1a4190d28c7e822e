"""Small files that TFLite's delegate, or its CPU, takes and then gets wrong."""

import numpy as np

from nntypes.formats.tflite.format.records import Quantization
from nntypes.formats.tflite.format.writer import write_file
from tests.support.tflite_graphs import GraphSketch
from tests.support.tflite_records import Sketch

_WINDOW = {"stride_w": 1, "stride_h": 1, "padding": "SAME"}


def float16_chain(length, *, last=None, unused=0):
    """ADDs of float16 weights in a row: three tensors each, and the input."""
    s = GraphSketch()
    x = s.input()
    for number in range(length):
        x = s.op("ADD", x, s.half([number, 0.5]))
    x = s.op(last, x) if last else x
    for _ in range(unused):
        s.tensor()
    return write_file(s.file(x))


def int8_chain(length):
    """ADDs of int8 constants in a row: two tensors each, and the input."""
    s = GraphSketch()
    x = s.input("int8", scale=0.5)
    for number in range(length):
        x = s.op("ADD", x, s.constant([number % 3, -1], "int8", scale=0.5), version=2)
    return write_file(s.file(x))


def hybrid(name, layout, *, as_floats=False):
    """A float32 layer with int8 weights, or with the floats that those stand for.

    The `layout` of their scales is "one", or "equal" or "each" for each output channel, or "across"
    for each index along another axis.
    """
    s, rng = Sketch(), np.random.default_rng(0)

    def weights(shape, axis=0):
        steps = rng.integers(-127, 127, shape, np.int8)
        axis = {"one": 0, "across": 1}.get(layout, axis)
        count = 1 if layout == "one" else shape[axis]
        scales = tuple((1 + i * (layout != "equal")) / 128 for i in range(count))
        if as_floats:
            along = [-1 if i == axis else 1 for i in range(len(shape))]
            return s.constant(steps * np.reshape(scales, along), "float32")
        stated = Quantization(scales, (0,) * count, axis)
        return s.tensor(shape, "int8", data=steps.tobytes(), quantization=stated)

    def state(width=8):
        return s.tensor((2, width), is_variable=True)

    x, bias = s.input((1, 4, 4, 8) if "CONV" in name else (2, 4)), np.zeros(8, "float32")
    if name == "CONV_2D":
        s.op(name, x, weights((8, 2, 2, 8)), bias, **_WINDOW)
    elif name == "DEPTHWISE_CONV_2D":
        s.op(name, x, weights((1, 2, 2, 8), 3), bias, depth_multiplier=1, **_WINDOW)
    elif name == "TRANSPOSE_CONV":
        s.op(name, [1, 4, 4, 8], weights((8, 2, 2, 8)), x, results=["float32"], **_WINDOW)
    elif name == "FULLY_CONNECTED":
        s.op(name, x, weights((8, 4)), bias)
    elif name == "RNN":
        s.op(name, x, weights((8, 4)), weights((8, 8)), bias, state())
    elif name == "SVDF":
        s.op(name, x, weights((8, 4)), weights((8, 3)), bias, state(24), rank=1)
    else:
        gates = [weights((8, width)) for width in (4, 8) for _ in range(4)]
        rest = [*[None] * 3, *[bias] * 4, None, None, state(), state()]
        s.op(name, x, *gates, *rest, fused_activation_function="TANH")
    return write_file(s.file())
