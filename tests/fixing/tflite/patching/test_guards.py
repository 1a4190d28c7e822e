"""A model of another format, once fixed, fails at the sizes that its import can't take."""

import numpy as np
import pytest
from onnx import parser

import nntypes
from tests.fixing.samples import floats
from tests.fixing.tflite.patching.test_resizing import assert_close, run


def fixed_onnx(shape, rest):
    text = f'<ir_version: 8, opset_import: ["": 17]> g (float{shape} x) => {rest}'
    return nntypes.fix(parser.parse_model(text).SerializeToString(), "android-10")


@pytest.mark.parametrize(
    "rest",
    [
        "(float[1,1,1] y) <int64 last = {-1}> { y = Gather<axis=3>(x, last) }",
        '(float[1,1,1,6] y) <int64[8] p = {0,0,0,1,0,0,0,1}> { y = Pad<mode="reflect">(x, p) }',
        "(float[1,1,1,2] y) { y = MaxPool<kernel_shape=[1,3], strides=[1,2], pads=[0,0,0,1]>(x) }",
        "(float[1,1,1,4] y) { n = Size(x) f = Cast<to=1>(n) y = Div(x, f) }",
    ],
)
def test_a_static_size_that_an_import_builds_in_is_guarded(rest):
    fixed = fixed_onnx([1, 1, 1, 4], rest)
    assert fixed.after.whole and run(fixed.data, floats(1, 1, 1, 4)) is not None
    assert run(fixed.data, floats(1, 1, 1, 7)) is None


def test_an_import_keeps_free_the_axes_that_it_does_not_build_in():
    fixed = fixed_onnx([1, 4], "(float[1,2] y) <int64[2] i = {-1,0}> { y = Gather<axis=1>(x, i) }")
    assert_close(run(fixed.data, x := floats(3, 4)), x[:, [-1, 0]])
    fixed = fixed_onnx([1, 4], "(float[1,4] y) { y = Tanh(x) }")
    assert_close(run(fixed.data, x := floats(3, 7)), np.tanh(x))
