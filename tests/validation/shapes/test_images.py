import random
import re

import pytest

import nntypes
from nntypes import BuildError
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.ir.tape import make_node
from nntypes.validation.shapes.call import Call
from nntypes.validation.shapes.rules import infer
from nntypes.validation.shapes.sizes import agree
from tests.support.operations import inferred_shapes, tensor

CONV, GROUPED, DEPTHWISE = "CONV_2D", "GROUPED_CONV_2D", "DEPTHWISE_CONV_2D"
TRANSPOSED, POOL, RESIZE = "TRANSPOSE_CONV_2D", "MAX_POOL_2D", "RESIZE_BILINEAR"
TO_BATCH, FROM_BATCH = "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"

IMAGE = (2, 6, 8, 4)
PLAIN = [IMAGE, (5, 3, 2, 4), (5,)]
PER_DEPTH = [IMAGE, (1, 3, 2, 8), (8,)]
WINDOW = {"filter_height": 3, "filter_width": 2}
NO_PADDINGS = [[0, 0], [0, 0]]
SOME_INTEGER, SOME_FLAG = tensor("INT32", ()), tensor("BOOL", ())

KNOWN = [
    (CONV, PLAIN, {}, (2, 4, 7, 5)),
    (CONV, PLAIN, {"padding": "same", "stride_height": 4, "stride_width": 3}, (2, 2, 3, 5)),
    (CONV, PLAIN, {"pad_top": 4, "pad_right": 1, "dilation_height": 2}, (2, 6, 8, 5)),
    (CONV, [(2, 4, 6, 8), *PLAIN[1:]], {"nchw": True}, (2, 5, 4, 7)),
    (CONV, [(0, 6, 8, 4), *PLAIN[1:]], {}, (0, 4, 7, 5)),
    (GROUPED, [IMAGE, (6, 3, 2, 2), (6,)], {"groups": 2}, (2, 4, 7, 6)),
    (DEPTHWISE, PER_DEPTH, {"depth_multiplier": 2}, (2, 4, 7, 8)),
    (TRANSPOSED, PLAIN, {"pad_top": 4, "pad_right": -2, "stride_height": 2}, (2, 9, 11, 5)),
    (
        TRANSPOSED,
        PLAIN,
        {"output_shape": [2, 11, 24, 5], "padding": "same", "stride_height": 2, "stride_width": 3},
        (2, 11, 24, 5),
    ),
    (POOL, [IMAGE], {**WINDOW, "stride_width": 2}, (2, 4, 4, 4)),
    (RESIZE, [IMAGE], {"output_height": 3, "output_width": 9}, (2, 3, 9, 4)),
    # In float32, 10 times 0.7 rounds to 7, though the float32 nearest 0.7 is below it.
    (RESIZE, [(1, 10, 3, 1)], {"height_scale": 0.7, "width_scale": 1.5}, (1, 7, 4, 1)),
    ("DEPTH_TO_SPACE", [IMAGE], {"block_size": 2}, (2, 12, 16, 1)),
    ("SPACE_TO_DEPTH", [IMAGE], {"block_size": 2}, (2, 3, 4, 16)),
    (FROM_BATCH, [IMAGE], {"block_shape": [1, 2]}, (1, 6, 16, 4)),
    (TO_BATCH, [IMAGE], {"block_shape": [2, 3], "paddings": [[0, 2], [1, 0]]}, (12, 4, 3, 4)),
    ("INSTANCE_NORMALIZATION", [IMAGE], {"epsilon": 0.1}, IMAGE),
]

