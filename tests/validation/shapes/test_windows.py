import itertools

import numpy as np
import pytest

from nntypes.ir.tape import make_node
from nntypes.validation.shapes.windows import Slide, same_padding, slides
from tests.support.operations import tensor


def test_same_padding_is_the_least_that_gives_a_place_for_each_stride():
    for size, span, stride in itertools.product(range(1, 9), repeat=3):
        before, after = same_padding(size, span, stride)
        starts = range(0, size, stride)
        assert before + after == max(starts[-1] + span - size, 0)
        assert after - before in (0, 1)
        assert Slide(span, stride, 1, before, after).places(size) == len(starts)


@pytest.mark.parametrize(
    ("shape", "stride", "expected"),
    [
        ((1, 8, 8, 1), 2, (Slide(3, 2, 2, 1, 2), Slide(2, 1, 1, 0, 1))),
        (None, 1, (Slide(3, 1, 2, 2, 2), Slide(2, 1, 1, 0, 1))),
        (None, 2, None),
    ],
)
def test_slides_make_same_padding_explicit_where_they_can(shape, stride, expected):
    args = [tensor("TENSOR_FLOAT32", shape), np.ones((1, 3, 2, 1)), [0.0]]
    named = {"padding": "same", "stride_height": stride, "dilation_height": 2}
    assert slides(make_node("CONV_2D", args, named, None)) == expected