PARTLY_KNOWN = [
    (CONV, [None, None, None], {}, (None, None, None, None)),
    (CONV, [(None, 6, None, 4), None, (5,)], {"padding": "same"}, (None, 6, None, 5)),
    (CONV, PLAIN, {"stride_width": SOME_INTEGER}, (2, 4, None, 5)),
    (CONV, PLAIN, {"nchw": SOME_FLAG}, (2, 4, 7, 5)),
    (POOL, [IMAGE], {**WINDOW, "nchw": SOME_FLAG}, (2, None, None, None)),
    (DEPTHWISE, [IMAGE, None, None], {"depth_multiplier": 3}, (2, None, None, 12)),
    (TRANSPOSED, PLAIN, {"output_shape": tensor("TENSOR_INT32")}, (2, 8, 9, 5)),
    (RESIZE, [None], {"output_height": 3, "output_width": SOME_INTEGER}, (None, 3, None, None)),
    (FROM_BATCH, [IMAGE], {"block_shape": tensor("TENSOR_INT32")}, (None, None, None, 4)),
]

FAULTS = [
    (POOL, [(6, 8, 4)], WINDOW, "input is [6, 8, 4]; it must have rank 4"),
    (POOL, [(2, 0, 8, 4)], WINDOW, "only its batch size may be 0"),
    (POOL, [IMAGE], {**WINDOW, "filter_width": 0}, "filter_width is 0; it must be 1 or more"),
    (POOL, [(1, 2, 8, 1)], WINDOW, "filter_height makes a window of height 3; it must be at most"),
    (POOL, [None], {**WINDOW, "pad_right": 2}, "pad_right is 2; it must be below the window's"),
    (CONV, [IMAGE, (5, 3, 2, 3), None], {}, "last size must be 4, as the input has 4 channels"),
    (CONV, [IMAGE, (5, 3, 2, 3), None], {"nchw": SOME_FLAG}, "last size must be 4"),
    (CONV, [IMAGE, (5, 0, 2, 4), None], {}, "filter is [5, 0, 2, 4]; it must have no size of 0"),
    (CONV, [*PLAIN[:2], (4,)], {}, "bias is [4]; it must be [5]"),
    (CONV, [*PLAIN[:2], (1, 5)], {}, "bias is [1, 5]; it must be [5]"),
    (CONV, [None] * 3, {"stride_height": 0}, "stride_height is 0; it must be 1 or more"),
    (CONV, [None] * 3, {"dilation_width": 0}, "dilation_width is 0; it must be 1 or more"),
    (CONV, [None] * 3, {"pad_bottom": -1}, "pad_bottom is -1; it must be 0 or more"),
    (CONV, PLAIN, {"dilation_height": 3}, "height 7; it must be at most the padded input's, 6"),
    (GROUPED, PLAIN, {"groups": 0}, "groups is 0; it must be 1 or more"),
    (GROUPED, PLAIN, {"groups": 3}, "depth of 4; it must be a multiple of the number of groups, 3"),
    (GROUPED, PLAIN, {"groups": 2}, "must be 2, as each group of the input has 2 channels"),
    (GROUPED, [IMAGE, (5, 3, 2, 2), None], {"groups": 2}, "filter has a first size of 5"),
    (GROUPED, [IMAGE, (5, 3, 2, 3), None], {"groups": SOME_INTEGER}, "of the filter's, 3"),
    (GROUPED, [(0, 6, 8, 4), None, None], {"groups": 1}, "it must have no size of 0"),
    (DEPTHWISE, PLAIN, {}, "its first size must be 1"),
    (DEPTHWISE, PER_DEPTH, {}, "must be 4, as the input has 4 channels and depth_multiplier is 1"),
    (DEPTHWISE, PER_DEPTH, {"depth_multiplier": 0}, "depth_multiplier is 0"),
    (DEPTHWISE, [None, *PER_DEPTH[1:]], {"depth_multiplier": 3}, "of depth_multiplier, 3"),
    (DEPTHWISE, [IMAGE, (1, 1, 1, 6), None], {"depth_multiplier": SOME_INTEGER}, "depth, 4"),
    (TRANSPOSED, PLAIN, {"pad_left": -1}, "pad_left is -1; it must be 0 or more"),
    (TRANSPOSED, PLAIN, {"pad_top": 3, "pad_bottom": 5}, "cut 8 from a height of 8"),
    (TRANSPOSED, PLAIN, {"output_shape": [8, 9]}, "output_shape is [2]; it must be [4]"),
    (TRANSPOSED, PLAIN, {"pad_top": 0, "stride_width": 2**30}, "no size may be above"),
    (RESIZE, [None], {"output_height": 0, "output_width": 1}, "output_height is 0"),
    (RESIZE, [None], {"height_scale": -1.0, "width_scale": 1.0}, "finite and above 0"),
    (RESIZE, [None], {"height_scale": float("nan"), "width_scale": 1.0}, "finite and above 0"),
    (RESIZE, [IMAGE], {"height_scale": 0.125, "width_scale": 1.0}, "height of 6 into 0.75"),
    (RESIZE, [IMAGE], {"height_scale": 1.0, "width_scale": 3e38}, "width of 8 into inf"),
    (
        RESIZE,
        [None],
        {"output_height": 1, "output_width": 1, "align_corners": True, "half_pixel_centers": True},
        "at most one may be",
    ),
    ("DEPTH_TO_SPACE", [None], {"block_size": 0}, "block_size is 0"),
    ("DEPTH_TO_SPACE", [IMAGE], {"block_size": 3}, "multiple of block_size squared, 9"),
    ("SPACE_TO_DEPTH", [IMAGE], {"block_size": 3}, "input has a width of 8"),
    (FROM_BATCH, [IMAGE], {"block_shape": [2]}, "block_shape is [1]; it must be [2]"),
    (FROM_BATCH, [IMAGE], {"block_shape": [0, 1]}, "block_shape holds [0, 1]"),
    (FROM_BATCH, [IMAGE], {"block_shape": [2, 2]}, "multiple of the block's area, 4"),
    (TO_BATCH, [IMAGE], {"block_shape": [4, 1], "paddings": NO_PADDINGS}, "padded height of 6"),
    (TO_BATCH, [IMAGE], {"block_shape": [1, 1], "paddings": [0, 0]}, "it must be [2, 2]"),
    (TO_BATCH, [IMAGE], {"block_shape": [1, 1], "paddings": [[0, -1], [0, 0]]}, "0 or more"),
    ("INSTANCE_NORMALIZATION", [(2, 3)], {"epsilon": 0.1}, "it must have rank 4"),
]


def floats(shapes):
    return [tensor("TENSOR_FLOAT32", shape) for shape in shapes]


@pytest.mark.parametrize(("name", "shapes", "named", "expected"), KNOWN + PARTLY_KNOWN)
def test_shapes(name, shapes, named, expected):
    assert inferred_shapes(name, *floats(shapes), **named) == [expected]


@pytest.mark.parametrize(("name", "shapes", "named", "message"), FAULTS)
def test_faults(name, shapes, named, message):
    with pytest.raises(BuildError, match=re.escape(message)):
        inferred_shapes(name, *floats(shapes), **named)


@pytest.mark.parametrize(("name", "shapes", "named", "expected"), KNOWN)
def test_knowing_less_never_gives_a_fault_or_another_size(name, shapes, named, expected):
    rng, node = random.Random(0), make_node(name, floats(shapes), named, None)

    def blurred(value):
        if rng.random() < 0.7:
            return value
        shape = tuple(rng.choice([size, None]) for size in value.shape)
        return Value(value.type, shape and rng.choice([shape, shape, None]))

    for _ in range(200):
        call = Call(node.type, list(map(blurred, node.inputs)), [node.outputs[0].like()])
        assert agree(infer(call)[0], expected)


def test_only_a_filter_with_one_scale_fixes_the_scale_of_the_bias():
    image, bias = tensor("TENSOR_QUANT8_ASYMM", (1, 1, 1, 1), 0.5), tensor("TENSOR_INT32", (1,))
    per_channel = constant([[[[1]]]], nntypes.OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL, [0.5])
    assert inferred_shapes(CONV, image, per_channel, bias) == [(1, 1, 1, 1)]
    with pytest.raises(BuildError, match=r"bias has the scale 0\.0; .* filter, 0\.25$"):
        inferred_shapes(CONV, image, image, bias)
